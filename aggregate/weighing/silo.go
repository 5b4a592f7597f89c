package weighing

import (
	"math"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// silo is the weight of a vessel that is never empty.
type silo struct {
	reported, latest message.Decimal
	isKnown          bool
}

// restSilo reports a change from the rest before, or one that has crept up since the last report.
func (w *weigher) restSilo(c *Call) {
	s, run := &w.silo, &w.run
	settle := c.Settings.SettleTime()
	// Nothing later corrects a silo's event, so a rest that is only our guess must last longer.
	isSure := w.isTrusted() || w.input.steady >= settle || run.length >= 3*settle
	if !isSure || w.adjustment.isUnderWay || (s.isKnown && run.weight == s.latest) {
		return
	}
	if !s.isKnown {
		*s = silo{reported: run.weight, latest: run.weight, isKnown: true}
	}
	least, latest := w.leastChange(c.Settings), s.latest
	change := message.WeightChanged{Before: s.latest, After: run.weight, Unit: w.unit}
	if math.Abs(run.value-s.latest.Float()) <= least {
		change.Before = s.reported
		if c.Settings.MinLoad.IsZero() {
			least = max(least, slightShare*math.Abs(run.value)) // less may be drift
		}
	}
	change.Difference, s.latest = change.After.Sub(change.Before), run.weight
	if change.Difference.Abs().Float() > least {
		if change.Before != latest {
			change.Doubts = []string{DoubtGradual}
		}
		s.reported = run.weight
		w.health.countWeighing()
		c.report(Outcome{Data: change, Time: w.input.time, Began: run.settled, Settled: run.settled})
	}
}

// leastChange is the smallest change of a silo that is reported. A bare load cell also drifts.
func (w *weigher) leastChange(s *Settings) float64 {
	switch {
	case !s.MinLoad.IsZero():
		return w.minLoad
	case w.noise.level > 2*w.step(s):
		return max(2*w.minLoad, slightShare*math.Abs(w.lastRest))
	}
	return 2 * w.minLoad
}
