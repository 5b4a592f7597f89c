package inbox

import (
	"slices"
	"testing"
)

func FuzzAnyIDSurvivesItsBlock(f *testing.F) {
	for _, id := range []string{"run-1", "run-007", "0", "", "9999999999999999999999", "run--5", "a1b"} {
		f.Add(id, "run-2", int64(1735790400000))
	}
	f.Fuzz(func(t *testing.T, id, other string, millis int64) {
		entries := []entry{{63, pack(id), millis}, {0, pack(other), -millis}, {0, pack(id), 0}}
		decoded, err := decodeBlock(nil, encodeBlock(entries))
		if err != nil || !slices.Equal(decoded, entries) || decoded[0].id.String() != id || decoded[1].id.String() != other {
			t.Errorf("%v came back as %v, %v", entries, decoded, err)
		}
		if damaged, err := decodeBlock(nil, []byte(id)); err == nil && len(damaged) > len(id)/3 {
			t.Errorf("%q gave %d entries", id, len(damaged))
		}
	})
}
