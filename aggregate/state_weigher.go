package aggregate

import (
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

// isBlank reports whether the device has shown no sign of being a scale.
func (w *weigher) isBlank() bool {
	return w.phase == scaleUnseen && !w.resolution.hasLast && !w.prints && w.taring == taring{}
}

func (w *weigher) move(c *compact.Codec) {
	r := &w.resolution
	isLoaded, isEmpty := w.phase == scaleLoaded, w.phase == scaleEmpty
	hasPlateau, hasRebound, hasPrelude := w.plateau.count > 0, w.reboundLeft > 0, w.prelude != nil
	hasTaring := w.taring != taring{}
	moveFlags(c, &isLoaded, &isEmpty, &hasPlateau, &hasRebound, &r.hasLast, &r.rising, &hasTaring,
		&w.isOverloaded, &w.hasLevel, &w.prints, &hasPrelude)
	moveName(c, &w.unit)
	moveSpans(c, &w.elapsed, &w.flaggedFor)
	moveDecimals(c, &r.divisor, &r.last)
	compact.Int(c, &r.largest)
	compact.Int(c, &r.least)
	compact.Uint(c, &r.changes)
	compact.Uint(c, &r.flickers)
	moveFloat32(c, &r.noise)
	if isEmpty {
		w.phase = scaleEmpty
	}
	if isLoaded {
		w.phase = scaleLoaded
		w.load.move(c)
	}
	if hasPlateau {
		w.plateau.move(c)
	}
	if hasRebound {
		moveSpans(c, &w.reboundLeft)
		moveFloat32(c, &w.reboundBelow)
	}
	if w.hasLevel {
		c.Decimal(&w.level)
	}
	if hasTaring {
		w.taring.move(c)
	}
	if hasPrelude {
		need(&w.prelude).move(c)
	}
}

func (p *plateau) move(c *compact.Codec) {
	moveFlags(c, &p.flagged, &p.hasHeld)
	compact.Uint(c, &p.count)
	moveSpans(c, &p.length, &p.steady)
	moveDecimals(c, &p.typical, &p.current, &p.held)
	moveFloat32(c, &p.offset)
}

func (l *load) move(c *compact.Codec) {
	hasMore := l.overloaded > 0 || l.bestLength > 0 || len(l.labels) > 0
	moveFlags(c, &l.hasPeak, &l.settled, &l.hasVouched, &l.hasTare, &l.inherited, &l.reported, &hasMore, &l.excusable)
	moveName(c, &l.unit)
	c.Decimal(&l.peak)
	if l.settled {
		moveDecimals(c, &l.best, &l.first, &l.last)
	}
	if l.hasVouched {
		c.Decimal(&l.vouched)
	}
	if l.hasTare {
		c.Decimal(&l.tare)
	}
	if hasMore {
		moveSpans(c, &l.overloaded, &l.bestLength)
		compact.List(c, &l.labels, moveLabel)
	}
}

func (t *taring) move(c *compact.Codec) {
	hasSuspect := t.suspect != nil
	moveFlags(c, &t.hasShown, &t.isAdjusting, &t.isSudden, &t.isNoticed, &t.hasGhost, &hasSuspect, &t.isHidden)
	moveDecimals(c, &t.shown, &t.commanded)
	moveSpans(c, &t.awaited, &t.announced)
	if t.isAdjusting {
		moveSpans(c, &t.adjustingFor)
		c.Decimal(&t.before)
	}
	if t.hasGhost {
		c.Decimal(&t.ghost)
	}
	if hasSuspect {
		need(&t.suspect).move(c)
	}
}
