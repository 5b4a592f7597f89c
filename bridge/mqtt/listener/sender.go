package listener

import (
	"math"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt/packet"
)

// writeSize is where one write to a connection takes no further message.
const writeSize = 32 << 10

// clientLimits are those that a client declares in its CONNECT.
type clientLimits struct {
	inFlight, packetSize, aliasCount int
	// aliases are the topics that we have given one, in order.
	aliases []string
}

// sender writes to connections, through scratch memory that all share.
type sender struct {
	*common
	buffer, properties, topic []byte
	delivered                 uint64
}

// flush writes all that may go to c now, in one write.
func (s *sender) flush(c *conn) {
	if len(c.stream.unsent) > 0 {
		c.checkCommands()
	}
	if len(c.stream.unsent) > 0 {
		c.stream.retryUnsent()
	}
	if len(c.stream.unsent) == 0 && c.state != closed {
		out := s.appendReplies(s.buffer[:0], c)
		if c.replies.sentConnack && c.state == open {
			out = s.appendDeliveries(out, c)
		}
		s.write(c, out)
	}
	if c.state == ending {
		s.finish(c)
	}
	c.rewatch()
}

// write sends out, which was put together in s.buffer.
func (s *sender) write(c *conn, out []byte) {
	if cap(out) <= 4*writeSize {
		s.buffer = out
	}
	c.stream.write(out)
}

func (s *sender) appendReplies(out []byte, c *conn) []byte {
	replies := &c.replies
	if !c.pace.probing { // A probe's end flushes again.
		out = replies.appendDue(out, s.store.durable, c.version)
		if len(replies.queue) > 0 {
			c.table.waiting.add(c)
		}
		if len(out) > 0 && c.inbox.hold == heldForAcks {
			c.table.toRead.add(c)
		}
	}
	for ; replies.sentConnack && replies.pongs > 0; replies.pongs-- {
		out = packet.AppendPingresp(out)
	}
	return out
}

// finish takes an ending connection through its last steps. Closing with its input unread would reset
// it and could destroy our last packets, so the client closes first if it will.
func (s *sender) finish(c *conn) {
	allSent := func() bool { return !c.stream.writeClosed && len(c.replies.queue)+len(c.stream.unsent) == 0 }
	if allSent() && c.endReason.Failed() {
		s.write(c, packet.AppendDisconnect(s.buffer[:0], c.version, c.endReason))
		c.endReason = packet.Success
	}
	if allSent() {
		c.stream.closeWrite()
	}
	if c.stream.writeClosed && c.stream.atEOF {
		c.close()
	}
}

func (s *sender) appendDeliveries(out []byte, c *conn) []byte {
	to := c.session
	to.waitsForAcks = false
	for len(to.queue) > 0 {
		switch next := &to.queue[0]; {
		case len(out) >= writeSize:
			c.table.toWrite.add(c)
		case next.after > s.store.durable:
			c.table.waiting.add(c)
		case !to.mayCarry(next):
			to.waitsForAcks = true
		default:
			out = s.appendDelivery(out, c, to.pop())
			continue
		}
		break
	}
	return out
}

func (s *sender) appendDelivery(out []byte, c *conn, d delivery) []byte {
	to, sent := c.session, false
	switch expired := d.expiresAt < s.now; {
	case d.released || (expired && d.dup && d.qos == 2):
		// The client may hold an expired message's packet id, which only PUBREL frees.
		d.released, sent = true, true
		out = packet.Ack{Type: packet.TypePubrel, ID: d.id}.Append(out, c.version)
	case expired:
		s.report(faultExpired, c, "")
	case !to.rights.MayHear(d.topic):
		s.report(faultSubscribeDenied, c, "its right to a queued message has been withdrawn")
	default:
		out, sent = s.appendPublish(out, c, &d)
	}
	if sent && d.qos > 0 {
		to.inFlight = append(to.inFlight, d)
	} else {
		to.forget(&d)
	}
	return out
}

// appendPublish encodes d, unless that is more than the client takes.
func (s *sender) appendPublish(out []byte, c *conn, d *delivery) (_ []byte, fits bool) {
	s.topic = append(s.topic[:0], d.topic...)
	publish := packet.Publish{Topic: s.topic, Payload: d.payload, ID: d.id, QoS: d.qos, Retain: d.retain, Dup: d.dup}
	limits := &c.limits
	alias := slices.Index(limits.aliases, d.topic) + 1
	isNewAlias := alias == 0 && len(limits.aliases) < limits.aliasCount && len(d.topic) <= longestCached
	if isNewAlias {
		alias = len(limits.aliases) + 1
	} else if alias > 0 {
		publish.Topic = nil
	}
	if c.version == packet.V5 {
		publish.Properties = s.encodeProperties(d, uint16(alias))
	}
	if publish.Size(c.version) > limits.packetSize {
		s.report(faultTooLargeToDeliver, c, "")
		return out, false
	}
	if isNewAlias {
		limits.aliases = append(limits.aliases, d.topic)
	}
	s.delivered++
	return publish.Append(out, c.version), true
}

func (s *sender) encodeProperties(d *delivery, alias uint16) []byte {
	s.properties = packet.AppendTopicAlias(append(s.properties[:0], d.properties...), alias)
	if d.expiresAt != never {
		left := (d.expiresAt - s.now + time.Second - 1) / time.Second
		s.properties = packet.AppendExpiry(s.properties, uint32(min(left, math.MaxUint32)))
	}
	for _, id := range d.subscriptionIDs {
		s.properties = packet.AppendSubscriptionID(s.properties, id)
	}
	return s.properties
}
