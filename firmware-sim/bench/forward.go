package bench

import (
	"fmt"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

const (
	forwardCount = 200_000
	perMessage   = "µs/message"
)

// flood is a plant that sends count messages of about 80 bytes as fast as they are acknowledged.
func flood(count int) mqttsim.Config {
	load := mainLoad
	load.Shape, load.Fast = mqttsim.Forward, true
	load.Duration = time.Duration(count/load.Scales) * time.Second / time.Duration(load.Rate)
	return load
}

// forwarded measures a stack from the first message until the consumer has the last.
func (t *trial) forwarded(who string, start starter, s setup) (result cost, err error) {
	var atBroker cost
	err = t.nested(func(t *trial) error {
		out, err := t.queue("out", "#", message.ExchangeMQTT, peerExchange)
		if err != nil {
			return err
		}
		if err := out.consume(nil); err != nil {
			return err
		}
		target, err := start(t, s)
		if err != nil {
			return err
		}
		load := flood(forwardCount)
		if len(target.processes) == 0 {
			load.Username, load.Password = t.vhost.MQTTUser(), "guest"
		}
		work := func() (uint64, error) {
			if _, err := t.play(target, load); err != nil {
				return 0, err
			}
			return forwardCount, t.until("all messages", func() bool { return out.consumed.Load() >= forwardCount })
		}
		var broker stack
		if t.rabbit != nil {
			broker.processes = []*servers.Process{t.rabbit.Process()}
		}
		atBroker, err = broker.meter(func() (_ uint64, err error) {
			result, err = t.meter(target, work)
			return forwardCount, err
		})
		return err
	})
	if err != nil {
		return cost{}, err
	}
	t.figure(who+": rate", result.perSecond, "messages/s", goal{})
	if len(result.each) > 0 {
		t.figure(who+": CPU", result.micros, perMessage, goal{})
	}
	if len(atBroker.each) > 0 {
		t.figure(fmt.Sprintf("%s: RabbitMQ, at %.0f%% of a core", who, atBroker.corePercent), atBroker.micros, perMessage, goal{})
	}
	return result, nil
}

// rabbitPlugin has no process at the edge, and so no buffer there.
func (t *trial) rabbitPlugin(setup) (*stack, error) {
	if t.Alone || t.vhost.MQTTAddr == "" {
		return nil, errNoPeer
	}
	return &stack{addr: t.vhost.MQTTAddr}, nil
}

func forward(t *trial) error {
	ours, err := t.forwarded("Weighbridge", (*trial).agent, setup{})
	if err != nil {
		return err
	}
	ceiling, err := t.bareRate(forwardCount, true)
	if err != nil {
		return err
	}
	t.figure("A bare amqp091-go publisher, with no MQTT and no buffer", ceiling, "messages/s", goal{})
	t.figure("Our rate", 100*ours.perSecond/ceiling, "% of bare", atLeast(96))
	if _, err := t.forwarded("RabbitMQ's MQTT plugin", (*trial).rabbitPlugin, setup{}); optional(err) != nil {
		return err
	}
	inMemory, err := t.forwarded("Mosquitto + Bento in memory", (*trial).bento, setup{})
	if err != nil {
		return optional(err)
	}
	onDisk, err := t.forwarded("Mosquitto + Bento with SQLite", (*trial).bento, setup{SQLite: true})
	if err != nil {
		return err
	}
	t.figure("Our rate", ours.perSecond/max(inMemory.perSecond, onDisk.perSecond), "x Bento's", atLeast(2))
	t.figure("Mosquitto + Bento with SQLite take", onDisk.micros/ours.micros, "x our CPU", atLeast(3))
	return nil
}
