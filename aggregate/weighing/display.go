package weighing

import (
	"math"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

const (
	// stepProof is how many readings shown in passing it takes to prove a coarse step.
	stepProof = 3
	// finestExp is the last place that any scale shows.
	finestExp = -9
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
