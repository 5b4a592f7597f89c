package bench

import (
	"fmt"
	"os/exec"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

func variants(t *trial) error {
	certificates, err := servers.NewCertificates(t.scratch.Dir)
	if err != nil {
		return err
	}
	plain, err := t.reduced((*trial).agent, setup{}, mainLoad)
	if err != nil {
		return err
	}
	for _, variant := range []struct {
		name    string
		version mqttsim.Version
		shape   mqttsim.Shape
		tls     *servers.Certificates
	}{
		{name: "MQTT 5", version: mqttsim.V5},
		{name: "TLS", tls: certificates},
		{name: "Ten channels", shape: mqttsim.Wide},
		{name: "A mapped route", shape: mqttsim.Vendor},
	} {
		load := mainLoad
		load.Version, load.Shape = variant.version, variant.shape
		ours, err := t.reduced((*trial).agent, setup{TLS: variant.tls}, load)
		if err != nil {
			return err
		}
		t.printCost(variant.name, ours, goal{})
		if variant.shape == mqttsim.Vendor {
			t.figure(variant.name+" takes", ours.micros/plain.micros, "x default", atMost(1.5))
		}
		if peer, err := t.reduced((*trial).telegraf, setup{TLS: variant.tls}, load); err == nil {
			t.figure(fmt.Sprintf("%s: Mosquitto + Telegraf at %.0f samples/s take", variant.name, peer.perSecond), peer.micros/ours.micros, "x our CPU", atLeast(3))
		} else if optional(err) != nil {
			return err
		}
	}
	return nil
}

func fewInFlight(t *trial) error {
	for _, load := range []mqttsim.Config{{Scales: 1, InFlight: 1}, {Scales: 20, InFlight: 8}, {Scales: 200, InFlight: 10}} {
		err := t.nested(func(t *trial) error {
			agent, err := t.agent(setup{})
			if err != nil {
				return err
			}
			result, plant, err := t.steady(agent, load)
			if err != nil {
				return err
			}
			t.printPace(fmt.Sprintf("Scales: %d, in flight: %d", load.Scales, load.InFlight), result, plant)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) printPace(who string, result cost, plant *mqttsim.Plant) {
	t.figure(fmt.Sprintf("%s: each sends (%.1f %s, %.0f commits/s)", who, result.micros, perSample, result.commitsPerSecond), result.perSecond/float64(len(plant.IDs())), "Hz", atLeast(99))
	t.figure(who+": the slowest ends behind by", plant.Progress().Behind.Seconds()*1000, "ms", goal{})
}

func behindMosquitto(t *trial) error {
	ours, err := t.reduced((*trial).subscribingAgent, setup{}, mainLoad)
	if err != nil {
		return err
	}
	t.figure(fmt.Sprintf("Weighbridge at %.0f samples/s (Mosquitto: %.1f)", ours.perSecond, ours.each[0]), ours.each[1], perSample, goal{})
	peer, err := t.reduced((*trial).telegraf, setup{}, mainLoad)
	if err != nil {
		return optional(err)
	}
	t.figure(fmt.Sprintf("Telegraf at %.0f samples/s (Mosquitto: %.1f)", peer.perSecond, peer.each[0]), peer.each[1], perSample, goal{})
	t.figure("Telegraf takes", peer.each[1]/ours.each[1], "x our CPU", atLeast(2))
	return nil
}

func eventLatency(t *trial) error {
	// Each load crosses the limit once, and its alarm has the time of the sample that did.
	alarms, err := t.recordAges("#."+string(message.TypeAlarmRaised), message.ExchangeEvents)
	if err != nil {
		return err
	}
	agent, err := t.agent(setup{Keys: "reduce: {alarms: [{channel: weight, above: 1}]}"})
	if err != nil {
		return err
	}
	_, plant, err := t.steady(agent, mainLoad)
	if err != nil {
		return err
	}
	if _, err := alarms.take(); err != nil {
		return err
	}
	if _, err := t.measure(agent, plant); err != nil {
		return err
	}
	delays, err := alarms.take()
	if err == nil {
		t.printDelays(delays, 250)
	}
	return err
}

func (t *trial) printDelays(delays []time.Duration, limit float64) {
	t.figure(fmt.Sprintf("Median of %d events", len(delays)), percentile(delays, 0.5), "ms", goal{})
	t.figure("99th percentile", percentile(delays, 0.99), "ms", atMost(limit))
}

// timeCommand runs one of the agent's commands against it, and gives its milliseconds.
func (t *trial) timeCommand(args ...string) (float64, error) {
	start := time.Now()
	_, err := servers.Output(exec.CommandContext(t.ctx, t.agentProgram(), append(args, "--config", t.scratch.Path("weighbridge.yaml"))...))
	return time.Since(start).Seconds() * 1000, err
}
