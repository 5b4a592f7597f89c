package commission

import (
	"cmp"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/edge/config"
)

// Bytes that a message takes in the backlog, measured with simulated scales and rounded up.
const (
	liveBytes             = 20
	liveChannelBytes      = 4
	aggregateBytes        = 50
	aggregateChannelBytes = 50
	eventBytes            = 45
)

// scaleChannels are weight, gross and tare.
const scaleChannels = 3

// Load is what the config does not say about the plant.
type Load struct {
	// Devices counts MQTT devices, each of which has that many Channels. Scales come from the config.
	Devices  int `json:"devices"`
	Channels int `json:"channels"`
	// EventsPerMinute is for each device and scale.
	EventsPerMinute float64 `json:"eventsperminute"`
}

// Outage estimates how long the buffer lasts without an uplink. It leaves out forwarded and
// invalid messages, and curves.
type Outage struct {
	Load
	Scales int `json:"scales"`
	// RoomBytes is the buffer's room for messages, or the disk's free space if that is less.
	RoomBytes   int64 `json:"roombytes"`
	BytesPerDay int64 `json:"bytesperday"`
	// Old live values are shed after WholeSeconds, and devices are held up after KeptSeconds.
	// Both are 0 if nothing comes in.
	WholeSeconds int64 `json:"wholeseconds"`
	KeptSeconds  int64 `json:"keptseconds"`
}

// deviceGroup is devices that send alike.
type deviceGroup struct {
	devices, channels float64
	aggregate.Settings
}

// groupsOf gives the assumed MQTT devices, and then each device that the gateway reads itself.
func groupsOf(cfg *config.Config, load Load) []deviceGroup {
	groups := []deviceGroup{{float64(load.Devices), float64(load.Channels), cfg.Reduce.WithDefaults()}}
	roster := cfg.Roster()
	for id := range roster.Owners {
		groups = append(groups, deviceGroup{1, float64(cmp.Or(roster.Channels[id], scaleChannels)), roster.Settings(id, "").WithDefaults()})
	}
	return groups
}

func estimateOutage(cfg *config.Config, load Load, room int64) Outage {
	var live, kept float64 // bytes a second
	for _, group := range groupsOf(cfg, load) {
		live += group.devices * (liveBytes + group.channels*liveChannelBytes) / group.LiveInterval.Seconds()
		kept += group.devices * (aggregateBytes + group.channels*aggregateChannelBytes) / group.Window.Seconds()
		kept += group.devices * load.EventsPerMinute * eventBytes / 60
	}
	const secondsPerDay = 24 * 60 * 60
	outage := Outage{Load: load, Scales: len(cfg.Scales), RoomBytes: room, BytesPerDay: int64((live + kept) * secondsPerDay)}
	if kept > 0 {
		outage.WholeSeconds, outage.KeptSeconds = int64(float64(room)/(live+kept)), int64(float64(room)/kept)
	}
	return outage
}
