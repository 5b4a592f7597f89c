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
	// longestCached bounds the topics and properties that are remembered.
	longestCached = 256
)

var noProperties packet.Properties

// lastPublish is what a connection's next publish will probably repeat, or may refer to.
type lastPublish struct {
	topic         string
	mayPublish    bool
	rawProperties []byte
	properties    *packet.Properties
	aliases       []string
}

func (l *lastPublish) readProperties(raw []byte) (*packet.Properties, error) {
	if len(raw) == 0 {
		return &noProperties, nil
	}
	if bytes.Equal(raw, l.rawProperties) {
		return l.properties, nil
	}
	raw = bytes.Clone(raw)
	properties, err := packet.ParseProperties(raw)
	if err == nil && len(raw) <= longestCached {
		l.rawProperties, l.properties = raw, &properties
	}
	return &properties, err
}

func (l *lastPublish) readTopic(raw []byte, alias uint16, known *packet.Topics) (topic string, err error) {
	switch {
	case alias > maxAliases:
		return "", &packet.Error{Reason: packet.BadTopicAlias, Text: "a topic alias is over the maximum"}
	case len(raw) == 0:
		if l.aliases == nil || l.aliases[alias] == "" {
			return "", &packet.Error{Reason: packet.ProtocolError, Text: "a publish has neither a topic nor a known alias"}
		}
		return l.aliases[alias], nil
	case string(raw) == l.topic:
		topic = l.topic
	default:
		topic, err = known.Parse(raw)
	}
	if err != nil || alias == 0 {
		return topic, err
	}
	if len(topic) > maxFilterSize {
		return "", &packet.Error{Reason: packet.BadTopicAlias, Text: "a topic is too long for an alias"}
	}
	if l.aliases == nil {
		l.aliases = make([]string, maxAliases+1)
	}
	l.aliases[alias] = topic
	return topic, nil
}

func (l *lastPublish) mayPublishTo(topic string, rights *access.Rights) bool {
	if len(topic) > maxFilterSize {
		return rights.MayPublish(topic) // It is too long to keep.
	}
	if topic != l.topic {
		l.topic, l.mayPublish = topic, rights.MayPublish(topic)
	}
	return l.mayPublish
}

// publishHandler acts on clients' publishes, within a Tx.
type publishHandler struct {
	*common
	router *router
	topics packet.Topics
	// seen sums up the publishes of the present read.
	seen reading
	// wire and publish are reused, so that a publish allocates nothing.
	wire    packet.Publish
	publish mqtt.Publish
}

func (h *publishHandler) onPublish(c *conn, frame packet.Frame) error {
	wire := &h.wire
	if err := wire.Parse(frame, c.version); err != nil {
		return err
	}
	properties, err := c.last.readProperties(wire.Properties)
	if err != nil {
		return err
	}
	topic, err := c.last.readTopic(wire.Topic, properties.TopicAlias, &h.topics)
	if err != nil {
		return err
	}
	h.publish = mqtt.Publish{
		Topic: topic, Payload: wire.Payload, QoS: wire.QoS, Retain: wire.Retain, Dup: wire.Dup, PacketID: wire.ID,
		Client: c.session.key.clientID, Connection: c.id,
	}
	switch {
	case !c.last.mayPublishTo(topic, &c.session.rights):
		h.deny(c)
	case wire.QoS == 2:
		return h.takeOnce(c, &properties.Message)
	default:
		taken := h.take(c, &properties.Message)
		if taken && wire.QoS == 1 {
			c.reply(reply{after: h.store.ticket, ack: packet.Ack{Type: packet.TypePuback, ID: wire.ID}})
		}
	}
	return nil
}

// deny refuses h.publish. Before MQTT 5 the only refusal is to close, and an acknowledgement would
// tell a device that its data is safe. A reserved topic carries no such data.
func (h *publishHandler) deny(c *conn) {
	publish := &h.publish
	h.report(faultPublishDenied, c, fmt.Sprintf("%.100q", publish.Topic))
	switch {
	case publish.QoS == 0:
	case c.version != packet.V5 && !access.Reserved(publish.Topic):
		c.end(packet.NotAuthorized)
	case publish.QoS == 1:
		c.reply(reply{ack: packet.Ack{Type: packet.TypePuback, Reason: packet.NotAuthorized, ID: publish.PacketID}})
	default:
		c.reply(reply{ack: packet.Ack{Type: packet.TypePubrec, Reason: packet.NotAuthorized, ID: publish.PacketID}})
	}
}

// take hands h.publish to the Sink and to subscribers, unless the Sink stalls it.
func (h *publishHandler) take(c *conn, properties *packet.Message) bool {
	verdict, heard := h.router.take(&h.publish, properties, c.session)
	if verdict == mqtt.Stalled {
		c.inbox.hold = heldForRoom
		return false
	}
	h.seen.publishes++
	h.seen.trips += int(h.publish.QoS)
	h.seen.untimed = h.seen.untimed || verdict == mqtt.TakenUntimed
	h.seen.relayed = h.seen.relayed || heard
	if h.now < c.commands.answerBy && strings.HasSuffix(h.publish.Topic, "/reply") {
		c.commands.answerBy = 0
		h.store.await(h.store.ticket, 0)
	}
	return true
}

// takeOnce takes a QoS 2 publish, unless its session has it already. The packet id is stored in the
// same commit as the message's effects. A client that lost its own state may use the id for another
// message, which the fingerprint tells apart.
func (h *publishHandler) takeOnce(c *conn, properties *packet.Message) error {
	s, id := c.session, h.publish.PacketID
	fingerprint := xxhash.Sum64String(h.publish.Topic)*31 + xxhash.Sum64(h.publish.Payload)
	if earlier, known := s.received[id]; !known || earlier != fingerprint {
		if !known && c.version == packet.V5 && len(s.received) >= maxUnacked {
			return &packet.Error{Reason: packet.ReceiveMaxExceeded, Text: "it exceeds our receive maximum"}
		}
		if !known && !s.table.findRoom(s, receivedCost) {
			c.fail(faultSessionsFull, packet.QuotaExceeded, "too many QoS 2 exchanges are open")
			return nil
		}
		if !h.take(c, properties) {
			return nil
		}
		s.addReceived(id, fingerprint)
		s.save(&receivedRecord{ID: id, Fingerprint: fingerprint})
	}
	c.reply(reply{after: h.store.ticket, ack: packet.Ack{Type: packet.TypePubrec, ID: id}})
	return nil
}

// onRelease answers a PUBREL. The client will use the id again, so a kept session must have
// forgotten it on disk first.
func (h *publishHandler) onRelease(c *conn, id uint16) {
	s, complete := c.session, packet.Ack{Type: packet.TypePubcomp, ID: id}
	if _, known := s.received[id]; known {
		delete(s.received, id)
		s.charge(-receivedCost)
	} else {
		complete.Reason = packet.UnknownPacketID
	}
	s.erase(&receivedRecord{ID: id})
	c.reply(reply{after: s.savedIn, ack: complete})
}
