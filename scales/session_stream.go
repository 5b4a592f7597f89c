package scales

import (
	"context"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

const (
	// streamPause is longer than any gap in a stream, and streamProof is how long one is watched.
	streamPause = 1200 * time.Millisecond
	streamProof = 2500 * time.Millisecond
	// stopDelay lets the scale act on a request to stop before it is asked anything else.
	stopDelay = 200 * time.Millisecond
	// leavePatience bounds the ending of a stream when the port is about to close.
	leavePatience = stopPatience - 300*time.Millisecond
)

// leave ends the stream that we started. Whoever reads the scale next would take its frames for prints.
func (s *session) leave(ctx context.Context) {
	if !s.prompter.askedForStream || !s.responsive() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leavePatience)
	defer cancel()
	defer context.AfterFunc(ctx, s.port.Interrupt)()
	_ = s.stopStream(ctx) // If it fails, the next quiet session finds the stream.
}

// stopStream returns when the stream's last weight has passed, which the answer to a later query shows.
func (s *session) stopStream(ctx context.Context) error {
	if err := s.keepGap(ctx); err != nil {
		return err
	}
	s.decoder.IgnoreEcho(s.protocol.StopStream)
	if _, err := s.write(s.protocol.StopStream); err != nil {
		return err
	}
	if _, err := s.await(ctx, stopDelay, func(*wire.Frame) bool { return false }); err != nil {
		return err
	}
	_, err := s.ask(ctx, s.protocol.Identify[0], provenPatience)
	return err
}

// checkForStream decides whether the first weights of a quiet scale are prints, or a stream that an
// agent asked for before it was killed. Only in that case is the scale sent anything.
func (s *session) checkForStream(ctx context.Context) error {
	frames := slices.Clone(s.held)
	s.held, s.mayBeStreaming = s.held[:0], false
	paused, err := s.awaitPause(ctx, &frames)
	if paused || !looksLikeStream(frames) {
		s.held = frames
		s.release()
		return err
	}
	for try := 0; err == nil && !paused && try < queryTries; try++ {
		if err = s.stopStream(ctx); err == nil {
			frames = frames[:0]
			paused, err = s.awaitPause(ctx, &frames)
		}
	}
	if !paused {
		s.scale.log.Warn("the scale streams although it was asked to stop, and under the rule each every frame counts as a print")
		return err
	}
	s.scale.log.Info("stopped a stream that was left running; its frames were not counted as prints")
	s.held = frames
	s.release()
	return nil
}

// awaitPause gathers live frames until they pause, or have gone on for as long as only a stream does.
func (s *session) awaitPause(ctx context.Context, frames *[]wire.Frame) (paused bool, err error) {
	s.listener = func(frame *wire.Frame) {
		if frame.Kind.Live() && !frame.Printed && len(*frames) < maxHeld {
			*frames = append(*frames, *frame)
		}
	}
	defer func() { s.listener = nil }()
	began := s.now
	for err == nil && s.now.Sub(began) < streamProof {
		pauseEnd := latest(began, s.lastLive).Add(streamPause)
		if !s.now.Before(pauseEnd) {
			return true, nil
		}
		err = s.pump(ctx, pauseEnd)
	}
	return false, err
}

// looksLikeStream looks for what a run of prints does not hold: motion, or the same reading twice running.
func looksLikeStream(frames []wire.Frame) bool {
	for i := range frames {
		if frames[i].Stability == message.Moving || (i > 0 && frames[i] == frames[i-1]) {
			return true
		}
	}
	return false
}
