package weighing

import (
	"math"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// weigher finds the loads in one timeline. Each reading goes through the glitch filter to
// judgeReading, and the time until the next one goes to passTime.
type weigher struct {
	unit string
	resolution

	// elapsed is the time since the last sample with a weight or a condition.
	elapsed time.Duration
	input   input
	run     run
	// lastRest is the level of the last rest. Between rests, it follows a slow drift.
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

// judgeReading takes a filtered reading, which may end a load, start a run, make a rest or begin a load.
func (w *weigher) judgeReading(r *reading, c *Call) {
	if w.adjustment.isStale(r.value, w.division) {
		return
	}
	w.adjustment.staleFor = 0
	isNearZero := r.value <= max(2*loadDivisions*w.display.step, nearShare*w.display.largest)
	w.health.wasEmpty = w.health.wasEmpty || isNearZero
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

// passTime counts the time for which the last reading has been shown.
func (w *weigher) passTime(length time.Duration, c *Call) {
	z, l := &w.zero, &w.load
	value := w.input.last.value
	if w.run.count > 0 {
		w.run.length += length
	}
	if w.isLoaded {
		l.passTime(z.base(), length)
	} else if z.ringing > 0 && value <= w.zero.threshold(w.minLoad, c.Settings) {
		z.quiet += length
	}
	if !w.run.isRest && (!w.isLoaded || !l.hasJumped) {
		// Drift may keep a fine balance from resting, and is still no jump.
		slew := w.division * loadDivisions / 2 * min(length, transient).Seconds()
		w.lastRest += max(-slew, min(slew, value-w.lastRest))
	}
	if !w.isLoaded && w.run.isRest {
		z.track(w.run.mean, value, w.division, length)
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
	height := r.value - base
	peak := l.peak.value - base
	top := l.top - base
	isJump := math.Abs(r.value-w.lastRest) > w.minLoad
	wasDrift := !l.hasJumped && isJump && height > 2*top
	wasDirt := c.Settings.isDynamic() && top < nearShare*height
	if l.hasRested && (wasDrift || wasDirt) && c.Settings.MinLoad.IsZero() {
		// What passed for a load was the empty scale, and the real load comes only now.
		w.zero = zero{level: l.top, isKnown: true, hasRested: true, isResidue: wasDirt}
		w.run, w.isLoaded = noRun, false
		return
	}
	l.hasJumped = l.hasJumped || isJump
	// An impact or a push may be twenty times the load, so the peak alone does not say what is little.
	gone := nearShare * peak
	if l.hasRested {
		gone = min(gone, top/2)
	} else if l.length < transient && !c.Settings.isDynamic() {
		gone = 0
	}
	empty := w.zero.threshold(w.minLoad, c.Settings) - base
	if c.Settings.MinLoad.IsZero() && peak > empty {
		empty /= 2
	}
	if height <= max(gone, empty) {
		isSudden := math.Abs(r.value) <= loadDivisions*w.division && w.run.isRest
		w.endLoad(isSudden, c)
	}
}

// followLoad adds a reading to what is known of the load.
func (w *weigher) followLoad(r *reading, s *Settings) {
	l, in := &w.load, &w.input
	if r.value > l.peak.value {
		l.peak, l.nearPeak = *r, 0
	}
	l.current = r.value
	if !l.hasRested || (w.run.isRest && r.value >= (l.top+w.zero.base())/2) {
		l.seen = in.time
	}
	l.hasJumped = l.hasJumped || math.Abs(r.value-w.lastRest) > w.minLoad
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
		l.noteLabels(in.labels)
		l.tare, l.hasTare = w.tare.value, w.tare.isKnown
	}
}

// restLoaded acts on a rest under load. isNew is set for the reading that has made it a rest.
func (w *weigher) restLoaded(isNew bool, c *Call) {
	l, run := &w.load, &w.run
	s := c.Settings
	base := w.zero.base()
	if isNew && !s.isDynamic() {
		w.splitAtDip(c)
	}
	if isNew && s.Rule == Average && len(l.trace.cells) >= 4 {
		level, _ := l.trace.usual() // an animal may never rest before it leaves some litter
		l.top = max(l.top, level)
	}
	l.addRest(run, base, w.band(s), s)
	switch {
	case s.Rule == First && !l.isReported && l.hasJumped && !w.adjustment.isUnderWay && !w.isSlight(l, run, s):
		l.best, l.above = *run, 0
		l.seen = w.input.time
		l.noteLabels(w.input.labels)
		w.conclude(l, c)
	case s.Rule != Last && run.length >= 3*transient && run.mean-base < apartShare*(l.top-base) && l.hasJumped:
		rest := run.mean // a tote or spillage stays behind
		w.endLoad(false, c)
		w.zero = zero{level: rest, isKnown: true, isResidue: true}
	}
}

// splitAtDip is for a new rest. If the weight has dipped since the last one, it reports the load so far, and begins another.
func (w *weigher) splitAtDip(c *Call) {
	l, run := &w.load, &w.run
	base := w.zero.base()
	l.weighRestless(base, false)
	l.best.isFirm = l.best.isFirm || l.above > 0
	hasDipped := l.hasRested && l.low-base < (1-apartShare)*(min(l.beforeDip(c.Settings.Rule), run.mean)-base)
	if !hasDipped {
		return
	}
	l.above = 0
	w.conclude(l, c)
	w.beginLoad()
	l.hasJumped, l.isOnTop = true, true
	l.began = run.settled.Add(-run.length)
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
