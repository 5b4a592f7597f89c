package sheet

import (
	"strings"
	"testing"
)

type countingWriter struct {
	text   strings.Builder
	writes int
}

func (w *countingWriter) Write(text []byte) (int, error) {
	w.writes++
	return w.text.Write(text)
}

func TestALongTableIsWrittenAsItGoesInLargePieces(t *testing.T) {
	const rows = 3*tablePage + 1
	var out countingWriter
	table := Table(&out)
	table.Begin([]Column{{Name: "plate"}, {Name: "net"}, {Name: "unit"}})
	for range rows {
		if err := table.Row([]Cell{Optional("M\tA 1"), {}, Optional("kg")}); err != nil {
			t.Fatal(err)
		}
	}
	if out.writes == 0 {
		t.Error("all rows were held back")
	}
	if err := table.Flush(); err != nil {
		t.Fatal(err)
	}
	text := out.text.String()
	if !strings.HasPrefix(text, "PLATE   NET  UNIT\nM\\tA 1  -    kg\n") || strings.Count(text, "\n") != 1+rows || out.writes > rows/100 {
		t.Errorf("%d writes gave %d lines:\n%.100s", out.writes, strings.Count(text, "\n"), text)
	}
}
