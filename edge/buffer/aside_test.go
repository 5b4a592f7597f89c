package buffer

import (
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/uplink"
)

func (r *rig) aside() (all []AsideParcel) {
	r.t.Helper()
	for aside, err := range r.SetAsideParcels() {
		check(r.t, err)
		all = append(all, aside)
	}
	return all
}

func TestSetAsideSurvivesAndCanBeRetriedOrDiscarded(t *testing.T) {
	t.Parallel()
	r := newRig(t, small())
	r.commit(r.batch(4, events))
	from := uplink.Flow{Exchange: events}
	for _, parcel := range r.Take(from, 3) {
		check(t, r.SetAside(from, parcel, "too large"))
	}
	r.crash()
	r.settle()
	r.mustHaveProblems("messages_set_aside")
	if got := r.drain(events); !slices.Equal(got, []uint64{3}) || len(r.Waiting()) > 0 {
		t.Fatalf("the rest is %v, and %v waits", got, r.Waiting())
	}
	aside := r.aside()
	if len(aside) != 3 || aside[0].Reason != "too large" || aside[0].Time.IsZero() || !reflect.DeepEqual(aside[0].Parcel, *r.parcel(events, 0)) {
		t.Fatalf("set aside: %+v", aside)
	}

	if count, err := r.DiscardSetAside(aside[1].Number, 99); count != 1 || !errors.Is(err, ErrNotSetAside) {
		t.Fatalf("discarded %d: %v", count, err)
	}
	if count, err := r.RetrySetAside(); count != 2 || err != nil {
		t.Fatalf("retried %d: %v", count, err)
	}
	r.crash()
	again := r.Take(from, 9)
	if len(again) != 2 || !reflect.DeepEqual(again[0].Parcel, aside[0].Parcel) || again[1].ID != aside[2].ID {
		t.Fatalf("after the retry: %+v", again)
	}
	r.mustHaveProblems()
}

func TestFloodOfRefusedParcelsStopsAtItsQuota(t *testing.T) {
	t.Parallel()
	r := newRig(t, small())
	r.noise = 8 << 10
	r.commit(r.batch(20, forwarded))
	from := uplink.Flow{Exchange: forwarded}
	parcels := r.Take(from, 20)
	stuck := slices.IndexFunc(parcels, func(p uplink.Stored) bool { return errors.Is(r.SetAside(from, p, "refused"), ErrSetAsideFull) })
	if stats := r.Stats(); stuck < 1 || stats.SetAside != uint64(stuck) || stats.Count != uint64(20-stuck) || !r.HasRoom(ClassSamples) {
		t.Fatalf("stopped at %d: %+v", stuck, stats)
	}
	r.mustHaveProblems("messages_set_aside", "set_aside_full")
	_, err := r.DiscardSetAside()
	check(t, err)
	check(t, r.SetAside(from, parcels[stuck], "refused"))
}
