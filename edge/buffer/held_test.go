package buffer

import (
	"reflect"
	"slices"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/uplink"
)

var formerEvents = uplink.Flow{Exchange: events, Former: 1}

// renamed leaves 2 live values and 7 events under the former name, of which 5 are in the backlog and
// the last was made at the renaming, and 3 events under the new name.
func renamed(t *testing.T) *rig {
	r := newRig(t, small())
	r.commit(r.batch(5, events))
	r.restart()
	r.settle()
	r.commit(r.batch(1, events))
	r.commit(r.batch(2, live))
	r.restart()
	r.HoldBacklog("plant1/old")
	if waiting := r.Waiting(); len(waiting) > 0 {
		t.Fatalf("%v can be sent before the first commit", waiting)
	}
	clear(r.made)
	batch := r.batch(3, events)
	batch.Hold(r.parcel(events, 6))
	r.commit(batch)
	return r
}

func TestFormerNamesBacklogWaitsAndHoldsNothingUp(t *testing.T) {
	t.Parallel()
	r := renamed(t)
	r.crash()
	r.settle()
	r.crash()
	r.mustBeWhole()
	r.mustHaveProblems("messages_held")
	if stats := r.Stats(); stats.Held != 9 || stats.HeldName != "plant1/old" || stats.Count != 3 {
		t.Fatalf("%+v", stats)
	}
	r.mustDrainWhole(events)
	if waiting, taken := r.Waiting(), r.Take(formerEvents, 9); len(waiting)+len(taken) > 0 {
		t.Fatalf("%v waits, and %d were taken", waiting, len(taken))
	}
	count := 0
	for stored, err := range r.HeldParcels() {
		check(t, err)
		if !reflect.DeepEqual(stored.Parcel, *r.parcel(stored.Exchange, stored.Position)) {
			t.Fatalf("changed: %+v", stored)
		}
		count++
	}
	if count != 9 {
		t.Fatalf("%d are listed", count)
	}
}

func TestHeldParcelsAreSentOnRequestInFlowsOfTheirOwn(t *testing.T) {
	t.Parallel()
	r := renamed(t)
	if count, err := r.SendHeld(); count != 9 || err != nil {
		t.Fatalf("%d: %v", count, err)
	}
	r.crash()
	r.mustHaveProblems("held_messages_unsent")
	formerLive := uplink.Flow{Exchange: live, Backfill: true, Former: 1}
	if got := r.Waiting(); !slices.Equal(got, []uplink.Flow{formerEvents, formerLive, {Exchange: events}}) {
		t.Fatalf("waiting: %v", got)
	}
	// One that is refused and retried stays out of the new name's flow.
	check(t, r.SetAside(formerEvents, r.Take(formerEvents, 1)[0], "refused"))
	_, err := r.RetrySetAside()
	check(t, err)
	r.mustDrainWhole(events)
	r.Confirm(formerEvents, r.take(formerEvents, 6)...)
	r.Confirm(formerLive, r.take(formerLive, 9)...)
	if last := r.Take(formerEvents, 9); len(last) != 1 || last[0].ID != events+"-0" {
		t.Fatalf("left: %+v", last)
	}

	// A copy of this folder must ask again.
	r.restart()
	r.HoldBacklog("plant1/new")
	r.mustHaveProblems("messages_held")
}

func TestHeldParcelsAreDiscardedOnRequest(t *testing.T) {
	t.Parallel()
	r := renamed(t)
	if count, err := r.DiscardHeld(); count != 9 || err != nil || r.Stats().Discarded != 9 {
		t.Fatalf("%d: %v", count, err)
	}
	r.crash()
	r.mustDrainWhole(events)
	r.settle()
	r.mustBeWhole()
	r.mustHaveProblems()
	if left := r.glob(segmentPrefix + "*"); len(left) > 0 {
		t.Fatalf("left: %v", left)
	}
}

func TestHeldParcelsTakeNoShare(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{Config: Config{MaxSize: 2 << 20, ForwardedPercent: 10}})
	r.fillUntilStalled(ClassForwarded, 100, forwarded)
	r.HoldBacklog("plant1/old")
	r.mustHaveRoomFor(ClassSamples, ClassForwarded, ClassInvalid, ClassReserve)
}
