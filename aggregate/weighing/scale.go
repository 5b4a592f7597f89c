// Package weighing finds the loads in a scale's readings, and their weights. It does no I/O, and
// time is passed in. docs/weighing.md gives its rules in words.
package weighing

import (
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Outcome is one event, without its order or check.
type Outcome struct {
	Data message.Data
	// Time is the event's. Began is when its load came on and Settled when its weight was reached,
	// both by the gateway's clock.
	Time, Began, Settled message.Time
	// Rested is the length of the rest that gave the weight, if one did.
	Rested time.Duration
	Late   bool
}

// Call is what every method needs.
type Call struct {
	Settings *Settings
	// Time is the sample's, or else the gateway's. Stamp is the same moment by the gateway's clock.
	Time, Stamp message.Time
	Emit        func(Outcome)
	// isLate and saysOnChange describe the sample. The latter is its source's word that it sends on change.
	isLate, saysOnChange bool
}

func (c *Call) report(outcome Outcome) {
	outcome.Late = c.isLate
	c.Emit(outcome)
}

func (c *Call) reportNow(data message.Data) {
	c.report(Outcome{Data: data, Time: c.Time, Began: c.Stamp, Settled: c.Stamp})
}

// Scale weighs the loads of one device. The zero value is a scale that was never heard.
type Scale struct {
	present weigher
	// past finds the loads among late samples, while there are any.
	past *weigher
}

// ChannelNet stands for the weight in a sample that has none, but has a gross or a tare.
const ChannelNet = "net"

// Channel is the sample's weight, or nil.
func Channel(s *message.Sample) *message.Channel {
	weight := s.Find(message.ChannelWeight)
	if weight == nil && (s.Find(message.ChannelGross) != nil || s.Find(message.ChannelTare) != nil) {
		return s.Find(ChannelNet)
	}
	return weight
}

// Reads reports whether the weigher looks at the channel of that name.
func Reads(name string) bool {
	return name == message.ChannelWeight || name == ChannelNet || name == message.ChannelGross || name == message.ChannelTare
}

// Add takes in any sample of the device, elapsed after the one before it on the same timeline.
func (s *Scale) Add(sample *message.Sample, elapsed time.Duration, late bool, c Call) {
	w := &s.present
	rule := c.Settings.Rule
	channel := Channel(sample)
	hasWeight := sample.Condition != "" || (channel != nil && !channel.Missing)
	c.isLate, c.saysOnChange = late, sample.OnChange
	if late && rule != Each && rule != Print {
		// A silo's change across a gap was already reported as a whole.
		if rule == Silo || (s.past == nil && !hasWeight) {
			return
		}
		if s.past == nil {
			s.past = new(w.sibling())
		}
		w = s.past
	}
	w.elapsed = min(w.elapsed+elapsed, 24*time.Hour)
	if hasWeight && w.repeatsRest(sample, channel, c.Settings) {
		w.run.add(w.input.last.value)
		w.input.time, w.input.stamp = c.Time, c.Stamp
		return
	}
	if w.division == 0 {
		w.measure(c.Settings) // it is not saved
	}
	if hasWeight {
		w.add(sample, channel, late && w == &s.present, &c)
		w.elapsed = 0
		return
	}
	if channel == nil && sample.Find(message.ChannelGross) != nil && sample.Find(message.ChannelTare) != nil {
		w.health.lacksWeight = true
	}
	if sample.Stability == message.Moving && !c.Settings.IgnoreFlag {
		w.interrupt(w.elapsed, &c) // some scales show no number while they move
		w.load.hasMoved = true
	}
	if w.input.isHeld && !w.isLoaded && len(w.input.labels) < maxLabels {
		w.input.labels = append(w.input.labels, sample.Labels...)
	}
	if w.isLoaded && (!w.load.hasRested || w.run.count > 0) {
		w.load.noteLabels(sample.Labels)
	}
}

func (w *weigher) add(sample *message.Sample, channel *message.Channel, ignoresTare bool, c *Call) {
	s := c.Settings
	if w.isOverloaded {
		w.load.overloaded += w.elapsed
		w.isOverloaded = false
	}
	w.followAdjustment(c)
	next := reading{flag: sample.Stability}
	if sample.Condition == "" {
		next.shown, next.value = channel.Value, channel.Value.Float()
		if channel.Unit != w.unit && channel.Unit != "" {
			w.changeUnit(channel.Unit, c)
		}
		if len(sample.Channels) > 1 && !ignoresTare {
			w.followTare(sample, &next, c)
		}
	}
	if s.IgnoreFlag || s.isDynamic() {
		next.flag = message.StabilityUnknown
	}
	if w.isLoaded && !s.findsLoads() {
		w.interrupt(w.elapsed, c) // the rule was changed in mid-load
		w.endLoad(false, c)
	}
	switch {
	case s.Rule == None:
	case s.Rule == Each || s.Rule == Print:
		w.addResult(sample, &next, c)
	case sample.Condition != "":
		w.addCondition(sample.Condition, c)
	default:
		w.addReading(&next, sample.Labels, w.elapsed, c)
	}
}

// changeUnit starts afresh. A load that has a weight is reported in the old unit, and one that has
// none yet is weighed in the new one.
func (w *weigher) changeUnit(unit string, c *Call) {
	if w.unit != "" {
		w.interrupt(w.elapsed, c)
		isOpen := w.isLoaded && !w.load.hasRested
		if w.isLoaded && !isOpen {
			w.endLoad(false, c)
		}
		hasZero := isOpen || (!w.isLoaded && w.input.last.value <= w.zero.threshold(w.minLoad, c.Settings))
		*w = weigher{zero: zero{isKnown: hasZero, isResidue: true}, hasPrinted: w.hasPrinted, adjustment: w.adjustment}
	}
	w.unit = unit
}

func (w *weigher) addCondition(condition message.Condition, c *Call) {
	w.interrupt(w.elapsed, c)
	w.input.time, w.input.stamp = c.Time, c.Stamp
	switch {
	case c.Settings.Rule == Silo:
	case condition == message.Overload:
		if !w.isLoaded {
			w.beginLoad()
		}
		w.isOverloaded, w.zero.isKnown = true, true
		w.load.overloaded, w.load.seen = max(w.load.overloaded, 1), c.Time
	case condition == message.Underload && w.isLoaded:
		w.endLoad(false, c)
	case condition == message.Fault && w.isLoaded:
		w.load.isFaulty = true
	}
}

// LastTime is the time of the last current reading.
func (s *Scale) LastTime() message.Time { return s.present.input.time }

// UsualInterval is the time between current readings. It is 0 if that is not known, or if they come only on change.
func (s *Scale) UsualInterval() time.Duration {
	if s.present.input.isOnChange {
		return 0
	}
	return s.present.input.interval
}

// Loaded reports whether a load is on.
func (s *Scale) Loaded() bool { return s.present.isLoaded }

// Pending gives the moment at which the present load settled, if it has and is not yet reported.
func (s *Scale) Pending() (settled message.Time, ok bool) {
	best := s.present.bestSoFar(Highest, s.present.division)
	return best.settled, best.isRest && !s.present.load.isReported
}

// bestSoFar is the rest that would be chosen if the load ended now.
func (w *weigher) bestSoFar(rule Rule, division float64) run {
	if !w.isLoaded {
		return noRun
	}
	l := load{best: w.load.best}
	if w.run.isRest {
		l.choose(&w.run, w.run.mean-w.zero.base(), division, rule)
	}
	return l.best
}

// Due gives the silence after the last sample at which Tick has work.
func (s *Scale) Due() (silence time.Duration, ok bool) {
	w := &s.present
	isUnproven := w.run.count > 0 && w.isTrusted() && w.input.counted < w.input.patience() && !w.run.isRest
	return w.input.patience(), w.input.isHeld || isUnproven
}

// Tick judges the reading that the glitch filter holds back.
func (s *Scale) Tick(c Call) {
	w := &s.present
	w.measure(c.Settings)
	w.release(&w.input.last, w.input.patience(), &c)
}

// Flush reports a load that will not be seen to end, and forgets the scale.
func (s *Scale) Flush(c Call) {
	s.EndPast(c)
	w := &s.present
	w.measure(c.Settings)
	w.interrupt(0, &c)
	w.releaseSuspect(&c)
	if w.isLoaded {
		w.conclude(&w.load, &c)
	}
	*s = Scale{}
}
