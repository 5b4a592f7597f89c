package bench

import (
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/physics"
	"github.com/weighbridge-io/weighbridge/firmware-sim/serialsim"
)

const serialCount = 20

// serialPlant is MT-SICS scales on ptys, each streaming at 100 Hz.
type serialPlant struct {
	lines []*serialsim.Line
	// first has no physics, and is loaded by hand. The others weigh a parcel every 6 s.
	first *serialsim.Scale
	keys  string
}

func (t *trial) serialPlant() (*serialPlant, error) {
	plant := &serialPlant{keys: "scales:\n"}
	for i := range serialCount {
		config, settings := serialsim.Config{Protocol: "mt-sics", Rate: 100}, "alarms: [{channel: weight, above: 1}]"
		if i > 0 {
			config.Physics, settings = new(physics.Platform(uint64(i))), ""
		}
		scale, err := serialsim.New(config)
		if err != nil {
			return nil, err
		}
		line, err := serialsim.Open(t.scratch.Path(fmt.Sprint("tty", i)), scale)
		if err != nil {
			return nil, err
		}
		t.atEnd(line.Unplug)
		if i == 0 {
			plant.first = scale
		}
		plant.lines = append(plant.lines, line)
		plant.keys += fmt.Sprintf("- {id: s%d, port: %s, protocol: mt-sics, baud: 38400, %s}\n", i, line.Port(), settings)
		// Real scales do not send in step.
		time.Sleep(10 * time.Millisecond / serialCount)
	}
	return plant, nil
}

func (p *serialPlant) frames() (count uint64) {
	for _, line := range p.lines {
		count += line.Sent()
	}
	return count
}

func serialScales(t *trial) error {
	alarms, err := t.queue("alarms", "*.*.s0.*", message.ExchangeEvents)
	if err != nil {
		return err
	}
	arrivals := make(chan time.Time, 1)
	err = alarms.consume(func(delivery *amqp.Delivery) {
		if kind := message.Type(delivery.Type); kind == message.TypeAlarmRaised || kind == message.TypeAlarmCleared {
			select {
			case arrivals <- time.Now():
			default:
			}
		}
	})
	if err != nil {
		return err
	}
	plant, err := t.serialPlant()
	if err != nil {
		return err
	}
	agent, err := t.agent(setup{Keys: plant.keys})
	if err != nil {
		return err
	}
	if err := t.sleep(warmUp); err != nil {
		return err
	}
	result, err := t.meter(agent, func() (uint64, error) {
		before := plant.frames()
		err := t.sleep(t.Span)
		return plant.frames() - before, err
	})
	if err != nil {
		return err
	}
	t.figure(fmt.Sprintf("CPU at %.0f frames/s", result.perSecond), result.corePercent, "% of a core", atMost(5))

	var delays []time.Duration
	for n := range int64(400) {
		sent := plant.sendFrame(message.Decimal{Coef: (n + 1) % 2 * 5000, Exp: -3})
		select {
		case arrived := <-arrivals:
			delays = append(delays, arrived.Sub(sent))
		case <-t.ctx.Done():
			return t.ctx.Err()
		}
		time.Sleep(time.Duration(20+n%7) * time.Millisecond)
	}
	t.printDelays(delays, 25)
	return nil
}

// sendFrame changes the first scale's load, and gives a time just before its next frame was written.
func (p *serialPlant) sendFrame(load message.Decimal) time.Time {
	before, notYet := p.lines[0].Sent(), time.Now()
	p.first.Set(load, message.Moving)
	for giveUp := notYet.Add(time.Second); notYet.Before(giveUp); time.Sleep(100 * time.Microsecond) {
		now := time.Now()
		if p.lines[0].Sent() != before {
			break
		}
		notYet = now
	}
	return notYet
}
