package weighing

import (
	"math"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

const (
	// stepProof is how many readings shown in passing it takes to prove a coarse step.
	stepProof = 3
	// finestExp is the last place that any scale shows.
	finestExp = -9
	// pickSpacing is the least time between two readings from which the noise is measured. It is
	// out of step with mains hum.
	pickSpacing = 64 * time.Millisecond
	// noisePeriod is how many readings give one measurement of the noise.
	noisePeriod = 15
)

// display infers the display step. It is the last digit shown until the readings prove a coarser
// one, since too coarse a step would hide small loads: 0, 50 and 100 alone say nothing of a step.
type display struct {
	step float64
	// grid is the greatest common divisor of the readings, at the finest place seen.
	grid message.Decimal
	// largest is the largest reading, and finest the smallest change.
	largest, finest float64
	passing         uint8
	// hasWavered is set once the reading has turned back by the smallest change near zero.
	hasWavered bool
}

// withoutDust strips what a binary float added to a reading: 0.30000000000000004 becomes 0.3.
func withoutDust(value message.Decimal) message.Decimal {
	const displayDigits, floatDigits = 1e9, 1e7
	if value.Exp >= finestExp && value.Abs().Coef < displayDigits {
		return value
	}
	exp := value.Exp
	for coef := value.Abs().Coef; coef >= floatDigits; coef /= 10 {
		exp++
	}
	value = value.Round(max(exp, finestExp))
	for value.Coef%10 == 0 && value.Exp < 0 {
		value = message.Decimal{Coef: value.Coef / 10, Exp: value.Exp + 1}
	}
	return value
}

// learn takes in a reading that differs from the last by change. isTurn tells that it soon turned back.
func (d *display) learn(r *reading, change float64, isTurn, wasPassing bool) {
	if wasPassing && d.passing < stepProof {
		d.passing++
	}
	d.largest = max(d.largest, math.Abs(r.value))
	if change > 0 && (d.finest == 0 || change < d.finest*(1-slightShare)) {
		d.finest, d.hasWavered = change, false
	}
	if isTurn && max(change, math.Abs(r.value)/2) <= d.finest*(1+slightShare) {
		d.hasWavered = true
	}
	if d.grid.Coef != 1 || (r.shown.Exp < d.grid.Exp && d.grid.Exp > finestExp) {
		// Adding a zero brings a number to the finer of the two places.
		value := withoutDust(r.shown).Abs().Add(message.Decimal{Exp: d.grid.Exp})
		d.grid = d.grid.Add(message.Decimal{Exp: value.Exp})
		for rest := value.Coef; rest != 0; {
			d.grid.Coef, rest = rest, d.grid.Coef%rest
		}
	}
	d.infer()
}

func (d *display) infer() {
	coarse := d.coarse()
	d.step = math.Pow10(int(d.grid.Exp))
	switch {
	case d.passing < stepProof-1, d.passing < stepProof && !d.hasWavered:
	case d.hasWavered && d.finest > coarse*(1+slightShare):
		d.step = d.finest // pounds shown as kilograms, or a converter's counts
	case d.hasWavered, d.largest >= 100*coarse:
		d.step = coarse
	}
}

// coarse is the largest step that the readings allow.
func (d *display) coarse() float64 {
	return math.Pow10(int(d.grid.Exp)) * float64(roundDivisor(d.grid.Coef))
}

// roundDivisor is the largest of 1, 2, 5, 10, 20 and so on that divides n.
func roundDivisor(n int64) int64 {
	switch {
	case n == 0:
		return 1
	case n%10 == 0:
		return 10 * roundDivisor(n/10)
	case n%5 == 0:
		return 5
	}
	return 2 - n%2
}

// noise measures how far readings lie from the midpoint of their neighbours, so that a ramp
// counts for nothing. Its levels are three times the median of that, or about 2.5 sigma.
type noise struct {
	// level is the noise at rest, and recent that of the last period, loaded or not.
	level, recent float64
	isMeasured    bool
	// picks are the last two readings used. They are spaced, so that the rate does not matter.
	picks     [2]float64
	picked    uint8
	sincePick time.Duration
	// distances are the upper halves of float32s. That is exact enough, and they sort alike.
	distances []uint16
	// height is the greatest height above zero in this period.
	height float64
}

// wantsReading spaces the picks, once there are enough for a first guess.
func (n *noise) wantsReading(settle time.Duration) bool {
	return n.sincePick >= min(settle/4, pickSpacing) || (!n.isMeasured && len(n.distances) < 3)
}

func (n *noise) learn(value, height, step float64, isJittery bool) {
	before, middle := n.picks[0], n.picks[1]
	n.picks, n.sincePick = [2]float64{middle, value}, 0
	if n.picked < 2 {
		n.picked++
		return
	}
	if !n.isMeasured && len(n.distances) >= 5 && n.level > step && height > 4*loadDivisions*n.level {
		n.isMeasured = true // the first load has come, and is no part of the noise
	}
	n.height = max(n.height, height)
	into, outOf := math.Abs(middle-before), math.Abs(value-middle)
	if !isJittery && max(into, outOf) > 10*(min(into, outOf)+step) {
		return // the edge of a load
	}
	n.distances = append(n.distances, uint16(math.Float32bits(float32(math.Abs(middle-(before+value)/2)))>>16))
	if len(n.distances) < 3 || (n.isMeasured && len(n.distances) < noisePeriod) {
		return
	}
	slices.Sort(n.distances)
	scaled := func(index int) float64 { return 3 * float64(math.Float32frombits(uint32(n.distances[index])<<16)) }
	n.recent = scaled((len(n.distances) - 1) / 2)
	// A coarse converter repeats itself so often that the median may miss its flicker.
	flicker := scaled(len(n.distances) - 1)
	if isJittery && flicker > 30*n.recent && n.height < flicker && (!n.isMeasured || flicker < 4*n.level) {
		n.recent = flicker / 2
	}
	// The level falls quickly and rises slowly, and never because of a load.
	switch {
	case !n.isMeasured:
		n.level = n.recent
	case n.recent < n.level:
		n.level = min(n.level+(n.recent-n.level)/4, 4*max(n.recent, step))
	case n.height > max(loadDivisions*n.level, 3*n.recent):
	case n.level <= 4*step:
		n.level += (n.recent - n.level) / 10
	default:
		n.level += min(n.recent-n.level, n.level) / 10
	}
	if len(n.distances) >= noisePeriod {
		n.distances, n.height = n.distances[:0], 0
		n.isMeasured = true
	}
}

func (w *weigher) step(s *Settings) float64 {
	if !s.Step.IsZero() {
		return s.Step.Float()
	}
	return w.display.step
}

// measure works out the division and the least load, after the step or the noise may have changed.
func (w *weigher) measure(s *Settings) {
	step := w.step(s)
	w.division = max(step, w.noise.level) * margin
	switch {
	case !s.MinLoad.IsZero():
		w.least = s.MinLoad.Float() * margin
	case s.Rule == Conveyor:
		w.least = max(2*loadDivisions*step*margin, 2*w.noise.level)
	default:
		w.least = loadDivisions * w.division
	}
}

// band is how far a reading may stray from the mean of the present run.
func (w *weigher) band(s *Settings) float64 {
	switch {
	case !s.Band.IsZero():
		return s.Band.Float() * margin
	case w.run.isFlagged && !w.run.isRest:
		return loadDivisions * w.division
	case w.isLoaded && w.noise.level < w.display.step:
		// A scale that holds its zero exactly shows its noise only under load.
		return restDivisions * max(w.division, min(w.noise.recent, w.run.mean/1000))
	}
	return restDivisions * w.division
}
