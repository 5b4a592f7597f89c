package aggregate

import (
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// call is one call of a Device's method, as its parts and rules see it: a sample, a tick or a command.
type call struct {
	*Device
	now  message.Instant
	emit Emit
	// at and place are the sample's. Without one, at is the gateway's present.
	at    moment
	place place
}

// moment is the time of a fact.
type moment struct {
	time    message.Time
	quality message.TimeQuality
	isLate  bool
}

func gatewayMoment(now message.Instant) moment {
	if !now.Wall.Believable() {
		return moment{time: now.Wall, quality: message.TimeUnset}
	}
	return moment{time: now.Wall}
}

// report sends an event.
func (c *call) report(at moment, data message.Data) { c.events.report(at, data, c) }

// lastMoment is the time of the newest current sample.
func (c *call) lastMoment() moment {
	return moment{time: c.clock.present.time, quality: c.live.quality}
}

// afterSilence is the moment at which the device will have sent nothing for that long.
func (c *call) afterSilence(silence time.Duration) time.Duration {
	return c.excusing(c.presence.lastMessage+silence, silence)
}

// afterWall is the moment at which wait will have passed since a time of the gateway's clock. Unlike
// a monotonic moment, such a time can be saved. A step of that clock adds at most one more wait.
func (c *call) afterWall(since message.Time, wait time.Duration) time.Duration {
	passed := min(max(c.now.Wall.Sub(since), 0), wait)
	return c.now.Mono + wait - passed
}

// excusing puts off the end of a wait until the samples that the gateway held up can have arrived.
func (c *call) excusing(end, wait time.Duration) time.Duration {
	return max(end, c.presence.excused+min(wait, windowGrace))
}

// isNewest reports whether the sample is newer than a field's last one, and moves *last on if so.
// A time that jumped ahead is not kept, so that it cannot shut out the samples after it.
func (c *call) isNewest(s *message.Sample, last *message.Time) bool {
	present := c.clock.present.time
	isOutOfOrder := c.place.standing == inStep && s.OwnTime && s.Time < present
	if (c.at.isLate || isOutOfOrder) && s.Time <= *last {
		return false
	}
	*last = min(s.Time, present)
	return true
}

// numberOf gives the sample's channel of that name if it has a number, or else nil.
func numberOf(s *message.Sample, name string) *message.Channel {
	channel := s.Find(name)
	if channel == nil || !hasNumber(s, channel) {
		return nil
	}
	return channel
}

// hasNumber reports whether a channel's value means anything. An overloaded scale's does not.
func hasNumber(s *message.Sample, channel *message.Channel) bool {
	if channel.Missing || s.Condition == "" {
		return !channel.Missing
	}
	return channel.Name != message.ChannelWeight && channel.Name != message.ChannelGross
}
