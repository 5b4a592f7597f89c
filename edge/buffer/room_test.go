package buffer

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/uplink"
)

// fillUntilStalled feeds a class for as long as it has room, and checks the folder against max_size.
func (r *rig) fillUntilStalled(class Class, each int, exchanges ...string) {
	r.t.Helper()
	for commits := 0; r.HasRoom(class); commits++ {
		r.feed(1, each, exchanges...)
		if used := r.diskUse(); commits > 2000 || used > r.sizes.limit {
			r.t.Fatalf("%d bytes used of %d after %d commits", used, r.sizes.limit, commits)
		}
	}
}

func (r *rig) mustHaveRoomFor(want ...Class) {
	r.t.Helper()
	for class := range classCount {
		if r.HasRoom(class) != slices.Contains(want, class) {
			r.t.Fatalf("room for class %d is %v: %+v", class, r.HasRoom(class), r.Stats())
		}
	}
}

// mustAccountForLive checks that each live value either arrives or is named in a loss, and not both.
func (r *rig) mustAccountForLive(arrived []uint64) (shed uint64) {
	r.t.Helper()
	seen := map[string]int{}
	for _, position := range arrived {
		seen[fmt.Sprint("s", position%3, "/", position/3+1)]++
	}
	for _, loss := range r.Losses() {
		if loss.Reason != message.DropShed || loss.Exchange != live {
			r.t.Fatalf("loss: %+v", loss)
		}
		shed += loss.Count
		for _, series := range loss.Series {
			for _, seq := range sequence(series.First, series.Last+1) {
				seen[fmt.Sprint(series.SeriesID, "/", seq)]++
			}
		}
	}
	if total := r.made[live]; shed == 0 || uint64(len(seen)) != total || shed+uint64(len(arrived)) != total {
		r.t.Fatalf("of %d live values %d arrived, %d were shed and %d are accounted for", total, len(arrived), shed, len(seen))
	}
	return shed
}

func TestFullBufferShedsTheOldestLiveValues(t *testing.T) {
	t.Parallel()
	r := newRig(t, small())
	for range 55 {
		r.commit(r.batch(1, events))
		r.feed(1, 150, live)
		r.mustHaveRoomFor(ClassSamples, ClassForwarded, ClassInvalid, ClassReserve)
		if used := r.diskUse(); used > r.sizes.limit {
			t.Fatalf("%d bytes used", used)
		}
	}
	r.mustHaveProblems("buffer_shedding")
	r.crash()
	arrived := r.drain(live)
	if shed := r.mustAccountForLive(arrived); !slices.Equal(arrived, sequence(shed, r.made[live])) {
		t.Fatalf("the values kept are not the newest: from %d, with %d shed", arrived[0], shed)
	}
	r.mustDrainWhole(events)

	losses := r.Losses()
	var batch Batch
	for _, loss := range losses[1:] {
		batch.Reported(loss)
	}
	r.commit(&batch)
	r.crash()
	if left := r.Losses(); len(left) != 1 || left[0].Count != losses[0].Count {
		t.Fatalf("left to report: %+v", left)
	}
}

func TestLentLiveValuesAreNotShed(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{Config: Config{MaxSize: 1 << 20}})
	r.feed(1, 10, live)
	lent := r.take(uplink.Flow{Exchange: live}, 4)
	r.feed(20, 150, live)
	r.Confirm(uplink.Flow{Exchange: live}, lent...)
	r.mustAccountForLive(append(lent, r.drain(live)...))
}

func TestFullBufferStallsThenUsesItsReserveThenResumes(t *testing.T) {
	t.Parallel()
	r := newRig(t, small())
	r.feed(10, 150, live)
	r.fillUntilStalled(ClassSamples, 100, events)
	r.mustHaveRoomFor(ClassReserve)
	r.mustHaveProblems("buffer_full", "buffer_shedding")
	if shed := r.Stats().Shed; shed != r.made[live] {
		t.Fatalf("stalled with %d of %d live values shed", shed, r.made[live])
	}
	before := r.made[events]
	r.fillUntilStalled(ClassReserve, 20, events)
	if taken := r.made[events] - before; taken < 300 {
		t.Fatalf("the reserve took %d events", taken)
	}

	r.pass(0)
	told := false
	r.OnChange(func() { told = r.HasRoom(ClassSamples) })
	r.mustDrainWhole(events)
	r.pass(saveAfter)
	r.pass(0)
	if !told {
		t.Fatal("OnChange did not tell of the room")
	}
	r.mustHaveProblems()
}

func TestFloodStallsOnlyItsOwnKind(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	options := small()
	options.Log = slog.New(slog.NewTextHandler(&log, nil))
	r := newRig(t, options)
	r.fillUntilStalled(ClassInvalid, 100, invalid)
	r.mustHaveRoomFor(ClassSamples, ClassForwarded, ClassReserve)
	r.fillUntilStalled(ClassForwarded, 50, forwarded, "user.exchange")
	log.Reset()
	r.crash()
	r.pass(time.Second)
	r.pass(time.Second)
	r.mustHaveRoomFor(ClassSamples, ClassReserve)
	r.mustHaveProblems("forwarded_share_full", "invalid_share_full")
	r.mustDrainWhole(invalid, forwarded, "user.exchange")
	r.settle()
	r.mustHaveProblems()
	if lines := strings.Count(log.String(), "problem=invalid_share_full"); lines != 2 {
		t.Fatalf("want the start and the end logged once each:\n%s", &log)
	}
}

func TestGarbageNeverTakesTheLastRoom(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{Config: Config{MaxSize: 2 << 20, InvalidPercent: 100}})
	r.fillUntilStalled(ClassInvalid, 100, invalid)
	r.settle()
	r.mustHaveRoomFor(ClassSamples, ClassForwarded, ClassReserve)
}

func TestANearlyFullBufferIsNotBlamedOnInvalidMessages(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{Config: Config{MaxSize: 2 << 20}})
	r.fillUntilStalled(ClassInvalid, 100, events)
	r.settle()
	r.mustHaveProblems("buffer_nearly_full")
}

func TestUnreportedLossesStayFew(t *testing.T) {
	var ledger lossLedger
	for i := range uint64(1000) {
		ledger.add(message.DataDropped{Reason: message.DropShed, Count: 1, Series: []message.SeriesRange{{SeriesID: "s", First: i + 1, Last: i + 1}}})
	}
	want := message.SeriesRange{SeriesID: "s", First: maxLosses + 1, Last: 1000}
	if last := ledger.list[len(ledger.list)-1]; len(ledger.list) != maxLosses+1 || last.Count != 1000-maxLosses || !slices.Equal(last.Series, []message.SeriesRange{want}) {
		t.Fatalf("%d losses, the last %+v", len(ledger.list), last)
	}
}
