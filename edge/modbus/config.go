// Package modbus reads any Modbus device by a map of named channels, and writes its named commands.
// The scales' fleet does the polling, since a device may share its line with scales.
package modbus

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/scales"
	"github.com/weighbridge-io/weighbridge/scales/modbus"
	"github.com/weighbridge-io/weighbridge/scales/port"
)

// Config is one device. ID, Port and Channels are enough for most.
type Config struct {
	ID string `yaml:"id"`
	// Port is a device path, or tcp://host:port.
	Port string      `yaml:"port"`
	Unit modbus.Unit `yaml:",inline"`

	// The serial settings default to 9600 8N1.
	Baud     int         `yaml:"baud"`
	DataBits int         `yaml:"data_bits"`
	Parity   port.Parity `yaml:"parity"`
	StopBits int         `yaml:"stop_bits"`
	// PollInterval is 1 s if not set.
	PollInterval time.Duration `yaml:"poll_interval"`
	WriteGap     time.Duration `yaml:"write_gap"`

	// ByteOrder applies to the channels and commands that name none.
	ByteOrder modbus.Order `yaml:"byte_order"`
	// MaxRegisters is the most to read in one request; 125 if not set.
	MaxRegisters int `yaml:"max_registers"`
	// MaxGap is how many unlisted registers a request may read in order to reach further channels.
	MaxGap int `yaml:"max_gap"`

	Channels map[string]Channel `yaml:"channels"`
	Commands map[string]Command `yaml:"commands"`
}

// Link gives the config under which a fleet runs the device.
func (c Config) Link() scales.Config {
	return scales.Config{
		ID: c.ID, Port: c.Port, Protocol: modbus.Protocol.Name,
		Baud: c.Baud, DataBits: c.DataBits, Parity: c.Parity, StopBits: c.StopBits,
		PollInterval: c.PollInterval, WriteGap: c.WriteGap,
		Modbus: &modbus.Config{Unit: c.Unit}, Device: &c,
	}
}

// Validate checks what no single channel or command can.
func (c *Config) Validate() error {
	link := c.Link()
	faults := []error{link.Validate()}
	switch {
	case len(c.Channels) == 0:
		faults = append(faults, errors.New("channels: needs at least one, such as {power: {register: 30013, type: float32}}"))
	case c.MaxRegisters < 0 || c.MaxRegisters > modbus.MaxRegisters:
		faults = append(faults, fmt.Errorf("max_registers: must be from 1 to %d", modbus.MaxRegisters))
	case c.MaxGap < 0 || c.MaxGap > modbus.MaxRegisters:
		faults = append(faults, fmt.Errorf("max_gap: must be from 0 to %d", modbus.MaxRegisters))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Channels)) {
		faults = append(faults, scales.CheckName("channels", name), c.checkChannel(name))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Commands)) {
		faults = append(faults, scales.CheckName("commands", name), c.checkCommand(name))
	}
	return errors.Join(faults...)
}

func (c *Config) maxRegisters() int { return cmp.Or(c.MaxRegisters, modbus.MaxRegisters) }
