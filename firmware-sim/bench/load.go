package bench

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
)

const warmUp = 4 * time.Second

// play runs a plant against the stack until its duration is over or the trial ends.
func (t *trial) play(target *stack, config mqttsim.Config) (*mqttsim.Plant, error) {
	config.Addr = target.addr
	if certificates := target.setup.TLS; certificates != nil {
		config.TLS = certificates.ClientConfig()
	}
	plant, err := mqttsim.New(config)
	if err != nil {
		return nil, err
	}
	ctx, unplug := context.WithCancel(t.ctx)
	var playing sync.WaitGroup
	playing.Go(func() { _ = plant.Run(ctx) }) // only ever ctx's error
	t.atEnd(func() error { unplug(); playing.Wait(); return nil })
	return plant, nil
}

// settle plays a plant until all its devices have been connected for a while.
func (t *trial) settle(target *stack, config mqttsim.Config) (*mqttsim.Plant, error) {
	plant, err := t.play(target, config)
	if err != nil {
		return nil, err
	}
	if err := t.until("the devices to connect", func() bool { return plant.Progress().Connected == config.Scales+config.Sensors }); err != nil {
		return nil, err
	}
	return plant, t.sleep(warmUp)
}

// steady plays a plant, lets it settle, and measures the stack for the bench's span.
func (t *trial) steady(target *stack, config mqttsim.Config) (cost, *mqttsim.Plant, error) {
	plant, err := t.settle(target, config)
	if err != nil {
		return cost{}, nil, err
	}
	result, err := t.measure(target, plant)
	return result, plant, err
}

// measure counts the samples taken in the bench's span. Acknowledgements come in bursts, so
// counting those would blur a short span; a device that is held up stops taking samples anyway.
func (t *trial) measure(target *stack, plant *mqttsim.Plant) (cost, error) {
	return t.meter(target, func() (uint64, error) {
		before := plant.Progress().Sent
		err := t.sleep(t.Span)
		return plant.Progress().Sent - before, err
	})
}

// starter starts a stack.
type starter func(*trial, setup) (*stack, error)

// reduced measures a stack that sends one value a second for each device, in a trial of its own.
func (t *trial) reduced(start starter, s setup, config mqttsim.Config) (result cost, err error) {
	err = t.nested(func(t *trial) error {
		out, err := t.queue("out", "#", message.ExchangeLive, message.ExchangeEvents, message.ExchangeAggregates, peerExchange)
		if err != nil {
			return err
		}
		s.Shape = config.Shape
		target, err := start(t, s)
		if err != nil {
			return err
		}
		if err := out.consume(nil); err != nil {
			return err
		}
		var plant *mqttsim.Plant
		if result, plant, err = t.steady(target, config); err != nil {
			return err
		}
		// A stack that falls behind has not done the work that it is credited with.
		got, due := out.consumed.Load(), uint64(config.Scales+config.Sensors)*uint64(t.Span.Seconds())
		if target.relayed != nil {
			got, due = target.relayed(), plant.Progress().Acked
		}
		if got < due*8/10 {
			return fmt.Errorf("only %d of %d messages came out:\n%s", got, due, target.processes[len(target.processes)-1].LogTail())
		}
		return nil
	})
	return result, err
}

// optional lets a scenario go on without a peer that is not installed, or not wanted.
func optional(err error) error {
	if errors.Is(err, errNoPeer) {
		return nil
	}
	return err
}
