package listener

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt/packet"
)

// linger is how long an ended connection may take to get its last packets.
const linger = 2 * time.Second

type connState uint8

const (
	// connecting waits for the CONNECT, or before that for the first byte of a TLS handshake.
	connecting connState = iota
	// checking waits for a worker to do the handshake or check the password.
	checking
	open
	// ending has left its session. What it is owed is still sent, and what it sends is discarded.
	ending
	closed
)

// conn is one network connection.
type conn struct {
	table     *connTable
	id        uint64
	peer      netip.AddrPort
	transport transport
	state     connState
	// lists has a bit for each connList that holds it.
	lists uint8
	// events are watched in group, or in the main set if that is nil.
	events uint32
	group  *readGroup

	// deadline ends every state but open, where the keep-alive does.
	deadline           time.Duration
	keepAlive, heardAt time.Duration

	version packet.Version
	// connect is kept until the client is admitted.
	connect *packet.Connect
	login   login
	session *session
	will    *will
	// sentDisconnect is set by the client's DISCONNECT, and endReason goes into ours.
	sentDisconnect bool
	endReason      packet.Reason

	stream   stream
	inbox    inbox
	last     lastPublish
	pace     pace
	replies  replyQueue
	limits   clientLimits
	commands sentCommands
}

func (c *conn) String() string {
	switch {
	case c.session != nil:
		return fmt.Sprintf("%v from %v", c.session.key, c.peer)
	case c.connect != nil:
		return fmt.Sprintf("%v from %v", sessionKey{c.connect.User, c.connect.ClientID}, c.peer)
	}
	return "the client at " + c.peer.String()
}

// notice takes in what the poller reports.
func (c *conn) notice(events uint32) {
	if events&(unix.EPOLLRDHUP|unix.EPOLLHUP|unix.EPOLLERR) != 0 {
		c.stream.hungUp = true
	}
	if events != unix.EPOLLOUT {
		c.table.toRead.add(c)
	}
	if len(c.stream.unsent) > 0 {
		c.table.toWrite.add(c)
	}
}

// rewatch tells the poller what c is now waiting for.
func (c *conn) rewatch() {
	var events uint32
	var group *readGroup
	switch {
	case c.state == closed:
		return
	case c.state == checking || c.stream.atEOF:
	case !c.inbox.full:
		events = unix.EPOLLIN | unix.EPOLLRDHUP
		if !c.needsReadingAtOnce() {
			group = c.table.groups.forInterval(c.pace.every)
		}
	case c.inbox.hold == heldForRoom && !c.stream.hungUp:
		events = unix.EPOLLRDHUP
	}
	if len(c.stream.unsent) > 0 {
		events |= unix.EPOLLOUT
	}
	if err := c.watch(group, events); err != nil {
		c.table.report(faultConnections, c, err.Error())
		c.abort()
	}
}

// needsReadingAtOnce reports whether something waits for what c will do next.
func (c *conn) needsReadingAtOnce() bool {
	if c.state != open || c.stream.hungUp || len(c.stream.unsent) > 0 {
		return true
	}
	return c.table.now < c.commands.answerBy || c.session.waitsForAcks
}

func (c *conn) watch(group *readGroup, events uint32) error {
	if group != c.group {
		if err := c.watch(c.group, 0); err != nil {
			return err
		}
		if c.group != nil {
			c.group.members--
		}
		if group != nil {
			group.members++
		}
		c.group = group
	}
	set := c.table.main
	if group != nil {
		set = group.epollSet
	}
	before := c.events
	c.events = events
	return set.watch(c.stream.fd, before, events)
}

// reply queues an answer, to go in order once its ticket is durable.
func (c *conn) reply(r reply) {
	c.replies.add(r)
	if c.replies.newest > c.table.store.durable {
		c.table.waiting.add(c)
	} else {
		c.table.toWrite.add(c)
	}
}

// hurry gets c's replies out as soon as the disk allows.
func (c *conn) hurry() {
	c.pace.dropProbe(c.table.now)
	c.table.store.await(c.replies.newest, 0)
	c.table.toWrite.add(c)
}

// fail ends c for a reason of its own making.
func (c *conn) fail(f fault, reason packet.Reason, detail string) {
	c.table.report(f, c, detail)
	c.end(reason)
}

// reject ends c for a packet that breaks the protocol.
func (c *conn) reject(err error) {
	reason := packet.Malformed
	if refusal, ok := errors.AsType[*packet.Error](err); ok {
		reason = refusal.Reason
	}
	c.fail(faultMalformed, reason, err.Error())
}

// end takes c out of service. If reason is a failure, the client is told.
func (c *conn) end(reason packet.Reason) {
	if c.state >= ending {
		return
	}
	if c.state == open {
		c.endReason = reason
		c.table.onLeave(c, reason)
	} else if reason.Failed() && c.version != 0 {
		if refusal := (packet.Connack{Reason: reason}).Append(nil, c.version); len(refusal) <= c.limits.packetSize {
			c.reply(c.replies.encoded(0, refusal))
		}
	}
	c.state = ending
	c.deadline = c.table.now + linger
	c.connect = nil
	c.inbox.hold, c.inbox.full = notHeld, false
	c.table.checkBy(c.deadline)
	c.hurry()
}

// abort ends c and closes it at once.
func (c *conn) abort() {
	c.end(packet.Success)
	c.close()
}

func (c *conn) close() {
	if c.state == closed {
		return
	}
	if c.commands.firstDeadline(&c.stream) != never {
		c.stream.discardOnClose()
	}
	// A copy of the descriptor, in a handshake or a child process, would keep it in the set.
	_ = c.watch(nil, 0)
	delete(c.table.byFD, c.stream.fd)
	c.stream.close()
	c.state = closed
	c.table.memory.keep(c, nil)
}

// checkTimeouts returns when c must be checked again.
func (c *conn) checkTimeouts() time.Duration {
	next := c.checkCommands()
	switch {
	case c.state == open:
		return min(next, c.checkKeepAlive(), c.table.memory.checkLargePacket(c))
	case c.state == closed:
	case c.table.now < c.deadline:
		return min(next, c.deadline)
	case c.state == ending:
		c.close()
	default:
		c.table.report(faultConnectTimeout, c, "")
		c.abort()
	}
	return never
}

func (c *conn) checkKeepAlive() time.Duration {
	if c.keepAlive == 0 {
		return never
	}
	// While it is we who do not read, its silence means nothing.
	refusesAcks := c.inbox.hold == heldForAcks && len(c.stream.unsent) > 0
	heldByUs := c.inbox.hold != notHeld && !refusesAcks
	if heldByUs || c.table.toRead.has(c) {
		c.heardAt = c.table.now
	}
	if due := c.heardAt + c.keepAlive*3/2; c.table.now < due {
		return due
	}
	c.fail(faultKeepAlive, packet.KeepAliveTimeout, "")
	return c.deadline
}
