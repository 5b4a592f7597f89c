// Package sma speaks the Scale Manufacturers Association's serial protocol.
package sma

import (
	"bytes"
	"fmt"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

var next = wire.Query{Send: "\nB\r"}

// Protocol is SMA. A scale answers each command with a weight, which proves it.
var Protocol = wire.Protocol{
	Name: "sma", ExchangeSize: 23,
	Probes:     []wire.Probe{{Send: "\nW\r"}},
	Framing:    wire.Framing{Start: "\n", End: "\r"},
	Parse:      parse,
	Stream:     "\nR\r",
	StopStream: "\nW\r",
	Polls:      []string{"\nW\r"},
	// The list goes on with maker, model, firmware and serial number.
	Identify:  []wire.Query{{Send: "\nA\r"}, next, next, next, next},
	TareQuery: wire.Query{Send: "\nM\r"},
	Commands: map[message.Type]wire.Action{
		message.CommandTare:      {Send: "\nT\r", Reply: "T"},
		message.CommandZero:      {Send: "\nZ\r", Reply: "Z"},
		message.CommandClearTare: {Send: "\nC\r"},
	},
	Preset: func(p wire.Preset) (wire.Action, error) {
		return wire.Action{Send: fmt.Sprintf("\nT%10s\r", p.Tare), Reply: "T"}, nil
	},
}

func parse(frame []byte) wire.Frame {
	const weightWidth, keyWidth = 18, 3
	body := frame[1:]
	switch {
	case string(body) == "?":
		return wire.UnknownCommand()
	case string(body) == "!":
		return wire.Refusal("the command was damaged on the line")
	case !wire.Printable(body):
		return wire.Frame{}
	case len(body) == weightWidth && wire.Digits(body[1:2]):
		return parseWeight(body)
	}
	key, text, ok := bytes.Cut(body, []byte{':'})
	if !ok || len(key) < 2 || len(key) > keyWidth {
		return wire.Frame{}
	}
	reply := wire.Frame{Kind: wire.Ack, Text: string(wire.Trim(text))}
	switch string(wire.Trim(key)) {
	case "SN":
		reply.Serial = reply.Text
	case "MOD":
		reply.Model = reply.Text
	}
	return reply
}

func parseWeight(body []byte) wire.Frame {
	status := body[0]
	mode, motion := body[2], body[3]
	value, unit := body[5:15], body[15:]
	switch status {
	case 'O', 'U':
		return wire.OutOfRange(status == 'U')
	case 'E':
		return wire.Frame{Kind: wire.Fault, Reply: "Z", Text: "zeroing failed"}
	case 'T':
		return wire.Frame{Kind: wire.Fault, Reply: "T", Text: "taring failed"}
	case 'I':
		return wire.Frame{Kind: wire.Fault, Text: "the power-on zero failed"}
	case 'e':
		return wire.Frame{Kind: wire.NoWeight, Text: "the weight is not on display"}
	}
	switch {
	case status != ' ' && status != 'Z', motion != ' ' && motion != 'M':
		return wire.Frame{}
	case len(bytes.Trim(value, " -")) == 0 && bytes.Contains(value, []byte("--")):
		return wire.Frame{Kind: wire.NoWeight}
	}
	frame := wire.Weighed(value, unit).With(wire.StableIf(motion == ' '), wire.NetIf(mode == 'N' || mode == 'n'))
	switch mode {
	case 'G', 'g', 'N', 'n':
		return frame
	case 'T':
		return frame.AsTare()
	}
	return wire.Frame{}
}
