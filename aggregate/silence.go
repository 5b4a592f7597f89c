package aggregate

import (
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate/internal/stored"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

// silenceRule notices that an alarm's channel has stopped while the device goes on sending others.
// A channel is judged as a device is: by three times its own usual interval.
type silenceRule struct {
	ruleDefaults
	channels []channelSilence
}

type channelSilence struct {
	name   string
	rhythm rhythm
	// silence is how long the device has been sending without the channel, once isHeard.
	silence time.Duration
	isHeard bool
}

func (r *silenceRule) configure(settings *Settings) {
	r.channels = carryOver(settings.alarmChannels(), r.channels,
		func(name string, channel channelSilence) bool { return channel.name == name },
		func(name string) channelSilence { return channelSilence{name: name} })
}

func (r *silenceRule) add(s *message.Sample, c *call) {
	if c.at.isLate {
		return
	}
	// An outage of the whole device counts as one usual interval.
	elapsed := min(c.place.elapsed, c.presence.rhythm.usual)
	for i := range r.channels {
		channel := &r.channels[i]
		if channel.isHeard {
			channel.silence += elapsed
		}
		if s.Find(channel.name) == nil {
			continue
		}
		if channel.isHeard {
			channel.rhythm.learn(channel.silence)
		}
		channel.silence, channel.isHeard = 0, true
	}
}

// hasStopped reports whether a channel has been silent for longer than it, and its device, may be.
// r may be nil.
func (r *silenceRule) hasStopped(name string, c *call) bool {
	if r == nil || c.presence.isOnChange {
		return false
	}
	for i := range r.channels {
		if channel := &r.channels[i]; channel.name == name {
			return channel.silence > max(channel.rhythm.patience(), c.presence.patience(c))
		}
	}
	return false
}

func (r *silenceRule) isBlank() bool { return len(r.channels) == 0 }

func (r *silenceRule) code(c *compact.Codec, _ message.Time) {
	compact.List(c, &r.channels, func(c *compact.Codec, channel *channelSilence) {
		hasOutage := channel.rhythm.outage > 0
		stored.Flags(c, &channel.isHeard, &hasOutage)
		stored.Name(c, &channel.name)
		stored.Spans(c, &channel.silence)
		channel.rhythm.code(c, hasOutage)
	})
}
