package weighing

import (
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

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

// extend adds the later part of the same load, for the rules that weigh from the trace.
func (l *load) extend(later *load) {
	l.trace.extend(&later.trace, longTrace)
	l.length += later.length
	l.overloaded += later.overloaded
	if later.peak.value > l.peak.value {
		l.peak = later.peak
	}
	l.current = later.current
	l.hasJumped = l.hasJumped || later.hasJumped
	l.isFaulty = l.isFaulty || later.isFaulty
}

func (l *load) passTime(base float64, length time.Duration) {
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
	} else if l.below >= transient {
		l.low = min(l.low, l.current)
	}
	if height > (1+nearShare)*top {
		l.higher += length
	}
	if height > (1+apartShare)*top {
		l.above += length
	}
}

// addRest notes a rest, which may still go on.
func (l *load) addRest(rest *run, base, band float64, s *Settings) {
	if !l.hasRested {
		l.first = rest.weight
		if l.overloaded < s.SettleTime() {
			l.overloaded = 0 // only the impact of putting it down
		}
	}
	height := rest.mean - base
	if height > (1+nearShare)*(l.top-base) {
		l.higher = 0
	}
	if !l.hasRested || rest.mean >= l.top || s.Rule == Last {
		l.top = max(l.top, rest.mean)
		l.low = rest.mean
	}
	l.isFaulty = l.isFaulty && rest.mean < l.top-band && s.Rule != Last
	l.hasRested, l.last = true, rest.weight
	l.trace.length, l.trace.start = 0, rest.mean
	if height > nearShare*(l.peak.value-base) {
		l.above = 0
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

// noteLabels keeps the newest value of each label.
func (l *load) noteLabels(labels []message.Label) {
	for _, label := range labels {
		at := slices.IndexFunc(l.labels, func(known message.Label) bool { return known.Name == label.Name })
		if at < 0 && len(l.labels) < max(maxLabels, len(labels)) {
			l.labels = append(l.labels, label)
		} else if at >= 0 && label.Value != "" {
			l.labels[at] = label
		}
	}
}
