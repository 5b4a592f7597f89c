package modbus

import (
	"encoding/binary"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// block is the registers of one reading.
type block struct {
	config *Config
	first  Register
	words  []byte
}

// word is 0 for a register that the map does not have.
func (b block) word(register Register) uint16 {
	if register == 0 {
		return 0
	}
	return binary.BigEndian.Uint16(b.words[2*(register-b.first):])
}

func (b block) anySet(bits []int) bool {
	return slices.ContainsFunc(bits, func(bit int) bool { return b.word(b.config.Status)&(1<<bit) != 0 })
}

func (b block) allSet(bits []int) bool {
	return !slices.ContainsFunc(bits, func(bit int) bool { return b.word(b.config.Status)&(1<<bit) == 0 })
}

func (b block) frame() wire.Frame {
	c := b.config
	places, unit, known := b.scaling()
	switch {
	case b.anySet(c.Bits.Fault):
		return wire.Frame{Kind: wire.Fault, Text: "load cell or converter fault"}
	case b.anySet(c.Bits.Underload):
		return wire.Frame{Kind: wire.Underload}
	case b.anySet(c.Bits.Overload):
		return wire.OutOfRange(b.anySet(c.Bits.GrossNegative))
	case !b.allSet(c.Bits.Valid):
		return wire.Frame{Kind: wire.Fault, Text: "the transmitter marks its data as not valid"}
	case !known:
		return wire.Frame{Kind: wire.Fault, NeedsSetting: true, Text: "the transmitter does not tell its decimals: set modbus.decimals"}
	}
	gross, goodGross := b.weight(c.Gross, places, c.Bits.GrossNegative)
	net, goodNet := b.weight(c.Net, places, c.Bits.NetNegative)
	tare, goodTare := b.weight(c.Tare, places, nil)
	if !goodGross || !goodNet || !goodTare {
		return wire.Frame{Kind: wire.Fault, Text: "a weight register holds no number"}
	}
	frame := wire.Frame{Kind: wire.Weight, Value: net, Unit: unit, Tare: tare, HasTare: c.Tare != 0}
	switch {
	case c.Net == 0:
		frame.Value = gross.Sub(tare)
	case c.Gross != 0 && c.Tare == 0:
		frame.Tare, frame.HasTare = gross.Sub(net), true
	}
	if frame.HasTare {
		frame.Mode = wire.NetIf(!frame.Tare.IsZero())
	}
	if len(c.Bits.Stable)+len(c.Bits.Moving) > 0 {
		frame.Stability = wire.StableIf(!b.anySet(c.Bits.Moving) && (len(c.Bits.Stable) == 0 || b.anySet(c.Bits.Stable)))
	}
	return frame
}

// scaling gives the decimals and unit. A Laumas register has the unit in its high byte, and in its
// low byte the place of the step in the row 100, 50, 20, 10, 5, 2, 1, 0.5 and so on to 0.0001.
func (b block) scaling() (places int32, unit string, known bool) {
	const firstFraction, finest, stepsInDecade = 7, 18, 3
	if b.config.Decimals != nil {
		return int32(*b.config.Decimals), "", true
	}
	division := b.word(b.config.division)
	if units := [...]string{"kg", "g", "t", "lb"}; int(division>>8) < len(units) {
		unit = units[division>>8]
	}
	step := int32(division & 0xFF)
	return max(0, step-firstFraction+stepsInDecade) / stepsInDecade, unit, step <= finest
}

func (b block) weight(register Register, places int32, negativeBits []int) (message.Decimal, bool) {
	const heaviest = 1e15
	zero := message.Decimal{Exp: -places}
	if register == 0 {
		return zero, true
	}
	stored, at := b.config.Type, 2*int(register-b.first)
	value, ok := stored.Number(b.config.ByteOrder.Join(b.words[at : at+2*stored.Words()]))
	if stored.IsFloat() {
		value = value.Round(-places).Add(zero)
	} else {
		value.Exp -= places
	}
	if b.anySet(negativeBits) {
		value = value.Abs().Neg()
	}
	return value, ok && value.Exp == -places && value.Abs().Coef <= heaviest
}
