package weighing

import (
	"math"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// reading is one weight that the scale showed.
type reading struct {
	shown message.Decimal
	value float64
	flag  message.Stability
}

// input is the glitch filter. It holds each reading back until the next one bears it out.
type input struct {
	before, last reading
	time, stamp  message.Time
	labels       []message.Label
	// hasLast is set once there is a reading, and isHeld until that has been judged.
	hasLast, isHeld bool
	// gap is the time between the last two readings, and interval the shorter of the last two gaps.
	gap, interval time.Duration
	// counted is how much of the last reading's stay was counted before the next one came.
	counted time.Duration
	// steady is how long the value had been the same when the last reading came.
	steady   time.Duration
	isRising bool
	// A sender on change is silent while it is empty, does not jitter, and repeats itself only rarely.
	isOnChange, hasRepeated bool
	// turns counts those since the last long 0, and jitters the quick, large ones in a row.
	turns, jitters uint8
}

// patience is the silence after which a reading is judged without the next one.
func (in *input) patience() time.Duration { return max(transient, 3*in.interval) }

// repeatsRest reports whether a sample only repeats a rest, and so soon that its time can be counted
// with the next one's. Most samples of a fast scale do.
func (w *weigher) repeatsRest(sample *message.Sample, weight *message.Channel, s *Settings) bool {
	in := &w.input
	if !w.run.isRest || !in.isHeld || in.steady < pickSpacing || w.elapsed >= pickSpacing || sample.Condition != "" {
		return false
	}
	isBare := len(sample.Channels) == 1 && len(sample.Labels) == 0 && weight.Unit == w.unit
	return isBare && weight.Value == in.last.shown && sample.Stability == in.last.flag && !s.isDynamic()
}

// addReading takes in the reading that came elapsed after the last one.
func (w *weigher) addReading(next *reading, labels []message.Label, elapsed time.Duration, c *Call) {
	in, settle := &w.input, c.Settings.SettleTime()
	if !in.hasLast {
		in.last, in.hasLast = *next, true
		w.display.learn(next, 0, false, false)
	} else {
		w.followSender(next, elapsed, c)
	}
	w.noise.sincePick += elapsed
	if w.noise.wantsReading(settle) && !in.isOnChange && next.flag != message.Moving && !in.isResent(next, w.display.step) {
		height := next.value - w.zero.base()
		if c.Settings.Rule == Silo {
			height = 0 // it is never empty, so its noise is measured under load
		}
		w.noise.learn(next.value, height, w.display.step, in.jitters == 3)
	}
	w.measure(c.Settings)
	w.release(w.filtered(next, elapsed, settle), elapsed, c)
	in.steady += elapsed
	if next.value != in.last.value {
		in.steady = 0
	}

	in.before, in.last = in.last, *next
	in.time, in.stamp = c.Time, c.Stamp
	if len(labels)+len(in.labels) > 0 {
		in.labels = append(in.labels[:0], labels...)
	}
	in.gap, in.interval = elapsed, min(elapsed, in.gap)
	in.isHeld, in.counted = true, 0
	if next.flag == message.Stable && in.interval >= settle {
		w.release(&in.last, settle, c) // a slow scale's flag already stands for the settle time
	} else if in.isOnChange && next.value == 0 {
		w.release(&in.last, 0, c) // it will say no more
	}
}

// isResent reports whether next is the last conversion again, from a load cell that is read faster
// than it converts. Such a one jitters by many steps, or has more digits than any display.
func (in *input) isResent(next *reading, step float64) bool {
	isLoadCell := in.jitters >= 3 || math.Abs(next.value) > 1e6*step
	return isLoadCell && next.value == in.last.value && in.steady < transient
}

// heartbeatGap is the silence after which a sender on change may repeat itself.
const heartbeatGap = 10 * time.Second

// isStreamed reports whether a repeat of the last reading shows that the scale sends all the time.
// A source that sends on change also repeats its values once in each birth or new subscription.
func (in *input) isStreamed(elapsed time.Duration, c *Call) bool {
	isSecondRepeat := in.steady > 0 && in.gap < heartbeatGap
	return elapsed < heartbeatGap && (isSecondRepeat || !c.saysOnChange)
}

// wasSilentEmpty reports whether the last reading was an empty scale's, and a silence followed it.
func (in *input) wasSilentEmpty(elapsed time.Duration, zeroLevel, step float64, c *Call) bool {
	isResidue := c.saysOnChange && elapsed >= in.patience() && math.Abs(in.last.value-zeroLevel) <= loadDivisions*step
	return isResidue || (in.last.value == 0 && elapsed >= transient)
}

// followSender learns the step from a new reading, and whether the scale sends only on change.
func (w *weigher) followSender(next *reading, elapsed time.Duration, c *Call) {
	in, change := &w.input, next.value-w.input.last.value
	if change == 0 && next.shown.Exp == in.last.shown.Exp {
		if next.flag == in.last.flag && in.isStreamed(elapsed, c) {
			in.hasRepeated, in.isOnChange = true, false
		}
		return
	}
	settle := c.Settings.SettleTime()
	if !in.hasRepeated && in.wasSilentEmpty(elapsed, w.zero.level, w.display.step, c) {
		in.isOnChange, in.turns = true, 0
		w.noise = noise{}
	}
	lasted, isTurn := in.steady+elapsed, in.isRising != (change > 0)
	if isTurn {
		in.turns++
		in.isOnChange = in.isOnChange && in.turns < 8
	}
	if lasted >= settle || math.Abs(change) <= 2*w.display.step {
		in.jitters = 0
	} else if isTurn && in.jitters < 3 {
		in.jitters++
	}
	isUnbacked := in.steady == 0 && !in.isOnChange && in.last.flag != message.Stable
	wasPassing := lasted < settle || isUnbacked
	wasZero := in.last.value == 0
	w.display.learn(next, math.Abs(change), isTurn && lasted < transient && !wasZero, wasPassing && !wasZero)
	in.isRising = change > 0
	if elapsed >= settle {
		w.health.countChange()
	}
}

// filtered is the median of the held reading and its neighbours, unless it lasted long enough to
// be believed. A lone reading of a slow scale may be a whole load, or the gap between two.
func (w *weigher) filtered(next *reading, lasted, settle time.Duration) *reading {
	in := &w.input
	isVouched := in.last.flag == message.Stable && lasted >= settle
	isLoneLoad := !w.isLoaded && in.last.value > in.before.value
	isLoneGap := in.last.value <= w.zero.base()+w.minLoad && math.Abs(next.value-in.before.value) > w.minLoad
	if isVouched || (lasted >= transient && (isLoneLoad || isLoneGap)) || in.isOnChange || lasted >= in.patience() {
		return &in.last
	}
	low, high := &in.before, next
	if low.value > high.value {
		low, high = high, low
	}
	switch {
	case in.last.value < low.value:
		return low
	case in.last.value > high.value:
		return high
	}
	return &in.last
}

// release judges the held reading as r, if that is still to do, and counts its stay so far.
func (w *weigher) release(r *reading, lasted time.Duration, c *Call) {
	in := &w.input
	if in.time == 0 {
		w.date(c)
	}
	if in.isHeld {
		in.isHeld = false
		w.judgeReading(r, c)
	}
	if lasted > in.counted {
		w.passTime(lasted-in.counted, c)
		in.counted = lasted
	}
}

// interrupt ends the present run, as when the scale shows no number.
func (w *weigher) interrupt(lasted time.Duration, c *Call) {
	w.release(&w.input.last, lasted, c)
	w.endRun(c.Settings)
}
