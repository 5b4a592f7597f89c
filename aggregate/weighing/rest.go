package weighing

import (
	"math"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// run is a row of readings that agree. It is a rest once it has lasted.
type run struct {
	mean float64
	// weight is the reading nearest to the mean, and value the same as a float.
	weight message.Decimal
	value  float64
	length time.Duration
	// count is 0 for no run. genuine counts the readings that the glitch filter did not bring in.
	count, genuine    uint32
	isFlagged, isRest bool
	// isFirm is set if it cannot be the crest of a swing about a later rest, as a push came between.
	isFirm bool
	// settled is when it became a rest.
	settled message.Time
}

func (r *run) add(value float64) {
	r.count = min(r.count+1, 1<<20)
	r.mean += (value - r.mean) / float64(r.count)
}

// followRun adds r to the run, or starts another.
func (w *weigher) followRun(r *reading, s *Settings) {
	in, run := &w.input, &w.run
	band := w.band(s)
	if in.last.flag == message.Moving || math.Abs(r.value-run.mean) > band {
		w.endRun(s)
	}
	if in.last.flag == message.Moving {
		return
	}
	run.add(r.value)
	run.isFlagged = in.last.flag == message.Stable
	isNearest := math.Abs(r.value-run.mean) <= math.Abs(run.value-run.mean)*margin
	isLatest := s.Rule == Last && in.steady >= transient // topped up by a step or two
	if run.count == 1 || isNearest || isLatest {
		run.weight, run.value = r.shown, r.value
	}
	// A noisy load cell shows the same value twice only if one conversion is sent again.
	isResent := in.steady > 0 && w.noise.level > 10*w.display.step && r.value != 0
	if math.Abs(in.last.value-run.mean) <= band && !isResent {
		run.genuine = min(run.genuine+1, run.count)
	}
}

// band is how far a reading may stray from the mean of the present run.
func (w *weigher) band(s *Settings) float64 {
	switch {
	case !s.Band.IsZero():
		return s.Band.Float() * margin
	case w.run.isFlagged && !w.run.isRest:
		return loadDivisions * w.division
	case w.isLoaded && w.noise.level < w.display.step:
		// A scale that holds its zero exactly shows its noise only under load.
		return restDivisions * max(w.division, min(w.noise.recent, w.run.mean/1000))
	}
	return restDivisions * w.division
}

// isTrusted reports whether the last reading is known to hold until the next one comes.
func (w *weigher) isTrusted() bool { return w.run.isFlagged || w.input.isOnChange }

// judgeRun acts on the run if it is a rest.
func (w *weigher) judgeRun(c *Call) {
	run := &w.run
	isNew := !run.isRest
	if isNew {
		needed := uint32(3)
		if w.noise.level > w.display.step {
			needed = 5
		}
		if run.count == 0 || run.length < c.Settings.SettleTime() || (run.genuine < needed && !w.isTrusted()) {
			return
		}
		run.isRest, run.settled = true, w.input.stamp
		w.health.countRest(!w.isLoaded && math.Abs(run.mean-w.lastRest) > 2*loadDivisions*w.division)
	}
	switch {
	case c.Settings.Rule == Silo:
		w.restSilo(c)
	case w.isLoaded:
		w.restLoaded(isNew, c)
	default:
		w.restEmpty(c)
	}
	w.lastRest = run.mean
}

// endRun offers the run to the load.
func (w *weigher) endRun(s *Settings) {
	run, l := &w.run, &w.load
	switch {
	case !w.isLoaded || run.count == 0:
	case run.isRest:
		l.choose(run, run.mean-w.zero.base(), w.division, s.Rule)
	case !l.best.isRest && (l.best.count == 0 || run.mean > l.best.mean):
		// For want of a rest, a moment that the scale's flag vouched for will do, or two slow readings.
		isVouched := run.isFlagged && l.hasMoved && s.Settle == 0
		if isVouched || (run.genuine >= 2 && w.input.interval >= s.SettleTime()) {
			l.best = *run
			l.best.settled = w.input.stamp
		}
	}
	*run = noRun
}

var noRun run

// choose keeps the better of the load's best rest and next.
func (l *load) choose(next *run, height, division float64, rule Rule) {
	best := &l.best
	if !best.isRest || rule == Last {
		*best = *next
		return
	}
	higher, lower := next, best
	if higher.mean < lower.mean {
		higher, lower = lower, higher
	}
	// A swing's crest, or a truck that brakes or pulls away, can pass for a rest just above the real one.
	apart := higher.mean - lower.mean
	isCrest := higher.length < 2*transient && !higher.isFlagged && lower.length >= 3*higher.length
	if lower.length >= 10*higher.length {
		isCrest = isCrest || higher.length < transient || (higher.count < 20 && !higher.isFlagged)
	}
	switch {
	case apart <= restDivisions*division:
		total := best.length + next.length
		if next.length > best.length {
			*best = *next
		}
		best.length = total
	case isCrest && apart <= nearShare*height && !higher.isFirm:
		*best = *lower
	default:
		*best = *higher
	}
}
