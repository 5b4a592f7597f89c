package bench

import (
	"fmt"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/serialsim"
)

// server is a simulated device that a stack reads by itself, with no broker between.
type server struct {
	// setup has the config with which either stack reads it.
	setup setup
	// served counts the values given out so far.
	served func() uint64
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

// modbusPLC has 2,000 holding registers that change all the time, to be read once a second.
func modbusPLC(t *trial) (server, error) {
	const registers, perRequest = 2000, 125
	plc := serialsim.NewPLC(serialsim.PLCConfig{TCP: true, Changing: true})
	line, err := serialsim.Open("tcp://127.0.0.1:0", plc.Scale)
	if err != nil {
		return server{}, err
	}
	t.atEnd(line.Unplug)
	var channels, fields strings.Builder
	for i := range registers {
		fmt.Fprintf(&channels, "    r%d: {register: %d}\n", i, 40001+i)
		fmt.Fprintf(&fields, "    {address = %d, name = \"r%[1]d\", type = \"UINT16\"},\n", i)
	}
	return server{
		setup: setup{
			Keys:          fmt.Sprintf(modbusKeys, line.Port(), &channels),
			TelegrafInput: fmt.Sprintf(modbusInput, line.Port(), &fields),
		},
		served: func() uint64 { return line.Sent() * perRequest },
	}, nil
}

const modbusKeys = `modbus:
- id: plc
  port: %s
  poll_interval: 1s
  channels:
%s`

const modbusInput = `[[inputs.modbus]]
  name = "plc"
  controller = %q
  interval = "1s"
  configuration_type = "request"
[[inputs.modbus.request]]
  slave_id = 1
  byte_order = "ABCD"
  register = "holding"
  fields = [
%s  ]`
