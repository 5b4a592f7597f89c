// Package ricelake speaks the stream format and key commands of Rice Lake indicators.
package ricelake

import (
	"bytes"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// Protocol is the default stream format.
var Protocol = wire.Protocol{
	Name: "rice-lake", ExchangeSize: 14,
	Framing: wire.Framing{Start: "\x02", End: "\r\n", Bare: true},
	Parse:   parse,
	Commands: map[message.Type]wire.Action{
		message.CommandTare:      key("KTARE"),
		message.CommandZero:      key("KZERO"),
		message.CommandClearTare: key("KCLRTAR"),
	},
	Preset: preset,
}

func key(name string) wire.Action { return wire.Action{Send: name + "\r", Proof: wire.ByEither} }

// preset types the value, as on the keypad. Only the weight proves it, since a late OK may be a digit's.
func preset(p wire.Preset) (wire.Action, error) {
	action := wire.Action{Send: "KTARE\r"}
	for _, char := range p.Tare.String() {
		name := "K" + string(char)
		if char == '.' {
			name = "KDOT"
		}
		action.Keys = append(action.Keys, name+"\r")
	}
	return action, nil
}

func parse(frame []byte) wire.Frame {
	const valueEnd, width = 9, 12
	switch {
	case string(frame) == "OK":
		return wire.Frame{Kind: wire.Ack}
	case string(frame) == "??":
		return wire.Refusal("it does not know the command, or cannot carry it out now")
	case len(frame) < width, len(frame) > width+1, frame[0] != wire.STX:
		return wire.Frame{}
	}
	value := frame[1:valueEnd]
	mode, status := frame[len(frame)-2], frame[len(frame)-1]
	unit, ok := parseUnit(frame[valueEnd : len(frame)-2])
	switch {
	case !ok, mode != 'G' && mode != 'N':
		return wire.Frame{}
	case bytes.Contains(value, []byte("]]")):
		return wire.Frame{Kind: wire.Underload}
	case bytes.Contains(value, []byte("^^")), bytes.Contains(value, []byte("OVERFL")), status == 'O':
		return wire.OutOfRange(value[0] == '-')
	case status == 'I':
		return wire.Frame{Kind: wire.Fault, Text: "the indicator marks the weight invalid"}
	case status == 'H':
		return wire.Frame{Kind: wire.NoWeight, Text: "the display is on hold"}
	case status != ' ' && status != 'M' && status != 'Z':
		return wire.Frame{}
	}
	weight := wire.Weighed(value, nil).With(wire.StableIf(status != 'M'), wire.NetIf(mode == 'N'))
	weight.Unit = unit
	return weight
}

func parseUnit(field []byte) (string, bool) {
	switch string(field) {
	case "L", "LB", "lb":
		return "lb", true
	case "K", "KG", "kg":
		return "kg", true
	case "T", "TN", "tn":
		return "ton", true
	case "t ", " t":
		return "t", true
	case "G", "G ", "g ", " g":
		return "g", true
	case "O", "OZ", "oz":
		return "oz", true
	}
	return "", string(field) == " "
}
