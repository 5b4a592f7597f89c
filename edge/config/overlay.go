package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/edge/payload"
)

// maxPushedRoutes bounds the work of holding each route against each other one.
const maxPushedRoutes = 1000

// overlay is all that can be pushed.
type overlay struct {
	Reduce   aggregate.Settings            `yaml:"reduce"`
	Profiles map[string]aggregate.Settings `yaml:"profiles"`
	Devices  []Device                      `yaml:"devices"`
	Routes   []payload.Route               `yaml:"routes"`

	// Validate lays the above over file, which it leaves unchanged, and so makes merged.
	file, merged *Config
	// filters has the Filter of each of merged's routes, which is costly to work out.
	filters []string
}

// overlaid returns a new config: file with the pushed text laid over it.
func overlaid(file *Config, pushed PushedText) (*Config, error) {
	over := overlay{file: file}
	if err := settings.ParseLiteral(pushed.Name, []byte(pushed.YAML), &over); err != nil {
		return nil, err
	}
	if over.merged == nil {
		return nil, fmt.Errorf("%s: expected `key: value` lines", pushed.Name)
	}
	if err := over.merged.Validate(); err != nil {
		return nil, fmt.Errorf("%s, together with the gateway's file: %w", pushed.Name, err)
	}
	return over.merged, nil
}

// Validate merges, so that what does not fit the file is reported at its line.
func (o *overlay) Validate() error {
	o.merged = new(*o.file)
	o.merged.Reduce = o.Reduce.Over(o.file.Reduce)
	o.merged.Profiles = map[string]aggregate.Settings{}
	maps.Copy(o.merged.Profiles, o.file.Profiles)
	for name, profile := range o.Profiles {
		o.merged.Profiles[name] = profile.Over(o.file.Profiles[name])
	}
	return errors.Join(o.mergeDevices(), o.mergeRoutes())
}

// deviceEntry points to what a push may change of one entry, in whichever list.
type deviceEntry struct {
	profile  *string
	settings *aggregate.Settings
}

func (c *Config) deviceEntries() map[string]deviceEntry {
	entries := map[string]deviceEntry{}
	for i := range c.Devices {
		entries[c.Devices[i].ID] = deviceEntry{&c.Devices[i].Profile, &c.Devices[i].Settings}
	}
	for i := range c.Scales {
		entries[c.Scales[i].Link.ID] = deviceEntry{&c.Scales[i].Profile, &c.Scales[i].Settings}
	}
	for i := range c.Modbus {
		entries[c.Modbus[i].Link.ID] = deviceEntry{&c.Modbus[i].Profile, &c.Modbus[i].Settings}
	}
	for i := range c.OPCUA {
		entries[c.OPCUA[i].Link.ID] = deviceEntry{&c.OPCUA[i].Profile, &c.OPCUA[i].Settings}
	}
	return entries
}

// mergeDevices lays each entry over the file's of the same id. The others come first, so that their patterns win.
func (o *overlay) mergeDevices() error {
	merged := o.merged
	pushedAlone := Config{Profiles: merged.Profiles, Devices: o.Devices}
	if err := pushedAlone.checkDevices(); err != nil {
		return err
	}
	merged.Devices = slices.Clone(merged.Devices)
	merged.Scales = slices.Clone(merged.Scales)
	merged.Modbus = slices.Clone(merged.Modbus)
	merged.OPCUA = slices.Clone(merged.OPCUA)
	entries := merged.deviceEntries()
	added := make([]Device, 0, len(o.Devices)+len(merged.Devices))
	for _, device := range o.Devices {
		entry, inFile := entries[device.ID]
		if !inFile {
			added = append(added, device)
			continue
		}
		*entry.profile = cmp.Or(device.Profile, *entry.profile)
		*entry.settings = device.Settings.Over(*entry.settings)
	}
	merged.Devices = append(added, merged.Devices...)
	return nil
}

func (o *overlay) mergeRoutes() error {
	if len(o.Routes) > maxPushedRoutes {
		return fmt.Errorf("routes: may be %d at most", maxPushedRoutes)
	}
	if _, err := payload.NewDecoder(o.file.Name(), o.file.Payload, o.Routes); err != nil {
		return err
	}
	o.merged.Routes = slices.Clone(o.file.Routes)
	for i := range o.merged.Routes {
		o.filters = append(o.filters, o.merged.Routes[i].Filter())
	}
	var faults []error
	for i := range o.Routes {
		path, route := fmt.Sprintf("routes[%d]", i), &o.Routes[i]
		faults = append(faults, o.merged.checkProfile(path, route.Profile), o.checkReach(path, route), o.placeRoute(path, route))
	}
	return errors.Join(faults...)
}

// checkReach keeps a route from sending anywhere that the file does not: its forward names an
// exchange, and its commands name topics on which machines may listen.
func (o *overlay) checkReach(path string, route *payload.Route) error {
	allowed := append(o.file.ForwardExchanges(), "", message.ExchangeMQTT)
	if route.Forward != nil && !slices.Contains(allowed, route.Forward.Exchange) {
		return fmt.Errorf("%s.forward: a pushed route may forward only to %s, or to an exchange that the gateway's own routes name",
			path, message.ExchangeMQTT)
	}
	inFile := slices.ContainsFunc(o.file.Routes, func(own payload.Route) bool {
		return own.Topic == route.Topic && own.Device == route.Device && reflect.DeepEqual(own.Commands, route.Commands)
	})
	if len(route.Commands) > 0 && !inFile && !o.file.Push.AllowCommands {
		return fmt.Errorf("%s.commands: must equal those of the gateway's own route with this topic and device, "+
			"unless its file sets push.allow_commands", path)
	}
	return nil
}

// placeRoute puts a route in the place of one with the same topic, or else as late as it can still be reached.
func (o *overlay) placeRoute(path string, route *payload.Route) error {
	routes, filter := o.merged.Routes, route.Filter()
	at := o.firstToHide(route, filter)
	replaces := at < len(routes) && o.filters[at] == filter && routes[at].OnlyBare == route.OnlyBare
	displacedEnd := len(routes)
	if replaces {
		displacedEnd = at + 1
	}
	for i := at; i < displacedEnd; i++ {
		if routes[i].As == payload.AsLocal && route.As != payload.AsLocal && mqtt.Overlap(o.filters[i], filter) {
			return fmt.Errorf("%s.topic: would take messages from %s, which stays on the gateway", path, routes[i].Topic)
		}
	}
	if replaces {
		routes[at] = *route
		return nil
	}
	o.merged.Routes = slices.Insert(routes, at, *route)
	o.filters = slices.Insert(o.filters, at, filter)
	return nil
}

// firstToHide gives the place of the first merged route that takes all the route's topics, or else their number.
func (o *overlay) firstToHide(route *payload.Route, filter string) int {
	for i, other := range o.filters {
		mayHide := !o.merged.Routes[i].OnlyBare || route.OnlyBare
		if mayHide && covers(other, filter) {
			return i
		}
	}
	return len(o.filters)
}

// covers reports whether the filter broad matches all that narrow does.
func covers(broad, narrow string) bool {
	return mqtt.Match(broad, narrow) && (strings.HasSuffix(broad, "#") || !strings.HasSuffix(narrow, "#"))
}
