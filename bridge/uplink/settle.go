package uplink

import (
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

func (s *session) settleAll(now time.Time) {
	answered := false
	for _, lane := range s.lanes {
		s.adoptPipe(lane, now)
		if lane.pipe != nil {
			answered = s.settle(lane, now) || answered
		}
	}
	if answered {
		s.watchdog.progressed(now, s.counts.inFlight.Load() > 0)
	}
}

func (s *session) adoptPipe(lane *lane, now time.Time) {
	select {
	case pipe := <-lane.opening:
		lane.opening = nil
		if pipe.err == nil {
			lane.pipe = pipe
		} else if s.conn.Err() == nil && !s.conn.IsClosed() {
			s.holdUp(lane, link.Explain(pipe.err), now)
		}
	default:
	}
}

// settle acts on the broker's answers for one lane, and reports whether there were any.
func (s *session) settle(lane *lane, now time.Time) (answered bool) {
	answered = s.collect(lane, now)
	if lane.pipe.channel.IsClosed() {
		reason := lane.pipe.refusal()
		s.afterClose(lane, reason, now)
		return true
	}
	switch {
	case len(lane.pending) == 0 && lane.refused > 0 && lane.refusal.Code == "":
		s.restart(lane)
	case len(lane.pending) == 0 && lane.refused > 0:
		s.holdUp(lane, lane.refusal, now)
	case answered || len(lane.pending) == 0 || s.pace.arrived < lane.pending[0].end:
		lane.overtakenAt = time.Time{}
	case lane.overtakenAt.IsZero():
		lane.overtakenAt = now
	case now.Sub(lane.overtakenAt) > s.patience:
		s.holdUp(lane, message.Problem{
			Code: "uplink_unconfirmed", Text: "RabbitMQ confirms other messages, but none for " + lane.flow.Exchange,
			NextStep: "Check that every queue bound to it is running, with a majority of its nodes.",
		}, now)
		return true
	}
	return answered
}

// collect takes the leading messages whose fate is known off the lane, and confirms to the store
// those that were acknowledged and not returned.
func (s *session) collect(lane *lane, now time.Time) (answered bool) {
	count := 0
	for count < len(lane.pending) && resolved(lane.pending[count].confirm) {
		count++
	}
	if count == 0 {
		return false
	}
	// A return comes before its message's confirm, so all of theirs are in by now.
	s.collectReturns(lane)
	s.positions = s.positions[:0]
	for _, flight := range lane.pending[:count] {
		_, returned := lane.returned[flight.id]
		if flight.confirm.Acked() && !returned {
			s.positions = append(s.positions, flight.position)
			continue
		}
		lane.refused++
		if !returned && !lane.pipe.channel.IsClosed() {
			s.counts.nacked.Add(1)
			lane.refusal = message.Problem{
				Code: "uplink_nacked", Text: "A queue bound to " + lane.flow.Exchange + " refuses messages",
				NextStep: "It is probably full: start its consumer, or raise its length limit. Messages wait in the buffer meanwhile.",
			}
		}
	}
	if last := lane.pending[count-1]; last.confirm.Acked() {
		s.pace.confirmed(last.departure, now, &lane.quickest)
	} else {
		s.pace.reached(last.end)
	}
	lane.pending, lane.settledAt = slices.Delete(lane.pending, 0, count), now
	if len(s.positions) > 0 {
		s.delivered(lane, now)
	}
	s.counts.inFlight.Add(-int64(count))
	return true
}

func (s *session) collectReturns(lane *lane) {
	for len(lane.pipe.returns) > 0 {
		back := <-lane.pipe.returns
		if lane.returned == nil {
			lane.returned = map[string]struct{}{}
		}
		lane.returned[back.MessageId] = struct{}{}
		s.counts.returned.Add(1)
		lane.mend = true
		if back.Exchange == message.ExchangeMQTT {
			lane.unrouted[back.MessageId] = struct{}{}
			continue
		}
		lane.refusal = message.Problem{
			Code: "uplink_unroutable", Text: "No queue takes the messages that are sent to " + lane.flow.Exchange,
			NextStep: "Bind a queue for the key " + back.RoutingKey + ", or run `weighbridge-backend topology apply`. Messages wait in the buffer meanwhile.",
		}
	}
}

func (s *session) delivered(lane *lane, now time.Time) {
	count := len(s.positions)
	s.store.Confirm(lane.flow, s.positions...)
	s.counts.confirmed.Add(uint64(count))
	s.counts.lastConfirm.Store(int64(message.TimeOf(now)))
	s.keeper.Worked()
	lane.limit, lane.suspects = min(lane.limit+count, maxInFlight), max(lane.suspects-count, 0)
	if lane.refused == 0 {
		lane.failing = false
		lane.backoff.Reset()
		s.problems.Clear(lane.problemKey(), "messages reach their exchange again")
	}
}

// afterClose tells a setup fault from a message that the broker will never take.
func (s *session) afterClose(lane *lane, reason *amqp.Error, now time.Time) {
	if reason == nil {
		s.restart(lane)
		return
	}
	// The channel may have closed since the last look.
	for _, flight := range lane.pending {
		<-flight.confirm.Done()
	}
	s.collect(lane, now)
	switch {
	case reason.Code != amqp.PreconditionFailed && reason.Code != amqp.ContentTooLarge:
		lane.mend = reason.Code == amqp.NotFound
		problem := link.Explain(reason)
		problem.Text = "Messages for " + lane.flow.Exchange + " are held up. " + problem.Text
		s.holdUp(lane, problem, now)
	case lane.suspects == 0:
		lane.suspects = lane.refused
		s.restart(lane)
	case s.setAside(lane, lane.newest, "RabbitMQ refused it: "+reason.Reason):
		lane.suspects = 0
		s.restart(lane)
	default:
		s.holdUp(lane, lane.refusal, now)
	}
}

// setAside reports whether the parcel has left its flow. If not, lane.refusal says why.
func (s *session) setAside(lane *lane, parcel Stored, reason string) bool {
	if err := s.store.SetAside(lane.flow, parcel, reason); err != nil {
		lane.refusal = message.Problem{
			Code: "uplink_set_aside_failed", Text: "A message that " + lane.flow.Exchange + " cannot take could not be set aside: " + err.Error(),
			NextStep: "Make room on the gateway's disk, or remove old set-aside messages. The messages behind it wait meanwhile.",
		}
		return false
	}
	s.counts.setAside.Add(1)
	s.problems.Clear(lane.problemKey(), "the message that held up its flow is set aside")
	s.options.Log.Warn("set a message aside", "exchange", lane.flow.Exchange, "id", parcel.ID, "reason", reason)
	return true
}

// holdUp rests a lane, and then lets it probe with one message: each attempt leaves a copy in
// the queues that do take it.
func (s *session) holdUp(lane *lane, problem message.Problem, now time.Time) {
	if lane.flow.Former > 0 {
		problem.Text = "This is only about messages of the gateway's former name. " + problem.Text
	}
	s.problems.Set(lane.problemKey(), problem)
	s.restart(lane)
	lane.failing, lane.limit = true, 1
	lane.retryAt = now.Add(lane.backoff.Next())
}
