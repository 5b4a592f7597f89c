package uplink

import (
	"cmp"
	"slices"
	"time"
)

const (
	// takeAtOnce bounds the parcels that are held in memory before they are sent.
	takeAtOnce = 256
	// longestTurn is how long a more urgent flow may keep another from sending anything.
	longestTurn = 250 * time.Millisecond
	// heldUpAfter is how long a flow without confirms goes on to keep less urgent ones waiting.
	heldUpAfter = 2 * time.Second
)

// sendAll sends what there is room for, most urgent first. It returns when to call it again if
// nothing else happens, or zero, and whether any flow has more to send.
func (s *session) sendAll(now time.Time) (next time.Time, backlogged bool) {
	remind := func(at time.Time) { next = earlier(next, at) }
	s.conn.Batch(func() {
		// behind is the most urgent rank that has more to send and is getting on with it.
		behind := rankBackfill
		for _, lane := range s.lanesWithWork() {
			if now.Before(lane.retryAt) {
				remind(lane.retryAt)
				continue
			}
			if lane.pipe == nil && lane.opening == nil {
				s.open(lane)
				lane.settledAt = now
			}
			more := s.send(lane, s.allowance(lane, behind, now), now)
			if heldUp := lane.settledAt.Add(heldUpAfter); more && !lane.failing && now.Before(heldUp) {
				behind = min(behind, lane.rank)
				remind(heldUp)
			}
			if turn := lane.sentAt.Add(longestTurn); more && len(lane.pending) == 0 && now.Before(turn) {
				remind(turn)
			}
			backlogged = backlogged || more
		}
	})
	return next, backlogged
}

// earlier takes zero for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

func (s *session) lanesWithWork() []*lane {
	var lanes []*lane
	for _, flow := range s.store.Waiting() {
		lanes = append(lanes, s.laneOf(flow))
	}
	for _, lane := range s.lanes {
		if len(lane.ready) > 0 && !slices.Contains(lanes, lane) {
			lanes = append(lanes, lane)
		}
	}
	slices.SortFunc(lanes, func(a, b *lane) int { return cmp.Or(cmp.Compare(a.rank, b.rank), a.sentAt.Compare(b.sentAt)) })
	return lanes
}

// allowance is the bytes that a lane may send now.
func (s *session) allowance(lane *lane, behind rank, now time.Time) int64 {
	var bytes int64
	switch {
	case lane.rank == rankCurrent:
		// A backlog fills one window. Current values have a second.
		bytes = s.pace.room() + s.pace.window
	case lane.rank <= behind:
		bytes = s.pace.room()
	}
	// Only old live values may be starved, and only by flows that get through.
	if len(lane.pending) == 0 && lane.rank <= max(behind, rankForwarded) && now.Sub(lane.sentAt) >= longestTurn {
		bytes = max(bytes, s.pace.window/4)
	}
	return bytes
}

// send publishes about that many bytes, and reports whether the flow may have more.
func (s *session) send(lane *lane, bytes int64, now time.Time) (more bool) {
	for lane.vacancies() > 0 {
		if len(lane.ready) == 0 {
			if bytes <= 0 {
				break
			}
			count := int(min(bytes/cmp.Or(lane.typicalSize, firstWindow)+1, takeAtOnce))
			lane.ready = s.store.Take(lane.flow, min(count, lane.vacancies()))
			if len(lane.ready) == 0 {
				return false
			}
		}
		// A current value that was taken does not wait, as it might no longer be current.
		if bytes <= 0 && lane.rank != rankCurrent {
			break
		}
		parcel := &lane.ready[0]
		lane.ready = lane.ready[1:]
		bytes -= s.publish(lane, parcel, now)
	}
	return true
}

// publish returns the bytes sent. A failure leaves the lane without vacancies.
func (s *session) publish(lane *lane, parcel *Stored, now time.Time) int64 {
	key := parcel.Key + lane.keySuffix
	size, err := measure(&parcel.Parcel, key, s.conn.Config.FrameSize)
	if err != nil {
		hasLeft := s.setAside(lane, *parcel, err.Error())
		if !hasLeft {
			lane.refused++
			s.wake()
		}
		return 0
	}
	if size > lane.typicalSize || len(lane.pending) == 0 {
		s.watchdog.expect(size, now)
	}
	confirm, err := lane.pipe.channel.PublishWithDeferredConfirm(
		lane.nextExchange(parcel.ID), key, lane.mandatory(), false, publishingOf(&parcel.Parcel, s.headers))
	if err != nil {
		// The channel or the connection is gone, and settle finds out why.
		lane.refused++
		s.wake()
		return 0
	}
	if len(lane.pending) == 0 {
		lane.settledAt = now
	}
	lane.pending = append(lane.pending, flight{departure: s.pace.depart(size, now), confirm: confirm, position: parcel.Position, id: parcel.ID})
	lane.newest, lane.typicalSize = *parcel, size
	lane.sentAt = now
	s.counts.sent.Add(1)
	s.counts.inFlight.Add(1)
	return size
}

// watch arranges to be woken by one of the lane's confirms: the oldest if that makes room for more,
// and otherwise the newest, so that one wake-up settles all.
func (s *session) watch(lane *lane, backlogged bool) {
	if len(lane.pending) == 0 {
		return
	}
	awaited := &lane.pending[len(lane.pending)-1]
	if backlogged || resolved(awaited.confirm) {
		awaited = &lane.pending[0]
	}
	if awaited.watched {
		return
	}
	awaited.watched = true
	done := awaited.confirm.Done()
	s.helpers.Go(func() {
		<-done
		s.wake()
	})
}
