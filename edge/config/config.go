// Package config reads and checks the agent's config file.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/listener"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/subscriber"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
	"github.com/weighbridge-io/weighbridge/edge/payload"
	"github.com/weighbridge-io/weighbridge/edge/pipeline"
)

// Defaults.
const (
	DefaultPath       = "/etc/weighbridge/weighbridge.yaml"
	DefaultDataDir    = "/var/lib/weighbridge"
	DefaultMaxDevices = 10_000
)

// Config is the whole file, with any pushed settings laid over it.
type Config struct {
	Site    string        `yaml:"site"`
	Gateway string        `yaml:"gateway"`
	DataDir settings.Path `yaml:"data_dir"`

	AMQP   link.Config   `yaml:"amqp"`
	MQTT   MQTT          `yaml:"mqtt"`
	HTTP   HTTP          `yaml:"http"`
	Buffer buffer.Config `yaml:"buffer"`
	Log    Log           `yaml:"log"`

	// Reduce applies to every device, a profile to those that name it, and an entry to its own.
	Reduce     aggregate.Settings            `yaml:"reduce"`
	Profiles   map[string]aggregate.Settings `yaml:"profiles"`
	Devices    []Device                      `yaml:"devices"`
	Scales     []Scale                       `yaml:"scales"`
	Modbus     []ModbusDevice                `yaml:"modbus"`
	OPCUA      []OPCUADevice                 `yaml:"opcua"`
	MaxDevices int                           `yaml:"max_devices"`

	Payload payload.Options `yaml:"payload"`
	Routes  []payload.Route `yaml:"routes"`

	Push   Push   `yaml:"push"`
	Pushed Pushed `yaml:"-"`
}

// MQTT holds the two MQTT ways in. Either may be left out.
type MQTT struct {
	Listener  listener.Config    `yaml:",inline"`
	Subscribe *subscriber.Config `yaml:"subscribe"`
}

// Log says how much to log, and in which form.
type Log struct {
	Level slog.Level `yaml:"level"`
	JSON  bool       `yaml:"json"`
}

// Load reads the file at path, and the stored push. The error lists every mistake in the file, each with its line.
func Load(path string) (*Config, error) {
	var config Config
	if err := settings.Load(path, &config); err != nil {
		return nil, err
	}
	config.DataDir = cmp.Or(config.DataDir, DefaultDataDir)
	config.MaxDevices = cmp.Or(config.MaxDevices, DefaultMaxDevices)
	if config.Push.Accept {
		return config.withStoredPush(), nil
	}
	return &config, nil
}

// Name is the gateway's name in routing keys.
func (c *Config) Name() message.Gateway { return message.Gateway{Site: c.Site, Name: c.Gateway} }

// BufferDir is the buffer's own folder.
func (c *Config) BufferDir() string { return filepath.Join(string(c.DataDir), "buffer") }

// Decoder returns a new decoder for the config's routes.
func (c *Config) Decoder() (*payload.Decoder, error) {
	return payload.NewDecoder(c.Name(), c.Payload, c.Routes)
}

// Plan is the part of the config that the pipeline follows.
func (c *Config) Plan() (pipeline.Plan, error) {
	decoder, err := c.Decoder()
	roster := c.Roster()
	return pipeline.Plan{
		Settings: roster.Settings, ProfileOf: decoder.ProfileOf, Owners: roster.Owners, Declared: roster.Declared, MaxDevices: c.MaxDevices,
	}, err
}

// Validate checks what no single section can.
func (c *Config) Validate() error {
	faults := []error{
		checkName("site", c.Site, message.MaxSiteBytes),
		checkName("gateway", c.Gateway, message.MaxSiteBytes),
		c.checkDevices(),
	}
	if len(c.AMQP.URLs) == 0 {
		faults = append(faults, errors.New(`amqp.urls: is missing; add urls: ["amqp://USER:${AMQP_PASSWORD}@HOST/"] under amqp`))
	}
	if c.MaxDevices < 0 {
		faults = append(faults, errors.New("max_devices: must be above 0"))
	}
	for i := range c.Routes {
		faults = append(faults, c.checkProfile(fmt.Sprintf("routes[%d]", i), c.Routes[i].Profile))
	}
	if !c.MQTT.Listener.Enabled() && c.MQTT.Subscribe == nil && len(c.ownDevices()) == 0 {
		faults = append(faults, errors.New("mqtt: nothing would come in; set mqtt.listen, mqtt.subscribe, scales, modbus or opcua"))
	}
	_, err := c.Decoder()
	return errors.Join(append(faults, err)...)
}

// checkName checks a name that becomes one level of a routing key.
func checkName(key, name string, maxBytes int) error {
	switch {
	case name == "":
		return fmt.Errorf("%s: is missing; give it a short name", key)
	case len(message.EscapeLevel(name)) > maxBytes:
		return fmt.Errorf("%s: may have %d bytes at most, so that routing keys fit", key, maxBytes)
	case strings.ContainsFunc(name, func(r rune) bool { return r == '/' || unicode.IsControl(r) }):
		return fmt.Errorf("%s: %q may hold neither a slash nor a control character", key, name)
	}
	return nil
}

func (c *Config) checkProfile(path, name string) error {
	if _, defined := c.Profiles[name]; defined || name == "" {
		return nil
	}
	fix := "define it under profiles"
	if closest, ok := settings.Closest(strings.ToLower(name), slices.Sorted(maps.Keys(c.Profiles))); ok {
		fix = fmt.Sprintf("did you mean %q?", closest)
	}
	return fmt.Errorf("%s.profile: there is no profile %q; %s", path, name, fix)
}
