package pipeline_test

import (
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/pipeline"
)

func TestUnderANewNameOpenMinutesAreHeldAndNoOrderIsInherited(t *testing.T) {
	for _, crashesAtFirst := range []bool{false, true} {
		r := newRig(t)
		r.Update(func(tx *pipeline.Tx) {
			tx.Steer("floor1", func(d *aggregate.Device, emit aggregate.Emit) {
				must(t, d.BeginOrder(message.Order{Order: "A-17"}, "", tx.Now(), emit))
			})
		})
		for n := range 50 {
			r.send("a", fineTime(n))
		}
		r.commit()
		waiting := r.buffer.Stats().Count
		r.config.Gateway = "copy"
		if r.crash(); crashesAtFirst {
			r.crash()
		}
		r.commit()
		r.crash()
		r.send("a", fineTime(50))
		r.weigh("0.000", time.Second)
		r.weigh("5.000", time.Second)
		r.weigh("0.000", time.Second)
		r.pass(2 * time.Minute)

		for _, minute := range stored[message.Aggregate](r) {
			if minute.Source != "/s/copy" || (minute.Subject == "a" && minute.Data.Channels["value"].Count != 1) {
				t.Errorf("got %+v", minute)
			}
		}
		if weighings := stored[message.WeightMeasured](r); len(weighings) != 1 || weighings[0].Data.Order != "" {
			t.Errorf("got %+v", weighings)
		}
		if held, err := r.buffer.DiscardHeld(); err != nil || uint64(held) != waiting+1 {
			t.Errorf("%d held, of %d messages and one open minute: %v", held, waiting, err)
		}
	}
}
