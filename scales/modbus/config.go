// Package modbus speaks Modbus RTU and TCP, and reads weight transmitters by a map of their registers.
package modbus

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// Protocol has no frames, as a reply means nothing without its request: a Transmitter reads it.
var Protocol = wire.Protocol{Name: "modbus"}

// Config says which transmitter to ask, and where it keeps what. What is left out comes from the preset.
type Config struct {
	// Preset is laumas, dini-dgt, or empty.
	Preset string `yaml:"preset"`
	Unit   Unit   `yaml:",inline"`

	Gross  Register `yaml:"gross"`
	Net    Register `yaml:"net"`
	Tare   Register `yaml:"tare"`
	Status Register `yaml:"status"`
	Serial Register `yaml:"serial"`
	// Type is how the weights are stored; int32 if empty.
	Type      Type  `yaml:"type"`
	ByteOrder Order `yaml:"byte_order"`
	// LowWordFirst is another name for the order CDAB.
	LowWordFirst bool `yaml:"low_word_first"`
	// Decimals places the point. It is never guessed.
	Decimals *int `yaml:"decimals"`

	Bits     Bits     `yaml:"bits"`
	Commands Commands `yaml:"commands"`

	// division is Laumas's register for step and unit, and outcome is Dini's for the last command.
	division, outcome Register
}

// Bits lists the bits of the status register that have each meaning. Any one of them counts.
type Bits struct {
	Stable        []int `yaml:"stable"`
	Moving        []int `yaml:"moving"`
	Overload      []int `yaml:"overload"`
	Underload     []int `yaml:"underload"`
	Fault         []int `yaml:"fault"`
	GrossNegative []int `yaml:"gross_negative"`
	NetNegative   []int `yaml:"net_negative"`
	// Valid lists "data OK" bits, all of which must be set.
	Valid []int `yaml:"valid"`
}

// Commands says how to give each command.
type Commands struct {
	// Register takes the code of each command that has no register of its own.
	Register   Register `yaml:"register"`
	Tare       Command  `yaml:"tare"`
	Zero       Command  `yaml:"zero"`
	ClearTare  Command  `yaml:"clear_tare"`
	PresetTare Command  `yaml:"preset_tare"`
	Reset      Command  `yaml:"reset"`
	// Value is the register that takes a preset tare, before its code is written.
	Value Register `yaml:"value"`
}

// Command is a code and where to write it. The zero Command is none, and with a Register the code is 1 by default.
type Command struct {
	Register Register `yaml:"register"`
	Code     uint16   `yaml:"code"`
}

// UnmarshalText takes a code alone.
func (c *Command) UnmarshalText(text []byte) error {
	code, err := ParseUint(string(text), 16)
	if err != nil {
		return fmt.Errorf("%q is not a code from 0 to 65535, nor like {register: 40020, code: 1}", text)
	}
	c.Code = uint16(code)
	return nil
}

// byType has the commands that there are, each with its register and code.
func (c Commands) byType() map[message.Type]Command {
	commands := map[message.Type]Command{}
	for kind, command := range map[message.Type]Command{
		message.CommandTare: c.Tare, message.CommandZero: c.Zero, message.CommandReset: c.Reset,
		message.CommandClearTare: c.ClearTare, message.CommandPresetTare: c.PresetTare,
	} {
		if command != (Command{}) {
			commands[kind] = Command{Register: cmp.Or(command.Register, c.Register), Code: cmp.Or(command.Code, 1)}
		}
	}
	return commands
}

// The presets.
const (
	Laumas  = "laumas"
	DiniDGT = "dini-dgt"
)

const maxDecimals = 9

func presetMap(name string) (Config, bool) {
	holding, input := HoldingRegisters.At, InputRegisters.At
	switch strings.ToLower(name) {
	case Laumas:
		return Config{
			Serial: holding(3), Status: holding(6), Gross: holding(7), Net: holding(9), division: holding(13), Type: Uint32,
			Bits: Bits{
				Fault: []int{0, 1}, Overload: []int{2, 3, 4, 5},
				GrossNegative: []int{7}, NetNegative: []int{8}, Stable: []int{11},
			},
			Commands: Commands{Register: holding(5), Tare: Command{Code: 7}, Zero: Command{Code: 8}, ClearTare: Command{Code: 9}},
		}, true
	case DiniDGT:
		return Config{
			Gross: input(0), Net: input(2), Status: input(4), outcome: input(5), Type: Uint32,
			Bits: Bits{
				NetNegative: []int{0}, GrossNegative: []int{1}, Stable: []int{2},
				Underload: []int{3}, Overload: []int{4},
			},
			Commands: Commands{
				Register: holding(0), Value: holding(1),
				Zero: Command{Code: 1}, Tare: Command{Code: 2}, PresetTare: Command{Code: 3}, Reset: Command{Code: 0x22},
			},
		}, true
	}
	return Config{}, name == ""
}

// resolved is the preset with the user's own settings laid over it.
func (c Config) resolved() Config {
	merged, _ := presetMap(c.Preset)
	overlay(reflect.ValueOf(&merged).Elem(), reflect.ValueOf(c))
	merged.Type = cmp.Or(merged.Type, Int32)
	if merged.LowWordFirst {
		merged.ByteOrder = CDAB
	}
	return merged
}

func overlay(base, own reflect.Value) {
	for i := range own.NumField() {
		switch field := own.Field(i); {
		case field.IsZero():
		case field.Kind() == reflect.Struct && field.Type() != reflect.TypeFor[Command]():
			overlay(base.Field(i), field)
		default:
			base.Field(i).Set(field)
		}
	}
}

// ExchangeSize is the number of bytes that it takes on a serial line to read that many bytes of data,
// with the silences between frames.
func ExchangeSize(dataBytes int) int {
	const request, replyFrame, silences = 8, 5, 7
	return request + replyFrame + dataBytes + silences
}

// ExchangeSize is the number of bytes on a serial line for one reading.
func (c Config) ExchangeSize() int {
	_, count := c.resolved().span()
	return ExchangeSize(2 * count)
}

// span is the block of registers that holds a whole reading, so that its parts are of one moment.
func (c Config) span() (first Register, count int) {
	first, end := Register(math.MaxInt32), Register(0)
	include := func(words int, registers ...Register) {
		for _, register := range registers {
			if register != 0 {
				first, end = min(first, register), max(end, register+Register(words))
			}
		}
	}
	include(c.Type.Words(), c.Gross, c.Net, c.Tare)
	include(1, c.Status, c.division, c.outcome)
	return first, int(end - first)
}

// Check checks the map, for a port that is or is not a tcp:// one.
func (c *Config) Check(portIsTCP bool) error {
	if _, known := presetMap(c.Preset); !known {
		return fmt.Errorf("preset: %q is not known: use %s or %s, or leave it out and give the registers", c.Preset, Laumas, DiniDGT)
	}
	m := c.resolved()
	if err := cmp.Or(c.Unit.Check(portIsTCP), m.checkCommands(), m.checkBits()); err != nil {
		return err
	}
	first, count := m.span()
	switch {
	case !slices.Contains(Numbers, m.Type):
		return errors.New("type: must be a number's, such as int32 or float32")
	case c.LowWordFirst && c.ByteOrder != "":
		return errors.New("low_word_first: says the same as byte_order: CDAB; keep one")
	case m.Gross == 0 && m.Net == 0:
		return fmt.Errorf("preset: use %s or %s, or give the gross or net register", Laumas, DiniDGT)
	case count > MaxRegisters:
		return fmt.Errorf("net: the weight and status registers must lie within %d of each other, to be read at one moment", MaxRegisters)
	case first.Table().HoldsBits(), m.Serial.Table().HoldsBits(), !first.Holds(count):
		return errors.New("net: the weight, status and serial number must lie within the holding or the input registers")
	case m.Decimals == nil && m.division == 0:
		return errors.New("decimals: is needed, since the registers hold no decimal point: count the places on the display")
	case m.Decimals != nil && (*m.Decimals < 0 || *m.Decimals > maxDecimals):
		return fmt.Errorf("decimals: must be from 0 to %d", maxDecimals)
	}
	return nil
}

func (c Config) checkCommands() error {
	for _, command := range c.Commands.byType() {
		if !command.Register.Table().Writable() {
			return errors.New("commands.register: each command needs a holding register or a coil, here or as its own")
		}
	}
	if c.Commands.PresetTare != (Command{}) && c.Commands.Value.Table() != HoldingRegisters {
		return errors.New("commands.value: must be the holding register that takes the preset tare, from 40001")
	}
	return nil
}

func (c Config) checkBits() error {
	b := c.Bits
	for _, bit := range slices.Concat(b.Stable, b.Moving, b.Overload, b.Underload, b.Fault, b.GrossNegative, b.NetNegative, b.Valid) {
		if bit < 0 || bit > 15 {
			return errors.New("bits: must be from 0 to 15")
		}
		if c.Status == 0 {
			return errors.New("bits: need the status register")
		}
	}
	return nil
}
