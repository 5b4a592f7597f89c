package bench

import (
	"fmt"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// server is a simulated device that a stack reads by itself, with no broker between.
type server struct {
	// setup has the config with which either stack reads it.
	setup setup
	// served counts the values given out so far.
	served func() uint64
	// pause, if set, must be called before the stack is stopped.
	pause func()
}

// readBesideTelegraf is the scenario in which the agent and Telegraf each read a server of their own.
func readBesideTelegraf(serve func(*trial) (server, error)) func(*trial) error {
	return func(t *trial) error {
		ours, err := t.read(serve, (*trial).agent)
		if err != nil {
			return err
		}
		t.printRead("Weighbridge", ours)
		theirs, err := t.read(serve, (*trial).telegrafAlone)
		if err != nil {
			return optional(err)
		}
		t.printRead("Telegraf", theirs)
		t.figure("Telegraf against us", theirs.micros/ours.micros, "x our CPU", atLeast(2))
		return nil
	}
}

func (t *trial) printRead(who string, c cost) {
	t.figure(fmt.Sprintf("%s: CPU at %.0f values/s", who, c.perSecond), c.micros, "µs/value", goal{})
	t.figure(who+": peak memory", c.megabytes, "MB", goal{})
}

func (t *trial) read(serve func(*trial) (server, error), start starter) (result cost, err error) {
	err = t.nested(func(t *trial) error {
		out, err := t.queue("out", "#", message.ExchangeLive, peerExchange)
		if err != nil {
			return err
		}
		if err := out.consume(nil); err != nil {
			return err
		}
		device, err := serve(t)
		if err != nil {
			return err
		}
		if device.pause != nil {
			defer device.pause()
		}
		target, err := start(t, device.setup)
		if err != nil {
			return err
		}
		if err := t.sleep(warmUp); err != nil {
			return err
		}
		before := out.consumed.Load()
		result, err = t.meter(target, func() (uint64, error) {
			first := device.served()
			err := t.sleep(t.Span)
			return device.served() - first, err
		})
		if got := out.consumed.Load() - before; err == nil && float64(got) < 0.6*t.Span.Seconds() {
			return fmt.Errorf("only %d live values came out in %s:\n%s", got, t.Span, target.processes[0].LogTail())
		}
		return err
	})
	return result, err
}
