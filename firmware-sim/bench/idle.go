package bench

import (
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/faults"
	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/physics"
)

const idleScales = 20

// idleUplink runs its two agents side by side, as bytes do not depend on the machine's load.
func idleUplink(t *trial) error {
	var both errgroup.Group
	measure := func(who, keys string, want goal) {
		both.Go(func() error {
			return t.nested(func(t *trial) error {
				perSecond, err := t.idleBytes(keys)
				if err == nil {
					t.figure(who+": for each scale, both ways", perSecond/idleScales, "B/s", want)
				}
				return err
			})
		})
	}
	measure("By default", "", goal{})
	measure("With live_heartbeat: 60s", "reduce: {live_heartbeat: 60s}", atMost(30))
	return both.Wait()
}

// idleBytes counts the AMQP bytes of one minute, which holds one heartbeat and one aggregate of each scale.
func (t *trial) idleBytes(keys string) (perSecond float64, err error) {
	out, err := t.queue("out", "#", message.ExchangeLive, message.ExchangeEvents, message.ExchangeAggregates, message.ExchangeHealth)
	if err != nil {
		return 0, err
	}
	if err := out.consume(nil); err != nil {
		return 0, err
	}
	link, err := faults.StartProxy(t.vhost.Addr)
	if err != nil {
		return 0, err
	}
	defer link.Close()
	agent, err := t.agent(setup{Uplink: t.vhost.Via(link.Addr()).URL(), Keys: keys})
	if err != nil {
		return 0, err
	}
	if _, err := t.settle(agent, mqttsim.Config{Scales: idleScales, Rate: 10, Model: emptyPlatform}); err != nil {
		return 0, err
	}
	before := link.Carried()
	err = t.sleep(time.Minute)
	return float64(link.Carried()-before) / time.Minute.Seconds(), err
}

// emptyPlatform shows a steady zero for hours.
func emptyPlatform(seed uint64) physics.Scale {
	scale := physics.Platform(seed)
	scale.Cycle = 24 * time.Hour
	scale.Noise, scale.Drift = 0, 0
	return scale
}
