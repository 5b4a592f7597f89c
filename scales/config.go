package scales

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/scales/custom"
	"github.com/weighbridge-io/weighbridge/scales/modbus"
	"github.com/weighbridge-io/weighbridge/scales/port"
	"github.com/weighbridge-io/weighbridge/scales/reader"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

const (
	defaultPollInterval = 100 * time.Millisecond
	devicePollInterval  = time.Second
	shortestPoll        = 5 * time.Millisecond
	longestPoll         = time.Hour
	longestGap          = 5 * time.Second
	leastSilence        = 5 * time.Second
)

// Config is one scale. ID, Port and Protocol are enough for most.
type Config struct {
	ID string `yaml:"id"`
	// Port is a device path, or tcp://host:port.
	Port     string `yaml:"port"`
	Protocol string `yaml:"protocol"`
	Variant  string `yaml:"variant"`

	// The serial settings default to the protocol's usual ones.
	Baud     int         `yaml:"baud"`
	DataBits int         `yaml:"data_bits"`
	Parity   port.Parity `yaml:"parity"`
	StopBits int         `yaml:"stop_bits"`

	// PollInterval is the time between requests for a weight. Setting it also polls a scale that
	// would otherwise be asked to stream.
	PollInterval time.Duration `yaml:"poll_interval"`
	// WriteGap is the least time between two requests, for a device that chokes on quicker ones.
	WriteGap time.Duration `yaml:"write_gap"`
	// Unit is for frames that name none. One that names another is a problem.
	Unit       string `yaml:"unit"`
	Address    string `yaml:"address"`
	FixedZeros string `yaml:"fixed_zeros"`

	Commands Commands       `yaml:"commands"`
	Modbus   *modbus.Config `yaml:"modbus"`
	Custom   *custom.Config `yaml:"custom"`
	Reader   reader.Config  `yaml:"reader"`

	// Device is set for a Modbus unit that is not a scale. Of Modbus, only the Unit then counts.
	Device Device `yaml:"-"`
	// Quiet is for a scale that only speaks when its print key is pressed. It is not polled, and
	// its silence is normal.
	Quiet bool `yaml:"-"`
	// Silence is how long the scale may send nothing before it counts as disconnected. Zero means
	// three of its usual intervals, and 5 s at least.
	Silence time.Duration `yaml:"-"`
}

// Commands are sent byte for byte, in place of the protocol's own.
type Commands struct {
	Read      wire.Escaped `yaml:"read"`
	Tare      wire.Escaped `yaml:"tare"`
	Zero      wire.Escaped `yaml:"zero"`
	ClearTare wire.Escaped `yaml:"clear_tare"`
	Reset     wire.Escaped `yaml:"reset"`
	// PresetTare holds {value}, and may hold {unit}.
	PresetTare wire.Escaped `yaml:"preset_tare"`
}

// Validate checks one scale's settings.
func (c *Config) Validate() error {
	if strings.TrimSpace(c.ID) == "" {
		return errors.New("id: is needed: a short name, such as floor1")
	}
	if err := errors.Join(c.checkPort(), c.checkProtocol()); err != nil {
		return err
	}
	_, goodUnit := wire.Unit([]byte(c.Unit))
	switch {
	case c.Baud != 0 && (c.Baud < 50 || c.Baud > 4_000_000):
		return errors.New("baud: must be a rate such as 9600")
	case c.DataBits != 0 && c.DataBits != 7 && c.DataBits != 8:
		return errors.New("data_bits: must be 7 or 8")
	case c.StopBits < 0 || c.StopBits > 2:
		return errors.New("stop_bits: must be 1 or 2")
	case c.PollInterval != 0 && (c.PollInterval < shortestPoll || c.PollInterval > longestPoll):
		return errors.New("poll_interval: must be from 5ms to 1h")
	case c.WriteGap < 0 || c.WriteGap > longestGap:
		return errors.New("write_gap: must be from 0s to 5s")
	case !goodUnit:
		return errors.New("unit: must be up to six letters, such as kg")
	case c.Commands.PresetTare != "" && !strings.Contains(string(c.Commands.PresetTare), "{value}"):
		return errors.New("commands.preset_tare: must hold {value}, where the tare goes")
	}
	return nil
}

func (c *Config) checkPort() error {
	address, isTCP := port.TCPAddress(c.Port)
	if !isTCP {
		if !filepath.IsAbs(c.Port) {
			return fmt.Errorf("port: %q must be a path such as /dev/serial/by-id/..., or tcp://host:port", c.Port)
		}
		return nil
	}
	host, service, err := net.SplitHostPort(address)
	number, _ := strconv.Atoi(service)
	if err != nil || host == "" || strings.Contains(host, "@") || number < 1 || number > 65535 {
		return errors.New("port: must be like tcp://192.0.2.10:4001")
	}
	return nil
}

func (c *Config) checkProtocol() error {
	d, err := c.described()
	switch {
	case err != nil:
		return err
	case c.Custom != nil && d != &custom.Protocol:
		return errors.New("custom: is only for protocol: custom")
	case c.Modbus != nil && d != &modbus.Protocol:
		return errors.New("modbus: is only for protocol: modbus")
	case c.Reader != reader.Config{} && d != &reader.Protocol:
		return errors.New("reader: is only for protocol: reader")
	case d == &modbus.Protocol:
		return c.checkModbus(d)
	}
	protocol, err := c.NewProtocol()
	switch {
	case err != nil || c.PollInterval == 0:
		return err
	case len(protocol.Polls) == 0:
		return fmt.Errorf("poll_interval: this %s scale sends by itself, and has no request for a weight", d.Name)
	case c.PollInterval < protocol.Gap:
		return fmt.Errorf("poll_interval: must be %s or more for %s", protocol.Gap, d.Name)
	}
	return nil
}

func (c *Config) checkModbus(d *wire.Protocol) error {
	switch {
	case c.Modbus == nil:
		return fmt.Errorf("protocol: modbus needs the setting modbus.preset (%s or %s), or a register map", modbus.Laumas, modbus.DiniDGT)
	case c.Commands != Commands{}:
		return errors.New("commands: a Modbus scale has modbus.commands instead")
	case c.DataBits == 7:
		return errors.New("data_bits: Modbus RTU needs 8")
	case c.Device != nil:
		return c.Modbus.Unit.Check(c.isTCP())
	}
	if err := c.Modbus.Check(c.isTCP()); err != nil {
		return fmt.Errorf("modbus.%w", err)
	}
	_, err := c.options(d)
	return err
}

// What people call the things on a line.
const (
	kindScale  = "scale"
	kindReader = "reader"
	kindDevice = "device"
)

// Kind is scale, reader or device.
func (c *Config) Kind() string {
	switch {
	case c.Device != nil:
		return kindDevice
	case strings.EqualFold(c.Protocol, reader.Protocol.Name):
		return kindReader
	}
	return kindScale
}

func (c *Config) isTCP() bool {
	_, isTCP := port.TCPAddress(c.Port)
	return isTCP
}

func (c *Config) settings() port.Settings {
	d, _ := c.described()
	usual := cmp.Or(d.Line, port.EightNone)
	// Given one of the pair, the protocol's default for the other is no guide.
	if c.Parity == port.None || (c.DataBits == 8 && usual.DataBits != 8) {
		usual.DataBits, usual.Parity = 8, port.None
	}
	return port.Settings{
		Baud: cmp.Or(c.Baud, usual.Baud), DataBits: cmp.Or(c.DataBits, usual.DataBits),
		Parity: cmp.Or(c.Parity, usual.Parity), StopBits: cmp.Or(c.StopBits, usual.StopBits),
	}
}

// exchangeTime is how long a poll and its reply keep a serial line busy.
func (c *Config) exchangeTime() time.Duration {
	d, _ := c.described()
	switch {
	case c.isTCP():
		return 0
	case c.Device != nil:
		return c.settings().Carry(c.Device.ExchangeSize())
	case c.Modbus != nil:
		return c.settings().Carry(c.Modbus.ExchangeSize())
	}
	return c.settings().Carry(d.ExchangeSize)
}

func (c *Config) pollInterval() time.Duration {
	usual := defaultPollInterval
	if c.Device != nil {
		usual = devicePollInterval
	}
	return max(cmp.Or(c.PollInterval, usual), c.WriteGap)
}

// isQuiet reports whether the device is left to speak by itself, and may be silent for ever.
func (c *Config) isQuiet() bool {
	d, _ := c.described()
	return d.Quiet || (c.Quiet && d != &modbus.Protocol)
}
