package listener

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/access"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/packet"
)

const (
	// maxAliases is how many topic aliases a connection may have in each direction.
	maxAliases = 16
	// Up to maxInterned topics are remembered, so that a client with many allocates none.
	maxInterned = 8192
	// longestCached bounds the topics and properties that are remembered.
	longestCached = 256
)

var noProperties packet.Properties

func (b *broker) onPublish(c *conn, frame packet.Frame) error {
	wire := &b.in.wire
	if err := wire.Parse(frame, c.version); err != nil {
		return err
	}
	properties, err := c.readProperties(wire.Properties)
	if err != nil {
		return err
	}
	if err := b.readTopic(c, wire.Topic, properties.TopicAlias); err != nil {
		return err
	}
	if !c.mayPublish {
		b.denyPublish(c, wire)
		return nil
	}
	b.in.publish = mqtt.Publish{
		Topic: c.topic, Payload: wire.Payload, QoS: wire.QoS, Retain: wire.Retain, Dup: wire.Dup, PacketID: wire.ID, Connection: c.id,
		Client: c.session.key.clientID,
	}
	if wire.QoS == 2 {
		return b.takeOnce(c, &properties.Message)
	}
	if b.take(c, &properties.Message) && wire.QoS == 1 {
		b.acknowledgeLater(c, packet.Ack{Type: packet.TypePuback, ID: wire.ID}, b.commits.current)
	}
	return nil
}

func (c *conn) readProperties(raw []byte) (*packet.Properties, error) {
	if len(raw) == 0 {
		return &noProperties, nil
	}
	if bytes.Equal(raw, c.rawProperties) {
		return c.properties, nil
	}
	raw = bytes.Clone(raw)
	properties, err := packet.ParseProperties(raw)
	if err == nil && len(raw) <= longestCached {
		c.rawProperties, c.properties = raw, &properties
	}
	return &properties, err
}

// readTopic sets c.topic and c.mayPublish.
func (b *broker) readTopic(c *conn, raw []byte, alias uint16) (err error) {
	topic := c.topic
	switch {
	case alias > maxAliases:
		return &packet.Error{Reason: packet.BadTopicAlias, Text: "a topic alias is over the maximum"}
	case len(raw) == 0:
		if alias == 0 || c.aliases == nil || c.aliases[alias] == "" {
			return &packet.Error{Reason: packet.ProtocolError, Text: "a publish has neither a topic nor a known alias"}
		}
		topic = c.aliases[alias]
	case string(raw) != topic:
		if topic, err = b.in.intern(raw); err != nil {
			return err
		}
	}
	if alias != 0 {
		if len(topic) > maxFilterSize {
			return &packet.Error{Reason: packet.BadTopicAlias, Text: "a topic is too long for an alias"}
		}
		if c.aliases == nil {
			c.aliases = make([]string, maxAliases+1)
		}
		c.aliases[alias] = topic
	}
	if topic != c.topic {
		c.topic, c.mayPublish = topic, c.session.rights.MayPublish(topic)
	}
	return nil
}

func (in *intake) intern(raw []byte) (string, error) {
	if topic, ok := in.topics[string(raw)]; ok {
		return topic, nil
	}
	topic := string(raw)
	if err := packet.CheckTopic(topic); err != nil || len(topic) > longestCached {
		return topic, err
	}
	if in.topics == nil || len(in.topics) >= maxInterned {
		in.topics = map[string]string{}
	}
	in.topics[topic] = topic
	return topic, nil
}

// denyPublish refuses a publish. Before MQTT 5 the only refusal is to close, and an acknowledgement
// would tell a device that its data is safe. A reserved topic carries no such data.
func (b *broker) denyPublish(c *conn, wire *packet.Publish) {
	b.report(faultPublishDenied, c, fmt.Sprintf("%.100q", c.topic))
	switch {
	case wire.QoS == 0:
	case c.version != packet.V5 && !access.Reserved(c.topic):
		b.end(c, packet.NotAuthorized)
	default:
		ack := packet.Ack{Type: packet.TypePuback, Reason: packet.NotAuthorized, ID: wire.ID}
		if wire.QoS == 2 {
			ack.Type = packet.TypePubrec
		}
		b.acknowledgeLater(c, ack, 0)
	}
}

// take hands b.in.publish to the Sink and to subscribers, unless the Sink stalls it.
func (b *broker) take(c *conn, properties *packet.Message) bool {
	publish, seen := &b.in.publish, &b.in.reading
	verdict, heard := b.offer(publish, properties, c.session)
	if verdict == mqtt.Stalled {
		c.hold = heldForRoom
		return false
	}
	seen.publishes++
	seen.trips += int(publish.QoS)
	seen.watched = seen.watched || heard || verdict == mqtt.TakenUntimed
	if b.now < c.replyUntil && strings.HasSuffix(publish.Topic, "/reply") {
		c.replyUntil = 0
		b.commits.needBy(b.now)
	}
	return true
}

// offer runs within an update. heard reports whether a connected subscriber gets the message.
func (b *broker) offer(publish *mqtt.Publish, properties *packet.Message, from *session) (verdict mqtt.Verdict, heard bool) {
	publish.ContentType, publish.ResponseTopic = properties.ContentType, properties.ResponseTopic
	publish.CorrelationData, publish.UserProperties = properties.CorrelationData, properties.User
	if verdict = b.commits.tx.Publish(publish); verdict == mqtt.Stalled {
		return verdict, false
	}
	b.levels.Received++
	return verdict, b.route(publish, properties, from)
}

// takeOnce takes a QoS 2 publish, unless its session has it already. The packet id is stored in the
// same commit as the message's effects. A client that lost its own state may use the id for another
// message, which the fingerprint tells apart.
func (b *broker) takeOnce(c *conn, properties *packet.Message) error {
	s, id := c.session, b.in.publish.PacketID
	fingerprint := xxhash.Sum64String(c.topic)*31 + xxhash.Sum64(b.in.publish.Payload)
	if earlier, known := s.received[id]; !known || earlier != fingerprint {
		if !known && c.version == packet.V5 && len(s.received) >= maxUnacked {
			return &packet.Error{Reason: packet.ReceiveMaxExceeded, Text: "it exceeds our receive maximum"}
		}
		if !known && !b.findSessionRoom(s, receivedCost) {
			b.fail(c, faultSessionsFull, packet.QuotaExceeded, "too many QoS 2 exchanges are open")
			return nil
		}
		if !b.take(c, properties) {
			return nil
		}
		if b.addReceived(s, id, fingerprint); s.stored {
			b.save(s, &receivedRecord{ID: id, Fingerprint: fingerprint})
		}
	}
	b.acknowledgeLater(c, packet.Ack{Type: packet.TypePubrec, ID: id}, b.commits.current)
	return nil
}

func (b *broker) addReceived(s *session, id uint16, fingerprint uint64) {
	if s.received == nil {
		s.received = map[uint16]uint64{}
	}
	if _, known := s.received[id]; !known {
		b.charge(s, receivedCost)
	}
	s.received[id] = fingerprint
}

// onRelease answers a PUBREL. The client will use the id again, so a kept session must have
// forgotten it on disk first.
func (b *broker) onRelease(c *conn, id uint16) {
	s, done, after := c.session, packet.Ack{Type: packet.TypePubcomp, ID: id}, epoch(0)
	if _, known := s.received[id]; known {
		delete(s.received, id)
		b.charge(s, -receivedCost)
	} else {
		done.Reason = packet.UnknownPacketID
	}
	if s.stored {
		b.erase(s, &receivedRecord{ID: id})
		after = b.commits.current
	}
	b.acknowledgeLater(c, done, after)
}
