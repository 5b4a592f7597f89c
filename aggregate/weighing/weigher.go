package weighing

import (
	"math"
	"slices"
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

// zero is what the scale shows when it is empty.
type zero struct {
	level              float64
	isKnown, hasRested bool
	// isResidue is set if the level is what a load left behind, so that its going is no news.
	isResidue bool
	// ringing is the height that a reading must pass after a load, until the scale has rested or
	// been quiet for long.
	ringing float64
	quiet   time.Duration
}

// base is where loads are measured from. Below 0 a tared container is off, and its return is no load.
func (z *zero) base() float64 {
	if z.level < 0 {
		return 0
	}
	return z.level
}

// threshold is the reading above which a load begins.
func (w *weigher) threshold(s *Settings) float64 {
	if !s.MinLoad.IsZero() && w.zero.level < w.least {
		return w.least
	}
	return w.zero.base() + w.least
}

func (w *weigher) show(r *reading, c *Call) {
	if w.adjustment.staleFor > 0 && math.Abs(r.value-w.adjustment.before) <= restDivisions*w.division {
		return
	}
	w.adjustment.staleFor = 0
	w.health.wasEmpty = w.health.wasEmpty || r.value <= max(2*loadDivisions*w.display.step, nearShare*w.display.largest)
	if w.isLoaded && c.Settings.Rule != Silo {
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

func (w *weigher) followEmpty(r *reading, c *Call) {
	z := &w.zero
	if !z.isKnown {
		z.level, z.isKnown = r.value, true
		w.lastRest = r.value
	}
	switch {
	case r.value > w.threshold(c.Settings) && (r.value > z.base()+z.ringing || z.quiet >= long):
		w.beginLoad()
	case c.Settings.isDynamic() && !z.isResidue && z.level > 2*w.least && r.value < nearShare*z.level:
		w.lowerZero(0, c) // a busy belt may never rest
	}
	w.isAtSeam = false
}

// restEmpty moves the zero down to any lower rest, and up to the rest straight after a load.
func (w *weigher) restEmpty(c *Call) {
	z, level := &w.zero, w.run.mean
	switch {
	case z.level-level > min(w.least, loadDivisions*w.division):
		w.lowerZero(level, c)
	case z.ringing > 0 && level-z.level > restDivisions*w.division:
		z.level, z.isResidue = level, true
	}
	z.ringing, z.quiet = 0, 0
	z.hasRested = true
}

func (w *weigher) lowerZero(level float64, c *Call) {
	z := &w.zero
	if z.level-max(level, 0) > 2*w.least && z.hasRested && !z.isResidue && !w.adjustment.isUnderWay {
		missed := message.WeighingMissed{Reason: ReasonTakenForZero, Unit: w.unit, Advice: adviceTakenForZero}
		missed.Peak = w.rounded(z.level)
		c.report(Outcome{Data: missed, Time: w.input.time, Began: w.input.stamp, Settled: w.input.stamp})
	}
	z.level, z.isResidue = level, true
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

// maxLabels bounds the labels of a load, unless one sample has more.
const maxLabels = 64

// load is what is known of one load so far.
type load struct {
	// began is by the gateway's clock. seen is when it was last seen to be on, by the scale's.
	began, seen message.Time
	length      time.Duration
	peak        reading
	trace       trace

	// best is the rule's choice among the runs that have ended. top is the highest rest's level.
	best        run
	top         float64
	first, last message.Decimal
	hasRested   bool
	// current is the latest reading, and low the bottom of any dip since the top rest.
	current, low float64
	// above is the time spent far above the top since the last rest.
	// higher is all the time spent noticeably above the top, and below the length of the present dip.
	above, higher, below time.Duration
	// nearPeak is the time spent near the peak before any rest.
	nearPeak time.Duration
	// restless is the best level stretch without a rest. isCalm is set if it all but rested.
	restless    float64
	isCalm      bool
	restlessFor time.Duration
	overloaded  time.Duration
	labels      []message.Label
	tare        message.Decimal
	hasTare     bool
	hasMoved    bool // the scale's flag showed motion
	hasJumped   bool // it did more than creep from one rest to the next
	isOnTop     bool // it came before the last load had gone
	isJoined    bool // it was on when its timeline began
	isFaulty    bool // the scale failed, and has not shown the load at rest since
	isReported  bool
}

func (l *load) stay(base float64, length time.Duration) {
	height, top := l.current-base, l.top-base
	l.length += length
	l.trace.length += length
	if !l.hasRested {
		if height >= (1-apartShare)*(l.peak.value-base) {
			l.nearPeak += length
		}
		return
	}
	// A dip must last to count: a platform rebounds when a hand lets go.
	l.below += length
	if height >= (1-apartShare)*top {
		l.below = 0
	} else if l.below >= long {
		l.low = min(l.low, l.current)
	}
	if height > (1+nearShare)*top {
		l.higher += length
	}
	if height > (1+apartShare)*top {
		l.above += length
	}
}

// beforeDip is the rest from which a dip is measured. Under Last, taking some out is part of a load.
func (l *load) beforeDip(rule Rule) float64 {
	if rule == Last {
		return l.last.Float()
	}
	return l.top
}

func (l *load) clone() *load {
	twin := *l
	twin.labels, twin.trace.cells = slices.Clone(l.labels), slices.Clone(l.trace.cells)
	return &twin
}

// note keeps the newest value of each label.
func (l *load) note(labels []message.Label) {
	for _, label := range labels {
		at := slices.IndexFunc(l.labels, func(known message.Label) bool { return known.Name == label.Name })
		if at < 0 && len(l.labels) < max(maxLabels, len(labels)) {
			l.labels = append(l.labels, label)
		} else if at >= 0 && label.Value != "" {
			l.labels[at] = label
		}
	}
}
