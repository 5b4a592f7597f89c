package pipeline_test

import (
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

func TestAClockThatBootsIn1970AndIsSteppedLosesNothingAndRepeatsNoID(t *testing.T) {
	const year = 365 * 24 * time.Hour
	r := newRig(t)
	today := r.now.Wall
	walls := []message.Time{0, 0, today, today.Add(5 * year), today.Add(-3 * year), today}
	for i, wall := range walls {
		if r.now.Wall = wall; i < 2 {
			r.crash()
		}
		for range 10 {
			r.send("a", "1")
			r.pass(time.Second)
		}
		r.commit()
	}
	if gone := stored[message.DeviceDisconnected](r); len(gone) > 0 {
		t.Errorf("got %+v", gone)
	}
	live := stored[message.LiveValue](r)
	ids := map[string]bool{}
	for _, value := range live {
		if ids[value.ID] || (value.TimeQuality == message.TimeUnset) == value.Time.Believable() {
			t.Errorf("got %+v", value)
		}
		ids[value.ID] = true
	}
	if count := r.counted(); count != uint64(10*len(walls)) || len(live) < len(walls) {
		t.Errorf("%d samples and %d live values", count, len(live))
	}
}
