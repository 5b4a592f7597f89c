package listener

import (
	"fmt"
	"math"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/access"
)

// What each part of a session counts against Limits.SessionsSize, beside its text.
const (
	sessionCost      = 320
	subscriptionCost = 128
	receivedCost     = 48
	willCost         = 128
)

// keptForever is the expiry of a session that has none.
const keptForever = math.MaxUint32

// sessionKey includes the user, so that nobody can take over or end another user's session.
type sessionKey struct{ user, clientID string }

func (k sessionKey) String() string {
	if k.user == "" {
		return fmt.Sprintf("client %.64q", k.clientID)
	}
	return fmt.Sprintf("client %.64q (user %.64q)", k.clientID, k.user)
}

// session is what MQTT remembers of a client, while it is connected and perhaps after.
type session struct {
	table  *sessionTable
	key    sessionKey
	rights access.Rights
	// conn is nil since leftAt.
	conn   *conn
	leftAt time.Duration
	// expiry is how many seconds it outlives its connection.
	expiry uint32
	// bytes is its share of Limits.SessionsSize.
	bytes int

	// A stored session has records under its id, of which the last was changed in savedIn.
	stored  bool
	id      uint64
	savedIn mqtt.Ticket

	subscriptions []*subscription
	// received has the fingerprint of each QoS 2 publish whose PUBREL has not come.
	received map[uint16]uint64

	// queue waits to be sent, and inFlight to be acknowledged. Together they take queuedBytes.
	queue, inFlight []delivery
	// spare is memory for the queue to start again in.
	spare        []delivery
	queuedBytes  int
	nextSequence uint64
	// waitsForAcks is set while the client's window holds up the queue.
	waitsForAcks bool
	// offer is 1 more than its place among the offers of the message being routed, or 0.
	offer int
}

// save stores r, if the session is stored.
func (s *session) save(r record) {
	if s.stored {
		s.table.store.put(s.id, r)
		s.savedIn = s.table.store.ticket
	}
}

// erase undoes save.
func (s *session) erase(r record) {
	if s.stored {
		s.table.store.delete(s.id, r)
		s.savedIn = s.table.store.ticket
	}
}

func (s *session) charge(bytes int) {
	s.bytes += bytes
	s.table.bytes += bytes
}

func (s *session) setExpiry(seconds uint32) {
	if seconds != s.expiry {
		s.expiry, s.stored = seconds, true
		s.save(&sessionRecord{User: s.key.user, ClientID: s.key.clientID, Expiry: seconds})
	}
}

func (s *session) addReceived(id uint16, fingerprint uint64) {
	if s.received == nil {
		s.received = map[uint16]uint64{}
	}
	if _, known := s.received[id]; !known {
		s.charge(receivedCost)
	}
	s.received[id] = fingerprint
}

// sessionTable holds all sessions, within Limits.SessionsSize.
type sessionTable struct {
	*common
	byKey  map[sessionKey]*session
	index  index
	bytes  int
	lastID uint64
	// handOver gets each delivery that an ended session leaves behind.
	handOver func(*delivery)
}

func (t *sessionTable) add(key sessionKey) *session {
	t.lastID++
	s := &session{table: t, key: key, id: t.lastID, rights: t.setup.policy.Rights(key.user)}
	t.byKey[key] = s
	s.charge(sessionCost + len(key.user) + len(key.clientID))
	return s
}

// find returns nil if there is no such session, or if its time has come.
func (t *sessionTable) find(key sessionKey) *session {
	if s := t.byKey[key]; s != nil {
		t.expire(s)
	}
	return t.byKey[key]
}

// expire ends s if its time has come, or else has it looked at again then.
func (t *sessionTable) expire(s *session) {
	if s.conn != nil || s.expiry == keptForever {
		return
	}
	if due := s.leftAt + time.Duration(s.expiry)*time.Second; due > t.now {
		t.checkBy(due)
		return
	}
	t.remove(s)
}

func (t *sessionTable) remove(s *session) {
	t.store.begin()
	defer t.store.end()
	for len(s.subscriptions) > 0 {
		s.removeSubscription(len(s.subscriptions) - 1)
	}
	for id := range s.received {
		s.erase(&receivedRecord{ID: id})
	}
	for i := range s.queue {
		s.forget(&s.queue[i])
		t.handOver(&s.queue[i])
	}
	s.erase(&sessionRecord{})
	s.charge(-s.bytes)
	s.queue, s.received = nil, nil
	delete(t.byKey, s.key)
}

// findRoom reports whether s may grow by bytes. It makes room by ending the sessions that have
// been away longest, but lets no session have over a quarter.
func (t *sessionTable) findRoom(s *session, bytes int) bool {
	limit := int(t.setup.SessionsSize)
	if s.bytes+bytes > max(limit/4, 2*sessionCost) {
		return false
	}
	for t.bytes+bytes > limit {
		var oldest *session
		for _, other := range t.byKey {
			if other.conn == nil && (oldest == nil || other.leftAt < oldest.leftAt) {
				oldest = other
			}
		}
		if oldest == nil {
			return false
		}
		t.report(faultSessionsFull, oldest.key, "its session was ended to make room")
		t.remove(oldest)
	}
	return true
}
