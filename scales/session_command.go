package scales

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/port"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

const (
	// commandPatience is how long a command may take if its protocol names no other time.
	commandPatience = 5 * time.Second
	// refusalWindow is how long after a command the scale is asked nothing else, so that an error
	// that names no command must be meant for it.
	refusalWindow = 300 * time.Millisecond
	// deliveryPatience is how long a written command may sit in the kernel's queue.
	deliveryPatience = 500 * time.Millisecond
)

var errStale = errors.New("the command went stale")

func (s *session) runCommand(ctx context.Context) error {
	if err := s.keepGap(ctx); err != nil {
		return err
	}
	r := s.scale.pending.Swap(nil)
	if r == nil {
		return nil
	}
	result, err := s.carryOut(ctx, r)
	r.result <- result
	s.exchangeEnded, s.awaitsWeight = s.now, false
	// A scale that was busy with a command has not been silent.
	if result.Status != message.StatusUnknown {
		s.lastLive = latest(s.lastLive, s.lastByte)
	}
	return err
}

func (s *session) action(r *request) (wire.Action, error) {
	if r.kind == message.CommandPresetTare && s.protocol.Preset != nil {
		preset, err := r.presetFor(s.shown, s.scale.unit, s.protocol.PresetInAnyUnit)
		if err != nil {
			return wire.Action{}, err
		}
		return s.protocol.Preset(preset)
	}
	if action, ok := s.protocol.Commands[r.kind]; ok {
		return action, nil
	}
	return wire.Action{}, lacks(&s.scale.config, r.kind)
}

// carryOut gives a result even when the port fails.
func (s *session) carryOut(ctx context.Context, r *request) (message.CommandResult, error) {
	if r.stale() {
		return message.Expired("the scale was not ready in time"), nil
	}
	if r.kind == message.CommandReadWeight && !s.protocol.Quiet {
		return s.readWeight(ctx, r)
	}
	action, err := s.action(r)
	if err != nil {
		return message.Rejected(err.Error()), nil
	}
	s.awaitsWeight = action.Proof != wire.ByReply || action.Reply == ""
	a := &attempt{
		action: action,
		effect: effect{kind: r.kind, preset: r.preset.Tare, before: s.shown, presumedTare: s.tare.presumed},
	}
	err = s.send(ctx, r, a)
	if err == nil {
		err = s.watch(ctx, r, a)
	}
	switch {
	case a.result.Status == message.StatusDone && err == nil:
		return s.conclude(ctx, a)
	case a.unknownToScale && err == nil:
		// The refusal may have shown which dialect the scale speaks. Nothing has run, so it is safe to try that.
		if other, lacking := s.action(r); lacking == nil && other.Send != action.Send {
			return s.carryOut(ctx, r)
		}
	case a.result.Status != "":
	case a.written == 0:
		a.result = message.Expired("never sent: " + err.Error())
	case err != nil:
		a.result = message.Unknown("sent, but then " + err.Error())
	default:
		a.result = message.Unknown("sent, but the scale neither answered nor showed the effect")
	}
	if errors.Is(err, errStale) {
		err = nil
	}
	return a.result, err
}

// attempt is one command in flight.
type attempt struct {
	action  wire.Action
	effect  effect
	written int
	// heard is set by the first frame after the command, and polled once weights have been asked for again.
	heard, polled bool
	// patient is set while an effect that was there already may still be followed by a refusal.
	patient bool

	result         message.CommandResult
	unknownToScale bool
}

func (s *session) send(ctx context.Context, r *request, a *attempt) error {
	for _, key := range a.action.Keys {
		if err := s.sendPart(ctx, r, a, key); err != nil {
			return err
		}
		err := s.await(ctx, refusalWindow, func(frame *wire.Frame) bool {
			if frame.Kind == wire.Refused {
				a.result = refusedBy(frame)
			}
			return !frame.Kind.Live()
		})
		if err != nil || a.result.Status != "" {
			return err
		}
	}
	return s.sendPart(ctx, r, a, a.action.Send)
}

func (s *session) sendPart(ctx context.Context, r *request, a *attempt, text string) error {
	if err := s.keepGap(ctx); err != nil {
		return err
	}
	// Some scales answer by repeating the command, so it is dropped only on a line known to echo.
	if a.action.Proof != wire.ByEither || a.action.Reply == "" || s.decoder.Echoed() {
		s.decoder.IgnoreEcho(text)
	}
	if r.stale() {
		return errStale
	}
	count, err := s.write(text)
	a.written += count
	s.prompter.interrupted()
	return err
}

// watch reads until the command has a result or its time is up.
func (s *session) watch(ctx context.Context, r *request, a *attempt) error {
	s.listener = func(frame *wire.Frame) {
		seen := *frame
		// A tare that we asked for earlier says nothing about this command.
		if s.protocol.TareQuery.Send != "" && seen.Kind == wire.Weight {
			seen.HasTare = false
		}
		a.judge(&seen)
		if a.result.Status == message.StatusDone && !s.quiet {
			s.tare.doubt(s.protocol)
		}
	}
	defer func() { s.listener = nil }()
	sent := s.lastSent
	deadline := sent.Add(commandPatience + s.protocol.Gap)
	a.patient = a.effect.shownBy(&a.effect.before)
	for a.result.Status == "" && s.now.Before(deadline) {
		// Closing the port is the only way to take back bytes that would arrive after the expiry.
		if r.stale() && s.now.Sub(sent) > deliveryPatience && s.port.Backlogged() {
			return port.ErrStuck
		}
		if s.shown.Stability == message.Moving && s.now.Sub(sent) < a.action.Patience {
			deadline = s.now.Add(commandPatience)
		}
		next := s.now.Add(defaultPollInterval)
		if a.mayPoll(s.now.Sub(sent)) {
			a.patient = false
			due, err := s.promptSoon()
			if err != nil {
				return err
			}
			a.polled, next = s.lastSent.After(sent), earliest(next, due)
		}
		if err := s.pump(ctx, next); err != nil {
			return err
		}
	}
	if a.result.Status == "" && s.port.Backlogged() && s.now.Sub(s.lastByte) > deliveryPatience {
		return port.ErrStuck
	}
	return nil
}

// mayPoll reports whether the scale has had its time to answer the command itself.
func (a *attempt) mayPoll(sinceSent time.Duration) bool {
	answers := a.action.Proof == wire.ByStatus || (a.action.Proof == wire.ByEither && a.action.Reply != "")
	switch {
	case a.action.Proof == wire.ByReply:
		return false
	case answers && !a.heard:
		return sinceSent >= provenPatience
	}
	return sinceSent >= refusalWindow
}

// promptSoon is prompt at no less than the default rate, however slowly the scale is otherwise polled.
func (s *session) promptSoon() (time.Time, error) {
	if s.now.Sub(latest(s.lastSent, s.lastLive)) >= defaultPollInterval && !s.prompter.awaiting(s.now) {
		s.prompter.hurry()
	}
	return s.prompt()
}

// judge decides what a frame means for the command.
func (a *attempt) judge(frame *wire.Frame) {
	a.heard = true
	proof := a.action.Proof
	named := frame.Reply != "" && frame.Reply == a.action.Reply
	switch {
	case a.result.Status != "":
	case frame.Kind == wire.Refused, frame.Kind == wire.Busy:
		// Once polls are out again, "unknown" and "busy" may be meant for them.
		onlyForCommands := frame.Kind == wire.Refused && !frame.Unknown
		unnamed := frame.Reply == "" && (!a.polled || onlyForCommands)
		if named || unnamed {
			a.result, a.unknownToScale = refusedBy(frame), frame.Unknown
		} else if frame.Mode != "" && a.effect.shownBy(frame) {
			a.result = done(a.effect.reading(frame))
		}
	case frame.Kind == wire.Fault && named:
		a.result = refusedBy(frame)
	case frame.Kind == wire.Ack && !frame.Started && frame.Reply == a.action.Reply && (proof == wire.ByReply || proof == wire.ByEither):
		a.result = done(a.effect.reading(frame))
	case proof == wire.ByReply:
	case a.effect.shownBy(frame):
		if !a.patient {
			a.result = done(a.effect.reading(frame))
		}
	case proof == wire.ByStatus && !a.polled && frame.Kind.Live() && frame.Kind != wire.Weight:
		a.result = message.Rejected("the scale refused: the load is moving or out of range")
	}
}

// conclude learns the new tare, before any weight that has it is passed on.
func (s *session) conclude(ctx context.Context, a *attempt) (message.CommandResult, error) {
	s.tare.presumed = a.effect.tareAfter()
	if s.quiet || !s.tare.canAsk(s.protocol) || s.prompter.awaiting(s.now) {
		return a.result, nil
	}
	err := s.askTare(ctx)
	if s.tare.known && s.tare.unanswered == 0 {
		reading := cmp.Or(a.result.Reading, &message.Reading{})
		reading.Tare, reading.Unit = new(s.tare.value), s.tare.unit
		if reading.Net != nil {
			reading.Gross = new(reading.Net.Add(s.tare.value))
		}
		a.result.Reading = reading
	}
	return a.result, err
}

// readWeight gives the next reading. It waits out a scale that withholds its weight while the load moves.
func (s *session) readWeight(ctx context.Context, r *request) (message.CommandResult, error) {
	var answer wire.Frame
	s.listener = func(frame *wire.Frame) {
		if frame.Kind.Live() && (answer.Kind == wire.Invalid || answer.Kind == wire.NoWeight) {
			answer = *frame
		}
	}
	defer func() { s.listener = nil }()
	s.awaitsWeight = true
	s.prompter.hurry()
	var err error
	for deadline := s.now.Add(commandPatience); err == nil && s.now.Before(deadline); {
		next := s.now.Add(defaultPollInterval)
		if !r.stale() {
			_, err = s.promptSoon()
			if err != nil {
				break
			}
		}
		err = s.pump(ctx, next)
		if answer.Kind != wire.Invalid && answer.Kind != wire.NoWeight {
			if s.tare.inDoubt {
				answer.HasTare = false
			}
			return done(readingOf(&answer)), err
		}
	}
	if answer.Kind == wire.NoWeight {
		return message.Rejected("the scale gives no weight: " + cmp.Or(answer.Text, "it is busy, or the load is moving")), err
	}
	return message.Unknown("the scale did not answer"), err
}
