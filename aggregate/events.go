package aggregate

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate/internal/stored"
	"github.com/weighbridge-io/weighbridge/aggregate/weighing"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

const (
	// maxCurvePoints holds the longest curve at 100 samples a second.
	maxCurvePoints = 8192
	// maxWaitingEvents bounds the events that wait behind a curve. Past it, curves are cut short.
	maxWaitingEvents = 64
	// leavingTime is how long a load may take to leave and still get its whole curve. Its event has
	// the time of its last rest, but is found only once it has gone.
	leavingTime = 30 * time.Second
)

// Curve asks for the samples around an event to be sent with it.
type Curve struct {
	Alarms    *bool         `yaml:"alarms"`
	Weighings *bool         `yaml:"weighings"`
	Before    time.Duration `yaml:"before"`
	// After also delays the event by that long.
	After *time.Duration `yaml:"after"`
}

// Validate checks the curve's length.
func (c *Curve) Validate() error {
	switch {
	case c.Before < 0 || c.Before > time.Minute:
		return errors.New("before: must be at most 1m")
	case c.After != nil && (*c.After < 0 || *c.After > 10*time.Second):
		return errors.New("after: must be from 0s to 10s")
	}
	return nil
}

// channelFor gives the channel of the curve that an event carries, or "" for none.
func (c *Curve) channelFor(data message.Data) string {
	switch event := data.(type) {
	case message.AlarmRaised:
		if isOn(c.Alarms) {
			return event.Channel
		}
	case message.WeightMeasured, message.WeighingMissed:
		if isOn(c.Weighings) {
			return message.ChannelWeight
		}
	}
	return ""
}

// eventQueue records the channels whose events carry a curve, and holds those events until the
// samples after them are in. Other events wait behind them, to keep their order.
type eventQueue struct {
	traces  []trace
	waiting []waitingEvent
}

// trace is one channel's recent values, the oldest first.
type trace struct {
	channel string
	points  []message.TimedValue
}

type waitingEvent struct {
	fact message.Fact
	// channel is that of its curve, or empty if it needs none.
	channel string
	due     time.Duration
	// stored is the event's data as JSON, once the state was saved with it.
	stored []byte
}

func (q *eventQueue) due() time.Duration {
	if len(q.waiting) == 0 {
		return never
	}
	return q.waiting[0].due
}

func (q *eventQueue) configure(settings *Settings) {
	var channels []string
	if isOn(settings.Curve.Alarms) {
		channels = settings.alarmChannels()
	}
	if isOn(settings.Curve.Weighings) && !slices.Contains(channels, message.ChannelWeight) {
		channels = append(channels, message.ChannelWeight)
	}
	q.traces = carryOver(channels, q.traces,
		func(channel string, t trace) bool { return t.channel == channel },
		func(channel string) trace { return trace{channel: channel} })
}

func (q *eventQueue) add(s *message.Sample, c *call) {
	if len(q.traces) == 0 || c.place.standing != inStep {
		return
	}
	after := *c.settings.Curve.After
	for len(q.waiting) > 0 && (q.waiting[0].channel == "" || s.Time.Sub(q.waiting[0].fact.Time) > after) {
		q.releaseFirst(c)
	}
	for i := range q.traces {
		t := &q.traces[i]
		channel, keep := s.Find(t.channel), c.settings.Curve.Before+after
		if t.channel == message.ChannelWeight {
			channel = weighing.Channel(s)
			if ruleOf[*scaleRule](c.Device).isLoaded() {
				keep += leavingTime
			}
		}
		if channel != nil && hasNumber(s, channel) {
			t.add(message.TimedValue{Value: channel.Value, Time: s.Time}, keep)
		}
	}
}

func (t *trace) add(point message.TimedValue, keep time.Duration) {
	if count := len(t.points); count > 0 && point.Time < t.points[count-1].Time {
		if t.points[count-1].Time.Sub(point.Time) <= jitter {
			return
		}
		t.points = t.points[:0]
	}
	// Old points go only when the slice is full, and it is left a quarter free, so they move rarely.
	if len(t.points) == cap(t.points) {
		stale := max(len(t.points)-maxCurvePoints, 0)
		for stale < len(t.points) && point.Time.Sub(t.points[stale].Time) > keep {
			stale++
		}
		t.points = slices.Delete(t.points, 0, stale)
		t.points = slices.Grow(t.points, len(t.points)/4+1)
	}
	t.points = append(t.points, point)
}

// report sends an event, now or once its curve is complete.
func (q *eventQueue) report(at moment, data message.Data, c *call) {
	curve := &c.settings.Curve
	event := waitingEvent{fact: message.Fact{Time: at.time, TimeQuality: at.quality, Data: data}}
	if !at.isLate {
		event.channel = curve.channelFor(data)
	}
	if event.channel != "" && *curve.After > 0 {
		event.due = c.now.Mono + *curve.After + liveGrace
	} else if len(q.waiting) == 0 {
		c.emit(q.withCurve(event, curve))
		return
	}
	q.waiting = append(q.waiting, event)
	if len(q.waiting) > maxWaitingEvents {
		q.releaseFirst(c)
	}
}

// release sends the events that are due by mono.
func (q *eventQueue) release(mono time.Duration, c *call) {
	for len(q.waiting) > 0 && q.waiting[0].due <= mono {
		q.releaseFirst(c)
	}
}

func (q *eventQueue) releaseFirst(c *call) {
	c.emit(q.withCurve(q.waiting[0], &c.settings.Curve))
	q.waiting = slices.Delete(q.waiting, 0, 1)
}

func (q *eventQueue) withCurve(event waitingEvent, settings *Curve) message.Fact {
	fact := event.fact
	at := slices.IndexFunc(q.traces, func(t trace) bool { return t.channel == event.channel })
	if at < 0 {
		return fact
	}
	curve := q.traces[at].between(fact.Time.Add(-settings.Before), fact.Time.Add(*settings.After))
	switch data := fact.Data.(type) {
	case message.AlarmRaised:
		data.Curve = curve
		fact.Data = data
	case message.WeightMeasured:
		data.Curve = curve
		fact.Data = data
	case message.WeighingMissed:
		data.Curve = curve
		fact.Data = data
	}
	return fact
}

// between gives the points from one time to another, or nil if there are none.
func (t *trace) between(from, to message.Time) *message.Curve {
	var curve *message.Curve
	for _, point := range t.points[max(len(t.points)-maxCurvePoints, 0):] {
		if point.Time < from || point.Time > to {
			continue
		}
		if curve == nil {
			curve = &message.Curve{Channel: t.channel, Start: point.Time}
		}
		curve.Offsets = append(curve.Offsets, int32(point.Time.Sub(curve.Start).Milliseconds()))
		curve.Values = append(curve.Values, point.Value)
	}
	return curve
}

// code saves the waiting events, but not the traces. After reading, call decodeWaiting.
func (q *eventQueue) code(c *compact.Codec, present message.Time) {
	compact.List(c, &q.waiting, func(c *compact.Codec, event *waitingEvent) {
		if !c.Reading() && event.stored == nil {
			// Events hold only texts, times and finite numbers, which always encode.
			event.stored, _ = json.Marshal(storedEvent{event.fact.Data.Type(), event.fact.Data})
		}
		stored.Time(c, &event.fact.Time, present)
		compact.Text(c, &event.fact.TimeQuality)
		c.Bytes(&event.stored)
	})
}

// storedEvent is an event that was waiting for a curve when the state was saved.
type storedEvent struct {
	Type message.Type `json:"type"`
	Data message.Data `json:"data"`
}

// decodeWaiting restores the waiting events. They are due at once, and go without their curves.
func (q *eventQueue) decodeWaiting() error {
	for i := range q.waiting {
		event := &q.waiting[i]
		var raw message.RawEvent
		err := json.Unmarshal(event.stored, &raw)
		if err != nil || !raw.Type.IsAgents() {
			return errors.New("a waiting event is unreadable")
		}
		event.fact.Data, err = message.DecodeData(raw.Type, raw.Data)
		if err != nil {
			return fmt.Errorf("a waiting %s: %w", raw.Type, err)
		}
		event.stored = nil // it shares the caller's bytes
	}
	return nil
}
