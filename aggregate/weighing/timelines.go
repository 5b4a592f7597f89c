package weighing

// sibling is a weigher for another timeline of the same scale.
func (w *weigher) sibling() weigher {
	return weigher{
		unit: w.unit, silo: w.silo, isAtSeam: true, lastRest: w.zero.level, health: w.health,
		resolution: resolution{display: w.display, noise: noise{level: w.noise.level, isMeasured: w.noise.isMeasured}},
		zero:       zero{level: w.zero.level, isKnown: w.zero.isKnown, isResidue: true},
	}
}

// PresentArrived says that the samples so far were a replay, which goes on as the past.
func (s *Scale) PresentArrived() {
	s.past = new(s.present)
	s.present = s.past.sibling()
}

// PastBecamePresent says that the late samples came from a clock that was set back. If they end
// in the present's own last two readings, they were only sent again.
func (s *Scale) PastBecamePresent(c Call) {
	if s.past == nil {
		return
	}
	past, present := &s.past.input, &s.present.input
	isSame := past.time == present.time && past.last.value == present.last.value && past.before.value == present.before.value
	if isSame {
		s.PastCaughtUp()
		return
	}
	s.past.continueFrom(&s.present, &c)
	s.past.adjustment = s.present.adjustment
	s.present, s.past = *s.past, nil
}

// PastCaughtUp says that the late samples have run into the present, which has seen the same loads.
func (s *Scale) PastCaughtUp() {
	s.past, s.present.joined = nil, nil
	s.present.load.isJoined, s.present.isAtSeam = false, false
}

// EndPast ends a run of late samples. A load that it left open goes on into the present.
func (s *Scale) EndPast(c Call) {
	if s.past != nil {
		c.isLate = true
		s.present.continueFrom(s.past, &c)
		s.past = nil
	}
}

// continueFrom joins this timeline to the end of an earlier one. A load across the seam is reported
// once: from the readings of both its parts, or from the part that has the rest which the rule asks for.
func (w *weigher) continueFrom(earlier *weigher, c *Call) {
	w.measure(c.Settings)
	earlier.measure(c.Settings)
	earlier.interrupt(0, c)
	before, after := &earlier.load, w.joined
	if w.isLoaded && w.load.isJoined {
		after = &w.load
	}
	isOpen := earlier.isLoaded && !before.isJoined
	w.joined, w.isAtSeam = nil, false
	if after == nil {
		if isOpen {
			earlier.conclude(before, c)
		}
		return
	}
	isBetter := !after.hasRested || c.Settings.Rule == First || (c.Settings.Rule != Last && before.top > after.top)
	if isOpen && c.Settings.isDynamic() {
		before.extend(after)
	}
	if isOpen && (c.Settings.isDynamic() || (before.hasRested && isBetter)) {
		before.noteLabels(after.labels)
		before.seen = after.seen
		*after = *before
	}
	after.isJoined = false
	if after != &w.load {
		w.conclude(after, c)
	}
}
