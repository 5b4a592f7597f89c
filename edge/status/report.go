package status

import (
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
	Pushes   Pushes                    `json:"pushes,omitzero"`
	source.Status

	// These are of all devices, whatever the query. Trouble names the Troubled devices and Standing
	// the Alarms, each up to message.MaxNamedTrouble.
	Connected int                     `json:"connected"`
	Troubled  int                     `json:"troubled"`
	Trouble   []message.DeviceTrouble `json:"trouble"`
	Alarms    int                     `json:"alarms"`
	Standing  []message.DeviceTrouble `json:"standing"`

	// Found counts the devices that match the query.
	Found int `json:"found"`
	// Devices starts with those in trouble. Events and Invalid start with the newest.
	Devices []Device `json:"devices"`
	Events  []Event  `json:"events"`
	Invalid []Event  `json:"invalid"`
}

// Pushes is the state of pushed settings. It is zero on a gateway that takes none.
type Pushes struct {
	Config *message.ConfigState `json:"config"`
	// Ignored counts the messages in the queue of pushes that were none.
	Ignored  uint64            `json:"ignored"`
	Problems []message.Problem `json:"-"`
}

// Report takes time in proportion to the number of devices, whatever the backlog.
func (b *Board) Report(query Query) *Report {
	report := b.summary()
	devices := b.devices(report)
	find := strings.ToLower(strings.TrimSpace(query.Find))
	report.Devices = []Device{}
	for _, device := range devices {
		if find != "" && !strings.Contains(strings.ToLower(device.ID), find) {
			continue
		}
		report.Found++
		if report.Found <= query.Devices {
			report.Devices = append(report.Devices, device.described())
		}
	}
	report.Events, report.Invalid = b.parts.Feed.recent(query.Events)
	return report
}

// devices lists all devices, the most urgent first, and adds what they come to in all to the report.
func (b *Board) devices(report *Report) []judgedDevice {
	links := make(map[string]*scales.Status, len(report.Links))
	for i := range report.Links {
		links[report.Links[i].ID] = &report.Links[i]
	}
	all := b.parts.Pipeline.Devices()
	devices := make([]judgedDevice, len(all))
	for i := range all {
		devices[i] = judge(&all[i], links[all[i].ID], report.Time)
	}
	slices.SortStableFunc(devices, byUrgency)
	report.Trouble, report.Standing = []message.DeviceTrouble{}, []message.DeviceTrouble{}
	for _, device := range devices {
		report.count(device)
	}
	return devices
}

func (r *Report) count(device judgedDevice) {
	if device.Connected {
		r.Connected++
	}
	if device.state.InTrouble() {
		r.Troubled++
		if r.Troubled <= message.MaxNamedTrouble {
			r.Trouble = append(r.Trouble, device.state.trouble(device.ID))
		}
	}
	for i := range device.Alarms {
		r.Alarms++
		if r.Alarms <= message.MaxNamedTrouble {
			r.Standing = append(r.Standing, alarmState(&device.Alarms[i], r.Time).trouble(device.ID))
		}
	}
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
	if report.Trend.NewInvalid > 0 {
		_, report.Invalid = parts.Feed.recent(1)
	}
	if parts.Pushes != nil {
		report.Pushes = parts.Pushes()
	}
	report.Problems = append(problemsOf(report), report.Pushes.Problems...)
	return report
}
