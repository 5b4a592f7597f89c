package pipeline_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/uplink"
)

func TestALiveValueThatWaitedAtTheGatewayIsNotCurrent(t *testing.T) {
	for name, c := range map[string]struct {
		wait        func(*rig)
		wantCurrent bool
	}{
		"no wait":         {func(*rig) {}, true},
		"a quick restart": {(*rig).crash, true},
		"a long restart": {func(r *rig) {
			r.now.Wall = r.now.Wall.Add(time.Minute)
			r.crash()
		}, false},
		"a commit that waits for the disk": {func(r *rig) {
			r.now.Mono += 2 * time.Second
			r.Tick()
			r.now.Mono += time.Minute
			r.work()
		}, false},
	} {
		// The bubble holds the buffer's own clock still.
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			r.send("a", fmt.Sprintf(`{"ts":%d,"value":1}`, epoch))
			r.commit()
			c.wait(r)
			r.pass(2 * time.Second)
			want := uplink.Flow{Exchange: message.ExchangeLive, Backfill: !c.wantCurrent}
			if got := r.buffer.Take(want, 9); len(got) != 1 {
				t.Errorf("%s: %d live values in %+v", name, len(got), want)
			}
		})
	}
}

// The crashes fall between the commit of a live value and that of the scale's other changes, and elsewhere.
func TestASerialScalesLiveValuesKeepTheirNumbersAcrossCrashes(t *testing.T) {
	r := newRig(t)
	for n := range time.Duration(30) {
		r.weigh("0.000", 2*time.Second+n*30*time.Millisecond)
		r.commit()
		r.crash()
	}
	values := stored[message.LiveValue](r)
	for i, value := range values {
		if value.SeriesSeq != uint64(i+1) || value.SeriesID != values[0].SeriesID {
			t.Fatalf("live value %d is %+v", i+1, value.Envelope)
		}
	}
	if len(values) < 70 {
		t.Errorf("%d live values in 73 s", len(values))
	}
}
