package commands

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// returnWait is how long a command that we gave back may keep those behind it waiting.
	returnWait = 10 * time.Second
	// briefWait applies without the dead queue, when one that has expired never comes back.
	briefWait = 2 * time.Second
)

// sorter tells fresh commands from stale ones on one connection, and keeps their order.
//
// A delivery does not show how long it spent in the queue, in a stalled socket or with an earlier
// consumer, and the gateway's clock may be wrong. So the broker is asked, in two ways:
//
//   - A command with an expiration is put back in its queue once. If it comes straight back, its
//     expiration has not passed; else it comes from the dead queue.
//   - If our clock disagrees with a command's times, that command is dead-lettered, and comes
//     back stamped with the broker's time. If we crash in between, it is answered as expired.
type sorter struct {
	*Receiver
	arrivals <-chan *arrival
	// later came while we waited for the broker.
	later []*arrival
	clock brokerClock
}

func (s *sorter) run(ctx context.Context) {
	for {
		if len(s.later) == 0 {
			select {
			case first := <-s.arrivals:
				s.later = append(s.later, first)
			case <-ctx.Done():
				return
			}
		}
		batch := s.later
		s.later = nil
		for _, a := range batch {
			a.expireIfDead()
		}
		batch = s.recheckExpirations(ctx, batch)
		s.readBrokerClock(ctx, batch)
		for _, a := range batch {
			if ctx.Err() != nil {
				return
			}
			s.handOver(a)
		}
	}
}

// recheckExpirations leaves out those that did not come back in time. They will come as new.
func (s *sorter) recheckExpirations(ctx context.Context, batch []*arrival) []*arrival {
	for _, a := range batch {
		a.away = a.runnable() && a.expiration != nil
		if a.away {
			_ = a.broker.Reject(a.tag, true) // A closed channel has put it back too.
		}
	}
	s.awaitReturns(ctx, batch)
	for _, a := range batch {
		a.expireIfDead()
	}
	return slices.DeleteFunc(batch, func(a *arrival) bool { return a.away })
}

func (s *sorter) readBrokerClock(ctx context.Context, batch []*arrival) {
	at := slices.IndexFunc(batch, func(a *arrival) bool { return a.runnable() && inDoubt(a.request.Command, a.wall) })
	asked := time.Now()
	if at < 0 || s.clock.known(asked) || !s.dead.consuming.Load() {
		return
	}
	probe := batch[at]
	if probe.broker.Reject(probe.tag, false) != nil {
		return
	}
	probe.away = true
	s.awaitReturns(ctx, batch)
	if !probe.away && probe.death == "rejected" {
		s.clock = brokerClock{stamp: probe.diedAt, asked: asked, answered: time.Now()}
	}
}

// awaitReturns gives each command that is away the delivery with which it comes back.
func (s *sorter) awaitReturns(ctx context.Context, batch []*arrival) {
	timeout := time.NewTimer(returnWait)
	if !s.dead.consuming.Load() {
		timeout.Reset(briefWait)
	}
	defer timeout.Stop()
	for slices.ContainsFunc(batch, func(a *arrival) bool { return a.away }) {
		select {
		case came := <-s.arrivals:
			at := slices.IndexFunc(batch, func(a *arrival) bool { return a.away && came.again && a.fingerprint == came.fingerprint })
			if at < 0 {
				s.later = append(s.later, came)
			} else {
				batch[at].delivery, batch[at].away = came.delivery, false
			}
		case <-timeout.C:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (s *sorter) handOver(a *arrival) {
	request := a.request
	request.Deadline = a.at
	if a.runnable() {
		timing := s.clock.timing(request.Command, a.at, a.wall)
		timing.Expiration = a.expiration
		var left time.Duration
		left, request.Reason = Remaining(request.Command, timing)
		request.Deadline = a.at.Add(left)
		request.Expired = !time.Now().Before(request.Deadline)
		if request.Expired && request.Reason == "" {
			request.Reason = "it went stale on its way to the gateway"
		}
	}
	request.Ack = sync.OnceFunc(func() {
		if !a.away {
			_ = a.broker.Ack(a.tag, false) // After a lost connection it comes again.
		}
	})
	s.received.Add(1)
	if request.Malformed != "" {
		s.malformed.Add(1)
	} else if request.Expired {
		s.expired.Add(1)
	}
	s.options.Handle(request)
}
