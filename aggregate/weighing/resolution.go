package weighing

import "github.com/weighbridge-io/weighbridge/bridge/message"

// resolution is how small a change the scale can show, and what follows from that.
type resolution struct {
	display display
	noise   noise
	// division is the step or the noise, whichever is larger, and minLoad the height at which a
	// load begins. measure works both out.
	division, minLoad float64
}

func (r *resolution) step(s *Settings) float64 {
	if !s.Step.IsZero() {
		return s.Step.Float()
	}
	return r.display.step
}

// measure works out the division and the least load, after the step or the noise may have changed.
func (r *resolution) measure(s *Settings) {
	step := r.step(s)
	r.division = max(step, r.noise.level) * margin
	switch {
	case !s.MinLoad.IsZero():
		r.minLoad = s.MinLoad.Float() * margin
	case s.Rule == Conveyor:
		r.minLoad = max(2*loadDivisions*step*margin, 2*r.noise.level)
	default:
		r.minLoad = loadDivisions * r.division
	}
}

// rounded gives a computed weight to the scale's last place, and to seven digits at most. It is
// nil for a value that overflowed.
func (r *resolution) rounded(value float64) *message.Decimal {
	exact, err := message.DecimalFromFloat(value, 32)
	if err != nil {
		return nil
	}
	place := r.display.grid.Exp
	if place > -7 {
		exact = exact.Add(message.Decimal{Exp: place})
	}
	return new(exact.Round(place))
}
