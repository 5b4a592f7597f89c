package pipeline

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/edge/buffer"
)

func TestARecordGoesBackToBeforeAMissingDeltaAndNoFurther(t *testing.T) {
	var writer recordWriter
	var changes [][]byte
	stored := newRecord("a")
	content := func(n int) []byte {
		return fmt.Append(nil, strings.Repeat(fmt.Sprint(n/2), 3), " samples, the last was ", n*n)
	}
	for n := range 6 {
		writer.write(new(buffer.Batch), &stored, content(n), time.Duration(n)*time.Second)
		changes = append(changes, slices.Clone(writer.change))
	}
	for want, kept := range map[int][][]byte{5: changes[1:], 1: slices.Concat(changes[1:2], changes[3:]), 0: changes[3:]} {
		if got := applyDeltas(content(0), slices.Concat(kept...)); !slices.Equal(got, content(want)) {
			t.Errorf("got %q, want %q", got, content(want))
		}
	}
	if writer.write(new(buffer.Batch), &stored, content(6), wholeInterval); stored.hasDeltas {
		t.Error("it is never stored whole again")
	}
}
