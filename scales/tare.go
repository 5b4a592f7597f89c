package scales

import (
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// tareRefresh is how often the tare is asked for without cause, in case a change went unnoticed.
const tareRefresh = 5 * time.Second

// tareTracker keeps the tare of a scale whose weights do not tell it, but which can be asked. Such
// a scale's own tare key looks just like a load being taken off, so a weight that could be the work
// of that key puts the tare in doubt, and is held back until the scale has answered.
type tareTracker struct {
	inDoubt    bool
	known      bool
	value      message.Decimal
	unit       string
	asked      time.Time
	unanswered int
	// step is the smallest change seen, in the display's last place, or 0.
	step int64
	// steady is set if the last two weights differed by no more than noise.
	steady bool
	// presumed is what effect.presumedTare describes.
	presumed message.Decimal
}

func (t *tareTracker) canAsk(protocol *wire.Protocol) bool {
	return protocol.TareQuery.Send != "" && t.unanswered < queryTries
}

func (t *tareTracker) doubt(protocol *wire.Protocol) { t.inDoubt = t.inDoubt || t.canAsk(protocol) }

func (t *tareTracker) due(protocol *wire.Protocol, now time.Time) bool {
	return t.inDoubt || (t.canAsk(protocol) && now.Sub(t.asked) > tareRefresh)
}

// observe looks for the marks of a key: a jump to zero, a jump by just the tare, or a jump from
// rest with no motion.
func (t *tareTracker) observe(previous, frame *wire.Frame) {
	if previous.Kind != wire.Weight || !t.known {
		return
	}
	const largestStep, noiseSteps = 50, 5
	change := frame.Value.Sub(previous.Value)
	if size := change.Abs().Coef; size > 0 && size <= largestStep && (t.step == 0 || size < t.step) {
		t.step = size
	}
	noise := message.Decimal{Coef: noiseSteps * max(t.step, 1), Exp: frame.Value.Exp}
	small := func(amount message.Decimal) bool { return amount.Abs().Cmp(noise) < 0 }
	wasSteady := t.steady
	t.steady = small(change)
	switch {
	case frame.Mode != previous.Mode, frame.Unit != previous.Unit:
		t.inDoubt = true
	case t.steady, frame.Mode == wire.Gross, previous.Stability == message.Moving && frame.Stability == message.Moving:
	case small(frame.Value), small(change.Sub(t.value)), wasSteady && frame.Stability == message.Stable:
		t.inDoubt = true
	}
}

func (t *tareTracker) answered(answer *wire.Frame, now time.Time) {
	t.inDoubt, t.asked = false, now
	switch {
	case answer.HasTare:
		t.value, t.unit = answer.Tare, answer.Unit
		t.known, t.unanswered = true, 0
	case answer.Kind == wire.Busy:
	case t.known:
		// It has answered before, so this reply was lost: keep the tare, and soon ask again.
		t.unanswered++
		t.known = t.unanswered < queryTries
		t.asked = now.Add(-tareRefresh)
	case answer.Unknown:
		t.unanswered = queryTries
	default:
		t.unanswered++
	}
}

// apply gives a weight the tare, if that is known and in the same unit.
func (t *tareTracker) apply(protocol *wire.Protocol, frame *wire.Frame) {
	if protocol.TareQuery.Send != "" && frame.Kind == wire.Weight {
		frame.Tare, frame.HasTare = t.value, t.known && t.unit == frame.Unit
	}
}
