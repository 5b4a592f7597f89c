package scales

import (
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// effect recognises in a scale's readings that a command was carried out.
type effect struct {
	kind   message.Type
	preset message.Decimal
	// before is the last weight ahead of the command.
	before wire.Frame
	// presumedTare is the tare that we last set, for a scale that does not tell. Its keys may have
	// changed it since, so it helps to recognise an effect but is never reported.
	presumedTare message.Decimal
}

// near allows for rounding to a display step of up to five in the last place.
func near(shown, expected message.Decimal) bool {
	return shown.Sub(expected).Abs().Cmp(message.Decimal{Coef: 5, Exp: shown.Exp}) < 0
}

func (e *effect) grossBefore() message.Decimal {
	if tare, known := tareOf(&e.before); known {
		return e.before.Value.Add(tare)
	}
	return e.before.Value.Add(e.presumedTare)
}

func (e *effect) shownBy(frame *wire.Frame) bool {
	atRest := frame.Kind == wire.Weight && frame.Stability != message.Moving
	hadWeight := e.before.Kind == wire.Weight
	turnedNet := e.before.Mode == wire.Gross && frame.Mode == wire.Net
	switch e.kind {
	case message.CommandZero:
		return atRest && frame.Value.IsZero() && !turnedNet
	case message.CommandTare:
		// A gross zero is a load taken off, unless there was none to begin with.
		wasEmpty := hadWeight && e.before.Value.IsZero()
		zeroed := atRest && frame.Value.IsZero() && (frame.Mode != wire.Gross || wasEmpty)
		return zeroed || (frame.Kind == wire.Weight && turnedNet)
	case message.CommandClearTare:
		if frame.Mode != "" {
			return frame.Mode == wire.Gross
		}
		return atRest && hadWeight && !e.presumedTare.IsZero() && near(frame.Value, e.grossBefore())
	case message.CommandPresetTare:
		if tare, known := tareOf(frame); known {
			return near(tare, e.preset) && tare.IsZero() == e.preset.IsZero()
		}
		if frame.Kind != wire.Weight {
			return turnedNet
		}
		moved := !near(e.grossBefore().Sub(e.before.Value), e.preset) || e.presumedTare.Cmp(e.preset) != 0
		return hadWeight && near(frame.Value, e.grossBefore().Sub(e.preset)) &&
			(!moved || turnedNet || frame.Value.Cmp(e.before.Value) != 0)
	}
	return false
}

// reading describes the scale after the command, from the frame that proved it.
func (e *effect) reading(proof *wire.Frame) *message.Reading {
	reading := readingOf(proof)
	if reading.Unit == "" {
		reading.Unit = e.before.Unit
	}
	switch {
	case reading.Tare != nil:
	case proof.HasTare:
		reading.Tare = new(proof.Tare)
	case e.kind == message.CommandClearTare:
		reading.Tare = &message.Decimal{Exp: e.before.Value.Exp}
	case e.kind == message.CommandPresetTare:
		reading.Tare = new(e.preset)
	case e.kind == message.CommandTare && e.before.Stability == message.Stable:
		if _, known := tareOf(&e.before); known {
			reading.Tare = new(e.grossBefore())
		}
	}
	if *reading == (message.Reading{Unit: reading.Unit}) {
		return nil
	}
	return reading
}

// tareAfter is the presumedTare for the next command.
func (e *effect) tareAfter() message.Decimal {
	switch e.kind {
	case message.CommandTare:
		return e.grossBefore()
	case message.CommandPresetTare:
		return e.preset
	}
	return message.Decimal{}
}
