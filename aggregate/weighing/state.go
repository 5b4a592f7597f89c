package weighing

import (
	"math"
	"math/bits"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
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
	codeOptional(c, &s.past, (*weigher).code)
}

func (w *weigher) code(c *compact.Codec) {
	in, d, n, z, h := &w.input, &w.display, &w.noise, &w.zero, &w.health
	isAdjusted := w.adjustment != adjustment{}
	codeFlags(c, &in.hasLast, &in.isHeld, &in.isRising, &in.hasRepeated, &d.hasWavered, &n.isMeasured, &z.isKnown, &z.hasRested,
		&z.isResidue, &h.wasEmpty, &w.isLoaded, &in.isOnChange, &w.silo.isKnown, &w.tare.isKnown, &isAdjusted,
		&w.tare.isHidden, &w.isOverloaded, &w.hasPrinted, &w.isAtSeam, &h.lacksWeight)
	compact.Text(c, &w.unit)
	compact.Text(c, &h.advice)
	for _, counter := range []*uint8{&in.turns, &in.jitters, &d.passing, &n.picked, &h.changes, &h.moves, &h.misses, &h.repeats} {
		compact.Uint(c, counter)
	}
	compact.Int(c, &in.time)
	codeTime(c, &in.stamp, in.time)
	in.before.code(c)
	in.last.code(c)
	compact.List(c, &in.labels, codeLabel)
	codeSpans(c, &w.elapsed, &in.gap, &in.interval, &in.counted, &in.steady, &n.sincePick, &z.quiet, &w.lastPass)
	codeFloats(c, &d.step, &d.largest, &d.finest, &n.level, &n.recent, &n.picks[0], &n.picks[1], &n.height,
		&z.level, &z.ringing, &w.lastRest, &w.division, &w.least)
	compact.List(c, &n.distances, codeCell)
	codeDecimals(c, &d.grid, &w.tare.value, &w.silo.reported, &w.silo.latest)
	w.run.code(c, in.stamp)
	if w.isLoaded {
		w.load.code(c)
	}
	if isAdjusted {
		a := &w.adjustment
		codeFlags(c, &a.isUnderWay, &a.wasSudden, &a.isNoticed, &a.isFilling)
		codeSpans(c, &a.length, &a.staleFor, &a.awaited, &a.announced)
		codeFloats(c, &a.before, &a.tare)
		codeOptional(c, &a.suspect, (*load).code)
	}
	codeOptional(c, &w.joined, (*load).code)
}

func (r *reading) code(c *compact.Codec) {
	c.Decimal(&r.shown)
	compact.Uint(c, &r.flag)
	if c.Reading() {
		r.value = r.shown.Float()
	}
}

func (r *run) code(c *compact.Codec, base message.Time) {
	compact.Uint(c, &r.count)
	if r.count == 0 {
		return
	}
	codeFlags(c, &r.isFlagged, &r.isRest, &r.isFirm)
	compact.Uint(c, &r.genuine)
	c.Decimal(&r.weight)
	codeFloats(c, &r.mean)
	codeSpans(c, &r.length)
	codeTime(c, &r.settled, base)
	r.value = r.weight.Float()
}

func (l *load) code(c *compact.Codec) {
	codeFlags(c, &l.hasRested, &l.hasTare, &l.hasMoved, &l.hasJumped, &l.isOnTop, &l.isJoined, &l.isReported, &l.isFaulty, &l.isCalm)
	compact.Int(c, &l.began)
	codeTime(c, &l.seen, l.began)
	codeSpans(c, &l.length, &l.trace.length, &l.above, &l.higher, &l.below, &l.restlessFor, &l.overloaded)
	codeFloats(c, &l.top, &l.low, &l.current, &l.restless, &l.trace.start, &l.trace.sum)
	codeDecimals(c, &l.first, &l.last, &l.tare)
	l.peak.code(c)
	l.best.code(c, l.began)
	compact.Uint(c, &l.trace.halvings)
	compact.Uint(c, &l.trace.count)
	compact.List(c, &l.trace.cells, codeCell)
	compact.List(c, &l.labels, codeLabel)
}

// Like compact.Codec, each function below both writes and reads.

func codeOptional[T any](c *compact.Codec, field **T, code func(*T, *compact.Codec)) {
	isSet := *field != nil
	c.Bool(&isSet)
	if isSet && *field == nil {
		*field = new(T)
	}
	if isSet {
		code(*field, c)
	}
}

func codeFlags(c *compact.Codec, flags ...*bool) {
	var set uint32
	for i, flag := range flags {
		if *flag {
			set |= 1 << i
		}
	}
	compact.Uint(c, &set)
	for i, flag := range flags {
		*flag = set&(1<<i) != 0
	}
}

func codeDecimals(c *compact.Codec, values ...*message.Decimal) {
	for _, value := range values {
		c.Decimal(value)
	}
}

// codeFloats reverses the bytes, so that a round number makes a short varint.
func codeFloats(c *compact.Codec, values ...*float64) {
	for _, value := range values {
		reversed := bits.ReverseBytes64(math.Float64bits(*value))
		compact.Uint(c, &reversed)
		*value = math.Float64frombits(bits.ReverseBytes64(reversed))
	}
}

func codeCell(c *compact.Codec, value *float32) {
	reversed := bits.ReverseBytes32(math.Float32bits(*value))
	compact.Uint(c, &reversed)
	*value = math.Float32frombits(bits.ReverseBytes32(reversed))
}

// codeSpans codes whole milliseconds as an even number, and other durations as an odd one. The
// number 1 is followed by a duration too long for that.
func codeSpans(c *compact.Codec, spans ...*time.Duration) {
	for _, span := range spans {
		code := int64(1)
		if *span%time.Millisecond == 0 {
			code = span.Milliseconds() << 1
		} else if span.Abs() < 1<<61 {
			code = int64(*span)<<1 | 1
		}
		compact.Int(c, &code)
		switch {
		case code == 1:
			compact.Int(c, span)
		case code&1 == 0:
			*span = time.Duration(code>>1) * time.Millisecond
		default:
			*span = time.Duration(code >> 1)
		}
	}
}

func codeTime(c *compact.Codec, t *message.Time, base message.Time) {
	span := t.Sub(base)
	codeSpans(c, &span)
	*t = base.Add(span)
}

func codeLabel(c *compact.Codec, label *message.Label) {
	compact.Text(c, &label.Name)
	compact.Text(c, &label.Value)
}
