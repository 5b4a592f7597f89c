package weighing

import (
	"math"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// The reasons for WEIGHING_MISSED.
const (
	ReasonNeverStable  = "never stable"
	ReasonOverload     = "overload"
	ReasonFault        = "fault"
	ReasonTakenForZero = "taken for zero"
)

// The doubts that a weighing can carry.
const (
	DoubtZero       = "zero"
	DoubtNotEmptied = "not emptied"
	DoubtWasHigher  = "was higher"
	DoubtRestless   = "restless"
	DoubtBrief      = "brief"
	DoubtLong       = "long"
	DoubtGradual    = "gradual"
)

const (
	adviceTakenForZero = "the load was on before the scale was seen empty, or came too slowly to tell from drift: weigh it again"
	adviceOverload     = "the load is over the scale's capacity: weigh it in parts, or on a larger scale"
	adviceFault        = "the scale reported a fault, or sent what cannot be read: check it, and weigh the load again"
	adviceUnflagged    = "the scale never called the load stable: let it rest, widen the scale's motion band, or set weighing.ignore_flag: true"
	adviceShort        = "the load left too soon: let it rest, send more readings a second, or shorten weighing.settle"
	adviceMovedOn      = "only a part of the load came to rest: stop with all of it on the scale"
	adviceRestless     = "the load never came to rest: widen weighing.band, or set weighing.rule: average"
	adviceUneven       = "the load had no level stretch: leave a gap between items, or keep each on the scale for longer"
)

// answer is a load's weight. Without one, advice says what to change.
type answer struct {
	net    *message.Decimal
	doubts []string
	advice string
}

func (a *answer) doubt(word string, applies bool) {
	if applies {
		a.doubts = append(a.doubts, word)
	}
}

// isSlight reports whether l may be a knock, drift or noise, going by its best run.
func (w *weigher) isSlight(l *load, best *run, s *Settings) bool {
	height := l.peak.value - w.zero.base()
	switch {
	case l.overloaded > 0:
		return false
	case !s.MinLoad.IsZero():
		return !best.isRest && l.peak.value <= w.zero.threshold(w.minLoad, s)+restDivisions*w.division
	case height <= w.minLoad, !l.hasJumped:
		return true
	case !w.noise.isMeasured && !w.input.isOnChange && l.length < max(s.SettleTime(), 2*w.input.interval) && best.count == 0:
		return true
	case s.Rule == Conveyor:
		return false
	}
	// Until the step is proved, a reading of 20 may be one step.
	isOneStep := height <= w.display.coarse()*margin
	return height <= 2*w.minLoad && (!best.isRest || best.length < transient || isOneStep)
}

// conclude reports a load's outcome, once.
func (w *weigher) conclude(l *load, c *Call) {
	if l.isReported || (l.isJoined && c.Settings.Rule == First) || w.isSlight(l, &l.best, c.Settings) {
		return
	}
	l.isReported = true
	outcome := Outcome{Time: l.seen, Began: l.began, Settled: w.input.stamp}
	var a answer
	missed := message.WeighingMissed{Reason: ReasonNeverStable, Peak: new(l.peak.shown), Unit: w.unit}
	switch {
	case l.overloaded > 0:
		missed.Reason, missed.Peak = ReasonOverload, nil
		a.advice = adviceOverload
	case l.isFaulty:
		missed.Reason, a.advice = ReasonFault, adviceFault
	case c.Settings.isDynamic():
		a = w.answerFromTrace(l, c.Settings)
	default:
		a = w.answerFromRests(l, c.Settings)
	}
	if a.net == nil {
		missed.Advice = a.advice
		outcome.Data = missed
		w.health.countMiss(a.advice)
		c.report(outcome)
		return
	}
	if a.net.Float() < w.minLoad/margin && c.Settings.MinLoad.IsZero() {
		return // only its spikes were above the threshold
	}
	a.doubt(DoubtNotEmptied, l.isOnTop)
	a.doubt(DoubtZero, w.zero.level > 2*loadDivisions*w.division)
	if l.best.count > 0 && !c.Settings.isDynamic() {
		outcome.Settled, outcome.Rested = l.best.settled, l.best.length
	}
	outcome.Data = l.measured(a, w.unit)
	w.health.countWeighing()
	c.report(outcome)
}

func (l *load) measured(a answer, unit string) message.WeightMeasured {
	measured := message.WeightMeasured{Net: *a.net, Unit: unit, Doubts: a.doubts}
	if l.hasRested {
		measured.FirstStable, measured.LastStable = new(l.first), new(l.last)
	}
	if l.hasTare {
		measured.Gross, measured.Tare = new(a.net.Add(l.tare)), new(l.tare)
	}
	if len(l.labels) > 0 {
		measured.Labels = make(map[string]string, len(l.labels))
	}
	for _, label := range l.labels {
		measured.Labels[label.Name] = label.Value
	}
	return measured
}

// weighRestless ends a stretch without a rest, and keeps its level if that is the best so far: the
// highest calm one, or else the longest. A stretch that leads into a rest is only its approach.
func (l *load) weighRestless(base float64, standsAlone bool) {
	if len(l.trace.cells) >= 4 && l.trace.length >= transient {
		level, spread := l.trace.usual()
		isCalm := standsAlone && l.trace.length >= 2*transient && spread <= slightShare/2*(level-base)
		isBetter := isCalm || l.trace.length > l.restlessFor
		if l.isCalm {
			isBetter = isCalm && level > l.restless
		}
		if isBetter && spread <= nearShare*(level-base) {
			l.restless, l.restlessFor = level, l.trace.length
			l.isCalm = isCalm
		}
	}
	l.trace = trace{cells: l.trace.cells[:0]}
}

// answerFromRests is for the rules that report a weight that the scale showed.
func (w *weigher) answerFromRests(l *load, s *Settings) (a answer) {
	base, best := w.zero.base(), &l.best
	l.weighRestless(base, true)
	// A ramp has short stretches that look level.
	isRestless := (l.isCalm || l.restlessFor > l.length/3) && s.Band.IsZero() && s.Settle == 0
	if best.isRest {
		// A full flask may slosh for as long as it is on, and an animal rest with only one foot on.
		excess := (l.restless - l.top) / (l.top - base)
		isSloshing := l.isCalm && excess > slightShare && s.Rule != Last
		isRestless = isRestless && (isSloshing || (excess > nearShare && l.restlessFor > 3*best.length))
	}
	isPart := l.above >= transient
	if !best.isRest {
		isPart = best.mean-base < (1-apartShare)*(l.peak.value-base) && l.nearPeak >= transient/2
	}
	if !best.isRest && !best.isFlagged && l.length > 6*best.length {
		best = &noRun // among many readings, two agree by chance
	}
	switch {
	case isRestless:
		a.net = w.rounded(l.restless)
		a.doubt(DoubtRestless, true)
	case best.count > 0 && isPart:
		a.advice = adviceMovedOn
	case best.count > 0:
		a.net = new(best.weight)
		a.doubt(DoubtBrief, !best.isRest)
		if s.Rule != First {
			restedHigher := s.Rule != Last && l.top-best.mean > max(loadDivisions*w.division, slightShare*l.top)
			a.doubt(DoubtWasHigher, l.higher >= transient || restedHigher)
			a.doubt(DoubtRestless, best.isRest && !best.isFlagged && best.length < min(transient, l.length/10))
		}
	case l.length < 2*s.SettleTime() || l.length < 3*w.input.interval:
		a.advice = adviceShort
	case l.hasMoved:
		a.advice = adviceUnflagged
	default:
		a.advice = adviceRestless
	}
	return a
}

// answerFromTrace is for the rules that compute the weight.
func (w *weigher) answerFromTrace(l *load, s *Settings) (a answer) {
	if len(l.trace.cells) < 3 || l.length < s.SettleTime() {
		return answer{advice: adviceShort}
	}
	var level, spread, tilt float64
	if s.Rule == Conveyor {
		level, spread, tilt = l.trace.pass(w.band(s))
		a.doubt(DoubtLong, w.lastPass > 0 && l.length > w.lastPass*3/2)
		w.lastPass = l.length
	} else {
		level, spread = l.trace.usual()
		a.doubt(DoubtBrief, l.length < transient || len(l.trace.cells) < 5)
	}
	// What the empty belt or platform shows is no part of the load, unless a tare made it negative.
	if math.Abs(w.zero.level) > w.division/2 && w.zero.level > -nearShare*level {
		level -= w.zero.level
	}
	if s.Rule == Average && l.length < transient && spread > slightShare*level {
		return answer{advice: adviceShort}
	}
	if spread > apartShare*level || tilt > max(nearShare*level, w.band(s)) {
		return answer{advice: adviceUneven}
	}
	a.net, a.advice = w.rounded(level), adviceUneven
	a.doubt(DoubtRestless, spread > slightShare*level)
	return a
}
