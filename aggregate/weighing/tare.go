package weighing

import (
	"math"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

const (
	// maxAdjusting ends an adjustment whose outcome never came, as after a crash in mid-command.
	maxAdjusting = time.Minute
	// tareEcho is how far apart a tare's confirmation and its showing in the samples may be.
	tareEcho = 5 * time.Second
)

// shownTare is the tare according to the samples.
type shownTare struct {
	value   message.Decimal
	isKnown bool
	// isHidden is set while the scale says that it shows a net weight, but not what the tare is.
	isHidden bool
}

// event reports this tare.
func (t *shownTare) event(unit string) message.ScaleTared {
	if !t.isKnown {
		return message.ScaleTared{}
	}
	return message.ScaleTared{Tare: new(t.value), Unit: unit}
}

// adjustment keeps what a tare or zero does to the readings from being taken for a load.
type adjustment struct {
	isUnderWay bool
	length     time.Duration
	// before is the reading from before it. For staleFor, that reading is not believed.
	before   float64
	staleFor time.Duration
	// suspect is a load that ended while it was under way, perhaps because of it.
	suspect   *load
	wasSudden bool
	// isNoticed is set when the samples showed a new tare while it was under way.
	isNoticed bool
	// awaited is how much longer a confirmed tare may take to show in the samples, and announced
	// how much longer one that they showed may take to be confirmed.
	awaited, announced time.Duration
	// tare is the last one set, if known. isFilling is set while the container that it took off is on.
	tare      float64
	isFilling bool
}

// isStale reports whether a reading is still the one from before a confirmed tare.
func (a *adjustment) isStale(value, division float64) bool {
	return a.staleFor > 0 && math.Abs(value-a.before) <= restDivisions*division
}

// Adjusting says that a tare or zero command is about to be sent. Until Tared, Zeroed or
// AdjustmentFailed, a load that ends is held back, since its drop may be the command's doing.
func (s *Scale) Adjusting() {
	a := &s.present.adjustment
	a.isUnderWay, a.length = true, 0
	a.before = s.present.input.last.value
}

// Tared reports that a tare was set, preset or cleared. A cleared tare should be given as 0.
func (s *Scale) Tared(event message.ScaleTared, c Call) {
	w, a := &s.present, &s.present.adjustment
	isShown := w.tare.isKnown && event.Tare != nil && event.Tare.Cmp(w.tare.value) == 0
	isEcho := !a.isUnderWay && event.Command == "" && a.announced > 0
	if isEcho && (isShown || w.tare.isHidden || event.Tare == nil) {
		a.announced = 0
		return
	}
	switch {
	case !a.isNoticed:
		w.confirmTare(event.Tare, &c)
		if (w.tare.isKnown || w.tare.isHidden) && !isShown {
			a.awaited = tareEcho
		}
	case event.Tare == nil:
		shown := w.tare.event(w.unit)
		event.Tare, event.Unit = shown.Tare, shown.Unit
	}
	a.isUnderWay, a.isNoticed = false, false
	c.reportNow(event)
}

// Zeroed reports that the scale was set to zero, and discards the load so far.
func (s *Scale) Zeroed(event message.ScaleZeroed, c Call) {
	w, a := &s.present, &s.present.adjustment
	a.isFilling = false
	w.confirmTare(nil, &c)
	if w.tare.isHidden || !w.tare.value.IsZero() {
		a.awaited = tareEcho // many scales clear their tare with it
	}
	*a = adjustment{before: a.before, staleFor: a.staleFor, awaited: a.awaited}
	c.reportNow(event)
}

// AdjustmentFailed says that the command was refused or got no answer. A load held back is
// reported after all, unless it vanished the way a tared one does.
func (s *Scale) AdjustmentFailed(c Call) { s.present.failAdjustment(&c) }

func (w *weigher) failAdjustment(c *Call) {
	w.measure(c.Settings)
	w.release(&w.input.last, 0, c)
	w.releaseSuspect(c)
	if w.adjustment.isNoticed {
		c.reportNow(w.tare.event(w.unit))
	}
	w.adjustment.isUnderWay, w.adjustment.isNoticed = false, false
}

func (w *weigher) releaseSuspect(c *Call) {
	a := &w.adjustment
	if a.suspect != nil && !a.wasSudden {
		w.conclude(a.suspect, c)
	}
	a.suspect = nil
}

// confirmTare applies a tare that the readings may not show yet. nil stands for all that is on.
func (w *weigher) confirmTare(tare *message.Decimal, c *Call) {
	a, last := &w.adjustment, w.input.last.value
	if !a.isUnderWay {
		a.before = last
	}
	a.isUnderWay = true
	w.measure(c.Settings)
	w.interrupt(0, c)
	raised := a.before
	if tare != nil {
		raised = tare.Float() - a.tare
	}
	hasShown := math.Abs(last-a.before) > loadDivisions*w.division
	if hasShown {
		raised = a.before - last
	}
	w.restartAfterTare(raised, a.before-raised, c)
	if !hasShown && math.Abs(raised) > restDivisions*w.division {
		a.staleFor = tareEcho
	}
	if tare != nil {
		a.tare = tare.Float()
	}
}

// restartAfterTare starts afresh. The tare has risen by raised, and the scale now reads shows.
func (w *weigher) restartAfterTare(raised, shows float64, c *Call) {
	a, l := &w.adjustment, w.adjustment.suspect
	if w.isLoaded {
		l = &w.load
	}
	isToZero := math.Abs(shows) <= w.minLoad
	wasLoaded := shows+raised > w.minLoad
	// What was filled into a tared container is a weighing. The container itself is none.
	isDone := a.isFilling && (isToZero || raised < 0)
	if l != nil && l.hasRested && isDone {
		w.conclude(l, c)
	}
	w.zero = zero{isKnown: true, isResidue: true}
	if raised < 0 && (isDone || !wasLoaded) {
		w.zero.level = shows // the container shows again
	}
	a.tare += raised
	a.isFilling, a.suspect = raised > 0 && isToZero, nil
	w.isLoaded, w.silo = false, silo{}
	w.lastRest = 0
}

// followAdjustment lets the time since the last sample pass.
func (w *weigher) followAdjustment(c *Call) {
	a := &w.adjustment
	a.awaited, a.announced = max(a.awaited-w.elapsed, 0), max(a.announced-w.elapsed, 0)
	a.staleFor = max(a.staleFor-w.elapsed, 0)
	a.isFilling = a.isFilling && w.lastRest >= -w.minLoad
	if a.isUnderWay {
		a.length += w.elapsed
		if a.length > maxAdjusting {
			w.failAdjustment(c)
		}
	}
}

// followTare notices a change of the tare that the samples show.
func (w *weigher) followTare(sample *message.Sample, r *reading, c *Call) {
	tare, gross := sample.Find(message.ChannelTare), sample.Find(message.ChannelGross)
	old, next := w.tare, shownTare{isKnown: true}
	var tolerance float64
	switch {
	case tare != nil && !tare.Missing:
		next.value = tare.Value
	case gross != nil && !gross.Missing:
		// Gross and net are rounded apart, so their difference can flicker by a step.
		next.value, tolerance = withoutDust(gross.Value.Sub(r.shown)), 1.5*w.step(c.Settings)
	case tare != nil && gross != nil:
		next = shownTare{isHidden: true}
	default:
		return
	}
	if next == old {
		return
	}
	raised := next.value.Sub(old.value).Float()
	switch {
	case old.isKnown && next.isKnown && math.Abs(raised) <= tolerance:
	case old.isKnown && next.isKnown:
		w.changeTare(next, raised, r, c)
	case old.isKnown && old.value.IsZero(), old.isHidden && next.value.IsZero():
		w.changeTare(next, w.input.last.value-r.value, r, c)
	default:
		w.tare = next
	}
}

func (w *weigher) changeTare(next shownTare, raised float64, r *reading, c *Call) {
	a, shows := &w.adjustment, r.value
	w.interrupt(w.elapsed, c)
	switch {
	case a.awaited > 0:
	case raised < 0 && shows <= w.minLoad && !a.isUnderWay:
		// The scale cleared its tare by itself as the load came off, which is a real weighing.
		a.isFilling, w.silo = false, silo{}
	case raised < 0 && shows+raised > w.minLoad && !w.isLoaded:
		// The next item came with a tare of its own.
	default:
		w.restartAfterTare(raised, shows, c)
	}
	w.tare, a.tare = next, next.value.Float()
	switch {
	case a.isUnderWay:
		a.isNoticed = true
	case a.awaited > 0:
		a.awaited, a.staleFor = 0, 0
	default:
		a.announced = tareEcho
		c.reportNow(w.tare.event(w.unit))
	}
	w.input.last = *r // the glitch filter must not bring back the old weight
}
