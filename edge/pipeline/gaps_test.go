package pipeline_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
)

// count sends the seqs first to last, 10 ms apart.
func (r *rig) count(first, last int) {
	for seq := first; seq <= last; seq++ {
		r.send("a", seqOnly(seq))
		r.pass(10 * time.Millisecond)
	}
}

func (r *rig) event(seq int) {
	r.publish(mqtt.Publish{Topic: "devices/a/event", Payload: fmt.Appendf(nil, `{"type":"X","seq":%d}`, seq), QoS: 1})
}

func (r *rig) gaps() (counts []uint64) {
	for _, event := range stored[message.DataDropped](r) {
		if event.Data.Reason != message.DropSequenceGap || event.Subject != "a" {
			r.Errorf("got %+v", event)
		}
		counts = append(counts, event.Data.Count)
	}
	return counts
}

func TestWhatIsAGapInSeq(t *testing.T) {
	runs := func(bounds ...int) func(*rig) {
		return func(r *rig) {
			for run := range slices.Chunk(bounds, 2) {
				r.count(run[0], run[1])
			}
		}
	}
	for name, c := range map[string]struct {
		play func(*rig)
		want []uint64
	}{
		"a broker dropped 2000":        {runs(1, 100, 2101, 2200), []uint64{2000}},
		"two gaps in one report":       {runs(1, 10, 12, 20, 25, 30), []uint64{5}},
		"a reboot":                     {runs(5, 204, 5, 204), nil},
		"a gap after a reboot":         {runs(1, 200, 1, 10, 14, 20), []uint64{3}},
		"a wrap":                       {runs(250, 255, 0, 255, 0, 5), nil},
		"a replay fills it":            {runs(1, 100, 151, 200, 101, 150, 201, 210), nil},
		"a replay fills some of it":    {runs(1, 100, 151, 200, 111, 140, 201, 210), []uint64{20}},
		"a replay of what we have":     {runs(1, 100, 50, 60, 101, 110), nil},
		"an older queue, then a loss":  {runs(1, 180, 1, 100, 186, 190), []uint64{5}},
		"a seq that never rose by one": {runs(10, 10, 20, 20, 30, 30), nil},
		"across a crash": {func(r *rig) {
			r.count(1, 10)
			r.count(15, 20)
			r.commit()
			r.crash()
			r.count(31, 40)
		}, []uint64{14}},
		"events share the counter": {func(r *rig) {
			r.count(1, 10)
			r.event(11)
			r.count(12, 20)
			r.event(21)
			r.event(22)
			r.count(24, 30)
			r.event(31)
		}, []uint64{1}},
		"events have their own": {func(r *rig) {
			r.count(1, 10)
			r.event(1)
			r.count(11, 20)
			r.event(2)
			r.count(21, 30)
			r.event(4)
		}, []uint64{1}},
		"arrays": {func(r *rig) {
			r.count(1, 2)
			r.send("a", "["+seqOnly(3)+","+seqOnly(4)+","+seqOnly(7)+"]")
			r.count(8, 9)
		}, []uint64{2}},
	} {
		r := newRig(t)
		c.play(r)
		r.pass(59 * time.Second)
		if got := r.gaps(); !slices.Equal(got, c.want) {
			t.Errorf("%s: reported %v, want %v", name, got, c.want)
		}
	}
}

func TestADeviceThatKeepsLosingIsReportedOnceAMinute(t *testing.T) {
	r := newRig(t)
	const lost = 300
	for n := range lost + 1 {
		r.count(3*n, 3*n+1)
		r.pass(time.Second)
	}
	r.pass(time.Minute)
	var total uint64
	var last message.Time
	for _, event := range stored[message.DataDropped](r) {
		if event.Time.Sub(last) < time.Minute {
			t.Errorf("reports at %v and %v", last, event.Time)
		}
		total, last = total+event.Data.Count, event.Time
	}
	if total != lost || r.Status().Missing != lost {
		t.Errorf("reported %d and counted %d of %d", total, r.Status().Missing, lost)
	}
}
