// Package physics models what scales and sensors show. Every model is a pure function of its seed
// and of the time since it was switched on, and knows the truth behind its readings.
package physics

import (
	"math"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Scale is a platform with the loads that come and go on it, one in each cycle. Make one with
// Platform, Truck, Balance, Filling, Conveyor or Silo, and then change what you need.
type Scale struct {
	Seed uint64
	// Step is the display step. Loads are drawn in steps, so they grow and shrink with it.
	Step message.Decimal
	Unit string
	// Cycle is the time from one load to the next. Changing it speeds up or slows down every motion.
	Cycle time.Duration
	// Noise and Drift are the largest errors that each adds, in steps. With both 0, a settled scale
	// shows the load exactly.
	Noise, Drift float64
	// HasFlag says whether such a scale tells when it is stable.
	HasFlag bool
	// Flaws are off unless set.
	Flaws Flaws

	script func(dice) plan
}

// Reading is what a scale shows at one moment.
type Reading struct {
	// Net is the weight on the display: Gross less Tare.
	Net, Gross, Tare message.Decimal
	// Stable is the truth, whether or not the scale HasFlag.
	Stable bool
}

// Load is the truth about one cycle.
type Load struct {
	// Start is when the platform first moves, and End when it has come to rest for the last time.
	Start time.Duration `json:"start"`
	End   time.Duration `json:"end"`
	// Weight is the right answer. For a silo, it is the weight after the change.
	Weight message.Decimal `json:"weight"`
	// First and Highest are the first and the highest weight at which the load came to rest.
	First   message.Decimal `json:"first"`
	Highest message.Decimal `json:"highest"`
	// Before is the weight before Start: zero, except for a silo.
	Before message.Decimal `json:"before"`
}

// move is one change of the load. Its times are fractions of a cycle, and its weights are steps.
type move struct {
	// The load changes from start for the length of ramp, then swings for the length of settle.
	start, ramp, settle float64
	to                  int64
	// swing is how far the platform first overshoots.
	swing float64
}

func (m move) end() float64 { return m.start + m.ramp + m.settle }

// plan is one cycle. Its moves are in order, and do not overlap.
type plan struct {
	before, answer int64
	moves          [10]move
	count          int
}

func (p *plan) add(next move) {
	p.moves[p.count] = next
	p.count++
}

const (
	// atRest is the swing, in steps, below which the scale counts as stable.
	atRest = 0.25
	// swingsToSettle is how often the platform swings up and down before that.
	swingsToSettle = 4
	driftPeriod    = 10 * time.Minute
)

// at gives the weight on the platform at a fraction of the cycle.
func (p *plan) at(phase float64) (steps float64, stable bool) {
	level := float64(p.before)
	for _, m := range p.moves[:p.count] {
		since, target := phase-m.start, float64(m.to)
		switch {
		case since < 0:
			return level, true
		case since < m.ramp:
			return level + (target-level)*(1-math.Cos(math.Pi*since/m.ramp))/2, false
		case since < m.ramp+m.settle:
			settled := (since - m.ramp) / m.settle
			swing := math.Copysign(m.swing*math.Pow(atRest/m.swing, settled), target-level)
			return target + swing*math.Sin(2*math.Pi*swingsToSettle*settled), false
		}
		level = target
	}
	return level, true
}

// At gives the reading, with no tare, at a time since the scale was switched on.
func (s Scale) At(elapsed time.Duration) Reading {
	running := max(0, elapsed-s.leadIn())
	cycle := s.plan(int64(running / s.Cycle))
	steps, stable := cycle.at(float64(running%s.Cycle) / float64(s.Cycle))
	steps += s.Noise*noise(s.Seed, elapsed) + s.Drift*math.Sin(2*math.Pi*float64(elapsed)/float64(driftPeriod))
	steps += s.flaws(&cycle, elapsed, running)
	gross := s.weight(int64(math.Round(steps)))
	return Reading{Net: gross, Gross: gross, Tare: s.weight(0), Stable: stable}
}

// Tolerance is how far a stable reading can be from the true weight, without Flaws.
func (s Scale) Tolerance() message.Decimal { return s.weight(int64(math.Round(s.Noise + s.Drift))) }

// Load gives the truth about the load with that number, counted from 0.
func (s Scale) Load(number int) Load {
	cycle := s.plan(int64(number))
	moves := cycle.moves[:cycle.count]
	timeOf := func(phase float64) time.Duration {
		return s.leadIn() + time.Duration(number)*s.Cycle + time.Duration(phase*float64(s.Cycle))
	}
	var highest int64
	for _, m := range moves {
		highest = max(highest, m.to)
	}
	return Load{
		Start: timeOf(moves[0].start), End: timeOf(moves[len(moves)-1].end()),
		Weight: s.weight(cycle.answer), First: s.weight(moves[0].to), Highest: s.weight(highest), Before: s.weight(cycle.before),
	}
}

// Loads lists the loads that have ended by the given time.
func (s Scale) Loads(until time.Duration) []Load {
	var loads []Load
	for load := s.Load(0); load.End <= until; load = s.Load(len(loads)) {
		loads = append(loads, load)
	}
	return loads
}

// IdleAfter gives the first time, from elapsed on, that lies between two cycles. Playing until then
// leaves no load half seen.
func (s Scale) IdleAfter(elapsed time.Duration) time.Duration {
	cycles := (max(0, elapsed-s.leadIn()) + s.Cycle - 1) / s.Cycle
	return s.leadIn() + cycles*s.Cycle
}

// leadIn is an idle time before the first cycle. It keeps scales with different seeds out of step.
func (s Scale) leadIn() time.Duration {
	return time.Duration((0.1 + 0.4*unit(mix(s.Seed))) * float64(s.Cycle))
}

func (s Scale) plan(number int64) plan { return s.script(dice{seed: s.Seed, cycle: number}) }

func (s Scale) weight(steps int64) message.Decimal {
	return message.Decimal{Coef: steps * s.Step.Coef, Exp: s.Step.Exp}
}
