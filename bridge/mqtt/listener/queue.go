package listener

import (
	"math"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/packet"
)

// delivery is one message on its way to one session.
type delivery struct {
	// envelope is nil for a command in flight, of which nothing is kept.
	*envelope
	// sequence orders a session's deliveries above QoS 0, and sets each one's id.
	sequence        uint64
	subscriptionIDs []uint32
	// sharedAs is set if it came through a shared subscription. That is not stored.
	sharedAs *subscription
	// after must be durable before it is sent.
	after mqtt.Ticket
	id    uint16
	qos   byte
	// released means that the client has it, and PUBREL is what is left to send.
	retain, dup, released bool
}

func (d *delivery) setSequence(sequence uint64) {
	d.sequence, d.id = sequence, uint16(sequence%math.MaxUint16)+1
}

func (d *delivery) isCommand() bool { return d.envelope == nil }

func (d *delivery) cost() int { return d.size() + 4*len(d.subscriptionIDs) }

func (d *delivery) addSubscription(sub *subscription, publishedQoS byte) {
	d.qos = max(d.qos, min(publishedQoS, sub.Options.QoS()))
	if sub.ID != 0 {
		d.subscriptionIDs = append(d.subscriptionIDs, sub.ID)
	}
}

// enqueue adds to a session's queue, or drops the message if that is full. A queue may be as large as
// the room that is still free, so slow subscribers always leave some for the others.
func (s *session) enqueue(d delivery) {
	if s.conn == nil && d.qos == 0 {
		return
	}
	limits := s.table.setup
	free := int(limits.QueuedSize) - s.table.queuedBytes
	if len(s.queue) >= limits.QueuedMessages || s.queuedBytes+d.cost() > free {
		s.table.report(faultQueueFull, &s.key, "its queue is full")
		return
	}
	if d.qos > 0 {
		d.setSequence(s.nextSequence)
		s.nextSequence++
		s.saveDelivery(&d)
	}
	s.push(d)
	if s.conn != nil {
		s.conn.table.toWrite.add(s.conn)
	}
}

func (s *session) push(d delivery) {
	if len(s.queue) == cap(s.queue) {
		s.spare = nil // It would keep alive the messages that are now copied.
	}
	s.queue = append(s.queue, d)
	s.queuedBytes += d.cost()
	s.table.queuedBytes += d.cost()
}

func (s *session) pop() delivery {
	if cap(s.queue) > cap(s.spare) && cap(s.queue) <= 2*maxUnacked {
		s.spare = s.queue[:0]
	}
	first := s.queue[0]
	s.queue[0] = delivery{}
	s.queue = s.queue[1:]
	if len(s.queue) == 0 {
		s.queue = s.spare
	}
	return first
}

// saveDelivery makes each step at QoS 2 durable before the client hears of it, so that a crash
// cannot deliver the message twice.
func (s *session) saveDelivery(d *delivery) {
	if !s.stored {
		return
	}
	s.save(&deliveryRecord{
		Sequence: d.sequence, QoS: d.qos, Retain: d.retain, Released: d.released,
		SubscriptionIDs: d.subscriptionIDs, Message: d.record(s.table.now),
	})
	if d.qos == 2 {
		d.after = s.savedIn
		if s.conn != nil {
			s.table.store.await(d.after, 0)
		}
	}
}

// forget accounts for a delivery that has left its session.
func (s *session) forget(d *delivery) {
	if d.isCommand() {
		return
	}
	s.queuedBytes -= d.cost()
	s.table.queuedBytes -= d.cost()
	if d.qos > 0 && s.stored {
		s.erase(&deliveryRecord{Sequence: d.sequence})
	}
}

func (s *session) findInFlight(id uint16) int {
	for i := range s.inFlight {
		if s.inFlight[i].id == id {
			return i
		}
	}
	return -1
}

// mayCarry reports whether d can be put in flight now.
func (s *session) mayCarry(d *delivery) bool {
	return d.qos == 0 || (len(s.inFlight) < s.conn.limits.inFlight && s.findInFlight(d.id) < 0)
}

// complete ends the delivery in flight with that packet id, if there is one.
func (s *session) complete(id uint16) {
	at := s.findInFlight(id)
	if at < 0 {
		return
	}
	s.forget(&s.inFlight[at])
	s.inFlight = slices.Delete(s.inFlight, at, at+1)
	if len(s.queue) > 0 {
		s.conn.table.toWrite.add(s.conn)
	}
}

// release returns the answer to a PUBREC, and whether that is the first for its delivery.
func (s *session) release(id uint16) (answer reply, isFirst bool) {
	answer.ack = packet.Ack{Type: packet.TypePubrel, ID: id}
	at := s.findInFlight(id)
	if at < 0 {
		answer.ack.Reason = packet.UnknownPacketID
		return answer, false
	}
	d := &s.inFlight[at]
	isFirst = d.qos == 2 && !d.released
	if isFirst {
		d.released = true
		s.saveDelivery(d)
	}
	answer.after = d.after
	return answer, isFirst
}

// requeue puts what was in flight at the head of the queue. Commands are never sent again.
func (s *session) requeue() {
	unfinished := slices.DeleteFunc(s.inFlight, func(d delivery) bool { return d.isCommand() })
	for i := range unfinished {
		unfinished[i].dup = true
	}
	s.queue = append(unfinished, s.queue...)
	s.inFlight, s.spare = nil, nil
}
