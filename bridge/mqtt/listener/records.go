package listener

import (
	"strconv"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/packet"
)

// What the listener stores in the Sink. A key is a record's kind, its session's id and its name,
// joined by slashes. A value is formatVersion, that id, and the fields in the order of move.
const (
	formatVersion = 1

	kindSession      = 's'
	kindSubscription = 'f'
	kindReceived     = 'i'
	kindDelivery     = 'q'
	kindRetained     = 'r'
)

type record interface {
	name() (kind byte, name string)
	move(*compact.Codec)
}

type sessionRecord struct {
	User, ClientID string
	Expiry         uint32
}

func (*sessionRecord) name() (byte, string) { return kindSession, "" }

func (r *sessionRecord) move(c *compact.Codec) {
	compact.Text(c, &r.User)
	compact.Text(c, &r.ClientID)
	compact.Uint(c, &r.Expiry)
}

type subscriptionRecord struct {
	Filter  string
	Options packet.Options
	// ID is the client's subscription identifier, or 0.
	ID uint32
}

func (r *subscriptionRecord) name() (byte, string) { return kindSubscription, r.Filter }

func (r *subscriptionRecord) move(c *compact.Codec) {
	compact.Text(c, &r.Filter)
	compact.Uint(c, &r.Options)
	compact.Uint(c, &r.ID)
}

// receivedRecord is a QoS 2 publish that was taken and is not yet released.
type receivedRecord struct {
	ID          uint16
	Fingerprint uint64
}

func (r *receivedRecord) name() (byte, string) { return kindReceived, strconv.Itoa(int(r.ID)) }

func (r *receivedRecord) move(c *compact.Codec) {
	compact.Uint(c, &r.ID)
	compact.Uint(c, &r.Fingerprint)
}

type deliveryRecord struct {
	Sequence         uint64
	QoS              byte
	Retain, Released bool
	SubscriptionIDs  []uint32
	Message          messageRecord
}

func (r *deliveryRecord) name() (byte, string) {
	return kindDelivery, strconv.FormatUint(r.Sequence, 10)
}

func (r *deliveryRecord) move(c *compact.Codec) {
	compact.Uint(c, &r.Sequence)
	compact.Uint(c, &r.QoS)
	c.Bool(&r.Retain)
	c.Bool(&r.Released)
	compact.List(c, &r.SubscriptionIDs, compact.Uint[uint32])
	r.Message.move(c)
}

type retainedRecord struct{ messageRecord }

func (r *retainedRecord) name() (byte, string) { return kindRetained, r.Topic }

type messageRecord struct {
	Topic               string
	Payload, Properties []byte
	QoS                 byte
	// If it Expires, it had Left to live when the wall clock showed SavedAt, in Unix milliseconds.
	Expires bool
	Left    time.Duration
	SavedAt int64
}

func (r *messageRecord) move(c *compact.Codec) {
	compact.Text(c, &r.Topic)
	c.Bytes(&r.Payload)
	c.Bytes(&r.Properties)
	compact.Uint(c, &r.QoS)
	if c.Bool(&r.Expires); r.Expires {
		compact.Int(c, &r.Left)
		compact.Int(c, &r.SavedAt)
	}
}

func (b *broker) messageRecord(e *envelope) messageRecord {
	r := messageRecord{Topic: e.topic, Payload: e.payload, Properties: e.properties, QoS: e.qos}
	if e.expiresAt != never {
		r.Expires, r.Left, r.SavedAt = true, e.expiresAt-b.now, time.Now().UnixMilli()
	}
	return r
}

// envelope restores a message at the broker's start. Only the wall clock can tell how long we were
// down; if it has gone back, no time is counted.
func (r *messageRecord) envelope() *envelope {
	e := &envelope{topic: r.Topic, payload: r.Payload, properties: r.Properties, qos: r.QoS, expiresAt: never}
	if r.Expires {
		e.expiresAt = r.Left - max(time.Since(time.UnixMilli(r.SavedAt)), 0)
	}
	return e
}

// recordKey takes nil for a record that belongs to no session.
func recordKey(s *session, r record) (key string, sessionID uint64) {
	if s != nil {
		sessionID = s.id
	}
	kind, name := r.name()
	return string(rune(kind)) + "/" + strconv.FormatUint(sessionID, 10) + "/" + name, sessionID
}

// save stores r, unless it belongs to a session that is not stored.
func (b *broker) save(s *session, r record) {
	b.change(s, func() {
		key, sessionID := recordKey(s, r)
		codec := compact.Writer(append(b.out.record[:0], formatVersion))
		compact.Uint(&codec, &sessionID)
		r.move(&codec)
		if b.commits.tx.Put(key, codec.Data()); len(codec.Data()) <= writeSize {
			b.out.record = codec.Data()
		}
	})
}

// erase undoes save. Of r it needs only the name.
func (b *broker) erase(s *session, r record) {
	b.change(s, func() {
		key, _ := recordKey(s, r)
		b.commits.tx.Delete(key)
	})
}

func (b *broker) change(s *session, write func()) {
	if s == nil {
		b.commits.update(write)
	} else if s.stored {
		b.commits.update(write)
		s.savedIn = b.commits.current
	}
}
