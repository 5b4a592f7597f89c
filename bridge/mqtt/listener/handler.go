package listener

import (
	"fmt"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt/packet"
)

// maxConnectSize bounds what a client may send before it has logged in.
const maxConnectSize = 128 << 10

// handler acts on the packets that clients send.
type handler struct {
	*common
	logins    *logins
	wills     *willTable
	retained  *retainedSet
	live      *lastValues
	publishes publishHandler
}

// handleAll handles the whole packets in data, in one Tx, and returns the bytes that are left.
func (h *handler) handleAll(c *conn, data []byte) (rest []byte, seen reading) {
	h.store.begin()
	defer h.store.end()
	in := &c.inbox
	in.hold, in.nextSize = notHeld, 0
	h.publishes.seen = reading{}
	for in.hold == notHeld && (c.state == connecting || c.state == open) {
		frame, size, err := packet.Split(data)
		switch {
		case err != nil:
			c.reject(err)
		case c.state == connecting && frame.Type != packet.TypeConnect && len(data) > 1:
			c.fail(faultMalformed, packet.ProtocolError, "its first packet is not CONNECT")
		case size > h.sizeLimit(c):
			c.fail(faultTooLarge, packet.TooLarge, fmt.Sprintf("%d bytes, where the limit is %d", size, h.sizeLimit(c)))
		case size == 0 || size > len(data):
			in.nextSize = size
			return data, h.publishes.seen
		default:
			h.handle(c, frame)
			if in.hold == notHeld {
				data = data[size:]
				in.scanned = max(in.scanned-size, 0)
			}
		}
	}
	if in.hold != notHeld {
		data = h.handleOvertaking(c, data)
	}
	return data, h.publishes.seen
}

func (h *handler) sizeLimit(c *conn) int {
	if c.state == connecting {
		return min(int(h.setup.PacketSize), maxConnectSize)
	}
	return int(h.setup.PacketSize)
}

// handle acts on one packet, unless it sets a hold on c's inbox.
func (h *handler) handle(c *conn, frame packet.Frame) {
	var err error
	switch {
	case c.state == connecting:
		err = h.logins.onConnect(c, frame)
	case c.replies.isFull() && needsReply(frame):
		c.inbox.hold = heldForAcks
	case frame.Type == packet.TypePublish:
		err = h.publishes.onPublish(c, frame)
	case frame.Type >= packet.TypePuback && frame.Type <= packet.TypePubcomp:
		err = h.onAck(c, frame)
	case frame.Type == packet.TypeSubscribe || frame.Type == packet.TypeUnsubscribe:
		err = h.onSubscribe(c, frame)
	case frame.Type == packet.TypePingreq:
		err = h.onPing(c, frame)
	case frame.Type == packet.TypeDisconnect:
		err = h.onDisconnect(c, frame)
		if err == nil {
			c.end(packet.Success)
		}
	default:
		err = &packet.Error{Reason: packet.ProtocolError, Text: fmt.Sprintf("a client may not send packet type %d now", frame.Type)}
	}
	if err != nil {
		c.reject(err)
	}
}

func needsReply(frame packet.Frame) bool {
	if frame.Type == packet.TypePublish {
		return frame.QoS() > 0
	}
	return frame.Type == packet.TypePubrel || frame.Type == packet.TypeSubscribe || frame.Type == packet.TypeUnsubscribe
}

// handleOvertaking handles the packets behind a held one that need not wait for it, and returns
// data without them.
func (h *handler) handleOvertaking(c *conn, data []byte) []byte {
	kept, next := c.inbox.scanned, c.inbox.scanned
	for c.state == open {
		frame, size, _ := packet.Split(data[next:])
		if size == 0 || size > len(data)-next {
			break // A broken packet is refused when its turn comes.
		}
		if mayOvertake(c, frame) {
			h.handle(c, frame)
		} else {
			if frame.Type == packet.TypeDisconnect {
				_ = h.onDisconnect(c, frame) // It may hang up before its turn.
			}
			kept += copy(data[kept:], data[next:next+size])
		}
		next += size
	}
	c.inbox.scanned = kept
	return slices.Delete(data, kept, next)
}

func mayOvertake(c *conn, frame packet.Frame) bool {
	if frame.Type == packet.TypeSubscribe || frame.Type == packet.TypeUnsubscribe {
		return c.inbox.hold == heldForRoom && !c.replies.isFull()
	}
	return frame.Type == packet.TypePingreq || frame.Type == packet.TypePuback ||
		frame.Type == packet.TypePubrec || frame.Type == packet.TypePubcomp
}

func (h *handler) onPing(c *conn, frame packet.Frame) error {
	if err := packet.ParsePingreq(frame, c.version); err != nil {
		return err
	}
	c.replies.pongs = min(c.replies.pongs+1, maxUnacked)
	c.table.toWrite.add(c)
	return nil
}

func (h *handler) onAck(c *conn, frame packet.Frame) error {
	ack, err := packet.ParseAck(frame, c.version)
	switch {
	case err != nil:
		return err
	case ack.Type == packet.TypePubrel:
		h.publishes.onRelease(c, ack.ID)
	case ack.Type == packet.TypePubrec && !ack.Reason.Failed():
		release, isFirst := c.session.release(ack.ID)
		if isFirst || !c.replies.isFull() {
			c.reply(release)
		}
	default:
		h.publishes.seen.pubacks++
		c.session.complete(ack.ID)
	}
	return nil
}

func (h *handler) onDisconnect(c *conn, frame packet.Frame) error {
	disconnect, err := packet.ParseDisconnect(frame, c.version)
	if err != nil {
		return err
	}
	if asked := &disconnect.Properties; asked.HasSessionExpiry {
		if c.session.expiry == 0 && asked.SessionExpiry != 0 {
			return &packet.Error{Reason: packet.ProtocolError, Text: "a session that was not kept cannot be kept on leaving"}
		}
		c.session.setExpiry(asked.SessionExpiry)
	}
	c.sentDisconnect = true
	if disconnect.Reason == packet.Success {
		h.wills.discard(c.will)
		c.will = nil
	}
	return nil
}
