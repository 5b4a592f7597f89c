// Package toledo speaks Mettler Toledo's standard continuous output, with CTPZ commands.
package toledo

import (
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/port"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// The variants. With none, the check byte is learnt from the first frames.
const (
	Checksum        = "checksum"
	NoChecksum      = "no-checksum"
	KeliSum         = "keli-sum"
	ShortChecksum   = "short-checksum"
	ShortNoChecksum = "short-no-checksum"
)

// Lengths without the CR and the check byte.
const (
	shortLength = 10
	longLength  = 16
)

// Bits of status B, then of status C.
const (
	bitNet = 1 << iota
	bitNegative
	bitOutOfRange
	bitMoving
	bitKilograms
	_
	bitNotZeroed

	bitPrint = 1 << 3
)

// checks is a set of the ways in which a frame can end.
type checks uint8

const (
	checkNone checks = 1 << iota
	checkStandard
	checkKeli
	checkAny = checkNone | checkStandard | checkKeli
)

// framesToLearn is how many frames in a row must end in the same way for that way to be required.
const framesToLearn = 3

type reader struct {
	options wire.Options
	allowed checks
	likely  checks
	streak  int
}

// Protocol is the continuous output.
var Protocol = wire.Protocol{
	Name: "toledo-continuous", Line: port.SevenEven, ExchangeSize: 18,
	Variants:   []string{Checksum, NoChecksum, KeliSum, ShortChecksum, ShortNoChecksum},
	MarksPrint: true,
	Adapt:      adapt,
	Commands: map[message.Type]wire.Action{
		message.CommandTare:      {Send: "T\r\n"},
		message.CommandZero:      {Send: "Z\r\n"},
		message.CommandClearTare: {Send: "C\r\n"},
	},
}

func adapt(p *wire.Protocol, options wire.Options) {
	r := &reader{options: options, allowed: checkAny}
	switch options.Variant {
	case Checksum, ShortChecksum:
		r.allowed = checkStandard
	case NoChecksum, ShortNoChecksum:
		r.allowed = checkNone
	case KeliSum:
		r.allowed, p.UnitUnreliable = checkKeli, true
	}
	p.Framing = wire.Framing{Start: "\x02", End: "\r", Check: func() bool { return r.allowed != checkNone }}
	p.Parse = r.parse
}

func (r *reader) parse(frame []byte) wire.Frame {
	body, passed := frame, checkNone
	if r.allowed != checkNone && (len(frame) == shortLength+1 || len(frame) == longLength+1) {
		body = frame[:len(frame)-1]
		passed = verify(body, frame[len(body)])
	}
	switch {
	case !r.fits(len(body)):
		return wire.Damaged("wrong length")
	case passed&r.allowed == 0:
		return wire.Damaged("wrong checksum")
	}
	decoded := r.decode(body)
	if decoded.Kind != wire.Invalid {
		r.learn(passed)
	}
	return decoded
}

func (r *reader) fits(length int) bool {
	switch r.options.Variant {
	case NoChecksum:
		return length == longLength
	case ShortNoChecksum, ShortChecksum:
		return length == shortLength
	}
	return length == shortLength || length == longLength
}

// verify gives every way in which the byte after the CR makes sense.
func verify(body []byte, check byte) (passed checks) {
	var sum byte
	for _, char := range body {
		sum += char
	}
	if (sum+'\r'+check)&0x7F == 0 {
		passed |= checkStandard
	}
	if sum == check {
		passed |= checkKeli
	}
	// With no check byte, the next frame follows, or the NUL that pads it.
	if check&0x7F == wire.STX || check == 0 {
		passed |= checkNone
	}
	return passed
}

func (r *reader) learn(passed checks) {
	if single := passed&(passed-1) == 0; !single || r.allowed != checkAny {
		return
	}
	if passed != r.likely {
		r.likely, r.streak = passed, 0
	}
	r.streak++
	if r.streak == framesToLearn {
		r.allowed = passed
	}
}

func (r *reader) decode(body []byte) wire.Frame {
	statusA, statusB := body[1], body[2]
	statusC := body[3]
	switch {
	case statusB&bitOutOfRange != 0:
		return wire.OutOfRange(statusB&bitNegative != 0)
	case statusB&bitNotZeroed != 0:
		return wire.Frame{Kind: wire.NoWeight, Text: "no zero taken since power-on"}
	}
	exp := 2 - int32(statusA&7)
	frame := wire.Frame{
		Kind:      wire.Weight,
		Unit:      unit(statusB, statusC),
		Stability: wire.StableIf(statusB&bitMoving == 0),
		Mode:      wire.NetIf(statusB&bitNet != 0),
		Printed:   statusC&bitPrint != 0,
		HasTare:   len(body) == longLength,
		Width:     len(body),
	}
	var ok bool
	frame.Value, ok = r.number(body[4:shortLength], exp)
	if ok && frame.HasTare {
		frame.Tare, ok = r.number(body[shortLength:], exp)
	}
	switch {
	case !ok:
		return wire.Frame{}
	case exp > 0 && r.options.FixedZeros == "":
		return wire.Frame{Kind: wire.Fault, NeedsSetting: true, Text: "the scale sends fixed zeros, and makers differ on " +
			"whether its digits include them: set fixed_zeros to included or appended, whichever matches the display"}
	case statusB&bitNegative != 0:
		frame.Value = frame.Value.Neg()
	}
	return frame
}

func (r *reader) number(field []byte, exp int32) (message.Decimal, bool) {
	value, _ := wire.Number(field)
	for ; exp > 0; exp-- {
		if r.options.FixedZeros == wire.ZerosAppended {
			value.Coef *= 10
		}
	}
	value.Exp = exp
	return value, wire.Digits(wire.Trim(field)) && field[len(field)-1] != ' '
}

func unit(statusB, statusC byte) string {
	if statusC&7 == 0 && statusB&bitKilograms != 0 {
		return "kg"
	}
	return [...]string{"lb", "g", "t", "oz", "ozt", "dwt", "ton", ""}[statusC&7]
}
