package bench

import (
	"time"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

// fullBuffer sets an outage in which the buffer has room beside one in which it must shed.
func fullBuffer(t *trial) error {
	roomy, err := t.inOutage("", func(counters) bool { return true })
	if err != nil {
		return err
	}
	full, err := t.inOutage("buffer: {max_size: 4MiB}", func(report counters) bool { return report.Buffer.Shed > 0 })
	if err != nil {
		return err
	}
	t.printCost("With room", roomy, goal{})
	t.printCost("Shedding", full, goal{})
	return nil
}

// inOutage measures the main load, with ten live values a second, from when the agent's report is ready.
func (t *trial) inOutage(keys string, ready func(counters) bool) (result cost, err error) {
	err = t.nested(func(t *trial) error {
		agent, err := t.agent(setup{Uplink: t.vhost.Via(servers.FreeAddr()).URL(), Keys: "reduce: {live_interval: 100ms}\n" + keys})
		if err != nil {
			return err
		}
		_, plant, err := t.steady(agent, mainLoad)
		if err != nil {
			return err
		}
		err = t.until("the buffer to fill", func() bool {
			now, err := agent.counters(t.ctx)
			return t.sleep(time.Second) == nil && err == nil && ready(now)
		})
		if err == nil {
			result, err = t.measure(agent, plant)
		}
		return err
	})
	return result, err
}
