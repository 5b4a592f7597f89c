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
	// noisePeriod is how many readings give one measurement of the noise.
	noisePeriod = 15
)

// display infers the display step. It is the last digit shown until the readings prove a coarser
// one, since too coarse a step would hide small loads: 0, 50 and 100 alone say nothing of a step.
type display struct {
	step float64
	// grid is the greatest common divisor of the readings, at the finest place seen.
	grid    message.Decimal
	largest float64
	passing uint8
	// hasWavered is set once the reading has turned back by one step near zero.
	hasWavered bool
}

// withoutDust strips what a binary float added to a reading: 0.30000000000000004 becomes 0.3.
func withoutDust(value message.Decimal) message.Decimal {
	const finestExp, displayDigits, floatDigits = -9, 1e9, 1e7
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

// learn takes in a reading that differs from the last. turn is the size of the change if it was a
// quick reversal, and else 0.
func (d *display) learn(r *reading, turn float64, wasPassing bool) {
	if wasPassing && d.passing < stepProof {
		d.passing++
	}
	d.largest = max(d.largest, math.Abs(r.value))
	if d.grid.Coef == 1 && r.shown.Exp >= d.grid.Exp && d.step > 0 {
		return
	}
	// Adding a zero brings a number to the finer of the two places.
	value := withoutDust(r.shown).Abs().Add(message.Decimal{Exp: d.grid.Exp})
	d.grid = d.grid.Add(message.Decimal{Exp: value.Exp})
	for rest := value.Coef; rest != 0; {
		d.grid.Coef, rest = rest, d.grid.Coef%rest
	}
	digit := math.Pow10(int(d.grid.Exp))
	coarse := digit * float64(roundDivisor(d.grid.Coef))
	if turn > 0 && turn <= coarse*margin && math.Abs(r.value) <= 2*coarse*margin {
		d.hasWavered = true
	}
	d.step = digit
	if d.passing == stepProof && (d.hasWavered || d.largest >= 100*coarse) {
		d.step = coarse
	}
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
	distances []float32
	// height is the greatest height above zero in this period.
	height float64
}

func (n *noise) learn(value, height, step float64) {
	before, middle := n.picks[0], n.picks[1]
	if value == middle && math.Abs(value) > 1e6*step {
		return // with so many digits, this is the same conversion sent again
	}
	n.picks, n.sincePick = [2]float64{middle, value}, 0
	if n.picked < 2 {
		n.picked++
		return
	}
	n.height = max(n.height, height)
	into, outOf := math.Abs(middle-before), math.Abs(value-middle)
	if into > 20*(outOf+step) || outOf > 20*(into+step) {
		return // the edge of a load
	}
	n.distances = append(n.distances, float32(math.Abs(middle-(before+value)/2)))
	if n.isMeasured && len(n.distances) < noisePeriod {
		return
	}
	slices.Sort(n.distances)
	n.recent = 3 * float64(n.distances[(len(n.distances)-1)/2])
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
