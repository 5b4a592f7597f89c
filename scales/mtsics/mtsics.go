// Package mtsics speaks Mettler Toledo's MT-SICS, levels 0 and 1.
package mtsics

import (
	"bytes"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// settling is how long T and Z may wait for a stable load.
const settling = 30 * time.Second

// Protocol is MT-SICS.
var Protocol = wire.Protocol{
	Name: "mt-sics", ExchangeSize: 23,
	Probes:     []wire.Probe{{Send: "SI\r\n"}},
	Framing:    wire.Framing{End: "\r\n", Header: true},
	Parse:      parse,
	Stream:     "SIR\r\n",
	StopStream: "SI\r\n",
	Polls:      []string{"SI\r\n"},
	Identify:   []wire.Query{{Send: "I4\r\n", Reply: "I4"}, {Send: "I2\r\n", Reply: "I2"}},
	TareQuery:  wire.Query{Send: "TA\r\n", Reply: "TA"},
	Commands: map[message.Type]wire.Action{
		message.CommandTare:      {Send: "T\r\n", Reply: "T", Proof: wire.ByReply, Patience: settling},
		message.CommandZero:      {Send: "Z\r\n", Reply: "Z", Proof: wire.ByReply, Patience: settling},
		message.CommandClearTare: {Send: "TAC\r\n", Reply: "TAC", Proof: wire.ByReply},
		message.CommandReset:     {Send: "@\r\n", Reply: "I4", Proof: wire.ByReply},
	},
	Preset:          wire.Template(wire.Action{Send: "TA {value} {unit}\r\n", Reply: "TA", Proof: wire.ByReply}),
	PresetInAnyUnit: true,
}

func parse(line []byte) wire.Frame {
	id, rest, _ := bytes.Cut(line, []byte{' '})
	status, rest := wire.Word(rest)
	switch {
	case len(status) == 0:
		return generalError(string(id))
	case len(status) > 1:
		return wire.Frame{}
	case string(id) == "S":
		frame := weightReply(status[0], rest)
		if frame.Kind == wire.Weight {
			frame.Width = len(line) - len(rest) + wire.NumberEnd(rest)
		}
		return frame
	case !isCommand(id):
		return wire.Frame{}
	}
	frame := commandReply(string(id), status[0], wire.Trim(rest))
	frame.Reply = string(id)
	return frame
}

// isCommand leaves out a lone "S", and whatever else could be the tail of another line.
func isCommand(id []byte) bool {
	switch string(id) {
	case "T", "TI", "TA", "TAC", "Z", "ZI", "SI", "SIR", "SR":
		return true
	}
	return len(id) > 1 && id[0] == 'I' && wire.Digits(id[1:])
}

func generalError(id string) wire.Frame {
	switch id {
	case "ES":
		return wire.UnknownCommand()
	case "ET":
		return wire.Refusal("the command was damaged on the line")
	case "EL":
		return wire.Refusal("it cannot carry out the command")
	}
	return wire.Frame{}
}

func weightReply(status byte, rest []byte) wire.Frame {
	rest = wire.Trim(rest)
	if len(rest) == 0 {
		switch status {
		case 'I':
			return wire.Frame{Kind: wire.NoWeight}
		case '+', '-':
			return wire.OutOfRange(status == '-')
		case 'L':
			return wire.Frame{Kind: wire.Refused, Reply: "S", Text: "a value in the command is wrong"}
		}
	}
	switch {
	case status != 'S' && status != 'D':
		return wire.Frame{}
	case bytes.HasPrefix(rest, []byte("Error")) && wire.Printable(rest):
		return wire.Frame{Kind: wire.Fault, Text: string(rest)}
	}
	return valueAndUnit(rest).With(wire.StableIf(status == 'S'), wire.Net)
}

func valueAndUnit(text []byte) wire.Frame {
	end := wire.NumberEnd(text)
	if len(text) < end+2 || text[end] != ' ' {
		return wire.Frame{}
	}
	return wire.Weighed(text[:end], text[end:])
}

func commandReply(id string, status byte, rest []byte) wire.Frame {
	stability := message.StabilityUnknown
	switch status {
	case 'I':
		return wire.NotNow()
	case '+':
		return wire.Refusal("the load is above the range for this command")
	case '-':
		return wire.Refusal("the load is below the range for this command")
	case 'L':
		return wire.Refusal("a value in the command is wrong")
	case 'S', 'D':
		stability = wire.StableIf(status == 'S')
	case 'A', 'B':
	default:
		return wire.Frame{}
	}
	if id == "T" || id == "TI" || id == "TA" {
		if bytes.HasPrefix(rest, []byte("Error")) {
			return wire.Refusal("it reports a fault")
		}
		return valueAndUnit(rest).With(stability, "").AsTare()
	}
	frame := wire.Frame{Kind: wire.Ack, Stability: stability, Started: status == 'B'}
	frame.Text, _ = wire.Quoted(rest)
	switch id {
	case "I4":
		frame.Serial = frame.Text
	case "I2":
		frame.Model = model(frame.Text)
	}
	return frame
}

// model leaves out the capacity and unit that end the text.
func model(text string) string {
	if words := strings.Fields(text); len(words) > 2 {
		return strings.Join(words[:len(words)-2], " ")
	}
	return text
}
