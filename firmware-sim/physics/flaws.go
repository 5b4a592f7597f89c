package physics

import (
	"math"
	"time"
)

// Flaws are what real load cells add to a signal. Sizes are in steps. They change neither the
// truth about a load nor the stable flag.
type Flaws struct {
	// Spikes is the chance that a reading is off by up to 5,000 steps either way, as when a
	// converter is read in mid-conversion.
	Spikes float64
	// Creep is how far the zero moves in a minute.
	Creep float64
	// Residue is what each load leaves behind. The scale is cleaned before every tenth. A silo has none.
	Residue float64
	// Vibration is the amplitude of a machine's shaking, at 23 Hz.
	Vibration float64
	// Ringing is how far the platform swings on, at 3 Hz, after each move. It halves every 200 ms.
	Ringing float64
}

const loadsBetweenCleaning = 10

// Offset is how far creep and residue have moved the zero while the load with that number is on.
func (s Scale) Offset(number int) float64 {
	load := s.Load(number)
	steps := s.Flaws.Creep * ((load.Start + load.End) / 2).Minutes()
	if load.Before.IsZero() {
		steps += s.Flaws.Residue * float64(number%loadsBetweenCleaning)
	}
	return steps * s.Step.Float()
}

// flaws is their sum at one moment. running is the time since the first cycle began.
func (s Scale) flaws(cycle *plan, elapsed, running time.Duration) float64 {
	f := s.Flaws
	if f == (Flaws{}) {
		return 0
	}
	steps := f.Creep*elapsed.Minutes() + f.Vibration*math.Sin(2*math.Pi*23*elapsed.Seconds())
	phase := float64(running%s.Cycle) / float64(s.Cycle)
	loads := int64(running/s.Cycle) % loadsBetweenCleaning
	if phase >= cycle.moves[cycle.count-1].start {
		loads++
	}
	if cycle.before == 0 {
		steps += f.Residue * float64(loads)
	}
	for _, m := range cycle.moves[:cycle.count] {
		since := (phase - m.start - m.ramp) * s.Cycle.Seconds()
		if since > 0 {
			steps += f.Ringing * math.Exp2(-since/0.2) * math.Sin(2*math.Pi*3*since)
		}
	}
	chance := mix(mix(s.Seed+1) ^ uint64(elapsed))
	if unit(chance) < f.Spikes {
		steps += 10000 * (unit(mix(chance)) - 0.5)
	}
	return steps
}
