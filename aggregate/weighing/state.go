package weighing

import (
	"math"
	"math/bits"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate/internal/stored"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

// stateVersion starts the saved state, so that a later format can tell this one.
const stateVersion = 1

// IsBlank reports whether the device has shown no sign of being a scale.
func (s *Scale) IsBlank() bool {
	w := &s.present
	return !w.input.hasLast && !w.isLoaded && !w.health.lacksWeight && !w.isAtSeam && w.adjustment == adjustment{} && s.past == nil
}

// Code writes or reads all that the scale remembers.
func (s *Scale) Code(c *compact.Codec) {
	version := uint8(stateVersion)
	compact.Uint(c, &version)
	s.present.code(c)
	stored.Optional(c, &s.past, func(c *compact.Codec, past *weigher) { past.code(c) })
}

func (w *weigher) code(c *compact.Codec) {
	in := &w.input
	isAdjusted := w.adjustment != adjustment{}
	hasMore := w.health.advice != "" || len(in.labels) > 0 || w.tare.isKnown || w.silo.isKnown || w.joined != nil
	stored.Flags(c, &in.hasLast, &in.isHeld, &in.isRising, &in.hasRepeated,
		&w.display.hasWavered, &w.noise.isMeasured, &w.zero.isKnown, &w.zero.hasRested, &w.zero.isResidue,
		&w.health.wasEmpty, &w.isLoaded, &in.isOnChange, &w.silo.isKnown, &w.tare.isKnown, &isAdjusted,
		&w.tare.isHidden, &w.isOverloaded, &w.hasPrinted, &w.isAtSeam, &w.health.lacksWeight, &hasMore)
	compact.Text(c, &w.unit)
	compact.Int(c, &in.time)
	stored.Time(c, &in.stamp, in.time)
	in.before.code(c)
	in.last.code(c)
	c.Decimal(&w.display.grid)
	codeCounters(c, &in.turns, &in.jitters, &w.display.passing, &w.noise.picked,
		&w.health.changes, &w.health.moves, &w.health.misses, &w.health.repeats)
	codeSomeSpans(c, &in.gap, &in.interval, &in.steady, &w.noise.sincePick, &in.counted, &w.elapsed, &w.zero.quiet, &w.lastPass)
	codeFloats(c, 0, &w.display.largest, &w.display.finest, &w.noise.level, &w.noise.recent, &w.noise.height, &w.zero.ringing, &w.zero.level)
	codeFloats(c, in.last.value, &w.noise.picks[0], &w.noise.picks[1], &w.lastRest)
	compact.List(c, &w.noise.distances, compact.Uint)
	w.run.code(c, in)
	if hasMore {
		compact.Text(c, &w.health.advice)
		compact.List(c, &in.labels, stored.Label)
		stored.Decimals(c, &w.tare.value, &w.silo.reported, &w.silo.latest)
		stored.Optional(c, &w.joined, func(c *compact.Codec, l *load) { l.code(c, in) })
	}
	if w.isLoaded {
		w.load.code(c, in)
	}
	if isAdjusted {
		a := &w.adjustment
		stored.Flags(c, &a.isUnderWay, &a.wasSudden, &a.isNoticed, &a.isFilling)
		codeSomeSpans(c, &a.length, &a.staleFor, &a.awaited, &a.announced)
		c.Float(&a.before)
		c.Float(&a.tare)
		stored.Optional(c, &a.suspect, func(c *compact.Codec, l *load) { l.code(c, in) })
	}
	if c.Reading() && (in.hasLast || w.isAtSeam) {
		w.display.infer()
	}
}

func (r *reading) code(c *compact.Codec) {
	c.Decimal(&r.shown)
	compact.Uint(c, &r.flag)
	if c.Reading() {
		r.value = r.shown.Float()
	}
}

func (r *run) code(c *compact.Codec, in *input) {
	compact.Uint(c, &r.count)
	if r.count == 0 {
		return
	}
	isSettled := r.settled != 0
	stored.Flags(c, &r.isFlagged, &r.isRest, &r.isFirm, &isSettled)
	compact.Uint(c, &r.genuine)
	c.Decimal(&r.weight)
	if c.Reading() {
		r.value = r.weight.Float()
	}
	codeFloats(c, r.value, &r.mean)
	stored.Spans(c, &r.length)
	if isSettled {
		stored.Time(c, &r.settled, in.stamp)
	}
}

func (l *load) code(c *compact.Codec, in *input) {
	t := &l.trace
	stored.Flags(c, &l.hasRested, &l.hasTare, &l.hasMoved, &l.hasJumped, &l.isOnTop, &l.isJoined, &l.isReported, &l.isFaulty, &l.isCalm)
	stored.Time(c, &l.began, in.stamp)
	stored.Time(c, &l.seen, in.time)
	codeSomeSpans(c, &l.length, &t.length, &l.above, &l.higher, &l.below, &l.restlessFor, &l.overloaded, &l.nearPeak)
	codeFloats(c, in.last.value, &l.current, &t.start)
	codeFloats(c, 0, &l.restless, &t.sum)
	if l.hasRested {
		stored.Decimals(c, &l.first, &l.last)
		codeFloats(c, l.last.Float(), &l.top, &l.low)
	}
	if l.hasTare {
		c.Decimal(&l.tare)
	}
	l.peak.code(c)
	l.best.code(c, in)
	compact.Uint(c, &t.halvings)
	compact.Uint(c, &t.count)
	compact.List(c, &t.cells, codeCell)
	compact.List(c, &l.labels, stored.Label)
}

// Like compact.Codec, each function below both writes and reads.

// codeSome codes which values differ from the usual one, and then only those.
func codeSome[T comparable](c *compact.Codec, usual T, values []*T) (differs uint32) {
	for i, value := range values {
		if c.Reading() {
			*value = usual
		} else if *value != usual {
			differs |= 1 << i
		}
	}
	compact.Uint(c, &differs)
	return differs
}

func codeCounters(c *compact.Codec, counters ...*uint8) {
	differs := codeSome(c, 0, counters)
	for i, counter := range counters {
		if differs&(1<<i) != 0 {
			compact.Uint(c, counter)
		}
	}
}

func codeSomeSpans(c *compact.Codec, spans ...*time.Duration) {
	differs := codeSome(c, 0, spans)
	for i, span := range spans {
		if differs&(1<<i) != 0 {
			stored.Spans(c, span)
		}
	}
}

// codeFloats keeps seven digits of each value's distance from base, which margin allows for.
func codeFloats(c *compact.Codec, base float64, values ...*float64) {
	differs := codeSome(c, base, values)
	for i, value := range values {
		if differs&(1<<i) == 0 {
			continue
		}
		distance := float32(*value - base)
		codeCell(c, &distance)
		if c.Reading() {
			*value = base + float64(distance)
		}
	}
}

// codeCell reverses the bytes, so that a round number makes a short varint.
func codeCell(c *compact.Codec, value *float32) {
	reversed := bits.ReverseBytes32(math.Float32bits(*value))
	compact.Uint(c, &reversed)
	*value = math.Float32frombits(bits.ReverseBytes32(reversed))
}
