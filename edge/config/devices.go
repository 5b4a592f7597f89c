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
	"github.com/weighbridge-io/weighbridge/scales"
)

// SourceScales names the source that reads the scales.
const SourceScales = "scales"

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
	// Owners gives, for each device that the gateway reads itself, the source that does so.
	Owners map[string]string
	// Declared has every id that the config spells out.
	Declared map[string]bool
}

// Roster indexes the config's devices and scales.
func (c *Config) Roster() *Roster {
	roster := &Roster{config: c, byID: map[string]*Device{}, Owners: map[string]string{}, Declared: map[string]bool{}}
	for i := range c.Devices {
		if device := &c.Devices[i]; device.isPattern() {
			roster.patterns = append(roster.patterns, devicePattern{toGlob.Replace(device.ID), device})
		} else {
			roster.byID[device.ID], roster.Declared[device.ID] = device, true
		}
	}
	for i := range c.Scales {
		scale, id := &c.Scales[i], c.Scales[i].Link.ID
		roster.byID[id] = &Device{ID: id, Profile: scale.Profile, Settings: scale.Settings}
		roster.Owners[id], roster.Declared[id] = SourceScales, true
	}
	return roster
}

// Settings lays a device's own entry over its profile, and that over the gateway's settings.
// routeProfile applies when the entry names none.
func (r *Roster) Settings(id, routeProfile string) aggregate.Settings {
	entry := r.entry(id)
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

// ScaleLinks gives what the drivers need to know of each scale.
func (c *Config) ScaleLinks() []scales.Config {
	roster := c.Roster()
	links := make([]scales.Config, len(c.Scales))
	for i := range c.Scales {
		links[i] = c.Scales[i].Link
		reduce := roster.Settings(links[i].ID, "")
		links[i].Quiet = reduce.Weighing.Rule == aggregate.RuleEach
		if links[i].Silence = time.Duration(reduce.DisconnectAfter); reduce.DisconnectAfter == aggregate.Never {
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
	for i := range c.Scales {
		path := fmt.Sprintf("scales[%d]", i)
		check(path, c.Scales[i].Link.ID, c.Scales[i].Profile)
		faults = append(faults, checkName(path+".id", c.Scales[i].Link.ID, message.MaxDeviceBytes))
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
