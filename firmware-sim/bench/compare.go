package bench

import (
	"fmt"
	"strconv"

	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
)

const perSample = "µs/sample"

// peer is a stack to compare with.
type peer struct {
	name  string
	start starter
}

var (
	telegraf  = peer{"Mosquitto + Telegraf", (*trial).telegraf}
	mosquitto = peer{"Mosquitto alone", (*trial).mosquittoAlone}
)

func (t *trial) printCost(who string, c cost, memory goal) {
	t.figure(fmt.Sprintf("%s: CPU at %.0f samples/s", who, c.perSecond), c.micros, perSample, goal{})
	t.figure(who+": peak memory", c.megabytes, "MB", memory)
	if c.commitsPerSecond > 0 {
		t.figure(who+": commits", c.commitsPerSecond, "a second", goal{})
	}
}

// compare measures a peer on the load, which should cost it that many times what it cost us.
func (t *trial) compare(other peer, times float64, load mqttsim.Config, ours cost) error {
	theirs, err := t.reduced(other.start, setup{}, load)
	if err != nil {
		return optional(err)
	}
	t.printCost(other.name, theirs, goal{})
	t.figure(other.name+" against us", theirs.micros/ours.micros, "x our CPU", atLeast(times))
	return nil
}

// against is the scenario that plays a load to the agent, and then to a peer.
func against(other peer, times float64, load mqttsim.Config) func(*trial) error {
	return func(t *trial) error {
		ours, err := t.reduced((*trial).agent, setup{}, load)
		if err != nil {
			return err
		}
		t.printCost("Weighbridge", ours, goal{})
		t.figure("Weighbridge: each device sends", ours.perSecond/float64(load.Scales+load.Sensors), "Hz", atLeast(0.99*load.Rate))
		return t.compare(other, times, load, ours)
	}
}

func reduce(t *trial) error {
	ours, err := t.reduced((*trial).agent, setup{Undisturbed: true}, mainLoad)
	if err != nil {
		return err
	}
	t.printCost("Weighbridge", ours, atMost(25))
	if err := t.compare(telegraf, 20, mainLoad, ours); err != nil {
		return err
	}
	return t.compare(mosquitto, 2, mainLoad, ours)
}

func localSubscriber(t *trial) error {
	load := mqttsim.Config{Scales: 50, Rate: 100}
	ours, err := t.reduced((*trial).relayingAgent, setup{}, load)
	if err != nil {
		return err
	}
	t.printCost("Weighbridge", ours, goal{})
	return t.compare(mosquitto, 3, load, ours)
}

func manyDevices(t *trial) error {
	ours, err := t.reduced((*trial).agent, setup{Undisturbed: true}, mqttsim.Config{Scales: 2000, Rate: 100})
	if err == nil {
		t.printCost("Weighbridge", ours, atMost(56))
	}
	return err
}

// appendUntimed writes a sample with neither a time nor a sequence number.
func appendUntimed(out []byte, reading mqttsim.Reading) []byte {
	out, _ = reading.Value.AppendText(append(out, `{"weight":`...))
	out = strconv.AppendQuote(append(out, `,"unit":`...), reading.Unit)
	out = strconv.AppendBool(append(out, `,"stable":`...), reading.Stable)
	return append(out, '}')
}
