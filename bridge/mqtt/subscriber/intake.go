package subscriber

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
)

const (
	// heldBytes bounds the messages that wait for room in the Sink. Beyond it we stop reading.
	heldBytes = 4 << 20
	// heldOverhead is about what a held message takes besides its text.
	heldOverhead = 200
	// settleTime comes between the last acknowledgements and the goodbye. RabbitMQ forgets those
	// that it has not yet passed to a quorum queue.
	settleTime = 250 * time.Millisecond
)

var commandFilter = mqtt.CommandTopic("+")

// intake passes one connection's messages to the Sink, and acknowledges them in order once they
// are durable. It withholds the last acknowledgement for a while, for the reason given at newest.
type intake struct {
	*Subscriber
	number uint64
	// heard is the filters from before this connection, if it adds new ones. A retained message
	// that matches one of them is a replay.
	heard []string

	mu sync.Mutex
	// progress is closed and replaced after each commit, once its acknowledgements have gone out.
	progress chan struct{}
	owed     owedAcks
	// held is a stalled message and all behind it. While expectsNewest is set, it is what the broker
	// has sent again so far.
	held          []inbound
	heldSize      int
	expectsNewest bool
	// sought is the newest message as of the connection's start.
	sought     newest
	overtakers overtakers
	window     window
	// lastHeard is when a message at QoS 1 last came, and lastSent when acknowledgements last went out.
	lastHeard, lastSent time.Time
	// pinged is set from a ping until its answer, or until a newer message is taken.
	pinged bool
	// firstID is the packet id of the first message that had one.
	firstID  uint16
	finished bool
}

func newIntake(s *Subscriber, number uint64) *intake {
	in := &intake{Subscriber: s, number: number, progress: make(chan struct{}), sought: s.newest, expectsNewest: s.newest.exists()}
	if slices.ContainsFunc(s.config.Topics, func(filter string) bool { return !slices.Contains(s.filters, filter) }) {
		in.heard = s.filters
	}
	in.doubt.connected(in.expectsNewest, time.Now())
	if len(s.filters) > 0 {
		in.overtakers.due = time.Now().Add(requeueTime)
	}
	s.stall.Store(nil)
	return in
}

// renumbers reports whether the broker counts its packet ids anew on each connection, as RabbitMQ does.
func (in *intake) renumbers() bool { return in.firstID == 1 }

func (in *intake) hurried() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.window.limited() && in.window.peak < ReceiveMaximum/2
}

func (in *intake) take(ctx context.Context, batch []inbound) {
	in.received.Add(uint64(len(batch)))
	in.mu.Lock()
	if !in.finished {
		in.offerLocked(batch)
	}
	in.mu.Unlock()
	in.await(ctx, func() bool { return in.heldSize < heldBytes || in.finished })
}

// finish takes no more, and waits until all that was taken is acknowledged. It returns when the
// broker will have settled that.
func (in *intake) finish(ctx context.Context) time.Time {
	in.mu.Lock()
	in.finished = true
	if len(in.owed) > 0 {
		in.sink.Await(in.update(func(mqtt.Tx) {}), 0)
	}
	in.mu.Unlock()
	var lastSent time.Time
	in.await(ctx, func() bool {
		lastSent = in.lastSent
		return len(in.owed) == 0
	})
	return lastSent.Add(settleTime)
}

// awaitDurable reports false if ctx ends first.
func (in *intake) awaitDurable(ctx context.Context, ticket mqtt.Ticket) bool {
	in.await(ctx, func() bool { return in.sink.Durable() >= ticket })
	return ctx.Err() == nil
}

// await returns once done, which is called under the lock, holds.
func (in *intake) await(ctx context.Context, done func() bool) {
	for {
		in.mu.Lock()
		ready, progress := done(), in.progress
		in.mu.Unlock()
		if ready {
			return
		}
		select {
		case <-progress:
		case <-ctx.Done():
			return
		}
	}
}

// offerLocked gives the Sink a batch, and holds what must wait. QoS 0 never does.
func (in *intake) offerLocked(batch []inbound) {
	tx := in.sink.Begin()
	now, owedBefore := time.Now(), len(in.owed)
	for i := range batch {
		m := &batch[i]
		if m.QoS == 0 {
			in.receivedQoS0.Add(1)
			in.passOn(tx, m)
			continue
		}
		in.lastHeard = now
		m.Requeued, m.Lap = m.Dup, uint32(1+in.arrivals/ReceiveMaximum)
		in.arrivals++
		in.firstID = cmp.Or(in.firstID, m.PacketID)
		if in.setAsideLocked(tx, m) {
			continue
		}
		if in.expectsNewest {
			in.seekNewestLocked(m)
		} else if len(in.held) > 0 || !in.passOn(tx, m) {
			in.holdLocked(m)
		}
	}
	in.endLocked(tx, owedBefore)
}

// retryLocked offers the held messages again, up to the first that is still stalled.
func (in *intake) retryLocked() {
	tx := in.sink.Begin()
	owedBefore := len(in.owed)
	for len(in.held) > 0 && in.passOn(tx, &in.held[0]) {
		in.stall.Store(nil)
		in.heldSize -= in.held[0].size()
		in.held[0] = inbound{}
		in.held = in.held[1:]
	}
	in.endLocked(tx, owedBefore)
}

// endLocked ends tx, and says how long the broker can wait for the acknowledgements that it added.
func (in *intake) endLocked(tx mqtt.Tx, owedBefore int) {
	ticket, tookAny := tx.Ticket(), len(in.owed) > owedBefore
	if tookAny {
		in.newest.save(tx)
	}
	tx.End()
	if tookAny {
		in.pinged = false
		in.sink.Await(ticket, in.window.patience(len(in.owed)))
	}
}

// passOn reports whether the message is dealt with.
func (in *intake) passOn(tx mqtt.Tx, m *inbound) bool {
	m.Connection, m.Relayed = in.number, true
	if in.renumbers() && !m.Redelivered {
		// An earlier message with this id was another one.
		m.Dup = false
	}
	if m.badProperties != nil {
		in.showFault(message.Problem{
			Code: "subscriber_bad_properties", Text: "Messages from the MQTT broker were taken without some of their properties",
			NextStep: fmt.Sprintf("Correct their sender. In the last, on %.200q, %v.", m.Topic, m.badProperties),
		})
	}
	switch {
	case in.ignores(&m.Publish):
		in.ignored.Add(1)
	case m.unreadSize > 0:
		tx.TooLarge(m.Topic, m.unreadSize)
		in.tooLarge.Add(1)
		in.showFault(message.Problem{
			Code: "subscriber_too_large", Text: fmt.Sprintf("Messages over %s from the MQTT broker were dropped", in.config.MaxPacketSize),
			NextStep: fmt.Sprintf("The last was on %.200q. Raise mqtt.subscribe.max_packet_size, or limit the size at the broker.", m.Topic),
		})
	case tx.Publish(&m.Publish) == mqtt.Stalled:
		in.stall.CompareAndSwap(nil, &stall{topic: m.Topic, since: time.Now()})
		return false
	}
	if m.QoS > 0 {
		in.owed.add(m.PacketID, tx.Ticket())
		in.setNewestLocked(&m.Publish)
	}
	return true
}

func (in *intake) ignores(m *mqtt.Publish) bool {
	switch {
	case strings.HasSuffix(m.Topic, "/cmd") && mqtt.Match(commandFilter, m.Topic):
		return true
	case strings.HasPrefix(m.Topic, in.ownPrefix) &&
		slices.ContainsFunc(m.UserProperties, func(h message.Header) bool { return h.Name == message.HeaderPartition }):
		// A cluster has names that CheckLoop cannot know.
		return true
	default:
		return m.Retain && slices.ContainsFunc(in.heard, func(filter string) bool { return mqtt.Match(filter, m.Topic) })
	}
}

func (in *intake) holdLocked(m *inbound) {
	in.held = append(in.held, m.cloned())
	in.heldSize += m.size()
}

// cloned is a copy that outlasts the read buffer.
func (m *inbound) cloned() inbound {
	clone := *m
	clone.Payload, clone.CorrelationData = bytes.Clone(m.Payload), bytes.Clone(m.CorrelationData)
	return clone
}

func (m *inbound) size() int {
	size := heldOverhead + len(m.Topic) + len(m.Payload) + len(m.CorrelationData) + len(m.ContentType) + len(m.ResponseTopic)
	for _, property := range m.UserProperties {
		size += len(property.Name) + len(property.Value)
	}
	return size
}
