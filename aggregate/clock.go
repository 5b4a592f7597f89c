package aggregate

import (
	"fmt"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate/internal/stored"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

const (
	// jitter is how far a sample's time may be from where it was expected, and still be in step.
	jitter = time.Second
	// clockStepProof is how long old times must run on at the pace of real time, with no current
	// ones between them, to be taken for a clock that was set back.
	clockStepProof = 3 * time.Second
	// nearPresent is how close to the gateway's clock a time is taken for the present.
	nearPresent = time.Minute
	// stoppedClock is how long a time must stand still to be more than coarse.
	stoppedClock = 2 * time.Minute
)

// standing is how a sample's time relates to those before it.
type standing uint8

const (
	// inStep continues the present.
	inStep standing = iota
	// jumped is a current reading whose time is out of step. The next sample shows whether it was
	// a stray or the clock has moved; until then it closes nothing.
	jumped
	// late is a reading from before the present: a stray, or part of a replay.
	late
)

// turn is a change of timeline that a sample brought about.
type turn uint8

const (
	noTurn turn = iota
	// clockMoved means that the present goes on from another time.
	clockMoved
	// presentArrived means that what passed for the present is a replay, and goes on as the past.
	presentArrived
	// pastBecamePresent means that the late samples came from a clock that was set back.
	pastBecamePresent
	// pastCaughtUp means that the late samples have run into the present.
	pastCaughtUp
)

// place is where a sample stands in time.
type place struct {
	standing standing
	turn     turn
	// elapsed is the time since the sample before it on the same timeline, free of clock steps.
	elapsed time.Duration
	// isTimed is set if elapsed comes from two different times of the device's own.
	isTimed bool
}

// clock follows a device's time along two timelines: the present, and a run of late samples.
type clock struct {
	started bool
	present mark
	// spacing is the last distance between two samples in step.
	spacing time.Duration
	// lent is time that was counted while a coarse clock stood still, and is due from its next tick.
	lent time.Duration
	// jump is the last sample that jumped. It is adjacent until another current sample comes.
	jump              mark
	hasJump, adjacent bool
	past              pastRun
	offset            clockOffset
}

// mark is a sample's time and its arrival by the monotonic clock.
type mark struct {
	time    message.Time
	arrived time.Duration
	own     bool
}

// pastRun is a run of late samples.
type pastRun struct {
	count uint32
	last  mark
	// alone is the sample since which the run has kept to real time, with no current one between.
	alone   mark
	isAlone bool
}

// timeOn is the newest time of the present, or of the late samples.
func (c *clock) timeOn(timeline standing) message.Time {
	if timeline == late {
		return c.past.last.time
	}
	return c.present.time
}

func (c *clock) place(s *message.Sample, now message.Instant) place {
	isNewTime := s.Time != c.present.time && s.Time != c.past.last.time
	p := c.placeMark(mark{s.Time, now.Mono, s.OwnTime}, now)
	isSetBack := p.standing == inStep && s.Time < c.present.time
	p.isTimed = s.OwnTime && isNewTime && !isSetBack
	return p
}

func (c *clock) placeMark(at mark, now message.Instant) place {
	switch {
	case !c.started:
		c.started, c.present = true, at
		return place{}
	case c.isGoingOverStored(now) && at.time <= c.present.time && c.past.last.leadsTo(at, jitter):
		return c.followPast(at)
	case c.present.leadsTo(at, c.spacing):
		return c.follow(at, now)
	case !at.own && !c.present.own:
		return c.goOnFrom(at, clockMoved, at.arrived-c.present.arrived)
	case c.confirmsJump(at, now.Wall):
		c.spacing = max(at.time.Sub(c.jump.time), 0)
		return c.goOnFrom(at, clockMoved, c.spacing)
	case c.isPresentAmidReplay(at, now.Wall):
		c.past = pastRun{count: 2, last: c.present}
		return c.goOnFrom(at, presentArrived, 0)
	case at.own != c.present.own, at.time > c.present.time, c.isMuchNearer(at, now.Wall):
		c.jump, c.hasJump = at, true
		c.adjacent, c.past.isAlone = true, false
		return place{standing: jumped, elapsed: c.elapsedAtJump(at, now.Wall)}
	}
	return c.followPast(at)
}

// leadsTo reports whether next is in step with m.
func (m mark) leadsTo(next mark, spacing time.Duration) bool {
	ahead := next.time.Sub(m.time)
	return next.own == m.own && ahead >= -jitter && ahead <= max(next.arrived-m.arrived, spacing)+jitter
}

func (c *clock) follow(at mark, now message.Instant) place {
	var p place
	if run := &c.past; run.count > 0 && at.time.Sub(run.last.time).Abs() <= jitter {
		// Late samples that took their time to get here came from a clock set back a little.
		advanced, waited := at.time.Sub(run.alone.time), at.arrived-run.alone.arrived
		tookTheirTime := run.isAlone && run.count > 1 && waited > advanced/2
		isStep := tookTheirTime || c.isGoingOverStored(now)
		elapsed := max(at.time.Sub(run.last.time), 0)
		c.past, p.turn = pastRun{}, pastCaughtUp
		if isStep {
			return c.goOnFrom(at, pastBecamePresent, elapsed)
		}
	}
	switch ahead := at.time.Sub(c.present.time); {
	case ahead > 0:
		p.elapsed = max(ahead-c.lent, 0)
		c.spacing, c.lent = ahead, 0
		c.present = at
	case ahead == 0:
		p.elapsed = at.arrived - c.present.arrived
		c.lent += p.elapsed
		c.present = at
	}
	if c.hasJump && at.arrived-c.jump.arrived > nearPresent {
		c.hasJump = false
	}
	c.adjacent, c.past.isAlone = false, false
	return p
}

// isGoingOverStored reports whether stored samples have gone back in time and run on from there.
// They all come fast, so their pace cannot show that the clock was set back.
func (c *clock) isGoingOverStored(now message.Instant) bool {
	if !c.past.isAlone || c.past.count < 2 {
		return false
	}
	arrived := now.Wall.Add(c.present.arrived - now.Mono)
	return arrived.Sub(c.present.time.Add(-c.offset.known)) > clockStepProof
}

// elapsedAtJump is the time to count up to a sample that jumped. A gap that lies wholly in the
// past is believed, since stored samples are sent faster than they were taken.
func (c *clock) elapsedAtJump(at mark, wall message.Time) time.Duration {
	ahead := max(at.time.Sub(c.present.time), 0)
	if at.own && c.present.own && at.time <= wall.Add(jitter) {
		return ahead
	}
	return min(ahead, c.spacing)
}

// goOnFrom makes at the present.
func (c *clock) goOnFrom(at mark, why turn, elapsed time.Duration) place {
	c.present, c.lent = at, 0
	c.hasJump, c.adjacent = false, false
	c.past.isAlone = false
	return place{turn: why, elapsed: elapsed}
}

func (c *clock) confirmsJump(at mark, wall message.Time) bool {
	if !c.hasJump || at.own != c.jump.own {
		return false
	}
	if c.adjacent {
		return at.time >= c.jump.time.Add(-jitter)
	}
	return at.own && c.jump.leadsTo(at, 0) && c.isMuchNearer(at, wall)
}

// isMuchNearer reports whether the gateway's clock sides with at against the present.
func (c *clock) isMuchNearer(at mark, wall message.Time) bool {
	expected := c.present.time.Add(at.arrived - c.present.arrived)
	return at.time.Sub(wall).Abs() < min(expected.Sub(wall).Abs(), c.present.time.Sub(wall).Abs())/4
}

func (c *clock) isPresentAmidReplay(at mark, wall message.Time) bool {
	return at.own && c.present.own && c.past.count == 0 && c.spacing > 0 &&
		at.time.Sub(wall).Abs() < nearPresent && at.time.Sub(c.present.time)/10 > max(c.spacing, nearPresent/10)
}

func (c *clock) followPast(at mark) place {
	run, p := &c.past, place{standing: late}
	if run.count > 0 {
		p.elapsed = max(at.time.Sub(run.last.time), 0)
	}
	run.count, run.last = min(run.count+1, 1<<20), at
	advanced, waited := at.time.Sub(run.alone.time), at.arrived-run.alone.arrived
	switch {
	case !run.isAlone || advanced < -jitter || advanced > waited+waited/4+jitter:
		run.alone, run.isAlone = at, true
	case run.count >= 3 && waited >= clockStepProof && (advanced >= waited*3/4 || waited >= nearPresent):
		c.past = pastRun{}
		return c.goOnFrom(at, pastBecamePresent, p.elapsed)
	}
	return p
}

// stamp is when a sample that was just placed was taken, by the gateway's clock, which shows wall.
// Orders and the reads of other devices are dated by that clock.
func (c *clock) stamp(s *message.Sample, wall message.Time) message.Time {
	switch {
	case !s.OwnTime:
		return min(s.Time, wall)
	case s.Time != c.present.time:
		return min(s.Time.Add(-c.offset.known), wall)
	case c.lent > 2*jitter:
		return wall // The time stands still, and says nothing.
	}
	return min(s.Time.Add(c.lent-c.offset.known), wall)
}

func (c *clock) problems() []message.Problem {
	if !c.present.own || c.lent < stoppedClock {
		return nil
	}
	return []message.Problem{{
		Code:     "clock_stopped",
		Text:     fmt.Sprintf("Its clock has stopped at %s, so all that it sends has that time.", c.present.time),
		NextStep: "Set the device's clock, or have it send no time.",
	}}
}

// code stores times relative to the present, and arrivals relative to the last sign of life, seen.
// The wait for more late samples goes on from where it stood at resumed.
func (c *clock) code(codec *compact.Codec, seen, resumed time.Duration) {
	hasPast, hasOffset := c.past.count > 0, c.offset != clockOffset{}
	stored.Flags(codec, &c.started, &c.present.own, &c.hasJump, &c.adjacent, &hasPast, &hasOffset)
	stored.Moment(codec, &c.present.arrived, seen)
	stored.Spans(codec, &c.spacing, &c.lent)
	if c.hasJump {
		c.jump.code(codec, c.present.time, seen)
	}
	if hasPast {
		c.past.code(codec, c.present.time, resumed)
	}
	if hasOffset {
		stored.Spans(codec, &c.offset.known, &c.offset.trial)
		stored.Time(codec, &c.offset.trialSince, c.present.time)
	}
}

func (r *pastRun) code(c *compact.Codec, present message.Time, resumed time.Duration) {
	compact.Uint(c, &r.count)
	c.Bool(&r.isAlone)
	r.last.code(c, present, resumed)
	r.alone.code(c, present, resumed)
}

func (m *mark) code(c *compact.Codec, present message.Time, seen time.Duration) {
	c.Bool(&m.own)
	stored.Time(c, &m.time, present)
	stored.Moment(c, &m.arrived, seen)
}

// clockOffset learns how far a device's clock is ahead of the gateway's. Old times come from a
// wrong clock if they keep to the pace of real time, and from stored samples if they come faster.
type clockOffset struct {
	// known is 0 for a clock that is right to within jitter, and until more is known.
	known time.Duration
	// trial is the offset that has held since trialSince.
	trial      time.Duration
	trialSince message.Time
}

// learn takes the time of a message's last sample.
func (o *clockOffset) learn(own, wall message.Time) {
	switch offset := own.Sub(wall); {
	case offset.Abs() <= jitter:
		*o = clockOffset{}
	case (offset-o.trial).Abs() > jitter || o.trial == 0:
		o.trial, o.trialSince = offset.Round(time.Millisecond), wall
	case wall.Sub(o.trialSince) >= clockStepProof:
		o.known = offset.Round(time.Millisecond)
	}
}
