package listener

import (
	"strconv"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/packet"
)

// What the listener stores in the Sink. A key is a record's kind, its session's id and its name,
// joined by slashes. A value is formatVersion, that id, and the fields in the order of code.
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
	// code writes or reads the fields, as the codec does.
	code(*compact.Codec)
}

type sessionRecord struct {
	User, ClientID string
	Expiry         uint32
}

func (*sessionRecord) name() (byte, string) { return kindSession, "" }

func (r *sessionRecord) code(c *compact.Codec) {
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

func (r *subscriptionRecord) code(c *compact.Codec) {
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

func (r *receivedRecord) code(c *compact.Codec) {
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

func (r *deliveryRecord) code(c *compact.Codec) {
	compact.Uint(c, &r.Sequence)
	compact.Uint(c, &r.QoS)
	c.Bool(&r.Retain)
	c.Bool(&r.Released)
	compact.List(c, &r.SubscriptionIDs, compact.Uint[uint32])
	r.Message.code(c)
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

func (r *messageRecord) code(c *compact.Codec) {
	compact.Text(c, &r.Topic)
	c.Bytes(&r.Payload)
	c.Bytes(&r.Properties)
	compact.Uint(c, &r.QoS)
	c.Bool(&r.Expires)
	if r.Expires {
		compact.Int(c, &r.Left)
		compact.Int(c, &r.SavedAt)
	}
}

func (e *envelope) record(now time.Duration) messageRecord {
	r := messageRecord{Topic: e.topic, Payload: e.payload, Properties: e.properties, QoS: e.qos}
	if e.expiresAt != never {
		r.Expires = true
		r.Left = e.expiresAt - now
		r.SavedAt = time.Now().UnixMilli()
	}
	return r
}

// envelope restores a message at the listener's start. Only the wall clock can tell how long we were
// down; if it has gone back, no time is counted.
func (r *messageRecord) envelope() *envelope {
	e := &envelope{topic: r.Topic, payload: r.Payload, properties: r.Properties, qos: r.QoS, expiresAt: never}
	if r.Expires {
		e.expiresAt = r.Left - max(time.Since(time.UnixMilli(r.SavedAt)), 0)
	}
	return e
}
