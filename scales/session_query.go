package scales

import (
	"context"
	"time"

	"github.com/weighbridge-io/weighbridge/scales/wire"
)

const (
	// queryPatience is how long weights are held back for a query that the scale may not have, and
	// provenPatience how long for one that it has answered before.
	queryPatience  = 500 * time.Millisecond
	provenPatience = 2 * time.Second
	// queryTries is how many times in a row a query may go unanswered before it is given up.
	queryTries = 3
)

// ask sends a query. Its answer is Invalid if none came.
func (s *session) ask(ctx context.Context, query wire.Query, patience time.Duration) (answer wire.Frame, err error) {
	if err := s.keepGap(ctx); err != nil {
		return answer, err
	}
	s.decoder.IgnoreEcho(query.Send)
	if _, err := s.write(query.Send); err != nil {
		return answer, err
	}
	s.prompter.interrupted()
	err = s.await(ctx, patience+s.scale.config.exchangeTime(), func(frame *wire.Frame) bool {
		refused := (frame.Kind == wire.Refused || frame.Kind == wire.Busy) && (frame.Reply == "" || frame.Reply == query.Reply)
		answered := frame.Kind == wire.Ack && frame.Reply == query.Reply && !frame.Started
		if refused || (answered && frame.HasTare == (query == s.protocol.TareQuery)) {
			answer = *frame
		}
		return answer.Kind != wire.Invalid
	})
	s.exchangeEnded = s.now
	return answer, err
}

// identify asks who is speaking, and what tare it has, before its first weight is passed on.
func (s *session) identify(ctx context.Context) error {
	s.serial, s.model = "", ""
	s.identifyTries = 0
	if err := s.askIdentity(ctx); err != nil {
		return err
	}
	s.identified, s.tare = true, tareTracker{}
	s.tare.doubt(s.protocol)
	if !s.tare.inDoubt {
		s.release()
	}
	return nil
}

func (s *session) askIdentity(ctx context.Context) error {
	s.identifyAgain = time.Time{}
	for _, query := range s.protocol.Identify {
		answer, err := s.ask(ctx, query, queryPatience)
		if err != nil {
			return err
		}
		if answer.Kind != wire.Ack {
			s.identifyTries++
			if s.serial == "" && answer.Kind != wire.Refused && s.identifyTries < queryTries {
				s.identifyAgain = s.now.Add(provenPatience)
			}
			break
		}
		switch query.Bare {
		case wire.SerialNumber:
			s.serial = answer.Text
		case wire.ModelName:
			s.model = answer.Text
		}
	}
	s.scale.Connect(s.serial, s.model)
	return nil
}

func (s *session) askTare(ctx context.Context) error {
	patience := queryPatience
	if s.tare.known {
		// The weights ahead of the answer may already have the tare that it tells.
		patience, s.tare.inDoubt = provenPatience, true
	}
	answer, err := s.ask(ctx, s.protocol.TareQuery, patience)
	s.tare.answered(&answer, s.now)
	s.tare.apply(s.protocol, &s.shown)
	s.release()
	return err
}
