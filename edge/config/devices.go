package config

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/modbus"
	"github.com/weighbridge-io/weighbridge/edge/opcua"
	"github.com/weighbridge-io/weighbridge/scales"
)

// SourceScales names the source that reads the scales, the readers and the Modbus devices, which may share their ports.
const SourceScales = "scales"

// SourceOPCUA names the source that reads OPC UA servers.
const SourceOPCUA = "opcua"

// maxListedChannels is the most that one entry may list.
const maxListedChannels = 4096

// noSilenceLimit outlasts any gateway.
const noSilenceLimit = 100 * 365 * 24 * time.Hour

// Device gives settings to one MQTT device, or to all whose id fits a pattern such as "silo*".
type Device struct {
	ID       string             `yaml:"id"`
	Profile  string             `yaml:"profile"`
	Settings aggregate.Settings `yaml:",inline"`
}

// Scale is a scale on a serial line or a device server.
type Scale struct {
	Link     scales.Config      `yaml:",inline"`
	Profile  string             `yaml:"profile"`
	Settings aggregate.Settings `yaml:",inline"`
}

// ModbusDevice is a Modbus device that is not read as a scale.
type ModbusDevice struct {
	Link     modbus.Config      `yaml:",inline"`
	Profile  string             `yaml:"profile"`
	Settings aggregate.Settings `yaml:",inline"`
}

// OPCUADevice is some nodes of an OPC UA server.
type OPCUADevice struct {
	Link     opcua.Config       `yaml:",inline"`
	Profile  string             `yaml:"profile"`
	Settings aggregate.Settings `yaml:",inline"`
}

// OPCUALinks gives what the clients need to know of each OPC UA device.
func (c *Config) OPCUALinks() (links []opcua.Config) {
	for i := range c.OPCUA {
		links = append(links, c.OPCUA[i].Link)
	}
	return links
}

// ownDevice is the entry of a device that the gateway reads itself.
type ownDevice struct {
	Device
	// path is the entry's place in the file.
	path, source string
	// channels is how many the entry lists.
	channels int
}

func (c *Config) ownDevices() (own []ownDevice) {
	for i, each := range c.Scales {
		own = append(own, ownDevice{Device{each.Link.ID, each.Profile, each.Settings}, fmt.Sprintf("scales[%d]", i), SourceScales, 0})
	}
	for i, each := range c.Modbus {
		own = append(own, ownDevice{Device{each.Link.ID, each.Profile, each.Settings}, fmt.Sprintf("modbus[%d]", i), SourceScales, len(each.Link.Channels)})
	}
	for i, each := range c.OPCUA {
		own = append(own, ownDevice{Device{each.Link.ID, each.Profile, each.Settings}, fmt.Sprintf("opcua[%d]", i), SourceOPCUA, len(each.Link.Channels)})
	}
	return own
}

func (d *Device) isPattern() bool { return strings.ContainsAny(d.ID, "*?") }

// slashStandIn takes the place of a slash in patterns and ids, so that path.Match lets * and ? match it.
const slashStandIn = "\x00"

// toGlob leaves only * and ? special.
var toGlob = strings.NewReplacer(`\`, `\\`, "[", `\[`, "/", slashStandIn)

type devicePattern struct {
	glob  string
	entry *Device
}

// Roster answers which settings each device has.
type Roster struct {
	config   *Config
	byID     map[string]*Device
	patterns []devicePattern
	// readers has the devices that some scale takes labels from.
	readers map[string]bool
	// Owners gives, for each device that the gateway reads itself, the source that does so.
	Owners map[string]string
	// Channels gives, for each of those devices, how many channels its entry lists. A scale lists none.
	Channels map[string]int
	// Declared has every id that the config spells out.
	Declared map[string]bool
}

// Roster indexes the config's devices and scales.
func (c *Config) Roster() *Roster {
	roster := &Roster{config: c, byID: map[string]*Device{}, Owners: map[string]string{}, Channels: map[string]int{}, Declared: map[string]bool{}}
	for i := range c.Devices {
		if device := &c.Devices[i]; device.isPattern() {
			roster.patterns = append(roster.patterns, devicePattern{toGlob.Replace(device.ID), device})
		} else {
			roster.byID[device.ID], roster.Declared[device.ID] = device, true
		}
	}
	for _, own := range c.ownDevices() {
		// The limit guards against a sender's endless names, not against those that the config lists.
		if own.channels > cmp.Or(roster.settingsOf(&own.Device, "").MaxChannels, aggregate.DefaultMaxChannels) {
			own.Settings.MaxChannels = own.channels
		}
		roster.byID[own.ID], roster.Channels[own.ID] = &own.Device, own.channels
		roster.Owners[own.ID], roster.Declared[own.ID] = own.source, true
	}
	roster.readers = c.labelReaders()
	return roster
}

func (c *Config) labelReaders() map[string]bool {
	readers := map[string]bool{}
	add := func(settings aggregate.Settings) {
		for _, id := range settings.LabelDevices() {
			readers[id] = true
		}
	}
	add(c.Reduce)
	for _, profile := range c.Profiles {
		add(profile)
	}
	for _, entry := range c.deviceEntries() {
		add(*entry.settings)
	}
	return readers
}

// Settings lays a device's own entry over its profile, and that over the gateway's settings.
// routeProfile applies when the entry names none.
func (r *Roster) Settings(id, routeProfile string) aggregate.Settings {
	settings := r.settingsOf(r.entry(id), routeProfile)
	if r.readers[id] {
		// A reader is silent between reads.
		settings.DisconnectAfter = cmp.Or(settings.DisconnectAfter, aggregate.Never)
	}
	return settings
}

func (r *Roster) settingsOf(entry *Device, routeProfile string) aggregate.Settings {
	return entry.Settings.Over(r.config.Profiles[cmp.Or(entry.Profile, routeProfile)].Over(r.config.Reduce))
}

// entry prefers the exact id, and then the first pattern that fits.
func (r *Roster) entry(id string) *Device {
	if exact := r.byID[id]; exact != nil {
		return exact
	}
	id = strings.ReplaceAll(id, "/", slashStandIn)
	for _, pattern := range r.patterns {
		if matched, _ := path.Match(pattern.glob, id); matched {
			return pattern.entry
		}
	}
	return &Device{}
}

// ScaleLinks gives what the fleet needs to know of each scale, and then of each Modbus device.
func (c *Config) ScaleLinks() (links []scales.Config) {
	for i := range c.Scales {
		links = append(links, c.Scales[i].Link)
	}
	for i := range c.Modbus {
		links = append(links, c.Modbus[i].Link.Link())
	}
	roster := c.Roster()
	for i := range links {
		reduce := roster.Settings(links[i].ID, "")
		links[i].Quiet = reduce.Weighing.Rule == aggregate.RuleEach
		links[i].Silence = time.Duration(reduce.DisconnectAfter)
		if reduce.DisconnectAfter == aggregate.Never {
			links[i].Silence = noSilenceLimit
		}
	}
	return links
}

func (c *Config) checkDevices() error {
	var faults []error
	firstUse := map[string]string{}
	check := func(path, id, profile string) {
		if first, used := firstUse[id]; used {
			faults = append(faults, fmt.Errorf("%s.id: %q is already the id of %s", path, id, first))
		} else if id == message.GatewaySubject {
			faults = append(faults, fmt.Errorf("%s.id: %q stands for the gateway itself; choose another", path, id))
		}
		firstUse[id] = path
		faults = append(faults, c.checkProfile(path, profile))
	}
	for _, own := range c.ownDevices() {
		check(own.path, own.ID, own.Profile)
		faults = append(faults, checkName(own.path+".id", own.ID, message.MaxDeviceBytes))
		if own.channels > maxListedChannels {
			faults = append(faults, fmt.Errorf("%s.channels: may be %d at most; list the rest under a second id", own.path, maxListedChannels))
		}
	}
	for i := range c.Devices {
		path := fmt.Sprintf("devices[%d]", i)
		check(path, c.Devices[i].ID, c.Devices[i].Profile)
		faults = append(faults, checkName(path+".id", strings.ReplaceAll(c.Devices[i].ID, "/", "_"), message.MaxDeviceBytes))
	}
	if err := errors.Join(faults...); err != nil {
		return err
	}
	return scales.CheckAll(c.ScaleLinks())
}
