package commission

import (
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

func estimate(cfg *config.Config, load Load, room int64) Outage {
	if !cfg.MQTT.Listener.Enabled() && cfg.MQTT.Subscribe == nil {
		load.Devices = 0
	}
	var live, kept float64 // bytes a second
	add := func(devices, channels int, reduce aggregate.Settings) {
		reduce = reduce.WithDefaults()
		count, width := float64(devices), float64(channels)
		live += count * (liveBytes + width*liveChannelBytes) / reduce.LiveInterval.Seconds()
		kept += count * ((aggregateBytes+width*aggregateChannelBytes)/reduce.Window.Seconds() + load.EventsPerMinute*eventBytes/60)
	}
	add(load.Devices, load.Channels, cfg.Reduce)
	roster := cfg.Roster()
	for id := range roster.Owners {
		add(1, scaleChannels, roster.Settings(id, ""))
	}
	const secondsPerDay = 24 * 60 * 60
	outage := Outage{Load: load, Scales: len(cfg.Scales), RoomBytes: room, BytesPerDay: int64((live + kept) * secondsPerDay)}
	if kept > 0 {
		outage.WholeSeconds, outage.KeptSeconds = int64(float64(room)/(live+kept)), int64(float64(room)/kept)
	}
	return outage
}
