// Package nci speaks the polled protocol of NCI retail and postal scales, in its ECR and plain forms.
package nci

import (
	"bytes"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/port"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// Status bits, by byte.
const (
	alwaysSet = 0x30
	more      = 0x40

	firstMoving = 0x01
	firstFault  = 0x0C
	secondUnder = 0x01
	secondOver  = 0x02
	secondFault = 0x0C
	thirdNet    = 0x04
	thirdFault  = 0x08
)

// Protocol is NCI.
var Protocol = wire.Protocol{
	Name: "nci", Line: port.SevenEven, ExchangeSize: 18,
	Probes:  []wire.Probe{{Send: "W\r"}},
	Framing: wire.Framing{End: "\x03", Text: "\n"},
	Parse:   parse,
	Polls:   []string{"W\r"},
	Commands: map[message.Type]wire.Action{
		message.CommandTare: {Send: "T\r", Proof: wire.ByStatus},
		message.CommandZero: {Send: "Z\r", Proof: wire.ByStatus},
	},
}

// cutLastLine takes "LF text CR" off the end.
func cutLastLine(frame []byte) (before, text []byte, ok bool) {
	frame, closed := bytes.CutSuffix(frame, []byte{'\r'})
	start := bytes.LastIndexByte(frame, '\n')
	if !closed || start < 0 {
		return nil, nil, false
	}
	return frame[:start], frame[start+1:], true
}

func parse(frame []byte) wire.Frame {
	const echoLength = len("W\r")
	before, last, ok := cutLastLine(frame)
	if !ok {
		return wire.Frame{}
	}
	if string(last) == "?" {
		return wire.UnknownCommand()
	}
	status := parseStatus(bytes.TrimPrefix(last, []byte{'S'}))
	_, value, hasValue := cutLastLine(before)
	switch {
	case !hasValue && len(before) > echoLength:
		return wire.Frame{}
	case status.Kind != wire.Ack:
		return status
	case hasValue:
		return parseValue(value).With(status.Stability, status.Mode)
	case status.Stability == message.Moving:
		status.Kind = wire.NoWeight
	}
	return status
}

// parseStatus gives an Ack if nothing is wrong.
func parseStatus(status []byte) wire.Frame {
	if len(status) < 2 {
		return wire.Frame{}
	}
	for i, bits := range status {
		saysMore, hasMore := bits&more != 0, i < len(status)-1
		if bits&alwaysSet != alwaysSet || (i > 0 && saysMore != hasMore) {
			return wire.Frame{}
		}
	}
	frame := wire.Frame{Kind: wire.Ack, Stability: wire.StableIf(status[0]&firstMoving == 0)}
	switch {
	case status[0]&firstFault != 0, status[1]&secondFault != 0:
		return wire.Frame{Kind: wire.Fault, Text: "memory or calibration fault"}
	case len(status) > 2 && status[2]&thirdFault != 0:
		return wire.Frame{Kind: wire.Fault, Text: "the power-on zero failed"}
	case status[1]&(secondUnder|secondOver) != 0:
		return wire.OutOfRange(status[1]&secondOver == 0)
	case len(status) > 2:
		frame.Mode = wire.NetIf(status[2]&thirdNet != 0)
	}
	return frame
}

func parseValue(text []byte) wire.Frame {
	const unitWidth = 2
	switch {
	case bytes.Contains(text, []byte("^^")):
		return wire.Frame{Kind: wire.Overload}
	case bytes.Contains(text, []byte("__")):
		return wire.Frame{Kind: wire.Underload}
	case bytes.Contains(text, []byte("--")):
		return wire.Frame{Kind: wire.Fault, Text: "zero fault"}
	}
	end := wire.NumberEnd(text)
	unit := wire.Trim(text[end:])
	if len(unit) > 2*unitWidth && bytes.EqualFold(unit[:unitWidth], []byte("lb")) &&
		bytes.EqualFold(unit[len(unit)-unitWidth:], []byte("oz")) {
		return wire.PoundsAndOunces(text[:end], unit[unitWidth:len(unit)-unitWidth])
	}
	frame := wire.Weighed(text[:end], unit)
	switch frame.Unit {
	case "":
		return wire.Frame{}
	case "G":
		frame.Unit = "g"
	}
	frame.Width = end
	return frame
}
