// Package modbus reads weight transmitters over Modbus RTU and TCP, by a map of their registers.
package modbus

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// Protocol has no frames, as a reply means nothing without its request: a Device reads it.
var Protocol = wire.Protocol{Name: "modbus"}

// Config says which unit to ask, and where it keeps what. Registers are numbered as in manuals,
// from 40001 (holding) or 30001 (input). What is left out comes from the preset.
type Config struct {
	// Preset is laumas, dini-dgt, or empty.
	Preset string `yaml:"preset"`
	// UnitID is 1 if not set.
	UnitID *int `yaml:"unit_id"`
	// Framing is rtu or tcp. If empty, it is tcp on a tcp:// port and rtu on any other.
	Framing string `yaml:"framing"`

	Gross  int `yaml:"gross"`
	Net    int `yaml:"net"`
	Tare   int `yaml:"tare"`
	Status int `yaml:"status"`
	Serial int `yaml:"serial"`
	// Type is how the weights are stored; int32 if empty.
	Type         string `yaml:"type"`
	LowWordFirst bool   `yaml:"low_word_first"`
	// Decimals places the point. It is never guessed.
	Decimals *int `yaml:"decimals"`

	Bits     Bits     `yaml:"bits"`
	Commands Commands `yaml:"commands"`

	// division is Laumas's register for step and unit, and outcome is Dini's for the last command.
	division, outcome int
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
}

// Commands holds the codes to write to Register. A zero code means that there is no such command.
type Commands struct {
	Register   int    `yaml:"register"`
	Tare       uint16 `yaml:"tare"`
	Zero       uint16 `yaml:"zero"`
	ClearTare  uint16 `yaml:"clear_tare"`
	PresetTare uint16 `yaml:"preset_tare"`
	Reset      uint16 `yaml:"reset"`
	// Value is the register that takes a preset tare, before its code is written.
	Value int `yaml:"value"`
}

// The presets.
const (
	Laumas  = "laumas"
	DiniDGT = "dini-dgt"
)

const (
	firstInput   = 30001
	firstHolding = 40001
	tableSize    = 9999
	// maxSpan is the most registers that one request can read.
	maxSpan     = 125
	maxDecimals = 9
)

func presetMap(name string) (Config, bool) {
	switch strings.ToLower(name) {
	case Laumas:
		return Config{
			Serial: 40004, Status: 40007, Gross: 40008, Net: 40010, division: 40014, Type: "uint32",
			Bits: Bits{
				Fault: []int{0, 1}, Overload: []int{2, 3, 4, 5},
				GrossNegative: []int{7}, NetNegative: []int{8}, Stable: []int{11},
			},
			Commands: Commands{Register: 40006, Tare: 7, Zero: 8, ClearTare: 9},
		}, true
	case DiniDGT:
		return Config{
			Gross: 30001, Net: 30003, Status: 30005, outcome: 30006, Type: "uint32",
			Bits: Bits{
				NetNegative: []int{0}, GrossNegative: []int{1}, Stable: []int{2},
				Underload: []int{3}, Overload: []int{4},
			},
			Commands: Commands{Register: 40001, Zero: 1, Tare: 2, PresetTare: 3, Value: 40002, Reset: 0x22},
		}, true
	}
	return Config{}, name == ""
}

// resolved is the preset with the user's own settings laid over it.
func (c Config) resolved() Config {
	merged, _ := presetMap(c.Preset)
	overlay(reflect.ValueOf(&merged).Elem(), reflect.ValueOf(c))
	merged.Type = cmp.Or(strings.ToLower(merged.Type), "int32")
	return merged
}

func overlay(base, own reflect.Value) {
	for i := range own.NumField() {
		switch field := own.Field(i); {
		case field.Kind() == reflect.Struct:
			overlay(base.Field(i), field)
		case !field.IsZero():
			base.Field(i).Set(field)
		}
	}
}

// Unit is the unit id in force.
func (c Config) Unit() int {
	if c.UnitID == nil {
		return 1
	}
	return *c.UnitID
}

// TCP reports whether frames have the Modbus TCP header, on a port that is or is not a tcp:// one.
func (c Config) TCP(portIsTCP bool) bool {
	return strings.EqualFold(c.Framing, "tcp") || c.Framing == "" && portIsTCP
}

// ExchangeSize is the number of bytes on a serial line for one reading.
func (c Config) ExchangeSize() int {
	const requestAndReplyFrames = 8 + 5
	_, count := c.resolved().span()
	return requestAndReplyFrames + 2*count
}

func (c Config) words() int {
	if strings.HasSuffix(c.Type, "16") {
		return 1
	}
	return 2
}

// span is the block of registers that holds a whole reading, so that its parts are of one moment.
func (c Config) span() (first, count int) {
	first, end := firstHolding+tableSize, 0
	for _, part := range [...][2]int{
		{c.Gross, c.words()}, {c.Net, c.words()}, {c.Tare, c.words()}, {c.Status, 1}, {c.division, 1}, {c.outcome, 1},
	} {
		if part[0] != 0 {
			first, end = min(first, part[0]), max(end, part[0]+part[1])
		}
	}
	return first, end - first
}

func isHolding(register int) bool {
	return register >= firstHolding && register < firstHolding+tableSize
}

// Validate checks the map.
func (c *Config) Validate() error {
	if _, known := presetMap(c.Preset); !known {
		return fmt.Errorf("preset: %q is not known: use %s or %s, or leave it out and give the registers", c.Preset, Laumas, DiniDGT)
	}
	m := c.resolved()
	if err := errors.Join(m.checkRegisters(), m.checkBits()); err != nil {
		return err
	}
	_, count := m.span()
	switch {
	case m.Unit() < 0 || m.Unit() > 255:
		return errors.New("unit_id: must be from 0 to 255")
	case !slices.Contains([]string{"", "rtu", "tcp"}, strings.ToLower(m.Framing)):
		return errors.New("framing: must be rtu or tcp")
	case !slices.Contains([]string{"int16", "uint16", "int32", "uint32", "float32"}, m.Type):
		return errors.New("type: must be int16, uint16, int32, uint32 or float32")
	case m.Gross == 0 && m.Net == 0:
		return fmt.Errorf("preset: use %s or %s, or give the gross or net register", Laumas, DiniDGT)
	case count > maxSpan:
		return fmt.Errorf("the weight and status registers must lie within %d of each other, to be read at one moment", maxSpan)
	case m.Decimals == nil && m.division == 0:
		return errors.New("decimals: is needed, since the registers hold no decimal point: count the places on the display")
	case m.Decimals != nil && (*m.Decimals < 0 || *m.Decimals > maxDecimals):
		return fmt.Errorf("decimals: must be from 0 to %d", maxDecimals)
	}
	return nil
}

func (c Config) checkRegisters() error {
	for _, each := range []struct {
		key      string
		register int
	}{{"gross", c.Gross}, {"net", c.Net}, {"tare", c.Tare}, {"status", c.Status}, {"serial", c.Serial}} {
		isInput := each.register >= firstInput && each.register < firstInput+tableSize
		if each.register != 0 && !isInput && !isHolding(each.register) {
			return fmt.Errorf("%s: must be a register number from 40001 (holding) or 30001 (input), not a wire address", each.key)
		}
	}
	switch {
	case c.Commands != Commands{} && !isHolding(c.Commands.Register):
		return errors.New("commands.register: must be a holding register, from 40001")
	case c.Commands.PresetTare != 0 && !isHolding(c.Commands.Value):
		return errors.New("commands.value: must be the holding register that takes the preset tare, from 40001")
	}
	return nil
}

func (c Config) checkBits() error {
	b := c.Bits
	for _, bit := range slices.Concat(b.Stable, b.Moving, b.Overload, b.Underload, b.Fault, b.GrossNegative, b.NetNegative) {
		if bit < 0 || bit > 15 {
			return errors.New("bits: must be from 0 to 15")
		}
		if c.Status == 0 {
			return errors.New("bits: need the status register")
		}
	}
	return nil
}
