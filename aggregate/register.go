package aggregate

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate/internal/stored"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

const (
	// ordinaryFactor is how many times the usual step, or the last digit, is booked without proof.
	ordinaryFactor = 10
	// bearingReadings is how many later readings bear out an unusual one.
	bearingReadings = 5
	// maxHeld bounds the different readings that wait to be judged.
	maxHeld = 16
	// stepMemory is how much of the usual step is left after a smaller one.
	stepMemory = 0.99
	// A fall within waverShare of the total is rounding. One beyond resetShare is a reset, and any
	// between is a meter that was set back.
	waverShare = 0.001
	resetShare = 0.1
)

// register follows a meter's running total. It believes an ordinary step at once, and holds any
// other reading until those after it bear it out or contradict it.
type register struct {
	rollover message.Decimal
	known    bool
	// total is the reading up to which consumption was booked. It was shown shown times in a row.
	total message.TimedValue
	shown uint32
	// hasCounted is set once a step was booked. Until then, total may itself be the glitch.
	hasCounted bool
	// usualStep is about the largest step of late, and usualGap the time that the last one took.
	usualStep float32
	usualGap  time.Duration
	// beforeReset is the total before a reset, for a meter that only lost it for a while.
	beforeReset message.Decimal
	held        []heldReading
}

// heldReading is a value that came count times in a row, first at its time.
type heldReading struct {
	message.TimedValue
	count uint32
}

// verdict is what became of one held reading.
type verdict struct {
	time     message.Time
	consumed message.Decimal
	ignored  ignoredReadings
}

// ignoredReadings has a count of 0 if there are none.
type ignoredReadings struct {
	heldReading
	reason string
	// total is what was believed instead.
	total message.Decimal
}

func ignore(reading heldReading, total message.Decimal) ignoredReadings {
	reason := "dip"
	if reading.Value.IsZero() {
		reason = "zero"
	} else if reading.Value.Cmp(total) > 0 {
		reason = "spike"
	}
	return ignoredReadings{reading, reason, total}
}

// add takes a reading. Call decide until it has nothing more.
func (r *register) add(reading message.TimedValue) {
	if !r.known {
		r.known, r.total = true, reading
	}
	if r.returnsFromReset(reading.Value) {
		// What it counted meanwhile is booked already.
		r.total.Value, r.beforeReset = r.beforeReset.Add(r.total.Value), message.Decimal{}
		if r.total.Value.Cmp(reading.Value) > 0 {
			r.total.Value = reading.Value
		}
	}
	if fall := -r.stepTo(reading.Value).Float(); fall > 0 && fall <= waverShare*r.size() {
		reading.Value = r.total.Value
	}
	if last := len(r.held) - 1; last >= 0 && r.held[last].Value.Cmp(reading.Value) == 0 {
		r.held[last].count = min(r.held[last].count+1, math.MaxInt32)
		return
	}
	r.held = append(r.held, heldReading{reading, 1})
}

func (r *register) size() float64 { return math.Abs(r.total.Value.Float()) }

func (r *register) returnsFromReset(value message.Decimal) bool {
	if r.beforeReset.IsZero() {
		return false
	}
	old, now := r.beforeReset.Float(), value.Float()
	return now >= old && now <= old*(1+resetShare) && !r.isOrdinary(r.stepTo(value))
}

// stepTo is the rise from the total to a value, across a rollover. It is negative for a fall.
func (r *register) stepTo(value message.Decimal) message.Decimal {
	step := value.Sub(r.total.Value)
	if wrapped := step.Add(r.rollover); step.Sign() < 0 && wrapped.Sign() >= 0 && wrapped.Float() < r.rollover.Float()/4 {
		return wrapped
	}
	return step
}

func (r *register) isOrdinary(step message.Decimal) bool {
	isFewDigits := step.Coef <= ordinaryFactor && step.Exp <= 0
	if step.Sign() < 0 || isFewDigits {
		return step.Sign() >= 0
	}
	if !r.hasCounted {
		return step.Float() <= waverShare*r.size()
	}
	return step.Float() <= ordinaryFactor*float64(r.usualStep)
}

// evidence is what the later readings say of the oldest held one.
type evidence struct {
	// isContradicted is set if the meter went on from the old total after all.
	isContradicted bool
	// agreeing readings are at or above it, on its side of the total.
	agreeing, others uint64
	// next is the median of the rises among the agreeing readings, or zero if there is none.
	next pace
}

// pace is a rise, and the time that it took.
type pace struct {
	step float64
	gap  time.Duration
}

// fits reports whether p is in proportion with a usual pace.
func (p pace) fits(usual pace) bool {
	return p.step <= ordinaryFactor*usual.step*max(1, p.gap.Seconds()/max(usual.gap.Seconds(), 1))
}

func (r *register) weighEvidence(step message.Decimal, isSilent bool) evidence {
	found := evidence{agreeing: uint64(r.held[0].count) - 1}
	// rising has the agreeing readings that no later one undercuts.
	rising := append(make([]heldReading, 0, maxHeld+1), r.held[0])
	for _, later := range r.held[1:] {
		laterStep := r.stepTo(later.Value)
		isBelowTotal, isBelowFirst := laterStep.Sign() < 0, laterStep.Cmp(step) < 0
		countsOn := len(rising) > 1
		contradicts := !isBelowTotal && isBelowFirst
		if step.Sign() < 0 && !isBelowTotal {
			// A small total is soon passed again by a meter that really counts up from its reset.
			contradicts = !countsOn || !r.isOrdinary(later.Value.Sub(rising[len(rising)-1].Value))
		}
		// Readings that count outweigh a total that never has: then only a majority goes against them.
		if contradicts && (r.hasCounted || !countsOn || isSilent) {
			return evidence{isContradicted: true}
		}
		if contradicts || isBelowFirst {
			found.others += uint64(later.count)
			continue
		}
		found.agreeing += uint64(later.count)
		rising = slices.DeleteFunc(rising, func(earlier heldReading) bool { return r.stepTo(earlier.Value).Cmp(laterStep) >= 0 })
		rising = append(rising, later)
	}
	found.next = r.medianRise(rising)
	return found
}

func (r *register) medianRise(rising []heldReading) pace {
	if len(rising) < 2 {
		return pace{}
	}
	rises := make([]pace, 0, maxHeld)
	for i, later := range rising[1:] {
		earlier := rising[i]
		rises = append(rises, pace{r.stepTo(later.Value).Sub(r.stepTo(earlier.Value)).Float(), later.Time.Sub(earlier.Time)})
	}
	slices.SortFunc(rises, func(a, b pace) int { return cmp.Compare(a.step, b.step) })
	return rises[(len(rises)-1)/2]
}

// decide judges the oldest held reading, if it can. isSilent says that no more are to be expected.
func (r *register) decide(isSilent bool) (result verdict, decided bool) {
	if len(r.held) == 0 {
		return result, false
	}
	first := r.held[0]
	step := r.stepTo(first.Value)
	if r.isOrdinary(step) {
		return r.believe(step, step.Float()), true
	}
	found := r.weighEvidence(step, isSilent)
	isOutvoted := found.others > found.agreeing && (found.others >= bearingReadings || isSilent)
	switch {
	case !found.isContradicted && r.isBorneOut(step, found, isSilent):
		return r.believeUnusual(step, found), true
	case found.isContradicted, isOutvoted, len(r.held) > maxHeld:
		r.held = slices.Delete(r.held, 0, 1)
		return verdict{ignored: ignore(first, r.total.Value)}, true
	}
	return result, false
}

func (r *register) isBorneOut(step message.Decimal, found evidence, isSilent bool) bool {
	size, gap := step.Float(), r.held[0].Time.Sub(r.total.Time)
	isModest := size <= resetShare*r.size() || pace{size, gap}.fits(pace{float64(r.usualStep), r.usualGap})
	if size > 0 && isModest {
		return isSilent || found.agreeing+found.others >= bearingReadings
	}
	hasLasted := found.agreeing >= bearingReadings || (isSilent && found.agreeing > 0)
	// An error code or a stuck register lasts too, but it does not count on.
	mustCountOn := size < 0 || size > r.size()
	return hasLasted && (found.next.step > 0 || !mustCountOn)
}

// believeUnusual books a long step, a reset or a set-back, unless the first total was the glitch.
func (r *register) believeUnusual(step message.Decimal, found evidence) verdict {
	first, old := r.held[0], heldReading{r.total, r.shown}
	isLarge := step.Abs().Float() > resetShare*r.size()
	consumed := step
	if step.Sign() < 0 {
		consumed = message.Decimal{}
		if isLarge && first.Value.Sign() > 0 {
			consumed = first.Value
		}
	}
	hasStood := step.Sign() > 0 && r.shown > bearingReadings && !old.Value.IsZero()
	isInProportion := pace{consumed.Float(), first.Time.Sub(old.Time)}.fits(found.next)
	if !r.hasCounted && !hasStood && isLarge && found.next.step > 0 && !isInProportion {
		result := r.believe(message.Decimal{}, 0)
		result.ignored = ignore(old, first.Value)
		return result
	}
	result := r.believe(consumed, min(consumed.Float(), found.next.step))
	if step.Sign() < 0 && first.Value.Float() < old.Value.Float()/2 {
		r.beforeReset = old.Value
	}
	return result
}

// believe makes the oldest held reading the total. usual is what it shows of the meter's steps.
func (r *register) believe(consumed message.Decimal, usual float64) verdict {
	first := r.held[0]
	r.held = slices.Delete(r.held, 0, 1)
	if first.Value.Cmp(r.total.Value) != 0 {
		r.shown = 0
	}
	if usual > 0 {
		r.usualStep = float32(min(max(usual, stepMemory*float64(r.usualStep)), math.MaxFloat32))
		r.usualGap = max(first.Time.Sub(r.total.Time), 0).Round(time.Millisecond)
	}
	r.hasCounted = r.hasCounted || !consumed.IsZero()
	r.total, r.shown = first.TimedValue, min(r.shown+first.count, 2*bearingReadings)
	if !r.beforeReset.IsZero() && first.Value.Float() >= r.beforeReset.Float()/2 {
		r.beforeReset = message.Decimal{}
	}
	return verdict{time: first.Time, consumed: consumed}
}

func (r *register) code(c *compact.Codec, present message.Time) {
	stored.Flags(c, &r.known, &r.hasCounted)
	stored.Decimals(c, &r.total.Value, &r.beforeReset)
	stored.Time(c, &r.total.Time, present)
	compact.Uint(c, &r.shown)
	stored.Float32(c, &r.usualStep)
	stored.Spans(c, &r.usualGap)
	compact.List(c, &r.held, func(c *compact.Codec, reading *heldReading) {
		c.Decimal(&reading.Value)
		stored.Time(c, &reading.Time, present)
		compact.Uint(c, &reading.count)
	})
}
