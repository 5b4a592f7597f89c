package weighing

import (
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// zero is what the scale shows when it is empty.
type zero struct {
	level              float64
	isKnown, hasRested bool
	// isResidue is set if the level is what a load left behind, so that its going is no news.
	isResidue bool
	// ringing is the height that a reading must pass after a load, until the scale has rested or
	// been quiet for a transient.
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
func (z *zero) threshold(minLoad float64, s *Settings) float64 {
	if !s.MinLoad.IsZero() && z.level < minLoad {
		return minLoad
	}
	return z.base() + minLoad
}

// track moves the zero toward the level of an empty scale's rest, by a tenth of a division a second.
// It never rises to more than a division above the latest reading.
func (z *zero) track(rest, latest, division float64, length time.Duration) {
	most := division * length.Seconds() / 10
	z.level += max(-most, min(most, rest-z.level, latest-z.level+division))
}

// followEmpty begins a load if r is one.
func (w *weigher) followEmpty(r *reading, c *Call) {
	z := &w.zero
	if !z.isKnown {
		z.level, z.isKnown = r.value, true
		w.lastRest = r.value
	}
	switch {
	case r.value > w.zero.threshold(w.minLoad, c.Settings) && (r.value > z.base()+z.ringing || z.quiet >= transient):
		w.beginLoad()
	case c.Settings.isDynamic() && !z.isResidue && z.level > 2*w.minLoad && r.value < nearShare*z.level:
		w.lowerZero(0, c) // a busy belt may never rest
	}
	w.isAtSeam = false
}

// restEmpty moves the zero down to any lower rest, and up to the rest straight after a load.
func (w *weigher) restEmpty(c *Call) {
	z, level := &w.zero, w.run.mean
	switch {
	case z.level-level > min(w.minLoad, loadDivisions*w.division):
		w.lowerZero(level, c)
	case z.ringing > 0 && level-z.level > restDivisions*w.division:
		z.level, z.isResidue = level, true
	}
	z.ringing, z.quiet = 0, 0
	z.hasRested = true
}

// lowerZero reports a miss if the old zero was high enough to have been a load.
func (w *weigher) lowerZero(level float64, c *Call) {
	z := &w.zero
	if z.level-max(level, 0) > 2*w.minLoad && z.hasRested && !z.isResidue && !w.adjustment.isUnderWay {
		missed := message.WeighingMissed{Reason: ReasonTakenForZero, Unit: w.unit, Advice: adviceTakenForZero}
		missed.Peak = w.rounded(z.level)
		c.report(Outcome{Data: missed, Time: w.input.time, Began: w.input.stamp, Settled: w.input.stamp})
	}
	z.level, z.isResidue = level, true
}
