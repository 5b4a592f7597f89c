package aggregate

import (
	"slices"
	"sync"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate/internal/stored"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

const (
	// liveGrace is how long an interval's last samples may take to reach us.
	liveGrace = 400 * time.Millisecond
	// liveCatchUp is how old a live value may be and still be sent however fast they come. Older
	// ones belong to a replay, which after liveBurst gets one for each interval of real time.
	liveCatchUp = 30 * time.Second
	// liveBurst is how many intervals' worth of live values a replay may send at once.
	liveBurst = 600
)

// liveSamples lends the data of live values, which is valid only during Emit.
var liveSamples = sync.Pool{New: func() any { return new(message.LiveSample) }}

// live sends the newest reading of each interval.
type live struct {
	fields latestFields

	// These describe the newest sample.
	time         message.Time
	quality      message.TimeQuality
	originalTime string
	stability    message.Stability
	condition    message.Condition

	// pending is set while something is fresh. It is then sent by sendBy, or once time reaches end.
	pending        bool
	end            message.Time
	opened, sendBy time.Duration
	// paced is the moment up to which the live values sent so far have used up real time.
	paced time.Duration

	// doubted is a copy of a sample that jumped, kept until the next one tells what it was.
	doubted    *message.Sample
	doubtedDue time.Duration

	// changes is nil without a heartbeat, and whenever the next value must be sent as it is.
	changes *changeFilter
}

// add reports whether the sample repeats a known field.
func (l *live) add(s *message.Sample, c *call) (repeats bool) {
	if doubted := l.doubted; doubted != nil && c.place.standing != late {
		l.doubted = nil
		if c.place.turn == clockMoved || c.place.standing == jumped {
			l.show(doubted, c)
		} else {
			l.fields.take(doubted, l.time, false)
		}
	}
	switch {
	case c.place.standing == jumped:
		l.doubted, l.doubtedDue = new(*s), c.now.Mono+jitter
		l.doubted.Channels, l.doubted.Labels = slices.Clone(s.Channels), slices.Clone(s.Labels)
		return false
	case s.Time >= c.clock.present.time:
		return l.show(s, c)
	}
	changed, repeats := l.fields.take(s, s.Time, false)
	if changed && !l.pending {
		l.pending, l.opened = true, c.now.Mono
		l.sendBy = c.now.Mono + c.settings.LiveInterval
	}
	return repeats
}

// show makes s the newest reading, after sending that of the interval before.
func (l *live) show(s *message.Sample, c *call) (repeats bool) {
	interval, now := c.settings.LiveInterval, c.now.Mono
	if s.Time >= l.end || s.Time < l.end.Add(-interval) {
		if c.now.Wall.Sub(l.time).Abs() <= liveCatchUp || l.paced <= now+liveBurst*interval {
			l.send(c)
		}
		l.end, l.opened = floor(s.Time, interval).Add(interval), now
	} else if !l.pending {
		l.opened = now
	}
	_, repeats = l.fields.take(s, min(s.Time, c.clock.present.time), true)
	l.time, l.quality = s.Time, s.TimeQuality
	l.originalTime = s.OriginalTime
	l.stability, l.condition = s.Stability, s.Condition
	l.pending, l.sendBy = true, min(now+l.end.Sub(s.Time), l.opened+interval)+liveGrace

	// A device that is unlikely to send again within the interval need not wait for its end.
	if c.clock.spacing >= 2*interval && c.Rate()*interval.Seconds() <= 0.5 && l.paced <= now {
		l.sendBy = min(l.sendBy, now+liveGrace/4)
	}
	return repeats
}

// send ends the interval.
func (l *live) send(c *call) {
	if !l.pending {
		return
	}
	l.pending = false
	value, _ := liveSamples.Get().(*message.LiveSample)
	defer liveSamples.Put(value)
	*value = message.LiveSample{Sample: l.flags(value.Channels[:0], value.Labels[:0])}
	l.fields.takeFresh(&value.Sample)

	interval := c.settings.LiveInterval
	if heartbeat := c.settings.LiveHeartbeat; heartbeat <= interval {
		l.changes = nil
	} else if need(&l.changes).passes(&value.Sample, c) {
		value.HeartbeatSeconds = heartbeat.Seconds()
	} else {
		return
	}
	c.emit(message.Fact{Time: l.time, TimeQuality: l.quality, Data: value})
	l.paced = min(max(l.paced, c.now.Mono), c.now.Mono+liveBurst*interval) + interval
}

// flags gives the newest sample with other fields.
func (l *live) flags(channels []message.Channel, labels []message.Label) message.Sample {
	return message.Sample{
		Time: l.time, OriginalTime: l.originalTime, Stability: l.stability, Condition: l.condition, Channels: channels, Labels: labels,
	}
}

// value gives the newest value of every field.
func (l *live) value() message.LiveValue {
	whole := message.LiveSample{Sample: l.flags(nil, nil)}
	for i := range l.fields.channels {
		whole.Channels = append(whole.Channels, l.fields.channels[i].Channel)
	}
	for i := range l.fields.labels {
		whole.Labels = append(whole.Labels, l.fields.labels[i].Label)
	}
	return whole.Value()
}

func (l *live) due() time.Duration {
	due := never
	if l.pending {
		due = l.sendBy
	}
	if l.doubted != nil {
		due = min(due, l.doubtedDue)
	}
	return due
}

func (l *live) tick(c *call) {
	if l.doubted != nil && c.now.Mono >= l.doubtedDue {
		l.flush(c)
	} else if c.now.Mono >= l.sendBy {
		l.send(c)
	}
}

func (l *live) flush(c *call) {
	if doubted := l.doubted; doubted != nil {
		l.doubted = nil
		l.show(doubted, c)
	}
	l.send(c)
}

// leave sends what is left of a device that is gone. Its first value when it is back is news.
func (l *live) leave(c *call) {
	l.flush(c)
	l.changes = nil
	// A device that comes back with other channels must not find its limit used up by the old.
	if len(l.fields.channels) > c.settings.MaxChannels/2 {
		l.fields.forgetChannels(nil)
	}
}

// resume goes on with the interval, which has run on during downtime. What is left of it may still be resent.
func (l *live) resume(now message.Instant, downtime, interval time.Duration) {
	l.end = floor(l.time, interval).Add(interval)
	l.opened, l.paced = now.Mono, now.Mono
	l.sendBy = now.Mono + l.end.Sub(l.time) + liveGrace - downtime
}

func (l *live) code(c *compact.Codec, present message.Time) {
	isOdd := l.quality != "" || l.originalTime != "" || l.condition != ""
	hasLabels := len(l.fields.labels) > 0
	isStable, isMoving := l.stability == message.Stable, l.stability == message.Moving
	stored.Flags(c, &l.pending, &isStable, &isMoving, &isOdd, &hasLabels)
	if isStable {
		l.stability = message.Stable
	} else if isMoving {
		l.stability = message.Moving
	}
	stored.Time(c, &l.time, present)
	if isOdd {
		compact.Text(c, &l.quality)
		compact.Text(c, &l.originalTime)
		compact.Text(c, &l.condition)
	}
	l.fields.code(c, present, hasLabels)
}
