package consumer

import "github.com/weighbridge-io/weighbridge/bridge/link"

// Status is a snapshot of a Kit.
type Status struct {
	Link     link.Status              `json:"link"`
	Channels map[string]ChannelStatus `json:"channels"`
}

// ChannelStatus counts a channel's messages since the start.
type ChannelStatus struct {
	// Consuming is set while it is subscribed to all its queues, be it as a standby.
	Consuming bool `json:"consuming"`
	// Paused is set while it waits for a database or service.
	Paused bool `json:"paused"`
	// Handled includes the Repeats, which an SQL handler did not get, and those marked Reused.
	Handled      uint64 `json:"handled"`
	Repeats      uint64 `json:"repeats"`
	Reused       uint64 `json:"reused"`
	OtherTypes   uint64 `json:"other_types"`
	Invalid      uint64 `json:"invalid"`
	Retried      uint64 `json:"retried"`
	DeadLettered uint64 `json:"dead_lettered"`
	Skipped      uint64 `json:"skipped"`
}

// Status is safe to call while Run runs.
func (k *Kit) Status() Status {
	status := Status{Link: k.keeper.Status(), Channels: make(map[string]ChannelStatus, len(k.channels))}
	for name, channel := range k.channels {
		counts := &channel.counts
		status.Channels[name] = ChannelStatus{
			Consuming: counts.consuming.Load() == int64(max(channel.group.Partitions, 1)), Paused: counts.paused.Load() > 0,
			Handled: counts.handled.Load(), Repeats: counts.repeats.Load(), Reused: counts.reused.Load(),
			OtherTypes: counts.otherTypes.Load(), Invalid: counts.invalid.Load(), Retried: counts.retried.Load(),
			DeadLettered: counts.deadLettered.Load(), Skipped: counts.skipped.Load(),
		}
	}
	return status
}
