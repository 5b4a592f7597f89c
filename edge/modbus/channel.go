package modbus

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales"
	"github.com/weighbridge-io/weighbridge/scales/modbus"
)

// Place says where a value is stored, and how.
type Place struct {
	Register modbus.Register `yaml:"register"`
	// Type is uint16 if empty, or bit for a coil or a discrete input.
	Type      modbus.Type  `yaml:"type"`
	ByteOrder modbus.Order `yaml:"byte_order"`
	// The value is the stored number times Scale, plus Offset.
	Scale  *message.Decimal `yaml:"scale"`
	Offset message.Decimal  `yaml:"offset"`
}

func (p *Place) stored() modbus.Type {
	if p.Register.Table().HoldsBits() {
		return modbus.Bit
	}
	return cmp.Or(p.Type, modbus.Uint16)
}

func (p *Place) check() error {
	isNumber := p.stored() != modbus.Bit && p.Type != modbus.Text
	switch {
	case p.Register == 0:
		return errors.New("register: is needed, such as 30001 (input) or 40001 (holding)")
	case p.Type != "" && p.Type != p.stored():
		return fmt.Errorf("type: %s is a single bit, and cannot hold %s", p.Register, p.Type)
	case !isNumber && (p.Scale != nil || !p.Offset.IsZero()):
		return errors.New("scale: and offset are only for numbers")
	case p.Scale != nil && p.Scale.IsZero():
		return errors.New("scale: cannot be 0")
	case !p.Register.Holds(p.stored().Words()):
		return fmt.Errorf("register: a %s at %s would run past the end of its table", p.Type, p.Register)
	}
	return nil
}

// Channel is one named value of a device. Text becomes a label of the sample.
type Channel struct {
	Place Place  `yaml:",inline"`
	Unit  string `yaml:"unit"`
	// Bit picks BitCount bits of an integer from that one upwards, 0 being its lowest. BitCount is 1 if not set.
	Bit      *int `yaml:"bit"`
	BitCount int  `yaml:"bit_count"`
	// Length is the number of registers of a text.
	Length int `yaml:"length"`
	// Missing is the stored number by which the device says that it has no value.
	Missing *Raw `yaml:"missing"`
}

// Raw is a stored number's bits, written as a signed, unsigned or hexadecimal integer.
type Raw uint64

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Raw) UnmarshalText(text []byte) error {
	digits, negative := strings.CutPrefix(string(text), "-")
	bits, err := modbus.ParseUint(digits, 64)
	if err != nil {
		return fmt.Errorf("%q is not a stored number, such as 65535, -32768 or 0xFFFF", text)
	}
	if negative {
		bits = -bits
	}
	*r = Raw(bits)
	return nil
}

// Validate checks one channel.
func (c *Channel) Validate() error {
	if err := c.Place.check(); err != nil {
		return err
	}
	const longestUnit = 32
	stored, inBitTable := c.Place.stored(), c.Place.Register.Table().HoldsBits()
	size := 16 * stored.Words()
	switch {
	case len(c.Unit) > longestUnit:
		return errors.New("unit: must be short, such as kWh")
	case stored == modbus.Text && (c.Length < 1 || c.Length > modbus.MaxRegisters || !c.Place.Register.Holds(c.Length)):
		return fmt.Errorf("length: a text needs its number of registers, from 1 to %d; each holds two characters", modbus.MaxRegisters)
	case stored != modbus.Text && c.Length != 0:
		return errors.New("length: is only for type: text")
	case c.Missing != nil && (stored == modbus.Text || inBitTable):
		return errors.New("missing: is only for numbers")
	case c.Missing != nil && size < 64 && uint64(*c.Missing)>>size != 0 && int64(*c.Missing)>>(size-1) != -1:
		return fmt.Errorf("missing: does not fit a %s", stored)
	case c.Missing != nil && stored.IsFloat():
		return errors.New("missing: is only for integers; a float that is NaN or infinite counts as missing by itself")
	case c.Bit == nil && (c.BitCount != 0 || (stored == modbus.Bit && !inBitTable)):
		return errors.New("bit: is needed, to say which bit of the register; 0 is the lowest")
	case c.Bit == nil:
		return nil
	case inBitTable || stored == modbus.Text || stored.IsFloat():
		return errors.New("bit: is only for the integers of holding and input registers")
	case *c.Bit < 0 || *c.Bit >= size || c.BitCount < 0 || c.BitCount > size-*c.Bit:
		return fmt.Errorf("bit: with bit_count, it must lie from 0 to %d", size-1)
	}
	return nil
}

func (c *Config) checkChannel(name string) error {
	channel := c.Channels[name]
	isOneBit := channel.Place.stored() == modbus.Bit || (channel.Bit != nil && channel.BitCount <= 1)
	switch {
	case name == scales.StableChannel && !isOneBit:
		return fmt.Errorf("channels.%s: this name is for the one bit that says that a load is at rest", name)
	case c.MaxRegisters > 0 && channel.size() > c.MaxRegisters:
		return fmt.Errorf("max_registers: is less than the %d of the channel %q", channel.size(), name)
	}
	return nil
}

// size is the number of registers or bits that the channel takes.
func (c *Channel) size() int { return max(c.Length, c.Place.stored().Words()) }

// number reads the channel's stored bits. It reports false if they hold no value.
func (c *Channel) number(bits uint64) (value message.Decimal, ok bool) {
	stored := c.Place.stored()
	if c.Missing != nil && bits == uint64(*c.Missing)&lowBits(16*stored.Words()) {
		return value, false
	}
	if c.Bit != nil {
		bits, stored = bits>>*c.Bit&lowBits(max(c.BitCount, 1)), modbus.Uint64
	}
	value, ok = stored.Number(bits)
	if c.Place.Scale != nil {
		value = value.Mul(*c.Place.Scale)
	}
	if !c.Place.Offset.IsZero() {
		value = value.Add(c.Place.Offset)
	}
	return value, ok
}

func lowBits(count int) uint64 { return math.MaxUint64 >> (64 - count) }
