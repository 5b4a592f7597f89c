// Package sbi speaks the Sartorius and Minebea Balance Interface.
package sbi

import (
	"bytes"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/port"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// keys has each variant's tare and zero key. With none, a tare is the combined tare and zero key.
var keys = map[string]struct{ tare, zero string }{"": {"T", "V"}, "separate-keys": {"U", "V"}, "function-keys": {"f4_", "f3_"}}

const (
	idWidth   = 6
	bodyWidth = 14
)

// Protocol is SBI.
var Protocol = wire.Protocol{
	Name: "sbi", Line: port.Settings{Baud: 9600, DataBits: 8, Parity: port.Odd, StopBits: 1}, ExchangeSize: 26,
	Variants: []string{"separate-keys", "function-keys"},
	Probes:   []wire.Probe{{Send: request("P")}},
	Framing:  wire.Framing{End: "\r\n"},
	Parse:    parse,
	Polls:    []string{request("P")},
	Identify: []wire.Query{{Send: request("x2_"), Bare: wire.SerialNumber}, {Send: request("x1_"), Bare: wire.ModelName}},
	Adapt: func(p *wire.Protocol, options wire.Options) {
		p.Commands[message.CommandTare] = wire.Action{Send: request(keys[options.Variant].tare)}
		p.Commands[message.CommandZero] = wire.Action{Send: request(keys[options.Variant].zero)}
	},
}

func request(name string) string { return "\x1b" + name + "\r\n" }

func parse(line []byte) wire.Frame {
	if frame := parseWeight(line); frame.Kind != wire.Invalid || !wire.Printable(line) {
		return frame
	}
	if rest, ok := bytes.CutPrefix(line, []byte("Stat ")); ok {
		return parseStatus(string(wire.Trim(rest)))
	}
	text := wire.Trim(line)
	if len(text) > 1 || len(line) == bodyWidth {
		if frame := parseStatus(string(text)); frame.Kind != wire.Invalid {
			return frame
		}
	}
	if isIdentity(line) {
		return wire.Frame{Kind: wire.Ack, Text: string(text)}
	}
	return wire.Frame{}
}

func parseWeight(line []byte) wire.Frame {
	if len(line) == bodyWidth {
		return parseBody(line)
	}
	if len(line) != idWidth+bodyWidth {
		return wire.Frame{}
	}
	frame := parseBody(line[idWidth:])
	switch string(bytes.TrimRight(line[:idWidth], " ")) {
	case "N", "N1":
		return frame.With(frame.Stability, wire.Net)
	case "G", "G#":
		return frame.With(frame.Stability, wire.Gross)
	case "T", "T1", "T2":
		return frame.AsTare()
	case "", "Qnt", "Prc":
		return frame
	}
	return wire.Frame{}
}

func parseBody(body []byte) wire.Frame {
	const valueEnd = 10
	var value [valueEnd]byte
	copy(value[:], body)
	switch {
	case body[0] != '+' && body[0] != '-' && body[0] != ' ':
		return wire.Frame{}
	case body[valueEnd] == ']' && body[valueEnd-2] == '[':
		value[valueEnd-2], value[valueEnd-1] = body[valueEnd-1], ' '
	case body[valueEnd] != ' ' || body[valueEnd-1] == ' ':
		return wire.Frame{}
	}
	frame := wire.Weighed(value[:], body[valueEnd+1:])
	return frame.With(wire.StableIf(frame.Unit != ""), "")
}

func parseStatus(text string) wire.Frame {
	switch strings.ToUpper(strings.Join(strings.Fields(text), "")) {
	case "H", "HIGH", "ERR55":
		return wire.Frame{Kind: wire.Overload}
	case "L", "LOW", "ERR54":
		return wire.Frame{Kind: wire.Underload}
	case "C", "CAL.EXT.", "CAL.INT.":
		return wire.Frame{Kind: wire.NoWeight, Text: "adjusting"}
	case "OFF":
		return wire.Frame{Kind: wire.NoWeight, Text: "standby"}
	case "APP.ERR", "DIS.ERR", "PRT.ERR":
		return wire.Frame{Kind: wire.Fault, Text: text}
	}
	if strings.HasPrefix(strings.ToUpper(text), "ERR") {
		return wire.Frame{Kind: wire.Fault, Text: text}
	}
	return wire.Frame{}
}

// isIdentity tells a model or serial number from the tail of a weight line.
func isIdentity(line []byte) bool {
	const shortestName, shortestSerial = 4, 7
	word, rest := wire.Word(line)
	if wire.Digits(word) {
		return len(word) >= shortestSerial && len(wire.Trim(rest)) == 0
	}
	_, isNumber := wire.Number(word)
	return !isNumber && len(word) >= shortestName && !bytes.ContainsAny(word, "[]+")
}
