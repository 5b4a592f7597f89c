// Package radwag speaks Radwag's character-based communication protocol.
package radwag

import (
	"bytes"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

const (
	commandWidth = 3
	bodyWidth    = 16
	// settling is how long T and Z may wait for a stable load.
	settling = 15 * time.Second
)

// Protocol is CBCP.
var Protocol = wire.Protocol{
	Name: "radwag", ExchangeSize: 25,
	Probes:     []wire.Probe{{Send: "SI\r\n"}},
	Framing:    wire.Framing{End: "\r\n"},
	Parse:      parse,
	Stream:     "C1\r\n",
	StopStream: "C0\r\n",
	Polls:      []string{"SI\r\n"},
	Identify:   []wire.Query{{Send: "NB\r\n", Reply: "NB"}, {Send: "BN\r\n", Reply: "BN"}},
	TareQuery:  wire.Query{Send: "OT\r\n", Reply: "OT"},
	Commands: map[message.Type]wire.Action{
		message.CommandTare:      {Send: "T\r\n", Reply: "T", Proof: wire.ByReply, Patience: settling},
		message.CommandZero:      {Send: "Z\r\n", Reply: "Z", Proof: wire.ByReply, Patience: settling},
		message.CommandClearTare: {Send: "UT 0\r\n", Reply: "UT", Proof: wire.ByReply},
	},
	Preset: wire.Template(wire.Action{Send: "UT {value}\r\n", Reply: "UT", Proof: wire.ByReply}),
}

func parse(line []byte) wire.Frame {
	var frame wire.Frame
	switch {
	case string(wire.Trim(line)) == "ES":
		return wire.UnknownCommand()
	case len(line) > bodyWidth && (string(line[:commandWidth]) == "OT " || string(line[:commandWidth]) == "TO "):
		frame = parseTare(line[commandWidth:])
	case len(line) == commandWidth+bodyWidth && isWeightCommand(line[:commandWidth]):
		frame = parseBody(line[commandWidth:])
	case len(line) == bodyWidth:
		frame = parseBody(line)
		frame.Printed = true
	}
	if frame.Kind == wire.Invalid {
		return parseReply(line)
	}
	return frame
}

func isWeightCommand(name []byte) bool {
	switch string(name) {
	case "S  ", "SI ", "SU ", "SUI", "P1 ", "P2 ", "P3 ", "P4 ":
		return true
	}
	return false
}

func parseBody(body []byte) wire.Frame {
	const valueEnd = 12
	if body[1] != ' ' || body[valueEnd] != ' ' {
		return wire.Frame{}
	}
	switch body[0] {
	case '^', 'v':
		return wire.OutOfRange(body[0] == 'v')
	case ' ', '?':
		if frame := wire.Weighed(body[2:valueEnd], body[valueEnd:]); frame.Unit != "" {
			return frame.With(wire.StableIf(body[0] == ' '), "")
		}
	}
	return wire.Frame{}
}

func parseTare(body []byte) wire.Frame {
	const valueEnd = 9
	var frame wire.Frame
	switch len(body) {
	case bodyWidth:
		frame = parseBody(body).AsTare()
	case bodyWidth - 2:
		frame = wire.Weighed(body[:valueEnd], body[valueEnd:]).AsTare()
	}
	frame.Reply = "OT"
	return frame
}

func parseReply(line []byte) wire.Frame {
	name, rest, _ := bytes.Cut(line, []byte{' '})
	code, rest := wire.Word(rest)
	text, quoted := wire.Quoted(rest)
	if !isCommandName(name) || (len(wire.Trim(rest)) > 0 && !quoted) {
		return wire.Frame{}
	}
	var frame wire.Frame
	switch string(code) {
	case "A":
		frame = wire.Frame{Kind: wire.Ack, Started: !quoted, Text: text}
	case "D", "OK":
		frame.Kind = wire.Ack
	case "I":
		frame = wire.NotNow()
	case "^":
		frame = wire.Refusal("the load is above the range for this command")
	case "v":
		frame = wire.Refusal("the load is below the range for this command")
	case "E":
		frame = wire.Refusal("the load did not become stable in time")
	}
	frame.Reply = string(name)
	switch frame.Reply {
	case "NB":
		frame.Serial = text
	case "BN":
		frame.Model = text
	case "SI":
		if frame.Kind == wire.Busy {
			return wire.Frame{Kind: wire.NoWeight}
		}
	}
	return frame
}

func isCommandName(name []byte) bool {
	return len(name) > 0 && len(name) <= commandWidth && name[0] >= 'A' &&
		len(bytes.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ01")) == 0
}
