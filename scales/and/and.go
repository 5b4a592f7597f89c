// Package and speaks the standard format of A&D balances.
package and

import (
	"bytes"
	"fmt"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/port"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// Protocol is the standard format. Balances acknowledge only if set to, and then on receipt,
// so commands are proved by the weight.
var Protocol = wire.Protocol{
	Name: "and", Line: port.Settings{Baud: 2400, DataBits: 7, Parity: port.Even, StopBits: 1}, ExchangeSize: 20,
	Probes:     []wire.Probe{{Send: "SI\r\n"}},
	Framing:    wire.Framing{End: "\r\n", Text: "\x06", Header: true},
	Parse:      parse,
	Stream:     "SIR\r\n",
	StopStream: "C\r\n",
	Polls:      []string{"Q\r\n"},
	Identify:   []wire.Query{{Send: "?SN\r\n", Reply: "SN"}, {Send: "?TN\r\n", Reply: "TN"}},
	Commands: map[message.Type]wire.Action{
		message.CommandTare: {Send: "T\r\n"},
		message.CommandZero: {Send: "Z\r\n"},
	},
	Preset: preset,
}

func preset(p wire.Preset) (wire.Action, error) {
	if p.Unit == "" {
		return wire.Action{}, wire.ErrNoUnit
	}
	return wire.Action{Send: fmt.Sprintf("PT:%s%3s\r\n", p.Tare, p.Unit)}, nil
}

func parse(line []byte) wire.Frame {
	switch string(line) {
	case "\x06", "T", "Z", "R":
		return wire.Frame{Kind: wire.Ack, Started: true}
	}
	if len(line) < 4 || !wire.Printable(line) {
		return wire.Frame{}
	}
	rest := line[3:]
	switch string(line[:3]) {
	case "ST,", "QT,":
		return parseValue(rest).With(message.Stable, "")
	case "US,":
		return parseValue(rest).With(message.Moving, "")
	case "PT,":
		return parseValue(rest).AsTare()
	case "PT:":
		return wire.Frame{Kind: wire.Ack, Started: true}
	case "OL,":
		if rest[0] == '+' || rest[0] == '-' {
			return wire.OutOfRange(rest[0] == '-')
		}
	case "EC,":
		return parseError(rest)
	case "SN,":
		return wire.Frame{Kind: wire.Ack, Reply: "SN", Serial: string(wire.Trim(rest))}
	case "TN,":
		return wire.Frame{Kind: wire.Ack, Reply: "TN", Model: string(wire.Trim(rest))}
	case "ID,":
		return wire.Frame{Kind: wire.Ack, Reply: "ID"}
	}
	return wire.Frame{}
}

// parseValue reads the usual layout, and the one that is a column wider for balances with eight digits.
func parseValue(text []byte) wire.Frame {
	const usualWidth, unitWidth = 9, 3
	width := len(text) - unitWidth
	if width < usualWidth || width > usualWidth+1 || (text[0] != '+' && text[0] != '-') {
		return wire.Frame{}
	}
	frame := wire.Weighed(text[:width], text[width:])
	frame.Width = width
	return frame
}

func parseError(text []byte) wire.Frame {
	code, ok := bytes.CutPrefix(text, []byte{'E'})
	if !ok || !wire.Digits(code) {
		return wire.Frame{}
	}
	switch string(code) {
	case "00":
		return wire.Refusal("the command was damaged on the line")
	case "01":
		return wire.UnknownCommand()
	case "02":
		return wire.NotNow()
	case "07":
		return wire.Refusal("the value is out of range")
	case "11":
		return wire.Refusal("the load is not stable")
	}
	return wire.Refusal("error " + string(text))
}
