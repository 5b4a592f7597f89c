package listener

import "github.com/weighbridge-io/weighbridge/bridge/mqtt/packet"

// receiver reads connections, through one buffer for all.
type receiver struct {
	*common
	handler *handler
	buffer  [readSize]byte
}

// serve reads from c once, has its packets handled, and plans its next read.
func (r *receiver) serve(c *conn) {
	switch {
	case c.state == checking:
	case c.state == ending:
		c.table.memory.keep(c, nil)
		c.stream.readSocket(r.buffer[:])
		if c.stream.atEOF {
			c.table.toWrite.add(c)
		}
	case c.transport == overTLS && c.stream.tls == nil:
		r.handler.logins.startHandshake(c)
	default:
		r.receive(c)
	}
}

func (r *receiver) receive(c *conn) {
	in, memory := &c.inbox, &c.table.memory
	data, filled := r.fill(c)
	var seen reading
	if len(data) > 0 && in.hold != heldForMemory {
		data, seen = r.handler.handleAll(c, data)
	}
	if c.state >= ending {
		memory.keep(c, nil)
		return
	}
	memory.keep(c, data)
	memory.makeRoom(c)
	allHandled := c.stream.atEOF && in.hold != heldForAcks
	leftWhileStalled := c.stream.hungUp && in.hold == heldForRoom && in.full
	switch {
	case c.state == checking:
		r.handler.logins.check(c)
	case allHandled || leftWhileStalled:
		c.end(packet.Success)
	default:
		seen.unacked = c.replies.unacked
		seen.behind = filled || in.hold != notHeld
		r.adjustPace(c, seen)
		if in.hold == heldForRoom {
			c.table.stalled.add(c)
		}
		if filled && !in.full {
			c.table.toRead.add(c)
		}
	}
	c.rewatch()
}

// fill returns c's pending bytes and what has arrived since. filled means that there may be more.
func (r *receiver) fill(c *conn) (data []byte, filled bool) {
	in := &c.inbox
	data = in.pending
	if !in.large {
		data = append(r.buffer[:0:c.table.memory.roomFor(in)], in.pending...)
	}
	if len(data) < cap(data) && !c.stream.atEOF && in.hold != heldForMemory {
		if n := c.stream.read(data[len(data):cap(data)]); n > 0 {
			data = data[:len(data)+n]
			c.heardAt = r.now
		}
	}
	return data, len(data) == cap(data)
}

// adjustPace learns from a read, and says how long the client can still wait for its replies.
func (r *receiver) adjustPace(c *conn, seen reading) {
	if c.group != nil {
		seen.delay = c.group.every
	}
	c.pace.observe(r.now, seen, r.store.latency)
	switch {
	case seen.behind:
		c.hurry()
	case c.pace.probing:
		ackNow(c.stream.fd)
		c.table.probed.add(c)
	case c.replies.newest > r.store.durable:
		patience := max(c.pace.wait-seen.delay, 0)
		if c.pace.hasBacklog(r.store.latency) && c.replies.countFor(r.store.ticket) < c.pace.window {
			// The rest of its window is on the way. Committed apart, each half would wait for the other.
			patience = min(2*r.store.latency+backlogSlack, watchedInterval)
			ackNow(c.stream.fd)
		}
		r.store.await(c.replies.newest, patience)
	}
}
