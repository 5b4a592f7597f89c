package weighing

import (
	"math"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate/internal/stored"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

// ReadReleased reads the weighers of a device's state in format 1, so that a load that is on during
// an upgrade is still weighed. That format has no times: the next sample dates the load.
func (s *Scale) ReadReleased(c *compact.Codec, hasScale, hasPastWeigher bool) {
	if hasScale {
		s.present.readReleased(c)
	}
	if hasPastWeigher {
		s.past = new(weigher)
		s.past.readReleased(c)
	}
}

func (w *weigher) readReleased(c *compact.Codec) {
	var isEmpty, hasPlateau, hasRebound, hasTaring, hasPrelude bool
	var unusedSpan time.Duration
	var largest, least int64
	var changes, flickers uint8
	in := &w.input
	stored.Flags(c, &w.isLoaded, &isEmpty, &hasPlateau, &hasRebound, &in.hasLast, &in.isRising, &hasTaring,
		&w.isOverloaded, &w.silo.isKnown, &w.hasPrinted, &hasPrelude)
	stored.Name(c, &w.unit)
	stored.Spans(c, &w.elapsed, &unusedSpan)
	stored.Decimals(c, &w.display.grid, &in.last.shown)
	compact.Int(c, &largest)
	compact.Int(c, &least)
	compact.Uint(c, &changes)
	compact.Uint(c, &flickers)
	oldNoise := readReleasedFloat(c)

	in.last.value = in.last.shown.Float()
	in.before = in.last
	w.display.step = math.Pow10(int(w.display.grid.Exp))
	w.display.largest = float64(largest) * w.display.step
	if least > 0 && least == w.display.grid.Coef {
		w.display.finest = float64(least) * w.display.step
		w.display.passing, w.display.hasWavered = stepProof, flickers == stepProof
		w.display.learn(&in.last, 0, false, false)
	}
	if oldNoise > w.display.step {
		w.noise.level, w.noise.isMeasured = 2*oldNoise, true
	}
	w.zero.isKnown, w.health.wasEmpty = isEmpty, isEmpty
	if w.isLoaded {
		// A load that was there at first sight may be dirt, so the next reading is taken for zero.
		w.isLoaded = w.load.readReleased(c)
		w.zero.isKnown, w.health.wasEmpty = w.isLoaded, w.isLoaded
		w.zero.isResidue = true
	}
	if hasPlateau {
		w.readReleasedPlateau(c)
	}
	if hasRebound {
		stored.Spans(c, &unusedSpan)
		w.zero.ringing = readReleasedFloat(c)
	}
	if w.silo.isKnown {
		c.Decimal(&w.silo.reported)
		w.silo.latest = w.silo.reported
	}
	if hasTaring {
		w.readReleasedTaring(c)
	}
	if hasPrelude {
		new(load).readReleased(c)
	}
}

func (w *weigher) readReleasedPlateau(c *compact.Codec) {
	var hasHeld bool
	var current, held message.Decimal
	run := &w.run
	stored.Flags(c, &run.isFlagged, &hasHeld)
	compact.Uint(c, &run.count)
	stored.Spans(c, &run.length, &w.input.steady)
	stored.Decimals(c, &run.weight, &current, &held)
	run.mean = run.weight.Float() + readReleasedFloat(c)
	if hasHeld {
		run.weight, run.mean = held, held.Float()
	}
	run.value, run.genuine = run.weight.Float(), run.count
}

// readReleased reports whether the load is one to weigh.
func (l *load) readReleased(c *compact.Codec) bool {
	var hasPeak, hasVouched, isInherited, hasMore, isExcusable bool
	stored.Flags(c, &hasPeak, &l.hasRested, &hasVouched, &l.hasTare, &isInherited, &l.isReported, &hasMore, &isExcusable)
	stored.Name(c, new(string)) // its unit
	c.Decimal(&l.peak.shown)
	if l.hasRested {
		stored.Decimals(c, &l.best.weight, &l.first, &l.last)
	}
	if hasVouched {
		c.Decimal(&l.best.weight)
	}
	if l.hasTare {
		c.Decimal(&l.tare)
	}
	if hasMore {
		stored.Spans(c, &l.overloaded, &l.best.length)
		compact.List(c, &l.labels, stored.Label)
	}
	l.peak.value, l.hasJumped = l.peak.shown.Float(), true
	if l.hasRested || hasVouched {
		l.top = l.best.weight.Float()
		l.low, l.current = l.top, l.top
		l.best = run{mean: l.top, value: l.top, weight: l.best.weight, length: max(l.best.length, transient), count: 1, isRest: true}
	}
	return !isInherited
}

func (w *weigher) readReleasedTaring(c *compact.Codec) {
	var hasGhost, hasSuspect bool
	var commanded, before message.Decimal
	a := &w.adjustment
	stored.Flags(c, &w.tare.isKnown, &a.isUnderWay, &a.wasSudden, &a.isNoticed, &hasGhost, &hasSuspect, &w.tare.isHidden)
	stored.Decimals(c, &w.tare.value, &commanded)
	stored.Spans(c, &a.awaited, &a.announced)
	if a.isUnderWay {
		stored.Spans(c, &a.length)
		c.Decimal(&before)
	}
	if hasGhost {
		c.Decimal(&before)
		a.staleFor = tareEcho
	}
	a.before, a.tare = before.Float(), max(commanded.Float(), w.tare.value.Float())
	if hasSuspect {
		a.suspect = new(load)
		a.suspect.readReleased(c)
	}
}

func readReleasedFloat(c *compact.Codec) float64 {
	var value float32
	stored.Float32(c, &value)
	return float64(value)
}

// date gives an upgraded load the time of the first call that has one.
func (w *weigher) date(c *Call) {
	w.input.time, w.input.stamp = c.Time, c.Stamp
	w.run.settled = c.Stamp
	for _, l := range []*load{&w.load, w.adjustment.suspect} {
		if l != nil {
			l.began, l.seen = c.Stamp, c.Time
			l.best.settled = c.Stamp
		}
	}
}
