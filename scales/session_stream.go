package scales

import (
	"context"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

const (
	// streamPause is longer than any gap in a stream that the prompter leaves running.
	streamPause = replyPatience + 200*time.Millisecond
	// streamProof is how long frames must come with no such pause to be taken for a stream.
	streamProof = 2500 * time.Millisecond
	// stopDelay lets the scale act on a request to stop before it is asked anything else.
	stopDelay = 200 * time.Millisecond
	// leavePatience bounds the ending of a stream when the port is about to close.
	leavePatience = stopPatience - 300*time.Millisecond
)

const leftStream = "part of a stream that was left running, and no print"

// leave ends the stream that we started. Whoever reads the scale next would take its frames for prints.
func (s *session) leave(ctx context.Context) {
	if !s.prompter.askedForStream || !s.responsive() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leavePatience)
	defer cancel()
	defer context.AfterFunc(ctx, s.port.Interrupt)()
	_, _ = s.stopStream(ctx) // If it fails, the next quiet session finds the stream.
}

// stopStream asks the scale to stop, and then for its name. An answer to that shows that the scale
// hears us, and that the stream's last weight has passed.
func (s *session) stopStream(ctx context.Context) (answered bool, err error) {
	if err := s.keepGap(ctx); err != nil {
		return false, err
	}
	s.decoder.IgnoreEcho(s.protocol.StopStream)
	if _, err := s.write(s.protocol.StopStream); err != nil {
		return false, err
	}
	if err := s.readFor(ctx, stopDelay); err != nil {
		return false, err
	}
	answer, err := s.ask(ctx, s.protocol.Identify[0], provenPatience)
	return answer.Kind != wire.Invalid, err
}

// checkForStream decides whether the first weights of a quiet scale are prints, or a stream that an
// agent asked for before it was killed. It holds them meanwhile. It asks the scale to stop only if
// they look like a stream, and drops them only if they do stop.
func (s *session) checkForStream(ctx context.Context) error {
	defer s.release()
	defer func() { s.mayBeStreaming = false }()
	paused, err := s.awaitPause(ctx)
	if paused || !looksLikeStream(s.held) {
		return err
	}
	streamed := len(s.held)
	for try := 0; err == nil && !paused && try < queryTries; try++ {
		err = s.stopLeftStream(ctx)
		streamed = len(s.held)
		if err == nil {
			paused, err = s.awaitPause(ctx)
		}
	}
	if err == nil && !paused {
		s.scale.log.Warn("weights keep coming although the scale was asked to stop streaming, so under the rule each they all count as prints")
		return nil
	}
	s.scale.log.Info("a stream was left running; its frames were not counted as prints", "frames", streamed)
	for range streamed {
		s.scale.dropped(leftStream)
	}
	s.held = slices.Delete(s.held, 0, streamed)
	return err
}

// stopLeftStream takes the scale's answer to the request out of the held frames, as it is no print.
func (s *session) stopLeftStream(ctx context.Context) error {
	answerAt := len(s.held)
	answered, err := s.stopStream(ctx)
	if answered && s.protocol.StopIsPoll() && len(s.held) > answerAt {
		s.held = slices.Delete(s.held, answerAt, answerAt+1)
	}
	return err
}

// awaitPause reads until the live frames pause, or have gone on for streamProof.
func (s *session) awaitPause(ctx context.Context) (paused bool, err error) {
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

// looksLikeStream looks for what a run of prints seldom holds: motion, or the same reading twice running.
func looksLikeStream(frames []wire.Frame) bool {
	for i := range frames {
		if frames[i].Stability == message.Moving || (i > 0 && frames[i] == frames[i-1]) {
			return true
		}
	}
	return false
}
