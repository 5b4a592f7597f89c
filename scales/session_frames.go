package scales

import (
	"cmp"

	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// take handles one frame from the decoder.
func (s *session) take(raw []byte, decoded wire.Frame) {
	s.frame = decoded
	frame := &s.frame
	if (frame.Kind == wire.Weight || frame.Kind == wire.Read) && !s.whole(frame) {
		*frame = wire.Damaged("may be cut: the first line, or one of another width")
		s.prompter.heard(wire.Weight, s.now)
	}
	s.scale.heard(raw, frame)
	asked := s.prompter.heard(frame.Kind, s.now)
	s.watchForUnreadable(raw, frame)
	if frame.Kind == wire.Invalid {
		return
	}
	if frame.Kind.Live() {
		s.takeLive(frame, asked)
	} else {
		s.takeReply(frame)
	}
	if s.listener != nil {
		s.listener(frame)
	}
}

// whole tells a weight from a cut one that still looks like a number. A print key sends each
// weight only once, so there a doubt must not cost a frame.
func (s *session) whole(frame *wire.Frame) bool {
	first := !s.sawWeight
	s.sawWeight = true
	mayBeTail := !s.quiet || s.now.Sub(s.opened) < firstListen
	if first && s.protocol.Headless && mayBeTail {
		return false
	}
	return s.quiet || s.widths.fits(frame.Width)
}

// watchForUnreadable reports a fault while a scale sends something else in place of its weights. That
// may be an overload in words that we do not know, so the weight before it must not stand.
func (s *session) watchForUnreadable(raw []byte, frame *wire.Frame) {
	switch {
	case frame.Kind.Live():
		s.unreadable.reset()
	case s.quiet, !s.identified:
	case frame.Kind != wire.Invalid && s.listener != nil:
	default:
		lasting := s.unreadable.add(raw, s.now)
		if lasting && s.now.Sub(s.lastLive) > 2*s.usual {
			s.scale.Report(unreadableLines(raw))
			s.passOn(&wire.Frame{Kind: wire.Fault})
		}
	}
}

func (s *session) takeReply(frame *wire.Frame) {
	s.serial, s.model = cmp.Or(frame.Serial, s.serial), cmp.Or(frame.Model, s.model)
	// A scale may name itself unasked when it is switched on.
	if frame.Serial != "" && s.identified {
		s.scale.Connect(s.serial, s.model)
		s.tare.doubt(s.protocol)
	}
}

func (s *session) takeLive(frame *wire.Frame, asked bool) {
	if !s.lastLive.IsZero() {
		gap := s.now.Sub(s.lastLive)
		// A scale that we kept busy has not paused.
		pause := s.now.Sub(latest(s.lastLive, s.exchangeEnded))
		if pause > swapGap+2*s.usual && !s.quiet && s.listener == nil {
			s.identified = false
		}
		s.printing = s.printing && gap < replyPatience
		if !s.usualKnown {
			s.usual, s.usualKnown = gap, true
		}
		s.usual += (min(gap, s.scale.silenceLimit(s.usual)) - s.usual) / 8
		// The quick polls of a command must not make a slowly polled scale look silent afterwards.
		s.usual = max(s.usual, s.scale.config.PollInterval)
	}
	s.lastLive = s.now
	if frame.Kind == wire.Weight {
		if s.protocol.UnitUnreliable && s.scale.config.Unit != "" {
			frame.Unit = ""
		}
		s.scale.fillUnit(frame)
		if !s.quiet {
			s.tare.observe(&s.shown, frame)
		}
		s.tare.apply(s.protocol, frame)
		s.shown = *frame
	}
	if s.quiet {
		s.takePrint(frame, asked || s.awaitsWeight)
	} else {
		s.passOn(frame)
	}
}

// takePrint handles a live frame of a device that is left to speak by itself.
func (s *session) takePrint(frame *wire.Frame, mayBeAnswer bool) {
	switch {
	case !s.isPrint(frame):
	case frame.Printed, frame.Kind == wire.Read:
		s.scale.deliver(frame)
	case mayBeAnswer:
	case s.mayBeStreaming && len(s.held) == maxHeld:
		s.scale.dropped(leftStream)
	case s.mayBeStreaming:
		s.held = append(s.held, *frame)
	default:
		s.scale.deliver(frame)
	}
}

// passOn delivers a live frame, or holds it while its scale or its tare is in doubt.
func (s *session) passOn(frame *wire.Frame) {
	if s.identified && !s.tare.inDoubt {
		s.scale.deliver(frame)
		return
	}
	s.held = append(s.held, *frame)
	if len(s.held) == maxHeld {
		s.release()
	}
}

// isPrint picks the one frame of a stream that marks a press of the print key.
func (s *session) isPrint(frame *wire.Frame) bool {
	if !s.protocol.MarksPrint {
		return true
	}
	was := s.printing
	s.printing = frame.Printed
	return frame.Printed && !was
}

// release delivers the held frames with what is now known.
func (s *session) release() {
	if len(s.held) > 0 {
		s.scale.Connect(s.serial, s.model)
	}
	for i := range s.held {
		s.tare.apply(s.protocol, &s.held[i])
		s.scale.deliver(&s.held[i])
	}
	s.held = s.held[:0]
}
