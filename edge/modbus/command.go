package modbus

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/modbus"
)

// Command writes one value: its own, or else the one that the command's data holds.
type Command struct {
	Place Place   `yaml:",inline"`
	Value *Number `yaml:"value"`
	// Min and Max bound a value from the command's data.
	Min *message.Decimal `yaml:"min"`
	Max *message.Decimal `yaml:"max"`
}

// Number is a value to write. It may be written in hexadecimal, or as true or false for 1 or 0.
type Number struct{ exact big.Rat }

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *Number) UnmarshalText(text []byte) error {
	word := strings.ToLower(string(text))
	word = cmp.Or(map[string]string{"true": "1", "on": "1", "false": "0", "off": "0"}[word], word)
	// Integers keep all of their 64 bits, which a Decimal would round.
	if bits, err := modbus.ParseUint(word, 64); err == nil {
		n.exact.SetUint64(bits)
		return nil
	}
	if whole, ok := new(big.Int).SetString(word, 10); ok {
		n.exact.SetInt(whole)
		return nil
	}
	value, err := message.ParseDecimal(word)
	if err != nil {
		return fmt.Errorf("%.40q is not a number, true or false", text)
	}
	n.exact.Set(exact(value))
	return nil
}

// UnmarshalJSON takes the same as UnmarshalText, bare or in quotes.
func (n *Number) UnmarshalJSON(text []byte) error {
	return n.UnmarshalText([]byte(strings.Trim(string(text), `"`)))
}

func exact(value message.Decimal) *big.Rat {
	result, _ := new(big.Rat).SetString(value.String())
	return result
}

// Validate checks one command.
func (c *Command) Validate() error {
	if err := c.Place.check(); err != nil {
		return err
	}
	table := c.Place.Register.Table()
	switch {
	case !table.Writable():
		return errors.New("register: must be a holding register, from 40001, or a coil, from 00001")
	case c.Place.Type == modbus.Text || (c.Place.Type == modbus.Bit && table != modbus.Coils):
		return errors.New("type: a command writes a whole number's registers, or a coil")
	case c.Min != nil && c.Max != nil && c.Min.Cmp(*c.Max) > 0:
		return errors.New("min: is above max")
	case c.Value == nil:
		return nil
	}
	if _, err := c.write(c.Value, ""); err != nil {
		return fmt.Errorf("value: %w", err)
	}
	return nil
}

func (c *Config) checkCommand(name string) error {
	command := c.Commands[name]
	kind := message.Type(strings.ToUpper(name))
	own := []message.Type{message.CommandStartOrder, message.CommandCompleteOrder, message.CommandReadState, message.CommandReadWeight}
	switch {
	case slices.Contains(own, kind):
		return fmt.Errorf("commands.%s: this name has a meaning of its own; choose another", name)
	case c.Unit.WriteFunction == modbus.WriteOne && command.Place.stored().Words() > 1:
		return fmt.Errorf("commands.%s: function 6 writes one register, and a %s has more", name, command.Place.Type)
	}
	for other := range c.Commands {
		if other < name && strings.EqualFold(other, name) {
			return fmt.Errorf("commands.%s: differs from %s only in letter case", name, other)
		}
	}
	return nil
}

// Command implements scales.Device. Names match in any letter case.
func (c *Config) Command(sent message.Command) (modbus.Write, error) {
	names := slices.Sorted(maps.Keys(c.Commands))
	at := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, string(sent.Type)) })
	if at < 0 {
		return modbus.Write{}, fmt.Errorf("the device has no %.60q command; its config has %s", sent.Type, cmp.Or(strings.Join(names, ", "), "none"))
	}
	command := c.Commands[names[at]]
	var data struct {
		Value *Number `json:"value"`
	}
	if len(sent.Data) > 0 && json.Unmarshal(sent.Data, &data) != nil {
		return modbus.Write{}, errors.New(`data must be like {"value":12.5}`)
	}
	switch {
	case command.Value == nil && data.Value == nil:
		return modbus.Write{}, errors.New(`this command needs data like {"value":12.5}`)
	case command.Value != nil && data.Value != nil:
		return modbus.Write{}, errors.New("this command writes a value of its own, and takes none")
	}
	return command.write(cmp.Or(command.Value, data.Value), c.ByteOrder)
}

// write refuses a value that would have to be rounded or cut, other than to a float's precision.
func (c *Command) write(value *Number, deviceOrder modbus.Order) (modbus.Write, error) {
	switch {
	case c.Min != nil && value.exact.Cmp(exact(*c.Min)) < 0:
		return modbus.Write{}, fmt.Errorf("the value is below the least allowed, %s", c.Min)
	case c.Max != nil && value.exact.Cmp(exact(*c.Max)) > 0:
		return modbus.Write{}, fmt.Errorf("the value is above the most allowed, %s", c.Max)
	}
	scale := cmp.Or(c.Place.Scale, &message.Decimal{Coef: 1})
	number := new(big.Rat).Sub(&value.exact, exact(c.Place.Offset))
	number.Quo(number, exact(*scale))
	stored := c.Place.stored()
	bits, fits := stored.Bits(number)
	if !fits {
		return modbus.Write{}, fmt.Errorf("the value does not fit the type %s in steps of %s", stored, scale)
	}
	data := cmp.Or(c.Place.ByteOrder, deviceOrder).Split(bits, stored.Words())
	return modbus.Write{Register: c.Place.Register, Data: data, Function: modbus.WriteOne}, nil
}
