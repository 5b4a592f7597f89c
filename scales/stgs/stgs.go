// Package stgs speaks the family of indicators whose lines begin like "ST,GS,".
package stgs

import (
	"bytes"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// The variants differ in their commands; all their lines are read without one. With none, the
// commands are a clone's until the scale shows itself to be Dini Argeo's or A&D's.
const (
	Dini         = "dini"
	ANDIndicator = "and-indicator"
)

const (
	headerWidth = len("ST,GS,")
	// casWidth is a CAS line, whose header is followed by an id byte, a lamp byte and a comma.
	casWidth = 20
)

type dialect struct {
	protocol *wire.Protocol
	address  string
	settled  bool
}

// Protocol is the whole family.
var Protocol = wire.Protocol{
	Name: "st-gs", ExchangeSize: 25,
	Variants: []string{Dini, ANDIndicator, "cas22", "clone"},
	Address:  "[0-9]{2}",
	Probes:   []wire.Probe{{Send: "W\r"}, {Send: "RW\r\n", Variant: ANDIndicator}, {Send: "READ\r\n", Variant: Dini}},
	Adapt: func(p *wire.Protocol, options wire.Options) {
		d := &dialect{protocol: p, address: options.Address, settled: options.Variant != ""}
		p.Framing = wire.Framing{End: "\r\n", Header: d.address == "", Binary: inCASBytes}
		p.Parse = d.parse
		d.speak(options.Variant)
	},
}

func inCASBytes(sofar []byte) bool {
	return (len(sofar) == headerWidth || len(sofar) == headerWidth+1) && sofar[2] == ',' && sofar[5] == ','
}

func (d *dialect) speak(variant string) {
	prefix := d.address
	if variant == ANDIndicator && prefix != "" {
		prefix = "@" + prefix
	}
	line := func(text string) string { return prefix + text + "\r\n" }
	p := d.protocol
	switch variant {
	case Dini:
		p.Polls = []string{line("READ")}
		p.Commands = map[message.Type]wire.Action{
			message.CommandTare:      {Send: line("TARE")},
			message.CommandZero:      {Send: line("ZERO")},
			message.CommandClearTare: {Send: line("CLEAR")},
		}
		p.Preset = wire.Template(wire.Action{Send: line("TMAN{value}")})
	case ANDIndicator:
		p.Polls = []string{line("RW")}
		p.TareQuery = wire.Query{Send: line("RT")}
		p.Commands = map[message.Type]wire.Action{
			message.CommandTare:      {Send: line("MT"), Reply: "MT", Proof: wire.ByEither},
			message.CommandZero:      {Send: line("MZ"), Reply: "MZ", Proof: wire.ByEither},
			message.CommandClearTare: {Send: line("CT"), Reply: "CT", Proof: wire.ByEither},
		}
	default:
		p.Polls = []string{line("READ"), line("RW"), line("W")}
		if variant != "" {
			p.Polls = []string{line("W")}
		}
		p.Commands = map[message.Type]wire.Action{
			message.CommandTare: {Send: line("T")},
			message.CommandZero: {Send: line("Z")},
		}
	}
}

func (d *dialect) recognise(variant string) {
	if !d.settled {
		d.settled = true
		d.speak(variant)
	}
}

func (d *dialect) parse(line []byte) wire.Frame {
	line = bytes.TrimPrefix(line, []byte{'@'})
	if len(line) > 2 && wire.Digits(line[:2]) {
		if d.address != "" && d.address != string(line[:2]) {
			return wire.Frame{}
		}
		line = line[2:]
	}
	if len(line) > headerWidth && line[2] == ',' {
		return d.parseWeight(line)
	}
	switch text := string(line); text {
	case "OK":
		return wire.Frame{Kind: wire.Ack, Started: true}
	case "MT", "MZ", "CT":
		return wire.Frame{Kind: wire.Ack, Reply: strings.Clone(text)}
	case "I", "ERR03":
		return wire.NotNow()
	case "?":
		d.recognise(ANDIndicator)
		return wire.UnknownCommand()
	case "ERR01", "ERR04":
		d.recognise(Dini)
		return wire.UnknownCommand()
	}
	if code, ok := bytes.CutPrefix(line, []byte("ERR")); ok && wire.Digits(code) {
		return wire.Refusal("error " + string(code))
	}
	return wire.Frame{}
}

func (d *dialect) parseWeight(line []byte) wire.Frame {
	kind, rest := line[3:5], bytes.TrimPrefix(line[5:], []byte{','})
	switch {
	case line[4] == ',':
		kind, rest = line[3:4], line[5:]
	case len(line) == casWidth && line[headerWidth+2] == ',':
		rest = line[headerWidth+3:]
	}
	var mode wire.Mode
	switch string(wire.Trim(kind)) {
	case "GS", "G":
		mode = wire.Gross
	case "NT", "N":
		mode = wire.Net
	case "TR", "T":
	default:
		return wire.Frame{}
	}
	switch string(line[:2]) {
	case "ST", "US":
		frame := d.parseValue(rest).With(wire.StableIf(line[0] == 'S'), mode)
		if mode == "" {
			return frame.AsTare()
		}
		return frame
	case "OL", "LO":
		return wire.OutOfRange(bytes.HasPrefix(wire.Trim(rest), []byte{'-'}))
	case "UL":
		return wire.Frame{Kind: wire.Underload}
	case "TL":
		return wire.Frame{Kind: wire.Fault, Text: "tilted"}
	case "HD":
		return wire.Frame{Kind: wire.NoWeight, Text: "the display is on hold"}
	}
	return wire.Frame{}
}

func (d *dialect) parseValue(text []byte) wire.Frame {
	const narrowest = 7
	end := wire.NumberEnd(text)
	unit, comma := bytes.CutPrefix(text[end:], []byte{','})
	frame := wire.Weighed(text[:end], unit)
	if frame.Kind != wire.Weight || end < narrowest || len(unit) == 0 {
		return wire.Frame{}
	}
	if comma {
		d.recognise(Dini)
	}
	frame.Width = end
	return frame
}
