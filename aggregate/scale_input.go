package aggregate

import (
	"github.com/weighbridge-io/weighbridge/aggregate/internal/stored"
	"github.com/weighbridge-io/weighbridge/aggregate/weighing"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

// How the scale rule gives the weigher its readings in the order of their times. It waits a while for
// those of a long gap (holdback.go). Those that come too late for a short gap are left out (gaps.go).

// take gives a sample to the weigher, now or later, unless it is too late for that.
func (r *scaleRule) take(s *message.Sample, c *call) {
	next := weigherInput{Sample: s, stamp: c.clock.stamp(s, c.now.Wall)}
	isTimed := isTimedReading(s, c)
	isOvertaken := isTimed && r.gaps.fill(s.Time, r.lastTime())
	if isTimed && r.holdback.lacks(s.Time) {
		r.fillGap(next, c)
		return
	}
	if r.holdback.isOverdue(c.now.Wall) || c.place.turn == presentArrived {
		r.release(c)
	}
	r.followTurn(next, c)
	if isOvertaken {
		return
	}
	if isTimed && !c.at.isLate {
		r.gaps.note(r.lastTime(), s.Time, r.cadence.steadyPace())
	}
	if isReading(s) {
		next.interval = r.cadence.interval(c.place)
	} else {
		r.cadence.skip(c.place)
	}
	switch {
	case c.at.isLate:
		r.weigh(next, late, c)
	case r.holdback.isHolding(), isTimed && r.endsLongGap(next):
		r.hold(next, c)
	default:
		r.weigh(next, inStep, c)
	}
}

// isReading reports whether the sample says what is on the scale.
func isReading(s *message.Sample) bool { return weighing.Channel(s) != nil || s.Condition != "" }

// isTimedReading reports whether the sample is a reading with a time of its own, and one whose order matters.
func isTimedReading(s *message.Sample, c *call) bool {
	rule := c.settings.Weighing.Rule
	return s.OwnTime && rule != RuleEach && rule != RulePrint && rule != RuleNone && isReading(s)
}

func (r *scaleRule) endsLongGap(next weigherInput) bool {
	usual := r.scale.UsualInterval()
	return next.interval > max(holdbackGap, 3*usual) && usual > 0 && !next.OnChange
}

func (r *scaleRule) followTurn(next weigherInput, c *call) {
	switch c.place.turn {
	case presentArrived:
		r.scale.PresentArrived()
	case pastBecamePresent:
		r.scale.PastBecamePresent(r.call(next.Time, next.stamp, c))
	case pastCaughtUp:
		r.scale.PastCaughtUp()
	case noTurn, clockMoved:
	}
}

func (r *scaleRule) hold(next weigherInput, c *call) {
	r.holdback.hold(next, c.now.Wall)
	if !r.holdback.isFull() {
		return
	}
	if r.holdback.hasShrunk && c.clock.past.count > 0 {
		r.scale.PresentArrived() // The rest of a long replay is weighed beside the present.
	}
	r.release(c)
}

func (r *scaleRule) fillGap(next weigherInput, c *call) {
	elapsed := next.Time.Sub(r.holdback.from)
	next.interval = r.cadence.interval(place{elapsed: elapsed, isTimed: elapsed > 0})
	isClosed := r.holdback.fill(next.Time, c.now.Wall)
	r.weigh(next, inStep, c)
	if isClosed {
		r.release(c)
	}
}

// release weighs the readings that were held back, if there are any.
func (r *scaleRule) release(c *call) {
	if !r.holdback.isHolding() {
		return
	}
	for next := range r.holdback.release() {
		r.weigh(next, inStep, c)
	}
}

func (r *scaleRule) weigh(next weigherInput, timeline standing, c *call) {
	r.scale.Add(next.Sample, next.interval, timeline == late, r.call(next.Time, next.stamp, c))
}

// lastTime is that of the last current reading that came.
func (r *scaleRule) lastTime() message.Time {
	if r.holdback.isHolding() {
		return r.holdback.last
	}
	return r.scale.LastTime()
}

// codeInput comes last in the rule's section, which may end before it.
func (r *scaleRule) codeInput(c *compact.Codec) {
	hasGaps, isHolding := r.gaps.missing > 0, r.holdback.isHolding()
	isSaved := hasGaps || isHolding
	if c.Reading() {
		isSaved = len(c.Data()) > 0
	}
	if !isSaved {
		return
	}
	stored.Flags(c, &hasGaps, &isHolding)
	if hasGaps {
		r.gaps.code(c)
	}
	if isHolding {
		r.holdback.code(c)
	}
}
