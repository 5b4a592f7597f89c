// Package wire holds what all scale protocols share: the frame that each decodes to, the way a
// protocol describes its commands, and the decoder that cuts a byte stream into frames.
package wire

import (
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Kind says what a frame is.
type Kind uint8

const (
	// Invalid is noise, or a cut or damaged frame.
	Invalid Kind = iota
	// Weight is the only kind with a Value.
	Weight
	// Overload stands in place of a weight above the scale's range.
	Overload
	// Underload stands in place of a weight below it.
	Underload
	// Fault stands in place of a weight that the scale cannot give because something is wrong.
	Fault
	// NoWeight stands in place of a weight that it cannot give just now.
	NoWeight
	// Read is a code from a barcode or RFID reader. It is in Text.
	Read
	// Ack is a good reply to a command or query.
	Ack
	// Busy refuses a command for now.
	Busy
	// Refused refuses a command.
	Refused
)

// Live reports whether the frame tells the state of the load or a code, rather than answering a command.
func (k Kind) Live() bool { return k >= Weight && k <= Read }

func (k Kind) String() string {
	return [...]string{"invalid", "weight", "overload", "underload", "error", "busy", "read", "ack", "busy", "error"}[k]
}

// Mode says whether a weight is gross or net. It is empty if the frame does not tell.
type Mode string

// The modes that a frame can state.
const (
	Gross Mode = "gross"
	Net   Mode = "net"
)

// Frame is one message from a scale. The zero Frame is invalid.
type Frame struct {
	Kind      Kind
	Stability message.Stability
	HasTare   bool
	Printed   bool
	// Started marks an Ack that only says that the command was received.
	Started bool
	// Unknown marks a refusal of a command that the scale does not have.
	Unknown bool
	// NeedsSetting marks a Fault that is ours: Text names the setting needed to read the weight.
	NeedsSetting bool
	// Width is the column at which the number ends, where the layout differs between models but
	// not between one scale's frames. A frame of another width than its neighbours was damaged.
	Width int

	Value, Tare message.Decimal
	Unit        string
	Mode        Mode

	// Reply names the command that is answered, if the frame says so.
	Reply string
	// Text is the reason for a refusal, a fault or an invalid frame, or the text of a reply or a read.
	Text          string
	Serial, Model string
}

// AsTare turns a weight into a reply that tells the tare.
func (f Frame) AsTare() Frame {
	if f.Kind != Weight {
		return f
	}
	return Frame{Kind: Ack, HasTare: true, Tare: f.Value, Unit: f.Unit, Stability: f.Stability}
}

// String describes the frame for people.
func (f Frame) String() string {
	words := []string{f.Kind.String()}
	if f.Kind == Weight {
		words = []string{f.Value.String(), f.Unit, string(f.Mode)}
	}
	words = append(words, [...]string{"", "stable", "moving"}[f.Stability])
	if f.HasTare {
		words = append(words, "tare", f.Tare.String())
	}
	if f.Text != "" {
		words = append(words, "("+f.Text+")")
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

// Damaged is an invalid frame whose cause is known.
func Damaged(cause string) Frame { return Frame{Text: cause} }

// UnknownCommand is the refusal of a command that the scale does not have.
func UnknownCommand() Frame {
	return Frame{Kind: Refused, Unknown: true, Text: "it does not know the command"}
}

// Refusal is the refusal of a command, for a reason.
func Refusal(reason string) Frame { return Frame{Kind: Refused, Text: reason} }

// NotNow is the refusal of a command that may work later.
func NotNow() Frame { return Frame{Kind: Busy, Text: "it is busy, or the load is not stable"} }

// OutOfRange is an overload, or an underload if the sign is negative.
func OutOfRange(negative bool) Frame {
	if negative {
		return Frame{Kind: Underload}
	}
	return Frame{Kind: Overload}
}

// StableIf turns a scale's flag into a Stability.
func StableIf(stable bool) message.Stability {
	if stable {
		return message.Stable
	}
	return message.Moving
}

// NetIf turns a scale's flag into a Mode.
func NetIf(net bool) Mode {
	if net {
		return Net
	}
	return Gross
}
