// Package toledo8217 speaks the polled protocol of Toledo 8217 retail scales.
package toledo8217

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/port"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

const (
	bitMoving = 1 << iota
	bitOver
	bitUnder
	bitOutsideZeroRange
	_
	bitNet
	bitUnderstood
)

// Protocol is 8217.
var Protocol = wire.Protocol{
	Name: "toledo-8217", Line: port.SevenEven, ExchangeSize: 10,
	Probes:  []wire.Probe{{Send: "W\r"}},
	Framing: wire.Framing{Start: "\x02", End: "\r", Binary: func(sofar []byte) bool { return string(sofar) == "\x02?" }},
	Parse:   parse,
	Polls:   []string{"W"},
	Gap:     210 * time.Millisecond,
	Commands: map[message.Type]wire.Action{
		message.CommandTare:      {Send: "T\r", Proof: wire.ByStatus},
		message.CommandZero:      {Send: "Z", Reply: "Z", Proof: wire.ByStatus},
		message.CommandClearTare: {Send: "C", Proof: wire.ByStatus},
	},
	Preset: preset,
}

func preset(p wire.Preset) (wire.Action, error) {
	const largest = 99999
	if p.Shown.Kind != wire.Weight {
		return wire.Action{}, errors.New("the scale has shown no weight yet, so its decimals are not known")
	}
	counts, err := p.Counts(p.Shown.Value.Exp)
	if err == nil && counts > largest {
		err = fmt.Errorf("the tare %s has more than five digits", p.Tare)
	}
	return wire.Action{Send: fmt.Sprintf("T%05d\r", counts), Proof: wire.ByStatus}, err
}

func parse(frame []byte) wire.Frame {
	const shortest, longest = len("12.34"), len("012.345")
	body := frame[1:]
	switch {
	case string(body) == "E":
		return wire.Frame{Kind: wire.Ack, Started: true, Text: "echo mode"}
	case len(body) == 2 && body[0] == '?' && body[1] != 0:
		return parseStatus(body[1])
	}
	digits, net := bytes.CutSuffix(body, []byte{'N'})
	whole, fraction, _ := bytes.Cut(digits, []byte{'.'})
	if len(digits) < shortest || len(digits) > longest || !wire.Digits(wire.Trim(whole)) || !wire.Digits(fraction) {
		return wire.Frame{}
	}
	weight := wire.Weighed(digits, nil).With(message.Stable, wire.NetIf(net))
	weight.Width = len(digits)
	return weight
}

func parseStatus(status byte) wire.Frame {
	frame := wire.Frame{Mode: wire.NetIf(status&bitNet != 0)}
	switch {
	case status&bitOver != 0:
		frame.Kind = wire.Overload
	case status&bitUnder != 0:
		frame.Kind = wire.Underload
	case status&bitMoving != 0:
		frame.Kind, frame.Stability = wire.NoWeight, message.Moving
	case status&bitUnderstood == 0:
		return wire.UnknownCommand()
	case status&(bitOutsideZeroRange|bitNet) == bitOutsideZeroRange:
		frame.Kind = wire.Refused
		frame.Reply = "Z"
		frame.Text = "the load is outside the zero range"
	default:
		frame.Kind, frame.Stability = wire.Ack, message.Stable
	}
	return frame
}
