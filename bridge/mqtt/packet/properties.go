package packet

import (
	"encoding/binary"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
)

// Property identifiers.
const (
	propPayloadFormat      = 0x01
	propMessageExpiry      = 0x02
	propContentType        = 0x03
	propResponseTopic      = 0x08
	propCorrelationData    = 0x09
	propSubscriptionID     = 0x0B
	propSessionExpiry      = 0x11
	propAssignedClientID   = 0x12
	propServerKeepAlive    = 0x13
	propAuthMethod         = 0x15
	propAuthData           = 0x16
	propRequestProblemInfo = 0x17
	propWillDelay          = 0x18
	propRequestResponse    = 0x19
	propServerReference    = 0x1C
	propReasonString       = 0x1F
	propReceiveMaximum     = 0x21
	propTopicAliasMaximum  = 0x22
	propTopicAlias         = 0x23
	propUser               = 0x26
	propMaximumPacketSize  = 0x27
)

// propertySet has a bit for each identifier.
type propertySet uint64

// What a client may send in each place.
const (
	inMessage propertySet = 1<<propPayloadFormat | 1<<propMessageExpiry | 1<<propContentType |
		1<<propResponseTopic | 1<<propCorrelationData | 1<<propUser
	inPublish propertySet = inMessage | 1<<propTopicAlias
	inWill    propertySet = inMessage | 1<<propWillDelay
	inConnect propertySet = 1<<propSessionExpiry | 1<<propAuthMethod | 1<<propAuthData | 1<<propRequestProblemInfo |
		1<<propRequestResponse | 1<<propReceiveMaximum | 1<<propTopicAliasMaximum | 1<<propMaximumPacketSize | 1<<propUser
	inAck         propertySet = 1<<propReasonString | 1<<propUser
	inSubscribe   propertySet = 1<<propSubscriptionID | 1<<propUser
	inUnsubscribe propertySet = 1 << propUser
	inDisconnect  propertySet = inAck | 1<<propSessionExpiry | 1<<propServerReference
)

// MaxUserProperties bounds the memory that one packet's properties can take.
const MaxUserProperties = 1024

// Properties holds the MQTT 5 properties that a server acts on. An absent one is zero.
type Properties struct {
	Message
	TopicAlias uint16
	WillDelay  uint32

	SessionExpiry     uint32
	HasSessionExpiry  bool
	ReceiveMaximum    uint16
	TopicAliasMaximum uint16
	MaximumPacketSize uint32
	HasAuthMethod     bool

	SubscriptionID uint32
}

// Message holds the properties that travel with a message to its subscribers.
type Message struct {
	// Expiry is in seconds.
	Expiry          uint32
	HasExpiry       bool
	IsText          bool
	ContentType     string
	ResponseTopic   string
	CorrelationData []byte
	User            []message.Header
}

// CopyTo sets the properties that a Sink is given.
func (m *Message) CopyTo(publish *mqtt.Publish) {
	publish.ContentType, publish.ResponseTopic = m.ContentType, m.ResponseTopic
	publish.CorrelationData, publish.UserProperties = m.CorrelationData, m.User
}

// ParseProperties reads the Properties of a Publish. With an error it returns those before it.
func ParseProperties(raw []byte) (Properties, error) { return parseProperties(raw, inPublish) }

func (r *reader) properties(version Version, allowed propertySet) (properties Properties) {
	if version == V5 {
		var err error
		properties, err = parseProperties(r.take(int(r.varint())), allowed)
		r.check(err)
	}
	return properties
}

func parseProperties(raw []byte, allowed propertySet) (p Properties, err error) {
	r := reader{data: raw}
	for seen := propertySet(0); len(r.data) > 0; {
		id := r.uint8()
		r.require(allowed&(1<<id) != 0, Malformed, "a property does not belong in this packet")
		r.require(seen&(1<<id) == 0 || id == propUser, ProtocolError, "a property is repeated")
		seen |= 1 << id
		p.read(&r, id)
	}
	return p, r.err
}

func (p *Properties) read(r *reader, id byte) {
	switch id {
	case propPayloadFormat:
		p.IsText = r.flag()
	case propMessageExpiry:
		p.Expiry, p.HasExpiry = r.uint32(), true
	case propContentType:
		p.ContentType = r.text()
	case propResponseTopic:
		p.ResponseTopic = r.text()
		if p.ResponseTopic != "" {
			r.check(CheckTopic(p.ResponseTopic))
		}
	case propCorrelationData:
		p.CorrelationData = r.binary()
	case propUser:
		p.User = append(p.User, message.Header{Name: r.text(), Value: r.text()})
		r.require(len(p.User) <= MaxUserProperties, QuotaExceeded, "there are too many user properties")
	case propTopicAlias:
		p.TopicAlias = r.uint16()
		r.require(p.TopicAlias != 0, BadTopicAlias, "the topic alias is 0")
	case propWillDelay:
		p.WillDelay = r.uint32()
	case propSessionExpiry:
		p.SessionExpiry, p.HasSessionExpiry = r.uint32(), true
	case propReceiveMaximum:
		p.ReceiveMaximum = r.uint16()
		r.require(p.ReceiveMaximum != 0, ProtocolError, "the receive maximum is 0")
	case propTopicAliasMaximum:
		p.TopicAliasMaximum = r.uint16()
	case propMaximumPacketSize:
		p.MaximumPacketSize = r.uint32()
		r.require(p.MaximumPacketSize != 0, ProtocolError, "the maximum packet size is 0")
	case propSubscriptionID:
		p.SubscriptionID = r.varint()
		r.require(p.SubscriptionID != 0, ProtocolError, "the subscription identifier is 0")
	case propAuthMethod:
		p.HasAuthMethod = true
		r.text()
	case propAuthData:
		r.binary()
	case propRequestProblemInfo, propRequestResponse:
		r.flag()
	case propReasonString, propServerReference:
		r.text()
	}
}

func (r *reader) flag() bool {
	value := r.uint8()
	r.require(value <= 1, ProtocolError, "a yes-or-no property is neither 0 nor 1")
	return value == 1
}

// AppendLasting encodes all but the expiry, which shrinks while a message waits.
func (m *Message) AppendLasting(out []byte) []byte {
	if m.IsText {
		out = append(out, propPayloadFormat, 1)
	}
	out = appendBinaryProperty(out, propContentType, m.ContentType)
	out = appendBinaryProperty(out, propResponseTopic, m.ResponseTopic)
	out = appendBinaryProperty(out, propCorrelationData, m.CorrelationData)
	for _, user := range m.User {
		out = appendBinary(appendBinary(append(out, propUser), user.Name), user.Value)
	}
	return out
}

// AppendExpiry encodes the seconds that a message has left.
func AppendExpiry(out []byte, seconds uint32) []byte {
	return binary.BigEndian.AppendUint32(append(out, propMessageExpiry), seconds)
}

// AppendSubscriptionID encodes the identifier of a subscription that a message matched.
func AppendSubscriptionID(out []byte, id uint32) []byte {
	return binary.AppendUvarint(append(out, propSubscriptionID), uint64(id))
}

// AppendTopicAlias encodes a topic alias, unless it is 0.
func AppendTopicAlias(out []byte, alias uint16) []byte {
	return appendUint16Property(out, propTopicAlias, alias)
}

func appendBinaryProperty[T string | []byte](out []byte, id byte, value T) []byte {
	if len(value) == 0 {
		return out
	}
	return appendBinary(append(out, id), value)
}

func appendUint16Property(out []byte, id byte, value uint16) []byte {
	if value == 0 {
		return out
	}
	return binary.BigEndian.AppendUint16(append(out, id), value)
}
