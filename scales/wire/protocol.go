package wire

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/port"
)

// Control bytes that frame messages.
const (
	STX = 0x02
	ETX = 0x03
)

// Options are the user's settings that change how a protocol reads or writes.
type Options struct {
	// Variant is empty or one of the protocol's own.
	Variant string
	// Address picks a scale on an RS-485 line.
	Address string
	// FixedZeros is empty, ZerosIncluded or ZerosAppended.
	FixedZeros string
}

// Whether the digits of a Toledo frame with fixed zeros include those zeros.
const (
	ZerosIncluded = "included"
	ZerosAppended = "appended"
)

// Protocol describes one kind of scale: its name, how to recognise it, its frames and its commands.
type Protocol struct {
	Name     string
	Variants []string
	// Line is the factory setting, if that is not 9600 8N1. ExchangeSize is the bytes of one poll and its reply.
	Line         port.Settings
	ExchangeSize int
	// Address is an expression for the protocol's addresses, or empty if it has none.
	Address string
	// Adapt, if set, fits a copy of the protocol to the user's options, and gives it its own state.
	Adapt func(*Protocol, Options)

	// Probes are the requests with which to look for such a scale. None may hold T, Z, C, t or @, which
	// some scales obey as single letters, nor be the line R or P, which zero or switch off an A&D balance.
	Probes []Probe
	// Layouts are the variants whose frames differ, each of which is tried on an unknown scale's bytes.
	Layouts []string
	// Loose is set if the lines of other makes often pass for this one's.
	Loose bool

	Framing Framing
	// Parse reads one frame, without its end byte and with parity bits cleared. It keeps no
	// reference to it.
	Parse func(frame []byte) Frame
	// Headless is set if the tail of a frame can pass for a whole one.
	Headless bool
	// LeastWidth is the narrowest Frame.Width of a whole weight, for a Headless protocol that has one.
	LeastWidth int
	// Quiet is set for a device that speaks only when it has news, so that its silence is normal.
	Quiet bool
	// MarksPrint is set if the scale streams, and marks the frames during which its print key is down.
	MarksPrint bool
	// UnitUnreliable lets the configured unit replace the one in the frames.
	UnitUnreliable bool

	// Stream asks for weights without end, and StopStream ends that. Both are empty if the protocol has no
	// such request. One that has it also needs Identify, whose answer shows that the last weight has passed.
	Stream, StopStream string
	// Polls each ask for one weight; they are tried in turn until one is answered.
	Polls []string
	// Gap is the least time that the scale needs between requests.
	Gap time.Duration
	// Identify asks who the scale is.
	Identify []Query
	// TareQuery asks for the tare in force.
	TareQuery Query

	// Commands holds the commands that need no value.
	Commands map[message.Type]Action
	// Preset builds the command that sets a tare, or is nil.
	Preset func(Preset) (Action, error)
	// PresetInAnyUnit is set if that command names its unit.
	PresetInAnyUnit bool
}

// Probe is a request for a weight. A scale that answers it is of that Variant, if one is named.
type Probe struct{ Send, Variant string }

// For gives the protocol for one connection, whose functions may learn the scale's dialect as they go.
func (p Protocol) For(options Options) *Protocol {
	commands := map[message.Type]Action{}
	maps.Copy(commands, p.Commands)
	p.Commands = commands
	if p.Adapt != nil {
		p.Adapt(&p, options)
	}
	return &p
}

// StopIsPoll reports whether a stream is stopped by asking for one weight, which the scale then sends.
func (p *Protocol) StopIsPoll() bool { return slices.Contains(p.Polls, p.StopStream) }

// Query is a request that changes nothing.
type Query struct {
	Send string
	// Reply is the Frame.Reply of its answer.
	Reply string
	// Bare says what the answer holds, where that is plain text with no name.
	Bare Identity
}

// Identity is a thing that a scale can tell about itself.
type Identity uint8

// The zero Identity is none.
const (
	SerialNumber Identity = iota + 1
	ModelName
)

// Proof is what shows that a command was carried out.
type Proof uint8

const (
	// ByWeight means that the weights that follow must show it.
	ByWeight Proof = iota
	// ByReply means that the scale answers, and is asked nothing else until it has.
	ByReply
	// ByEither takes an answer or the weights, whichever comes first.
	ByEither
	// ByStatus is ByWeight for a scale that answers with its status, and ignores a command that
	// comes while the load is moving or out of range.
	ByStatus
)

// Action is how to give one command.
type Action struct {
	// Keys are sent first, one at a time.
	Keys []string
	Send string
	// Reply is the Frame.Reply of its answer.
	Reply string
	Proof Proof
	// Patience is how long the scale may wait for a moving load to settle before it answers.
	Patience time.Duration
}

// Preset is a tare to set. Its Unit is empty or passes Unit, and its Tare prints as plain digits.
type Preset struct {
	Tare message.Decimal
	Unit string
	// Shown is the scale's last weight. Its Kind is Invalid if there has been none.
	Shown Frame
}

// ErrNoUnit means that a command needs a unit, and neither it nor the scale has named one.
var ErrNoUnit = errors.New("the scale has not shown its unit yet: name the unit in the command")

// Counts gives the tare in units of 10^exp, for scales that take digits with no point.
func (p Preset) Counts(exp int32) (int64, error) {
	rounded := p.Tare.Round(exp).Add(message.Decimal{Exp: exp})
	if rounded.Cmp(p.Tare) != 0 || rounded.Exp != exp {
		return 0, fmt.Errorf("the tare %s has more decimals than the scale shows", p.Tare)
	}
	return rounded.Coef, nil
}

// Template builds a preset command by putting the tare for {value} and its unit for {unit}.
func Template(action Action) func(Preset) (Action, error) {
	return func(preset Preset) (Action, error) {
		if preset.Unit == "" && strings.Contains(action.Send, "{unit}") {
			return Action{}, ErrNoUnit
		}
		filled := action
		filled.Send = strings.NewReplacer("{value}", preset.Tare.String(), "{unit}", preset.Unit).Replace(action.Send)
		return filled, nil
	}
}
