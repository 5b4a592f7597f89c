package weighing

import (
	"math"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// weigher finds the loads in one timeline. Each reading passes the glitch filter to show, and the
// time until the next one goes to stay.
type weigher struct {
	unit    string
	display display
	noise   noise
	// division and least, the height at which a load begins, follow from those and the settings.
	division, least float64

	// elapsed is the time since the last sample with a weight or a condition.
	elapsed  time.Duration
	input    input
	run      run
	lastRest float64
	zero     zero
	load     load
	isLoaded bool
	silo     silo
	// lastPass is how long the last item was on the belt.
	lastPass time.Duration

	isOverloaded, hasPrinted bool
	tare                     shownTare
	adjustment               adjustment
	health                   health
	// isAtSeam is set until the first reading of a timeline that was split off another. A load that
	// is on by then may have begun in the other one, and waits in joined once it has ended.
	isAtSeam bool
	joined   *load
}

func (w *weigher) show(r *reading, c *Call) {
	if w.adjustment.staleFor > 0 && math.Abs(r.value-w.adjustment.before) <= restDivisions*w.division {
		return
	}
	w.adjustment.staleFor = 0
	w.health.wasEmpty = w.health.wasEmpty || r.value <= max(2*loadDivisions*w.display.step, nearShare*w.display.largest)
	if w.isLoaded {
		w.followEnd(r, c)
	}
	w.followRun(r, c.Settings)
	if !w.isLoaded && c.Settings.Rule != Silo {
		w.followEmpty(r, c)
	}
	w.judgeRun(c)
	if w.isLoaded {
		w.followLoad(r, c.Settings)
	}
}

func (w *weigher) stay(length time.Duration, c *Call) {
	z, l, value := &w.zero, &w.load, w.input.last.value
	if w.run.count > 0 {
		w.run.length += length
	}
	if w.isLoaded {
		l.stay(z.base(), length)
	} else if z.ringing > 0 && value <= w.threshold(c.Settings) {
		z.quiet += length
	}
	if !w.run.isRest && (!w.isLoaded || !l.hasJumped) {
		// Drift may keep a fine balance from resting, and is still no jump.
		slew := w.division * loadDivisions / 2 * min(length, long).Seconds()
		w.lastRest += max(-slew, min(slew, value-w.lastRest))
	}
	if !w.isLoaded && w.run.isRest {
		creep := w.division * length.Seconds() / 10
		z.level += max(-creep, min(creep, w.run.mean-z.level, value-z.level+w.division))
	}
	if w.isTrusted() {
		w.judgeRun(c)
	}
}

func (w *weigher) beginLoad() {
	w.load = load{
		began: w.input.stamp, seen: w.input.time, peak: w.input.before, isJoined: w.isAtSeam,
		labels: w.load.labels[:0], trace: trace{cells: w.load.trace.cells[:0]},
	}
	w.isLoaded = true
}

// followEnd ends the load if r shows that it has gone.
func (w *weigher) followEnd(r *reading, c *Call) {
	l, base := &w.load, w.zero.base()
	height, peak, top := r.value-base, l.peak.value-base, l.top-base
	isJump := math.Abs(r.value-w.lastRest) > w.least
	wasDrift := !l.hasJumped && isJump && height > 2*top
	wasDirt := c.Settings.isDynamic() && top < nearShare*height
	if l.hasRested && (wasDrift || wasDirt) && c.Settings.MinLoad.IsZero() {
		w.zero = zero{level: l.top, isKnown: true, hasRested: true, isResidue: wasDirt}
		w.run, w.isLoaded = noRun, false
		return
	}
	l.hasJumped = l.hasJumped || isJump
	// An impact or a push may be twenty times the load, so the peak alone does not say what is little.
	gone := nearShare * peak
	if l.hasRested {
		gone = min(gone, top/2)
	} else if l.length < long && !c.Settings.isDynamic() {
		gone = 0
	}
	empty := w.threshold(c.Settings) - base
	if c.Settings.MinLoad.IsZero() && peak > empty {
		empty /= 2
	}
	if height <= max(gone, empty) {
		w.endLoad(math.Abs(r.value) <= loadDivisions*w.division && w.run.isRest, c)
	}
}

func (w *weigher) followLoad(r *reading, s *Settings) {
	l, in := &w.load, &w.input
	if r.value > l.peak.value {
		l.peak, l.nearPeak = *r, 0
	}
	l.current = r.value
	if !l.hasRested || (w.run.isRest && r.value >= (l.top+w.zero.base())/2) {
		l.seen = in.time
	}
	l.hasJumped = l.hasJumped || math.Abs(r.value-w.lastRest) > w.least
	l.hasMoved = l.hasMoved || in.last.flag == message.Moving
	if s.isDynamic() {
		l.trace.add(in.last.value, longTrace)
	} else if !w.run.isRest && in.last.flag == message.StabilityUnknown {
		if math.Abs(r.value-l.trace.start) > apartShare*(l.trace.start-w.zero.base()) {
			l.weighRestless(w.zero.base(), true)
			l.trace.start = r.value
		}
		l.trace.add(in.last.value, shortTrace)
	}
	if w.run.isRest || !l.hasRested {
		l.note(in.labels)
		l.tare, l.hasTare = w.tare.value, w.tare.isKnown
	}
}

func (w *weigher) restLoaded(isNew bool, c *Call) {
	l, run, s, base := &w.load, &w.run, c.Settings, w.zero.base()
	if isNew && !s.isDynamic() {
		l.weighRestless(base, false)
		l.best.isFirm = l.best.isFirm || l.above > 0
		if l.hasRested && l.low-base < (1-apartShare)*(min(l.beforeDip(s.Rule), run.mean)-base) {
			l.above = 0
			w.conclude(l, c)
			w.beginLoad()
			l.hasJumped, l.isOnTop = true, true
			l.began = run.settled.Add(-run.length)
		}
	}
	if isNew && s.Rule == Average && len(l.trace.cells) >= 4 {
		level, _ := l.trace.usual() // an animal may never rest before it leaves some litter
		l.top = max(l.top, level)
	}
	if !l.hasRested {
		l.first = run.weight
		if l.overloaded < s.SettleTime() {
			l.overloaded = 0 // only the impact of putting it down
		}
	}
	if run.mean-base > (1+nearShare)*(l.top-base) {
		l.higher = 0
	}
	if !l.hasRested || run.mean >= l.top || s.Rule == Last {
		l.top = max(l.top, run.mean)
		l.low = run.mean
	}
	l.isFaulty = l.isFaulty && run.mean < l.top-w.band(s) && s.Rule != Last
	l.hasRested, l.last = true, run.weight
	l.trace.length, l.trace.start = 0, run.mean
	if run.mean-base > nearShare*(l.peak.value-base) {
		l.above = 0
	}
	switch {
	case s.Rule == First && !l.isReported && l.hasJumped && !w.adjustment.isUnderWay && !w.isSlight(l, run, s):
		l.best, l.above = *run, 0
		l.seen = w.input.time
		l.note(w.input.labels)
		w.conclude(l, c)
	case s.Rule != Last && run.length >= 3*long && run.mean-base < apartShare*(l.top-base) && l.hasJumped:
		rest := run.mean // a tote or spillage stays behind
		w.endLoad(false, c)
		w.zero = zero{level: rest, isKnown: true, isResidue: true}
	}
}

// endLoad reports the load. isSudden tells that it fell from rest to 0 in one reading, as in a tare.
func (w *weigher) endLoad(isSudden bool, c *Call) {
	w.endRun(c.Settings)
	l := &w.load
	switch {
	case l.isJoined:
		w.joined = l.clone()
	case w.adjustment.isUnderWay:
		w.releaseSuspect(c)
		w.adjustment.suspect, w.adjustment.wasSudden = l.clone(), isSudden
	default:
		w.conclude(l, c)
	}
	w.isLoaded = false
	w.zero.ringing, w.zero.quiet = 2*nearShare*(l.peak.value-w.zero.base()), 0
}
