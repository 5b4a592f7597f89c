package aggregate

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

// stateVersion is the first byte of a saved state.
const stateVersion = 1

// ErrNewerState means that a state was saved by a later version of this program.
var ErrNewerState = errors.New("the device's state was saved by a newer version of weighbridge")

// AppendState appends all that the device remembers, apart from its settings and raw curves.
func (d *Device) AppendState(dst []byte) []byte {
	d.codec = compact.Writer(append(dst, stateVersion))
	d.move(&d.codec, message.Instant{})
	dst, d.codec = d.codec.Data(), compact.Codec{}
	return dst
}

// RestoreDevice continues from a saved state, perhaps in another process and with other settings.
// The time since it was saved is excused.
func RestoreDevice(settings Settings, state []byte, now message.Instant) (*Device, error) {
	if len(state) > 0 && state[0] > stateVersion {
		return nil, fmt.Errorf("%w (format %d, this one reads %d)", ErrNewerState, state[0], stateVersion)
	}
	if len(state) == 0 || state[0] != stateVersion {
		return nil, errors.New("the device's state has no format version")
	}
	d, codec := &Device{}, compact.Reader(state[1:])
	d.move(&codec, now)
	if err := errors.Join(codec.Err(), d.curves.decodeWaiting(), d.taken.check()); err != nil {
		return nil, fmt.Errorf("read the device's state: %w", err)
	}
	downtime := now.Mono - d.presence.seen.Mono
	d.presence.excused, d.presence.wasDeaf, d.presence.lastMessage = now.Mono, downtime > 0, d.presence.seen.Mono
	d.Configure(settings)
	d.live.end = floor(d.live.time, d.settings.LiveInterval).Add(d.settings.LiveInterval)
	// The live interval has run on meanwhile. What is left of it may still be resent.
	d.live.opened, d.live.due, d.live.paced = now.Mono, now.Mono+d.live.end.Sub(d.live.time)+liveGrace-downtime, now.Mono
	// Downtime counts toward a window's end, but not toward its grace.
	for _, w := range d.windows {
		w.due = min(w.due, max(w.due-downtime, now.Mono+windowGrace))
	}
	d.schedule()
	return d, nil
}

// move writes or reads the state. Times are stored relative to the device's present, and moments
// of the monotonic clock relative to its last sign of life, which the wall clock dates on reading.
func (d *Device) move(c *compact.Codec, now message.Instant) {
	p, k := &d.presence, &d.clock
	hasPast, hasOrder, hasPastWeigher := k.past.count > 0, d.order != nil, d.pastWeigher != nil
	hasSerial, hasOutage, hasScale := p.serial != "", p.rhythm.outage > 0, !d.weigher.isBlank()
	hasRules := len(d.alarms)+len(d.states)+len(d.counters)+len(d.taken.runs)+len(d.curves.waiting) > 0 ||
		d.taken.receipt != 0
	moveFlags(c, &p.connected, &k.started, &k.present.own, &hasScale, &hasSerial, &hasOrder, &hasRules,
		&k.hasJump, &k.adjacent, &hasPast, &hasPastWeigher, &hasOutage, &p.hasLeft)

	moveTime(c, &k.present.time, message.EarliestBelievable)
	present := k.present.time
	moveTime(c, &p.seen.Wall, present)
	// Waits go on from where they stood at the last sign of life, however long we were down.
	resumed := p.seen.Mono
	if c.Reading() {
		resumed, p.seen.Mono = now.Mono, now.Mono-min(max(now.Wall.Sub(p.seen.Wall), 0), 366*day)
	}
	moveArrival(c, &k.present.arrived, p.seen.Mono)
	moveSpans(c, &k.spacing, &k.lent, &p.rhythm.usual, &p.rhythm.longest, &p.rhythm.period)
	compact.Uint(c, &p.rhythm.evidence)
	if hasOutage {
		moveSpans(c, &p.rhythm.outage, &p.rhythm.active)
	}
	if hasSerial {
		compact.Text(c, &p.serial)
	}
	if k.hasJump {
		k.jump.move(c, present, p.seen.Mono)
	}
	if hasPast {
		compact.Uint(c, &k.past.count)
		c.Bool(&k.past.isAlone)
		k.past.last.move(c, present, resumed)
		k.past.alone.move(c, present, resumed)
	}

	d.live.move(c, present)
	compact.List(c, (*[]*window)(&d.windows), func(c *compact.Codec, w **window) {
		need(w).move(c, present, d.live.channels)
		wait := ((*w).due - resumed).Round(time.Millisecond)
		if moveSpans(c, &wait); c.Reading() {
			(*w).due = resumed + wait
		}
	})
	if hasScale {
		d.weigher.move(c)
	}
	if hasPastWeigher {
		need(&d.pastWeigher).move(c)
	}
	if hasOrder {
		need(&d.order).move(c, present)
	}
	if hasRules {
		d.moveRules(c, present)
	}
}

func (m *mark) move(c *compact.Codec, present message.Time, seen time.Duration) {
	c.Bool(&m.own)
	moveTime(c, &m.time, present)
	moveArrival(c, &m.arrived, seen)
}

func (l *live) move(c *compact.Codec, present message.Time) {
	isOdd, hasLabels := l.quality != "" || l.originalTime != "" || l.condition != "", len(l.labels) > 0
	isStable, isMoving := l.stability == message.Stable, l.stability == message.Moving
	moveFlags(c, &l.pending, &isStable, &isMoving, &isOdd, &hasLabels)
	if isStable {
		l.stability = message.Stable
	} else if isMoving {
		l.stability = message.Moving
	}
	moveTime(c, &l.time, present)
	if isOdd {
		compact.Text(c, &l.quality)
		compact.Text(c, &l.originalTime)
		compact.Text(c, &l.condition)
	}
	compact.List(c, &l.channels, func(c *compact.Codec, channel *latestChannel) {
		moveFlags(c, &channel.fresh, &channel.Missing)
		moveName(c, &channel.Name)
		moveName(c, &channel.Unit)
		c.Decimal(&channel.Value)
		moveTime(c, &channel.time, present)
	})
	if hasLabels {
		compact.List(c, &l.labels, func(c *compact.Codec, label *latestLabel) {
			c.Bool(&label.fresh)
			moveLabel(c, &label.Label)
			moveTime(c, &label.time, present)
		})
	}
}

func moveLabel(c *compact.Codec, label *message.Label) {
	compact.Text(c, &label.Name)
	compact.Text(c, &label.Value)
}

func (w *window) move(c *compact.Codec, present message.Time, known []latestChannel) {
	moveTime(c, &w.start, present)
	moveTime(c, &w.end, w.start)
	compact.Text(c, &w.quality)
	index := 0
	compact.List(c, &w.stats, func(c *compact.Codec, s *stats) {
		isKnown := index < len(known) && s.name == known[index].Name && s.unit == known[index].Unit
		hasMissing, hasSpread := s.missing > 0, s.squares != 0 || s.offsets != 0
		hasOrigin := s.origin != s.first.Value
		moveFlags(c, &isKnown, &hasMissing, &hasSpread, &hasOrigin, &s.isCounter)
		if !isKnown {
			moveName(c, &s.name)
			moveName(c, &s.unit)
		} else if index < len(known) {
			s.name, s.unit = known[index].Name, known[index].Unit
		}
		index++
		compact.Uint(c, &s.count)
		moveDecimals(c, &s.sum, &s.min, &s.max, &s.first.Value, &s.last.Value)
		moveTime(c, &s.first.Time, w.start)
		moveTime(c, &s.last.Time, present)
		if hasMissing {
			compact.Uint(c, &s.missing)
		}
		if hasSpread {
			c.Float(&s.offsets)
			c.Float(&s.squares)
		}
		if hasOrigin {
			c.Decimal(&s.origin)
		} else {
			s.origin = s.first.Value
		}
		if s.isCounter {
			c.Decimal(&s.consumption)
		}
	})
}

func (o *order) move(c *compact.Codec, present message.Time) {
	compact.Text(c, &o.name)
	moveTime(c, &o.started, present)
	compact.Uint(c, &o.count)
	compact.List(c, &o.totals, func(c *compact.Codec, t *unitTotal) {
		moveName(c, &t.unit)
		c.Decimal(&t.total)
	})
}

func (d *Device) moveRules(c *compact.Codec, present message.Time) {
	compact.List(c, &d.alarms, func(c *compact.Codec, a *alarm) {
		if compact.Uint(c, &a.phase); a.phase == alarmIdle {
			return
		}
		compact.Text(c, &a.Alarm.Alarm)
		moveName(c, &a.Channel)
		moveName(c, &a.Side)
		moveName(c, &a.Unit)
		moveDecimals(c, &a.Limit, &a.Value, &a.Peak)
		moveTime(c, &a.Since, present)
		moveSpans(c, &a.held)
		c.Bool(&a.isPast)
	})
	compact.List(c, &d.states, func(c *compact.Codec, s *watchedState) {
		moveFlags(c, &s.known, &s.isNumber)
		compact.Text(c, &s.field)
		compact.Text(c, &s.text)
		c.Decimal(&s.number)
		moveTime(c, &s.time, present)
	})
	compact.List(c, &d.counters, func(c *compact.Codec, m *counter) {
		c.Bool(&m.known)
		moveName(c, &m.channel)
		moveName(c, &m.unit)
		moveTime(c, &m.time, present)
		moveDecimals(c, &m.total, &m.beforeZero, &m.lowest)
		compact.Uint(c, &m.setbacks)
	})
	moveTime(c, &d.taken.receipt, 0)
	compact.List(c, &d.taken.runs, func(c *compact.Codec, run *takenRun) {
		compact.Uint(c, &run.fields)
		moveTime(c, &run.first, present)
		moveTime(c, &run.last, run.first)
		moveSpans(c, &run.step)
	})
	compact.List(c, &d.curves.waiting, func(c *compact.Codec, event *waitingEvent) {
		if !c.Reading() && event.stored == nil {
			// These types hold only texts, decimals and times, which always encode.
			event.stored, _ = json.Marshal(storedEvent{event.fact.Data.Type(), event.fact.Data})
		}
		moveTime(c, &event.fact.Time, present)
		compact.Text(c, &event.fact.TimeQuality)
		c.Bytes(&event.stored)
	})
}

func (t *takenTimes) check() error {
	for _, run := range t.runs {
		if run.last > run.first && run.step <= 0 {
			return errors.New("a run of readings has no step")
		}
	}
	return nil
}

// storedEvent is an event that was waiting for a curve when the state was saved.
type storedEvent struct {
	Type message.Type `json:"type"`
	Data message.Data `json:"data"`
}

// decodeWaiting restores the waiting events. They are due at once, and go without their curves.
func (c *curves) decodeWaiting() error {
	for i := range c.waiting {
		event := &c.waiting[i]
		var stored message.RawEvent
		err := json.Unmarshal(event.stored, &stored)
		if err != nil || !stored.Type.IsAgents() {
			return errors.New("a waiting event is unreadable")
		}
		if event.fact.Data, err = message.DecodeData(stored.Type, stored.Data); err != nil {
			return fmt.Errorf("a waiting %s: %w", stored.Type, err)
		}
		event.stored = nil // it shares the caller's bytes
	}
	return nil
}
