// Package ohaus speaks Ohaus's own print line and commands.
package ohaus

import (
	"bytes"
	"errors"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// narrowest is the width of a sign and the fewest digits.
const narrowest = 8

// Protocol is the print line. Its variants differ in how they take a preset tare.
var Protocol = wire.Protocol{
	Name: "ohaus", ExchangeSize: 24,
	Variants: []string{"scout", "ranger", "courier"},
	Probes:   []wire.Probe{{Send: "IP\r\n"}}, Loose: true,
	Framing:  wire.Framing{End: "\r\n"},
	Parse:    parse,
	Headless: true, LeastWidth: narrowest,
	Polls: []string{"IP\r\n", "P\r\n"},
	Commands: map[message.Type]wire.Action{
		message.CommandTare:      {Send: "T\r\n"},
		message.CommandZero:      {Send: "Z\r\n"},
		message.CommandClearTare: {Send: "0T\r\n"},
	},
	Adapt: func(p *wire.Protocol, options wire.Options) {
		p.Preset = func(tare wire.Preset) (wire.Action, error) { return preset(options.Variant, tare) }
	},
}

func preset(variant string, p wire.Preset) (wire.Action, error) {
	switch {
	case variant == "courier":
		return wire.Template(wire.Action{Send: "TA {value} {unit}\r\n"})(p)
	case variant == "scout" || p.Unit == "g":
	case variant == "ranger" && p.Unit == "kg":
		p.Tare.Exp += 3
	case variant == "ranger":
		return wire.Action{}, errors.New("a Ranger takes a preset tare in grams: switch it to g or kg")
	default:
		return wire.Action{}, errors.New("some Ohaus models take a preset tare in grams and others in the unit shown: " +
			"set variant to ranger, scout or courier")
	}
	return wire.Action{Send: p.Tare.String() + "T\r\n"}, nil
}

func parse(line []byte) wire.Frame {
	switch string(wire.Trim(line)) {
	case "ES":
		return wire.UnknownCommand()
	case "OK", "OK!":
		return wire.Frame{Kind: wire.Ack, Started: true}
	}
	end := wire.NumberEnd(line)
	if end == 0 || (end < narrowest && line[0] != ' ' && line[0] != '-') {
		return wire.Frame{}
	}
	unit, rest := wire.Word(line[end:])
	unit, markOnUnit := bytes.CutSuffix(unit, []byte{'?'})
	rest, mark := bytes.CutPrefix(wire.Trim(rest), []byte{'?'})
	frame := wire.Weighed(line[:end], unit).With(wire.StableIf(!mark && !markOnUnit), "")
	if frame.Unit == "" {
		return wire.Frame{}
	}
	frame.Width = end
	return withLegend(frame, rest)
}

func withLegend(frame wire.Frame, rest []byte) wire.Frame {
	for {
		var word []byte
		word, rest = wire.Word(rest)
		switch string(word) {
		case "":
			return frame
		case "G", "B", "B/G", "GROSS":
			frame.Mode = wire.Gross
		case "N", "NET":
			frame.Mode = wire.Net
		case "T", "PT", "TARE":
			return frame.AsTare()
		case "TOTAL":
			return wire.Frame{Kind: wire.Ack, Started: true, Text: "total"}
		case "Accept", "Under", "Over", "AM", "PM":
		default:
			if isTime := bytes.IndexByte(word, ':') > 0 && len(bytes.Trim(word, "0123456789:")) == 0; !isTime {
				return wire.Frame{}
			}
		}
	}
}
