package status

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/commands"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/uplink"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
	"github.com/weighbridge-io/weighbridge/edge/pipeline"
	"github.com/weighbridge-io/weighbridge/edge/source"
	"github.com/weighbridge-io/weighbridge/scales"
)

// Query chooses what a Report lists. Its zero value lists nothing.
type Query struct {
	// Find is part of a device's id, in any letter case.
	Find string `json:"find,omitempty"`
	// Devices is the most devices to list, and Events the most events and invalid messages.
	Devices int `json:"devices,omitempty"`
	Events  int `json:"events,omitempty"`
}

// Report is the state of the whole gateway. Counters start at zero with the process.
type Report struct {
	Site          string       `json:"site"`
	Gateway       string       `json:"gateway"`
	Version       string       `json:"version"`
	Time          message.Time `json:"time"`
	UptimeSeconds int64        `json:"uptimeseconds"`
	Healthy       bool         `json:"healthy"`
	// Problems has those of all parts.
	Problems []message.Problem `json:"problems"`
	Trend    Trend             `json:"trend"`

	Input    pipeline.Status           `json:"input"`
	Buffer   buffer.Stats              `json:"buffer"`
	Uplink   uplink.Status             `json:"uplink"`
	Commands commands.Status           `json:"commands"`
	Results  map[message.Status]uint64 `json:"results"`
	source.Status

	// Connected counts among all devices, and Found those that match the query.
	Connected int `json:"connected"`
	Found     int `json:"found"`
	// Devices starts with those in trouble. Events and Invalid start with the newest.
	Devices []Device `json:"devices"`
	Events  []Event  `json:"events"`
	Invalid []Event  `json:"invalid"`
}

// Device is one scale or sensor.
type Device struct {
	pipeline.DeviceStatus
	// State says in a word or two how it is doing.
	State string `json:"state"`
	// Reading is the main channel's value with its unit, in the digits that the device gave.
	Reading string `json:"reading"`
	// Others has the other channels in the same way, each after its name, and then the labels.
	Others []string `json:"others,omitempty"`
	// Errors counts invalid messages, or a serial scale's unreadable frames.
	Errors uint64 `json:"errors"`
	// Link is set for a serial scale.
	Link *scales.Status `json:"link,omitempty"`
}

// Report takes time in proportion to the number of devices, whatever the backlog.
func (b *Board) Report(query Query) *Report {
	report := b.summary()
	all := b.parts.Pipeline.Devices()
	find := strings.ToLower(strings.TrimSpace(query.Find))
	var troubled, sound []*pipeline.DeviceStatus
	for i := range all {
		device := &all[i]
		if device.Connected {
			report.Connected++
		}
		switch {
		case find != "" && !strings.Contains(strings.ToLower(device.ID), find):
		case !device.Connected || len(device.Alarms) > 0 || device.Condition != "":
			troubled = append(troubled, device)
		default:
			sound = append(sound, device)
		}
	}
	report.Found = len(troubled) + len(sound)
	report.Devices = make([]Device, min(max(query.Devices, 0), report.Found))
	for i, device := range slices.Concat(troubled, sound)[:len(report.Devices)] {
		report.Devices[i] = deviceOf(device, report.Links)
	}
	report.Events, report.Invalid = b.parts.Feed.recent(query.Events)
	return report
}

// summary is a Report without what takes a look at each device.
func (b *Board) summary() *Report {
	parts, now := &b.parts, time.Now()
	report := &Report{
		Site: parts.Gateway.Site, Gateway: parts.Gateway.Name, Version: parts.Version,
		Time: message.TimeOf(now.Truncate(time.Millisecond)), UptimeSeconds: int64(b.uptime().Seconds()), Healthy: b.Healthy(),
		Input: parts.Pipeline.Status(), Buffer: parts.Buffer.Stats(), Uplink: parts.Uplink.Status(),
		Commands: parts.Receiver.Status(), Results: parts.Runner.Results(), Status: parts.Sources.Status(),
	}
	b.mu.Lock()
	report.Trend = b.history.trend(report, markOf(report, b.uptime()))
	b.mu.Unlock()
	report.Problems = problemsOf(report)
	return report
}

func deviceOf(from *pipeline.DeviceStatus, links []scales.Status) Device {
	device := Device{DeviceStatus: *from, State: stateOf(from), Errors: from.Invalid}
	if from.Scale {
		if at := slices.IndexFunc(links, func(link scales.Status) bool { return link.ID == from.ID }); at >= 0 {
			device.Link = &links[at]
			device.Errors += device.Link.InvalidFrames
		}
	}
	main := mainChannel(from.Values)
	for _, name := range slices.Sorted(maps.Keys(from.Values)) {
		text := "no value"
		if value := from.Values[name]; value != nil {
			text = strings.TrimSpace(value.String() + " " + from.UnitOf(name))
		}
		if name == main {
			device.Reading = cmp.Or(string(from.Condition), text)
		} else {
			device.Others = append(device.Others, name+" "+text)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(from.Labels)) {
		device.Others = append(device.Others, name+" "+from.Labels[name])
	}
	if device.Reading != "" && main != message.ChannelWeight && main != message.ChannelValue {
		device.Reading = main + " " + device.Reading
	}
	return device
}

// mainChannel is the weight, else the bare value, else the first by name.
func mainChannel(values map[string]*message.Decimal) (main string) {
	for _, name := range []string{message.ChannelWeight, message.ChannelValue} {
		if _, found := values[name]; found {
			return name
		}
	}
	for name := range values {
		if main == "" || name < main {
			main = name
		}
	}
	return main
}

func stateOf(d *pipeline.DeviceStatus) string {
	switch {
	case !d.Connected:
		return "disconnected"
	case len(d.Alarms) > 0:
		return "alarm " + d.Alarms[0].Alarm
	case d.Condition != "":
		return string(d.Condition)
	case d.Stable == nil:
		return "connected"
	case *d.Stable:
		return "stable"
	}
	return "moving"
}
