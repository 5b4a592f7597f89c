package scales

import (
	"context"
	"time"

	"github.com/weighbridge-io/weighbridge/scales/port"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

const (
	// replyPatience is how long a request for a weight may go unanswered.
	replyPatience = time.Second
	// secondFramePatience is how long the port stays open to learn the interval of a slow stream.
	secondFramePatience = 2 * time.Minute
	// firstListen lets a scale that streams by itself be heard before it is asked anything, and
	// lets a device server get rid of replies meant for an earlier connection.
	firstListen = 300 * time.Millisecond
	// endingPause ends a frame that may lack a check byte or a terminator.
	endingPause = 200 * time.Millisecond
	// fastStream is the interval between frames below which a port is read on the shared beat.
	fastStream = 30 * time.Millisecond
	// swapGap is a pause long enough for the cable to have been moved to another scale.
	swapGap = 2 * time.Second
	maxHeld = 512
)

// session is one connection to a scale that is not a Modbus unit. It keeps one request in flight.
type session struct {
	port     *port.Port
	scale    *scale
	protocol *wire.Protocol
	decoder  *wire.Decoder
	buffer   [1024]byte
	// quiet is set if the device is left to speak by itself.
	quiet bool

	// now is when the last read returned.
	now, opened time.Time
	// lastByte, lastLive and lastSent are when each last happened; usual is the typical time
	// between live frames.
	lastByte, lastLive, lastSent time.Time
	usual                        time.Duration
	usualKnown                   bool
	// exchangeEnded is when the last command or query stopped holding back our requests for weights.
	exchangeEnded time.Time

	prompter   prompter
	tare       tareTracker
	widths     widthCheck
	unreadable unreadableRun
	// listener, if set, sees each good frame; a request is then waiting for its answer.
	listener func(*wire.Frame)
	// awaitsWeight is set during a command whose answer may be a weight.
	awaitsWeight bool
	// frame is the one being handled, and shown the last weight.
	frame, shown wire.Frame

	sawWeight bool
	printing  bool
	// mayBeStreaming is set until a quiet scale has shown that no stream of ours is left running.
	mayBeStreaming bool

	// identified is false while it is not known which scale is speaking.
	identified    bool
	serial, model string
	// identifyAgain is when to repeat a question that got no answer, or zero.
	identifyAgain time.Time
	identifyTries int
	// held keeps live frames while their scale, their tare or their being prints is in doubt.
	held []wire.Frame
}

func newSession(open *port.Port, sc *scale, protocol *wire.Protocol) *session {
	now := time.Now()
	s := &session{port: open, scale: sc, protocol: protocol, now: now, opened: now, usual: sc.config.pollInterval()}
	s.quiet = sc.config.isQuiet()
	s.mayBeStreaming = s.quiet && protocol.StopStream != ""
	// The last connection may have written just now.
	s.lastSent = now
	s.decoder = wire.NewDecoder(protocol, s.take)
	s.prompter = newPrompter(protocol, &sc.config, now)
	return s
}

func (s *session) run(ctx context.Context) error {
	if s.quiet {
		s.identified = true
		s.scale.Connect("", "")
	}
	// What is still held when the port fails was really measured.
	defer s.release()
	var err error
	for err == nil {
		err = s.step(ctx)
	}
	if ctx.Err() != nil {
		s.leave(ctx)
	}
	return err
}

// step does the most urgent thing there is to do.
func (s *session) step(ctx context.Context) error {
	if !s.prompter.awaiting(s.now) {
		switch {
		case s.mayBeStreaming && len(s.held) > 0:
			return s.checkForStream(ctx)
		case !s.identified && len(s.held) > 0:
			return s.identify(ctx)
		case s.identified && !s.quiet && s.tare.due(s.protocol, s.now) && s.responsive():
			return s.askTare(ctx)
		case s.scale.pending.Load() != nil && s.readyForCommand():
			return s.runCommand(ctx)
		case !s.identifyAgain.IsZero() && s.now.After(s.identifyAgain) && s.responsive():
			return s.askIdentity(ctx)
		}
	}
	if s.quiet {
		return s.pump(ctx, s.now.Add(time.Second))
	}
	giveUp := latest(s.lastLive, s.opened).Add(s.scale.silenceLimit(s.usual))
	giveUp = latest(giveUp, s.exchangeEnded.Add(2*replyPatience+s.protocol.Gap))
	if !s.now.Before(giveUp) {
		if err := s.fellSilent(); err != nil {
			return err
		}
		giveUp = s.now.Add(time.Second)
	}
	next, err := s.prompt()
	if err != nil {
		return err
	}
	return s.pump(ctx, earliest(next, giveUp))
}

// fellSilent gives an error if the port should be opened afresh.
func (s *session) fellSilent() error {
	cause := errSilent
	// A frame that was cut when the scale fell silent does not count.
	if s.lastByte.After(s.lastLive.Add(replyPatience)) {
		cause = errUnreadable
	}
	if !s.sawWeight || s.usualKnown || s.now.Sub(s.opened) >= secondFramePatience {
		return cause
	}
	s.scale.lost(cause)
	s.identified = false
	return nil
}

// responsive reports whether the scale spoke about as lately as it usually does.
func (s *session) responsive() bool { return s.now.Sub(s.lastLive) < replyPatience+2*s.usual }

// readyForCommand keeps a command from being sent into a dead line, where its fate would be unknown.
func (s *session) readyForCommand() bool {
	return s.quiet || (s.identified && s.responsive())
}

// prompt asks for weights if that is due, and says when to look again.
func (s *session) prompt() (next time.Time, err error) {
	text, next := s.prompter.next(s.now, s.lastSent, s.lastLive)
	if text == "" {
		return next, nil
	}
	s.decoder.IgnoreEcho(text)
	_, err = s.write(text)
	return next, err
}

func (s *session) write(text string) (int, error) {
	s.lastSent = time.Now()
	return s.port.Write([]byte(text))
}

// streamsFast reports whether frames come quickly and unasked, with no answer being waited for.
func (s *session) streamsFast() bool {
	return s.usual < fastStream && s.scale.config.PollInterval == 0 && s.now.Sub(s.lastLive) < replyPatience &&
		s.listener == nil && !s.prompter.awaiting(s.now)
}

// pump reads once, and handles the frames that come of it.
func (s *session) pump(ctx context.Context, until time.Time) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var count int
	var err error
	if s.streamsFast() {
		count, err = s.port.ReadOnBeat(s.buffer[:])
	} else {
		if s.decoder.AwaitsPause() {
			until = earliest(until, s.lastByte.Add(endingPause))
		}
		count, err = s.port.Read(s.buffer[:], until)
	}
	s.now = time.Now()
	if count == 0 && s.decoder.AwaitsPause() && s.now.Sub(s.lastByte) >= endingPause {
		s.decoder.Flush()
	}
	// A few reads more catch up after a stall, and a flood still leaves time for the rest.
	for reads := 1; count > 0; reads++ {
		s.lastByte = s.now
		s.decoder.Feed(s.buffer[:count])
		if count < len(s.buffer) || reads == 8 {
			break
		}
		count, err = s.port.ReadNow(s.buffer[:])
	}
	return err
}

// await reads until the listener is satisfied or the time is up.
func (s *session) await(ctx context.Context, patience time.Duration, listen func(*wire.Frame) bool) (err error) {
	heard := false
	s.listener = func(frame *wire.Frame) { heard = heard || listen(frame) }
	defer func() { s.listener = nil }()
	for deadline := time.Now().Add(patience); !heard && err == nil && s.now.Before(deadline); {
		err = s.pump(ctx, deadline)
	}
	return err
}

// keepGap waits until the scale can take another request.
func (s *session) keepGap(ctx context.Context) error {
	return s.readFor(ctx, time.Until(s.lastSent.Add(s.protocol.Gap)))
}

// readFor lets time pass, and handles the frames that come meanwhile.
func (s *session) readFor(ctx context.Context, wait time.Duration) error {
	if wait <= 0 {
		return nil
	}
	return s.await(ctx, wait, func(*wire.Frame) bool { return false })
}

func earliest(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
