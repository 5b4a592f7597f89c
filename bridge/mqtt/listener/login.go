package listener

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/access"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/packet"
)

const (
	// maxClientIDSize is in bytes.
	maxClientIDSize = 512
	// maxLargeLogins bounds the memory of the CONNECTs that wait for their password check.
	maxLargeLogins = 32
)

// login is how a client proved who it is.
type login struct {
	// user is empty for an anonymous client.
	user string
	// policy is what its password was checked against, or nil.
	policy *access.Policy
}

// logins takes connections through their handshake and login, and into and out of their sessions.
type logins struct {
	*common
	sessions *sessionTable
	wills    *willTable
	fds      descriptors
	// read has what a connection has sent read and handled now.
	read     func(*conn)
	workers  workers
	accepted uint64
}

func (l *logins) startHandshake(c *conn) {
	c.state = checking
	c.rewatch()
	l.workers.handshakes.add(c, func() job {
		fd, err := l.fds.duplicate(c.stream.fd)
		if err != nil {
			c.fail(faultConnections, packet.QuotaExceeded, err.Error())
			return nil
		}
		layer := &tlsLayer{
			fileConn: fileConn{os.NewFile(uintptr(fd), "tls")}, stream: &c.stream,
			unsentLimit: maxUnsentTLS + int(l.setup.PacketSize), cpu: cpuClaim{cpus: l.workers.cpus},
		}
		layer.conn = tls.Server(layer, l.setup.tls)
		deadline := l.started.Add(c.deadline)
		return func(ctx context.Context) func() {
			err := layer.handshake(ctx, deadline)
			return func() { afterHandshake(c, layer, err) }
		}
	})
}

func afterHandshake(c *conn, layer *tlsLayer, err error) {
	switch {
	case errors.Is(err, io.EOF):
		c.abort() // A port check.
	case err != nil:
		c.fail(faultTLS, packet.Unspecified, err.Error())
	default:
		c.stream.tls, c.state = layer, connecting
		c.table.toRead.add(c)
	}
}

func (l *logins) onConnect(c *conn, frame packet.Frame) error {
	connect, err := packet.ParseConnect(frame)
	c.version = connect.Version
	if err != nil {
		return err
	}
	c.limits.packetSize = int(min(cmp.Or(connect.Properties.MaximumPacketSize, math.MaxInt32), math.MaxInt32))
	if len(frame.Body) > ownHold && len(l.workers.passwords.waiting) > maxLargeLogins {
		c.fail(faultConnections, packet.QuotaExceeded, "its CONNECT is large, and many logins are waiting")
		return nil
	}
	if will := connect.Will; will != nil { // It outlives the read buffer.
		will.Payload = bytes.Clone(will.Payload)
		will.Properties.CorrelationData = bytes.Clone(will.Properties.CorrelationData)
	}
	c.connect, c.state = &connect, checking
	return nil
}

// check admits or refuses c, now or after checking its password.
func (l *logins) check(c *conn) {
	connect, proof := c.connect, c.stream.proof()
	claimsUser := connect.Password != "" && l.setup.policy.Knows(connect.User)
	switch {
	case connect.Properties.HasAuthMethod:
		c.fail(faultLogin, packet.BadAuthMethod, "it asks for enhanced authentication")
	case len(connect.ClientID) > maxClientIDSize:
		c.fail(faultLogin, packet.BadClientID, fmt.Sprintf("its client id is over %d bytes", maxClientIDSize))
	case connect.ClientID == "" && !connect.CleanStart && c.version != packet.V5:
		c.fail(faultLogin, packet.BadClientID, "a kept session needs a client id")
	case proof.needsPassword && (connect.Password == "" || !l.setup.hasUsers):
		c.fail(faultLogin, packet.NotAuthorized, "a page that is opened from a file must log in with a password")
	case proof.certifiedName != "" && !claimsUser && !proof.needsPassword:
		l.admit(c, login{user: proof.certifiedName})
	case connect.User == "" || !l.setup.hasUsers:
		l.admit(c, login{})
	default:
		l.workers.passwords.add(c, func() job { return l.passwordJob(c) })
	}
}

func (l *logins) passwordJob(c *conn) job {
	connect, policy := c.connect, l.setup.policy
	return func(ctx context.Context) func() {
		cpu := cpuClaim{cpus: l.workers.cpus, done: ctx.Done()}
		defer cpu.release()
		if !cpu.take() {
			return func() {} // The shutdown closes it.
		}
		if policy.Verify(connect.User, connect.Password) {
			return func() { l.admit(c, login{user: connect.User, policy: policy}) }
		}
		return func() { c.fail(faultLogin, packet.BadLogin, "the user name or password is wrong") }
	}
}

// holds reports whether c's login is good under the present setup.
func (l *logins) holds(c *conn) bool {
	if c.login.policy != nil {
		return l.setup.policy.SamePassword(c.login.policy, c.login.user)
	}
	return c.login.user != "" || l.setup.endpoints[c.transport].allowsAnonymous
}

// recheck ends c if a reload has withdrawn its login.
func (l *logins) recheck(c *conn) {
	switch {
	case c.state != open:
	case !l.holds(c):
		c.fail(faultLogin, packet.NotAuthorized, "its login has been withdrawn")
	case c.login.policy != nil:
		c.login.policy = l.setup.policy // The old one can then be freed.
	}
}

func (l *logins) admit(c *conn, as login) {
	c.login = as
	if !l.holds(c) {
		c.fail(faultLogin, packet.NotAuthorized, "it must log in")
		return
	}
	rights := l.setup.policy.Rights(as.user)
	if will := c.connect.Will; will != nil && !rights.MayPublish(will.Topic) {
		l.report(faultPublishDenied, c, fmt.Sprintf("its will, %.100q", will.Topic))
		// Brokers that bridge to us leave a will under $SYS, and work as well without it.
		if !strings.HasPrefix(will.Topic, "$") {
			c.end(packet.NotAuthorized)
			return
		}
		c.connect.Will = nil
	}
	answer := l.negotiate(c)
	if size := len(answer.Append(nil, c.version)); size > c.limits.packetSize {
		c.fail(faultTooLarge, packet.TooLarge, fmt.Sprintf("it takes packets of %d bytes, and our CONNACK has %d", c.limits.packetSize, size))
		return
	}
	key := sessionKey{user: as.user, clientID: cmp.Or(c.connect.ClientID, answer.AssignedClientID)}
	l.takeOver(key)
	after, ok := l.join(c, key, &answer)
	if !ok {
		c.fail(faultSessionsFull, packet.QuotaExceeded, "its session does not fit")
		return
	}
	c.state, c.connect = open, nil
	c.heardAt = l.now
	l.accepted++
	c.reply(c.replies.encoded(after, answer.Append(nil, c.version)))
	if c.keepAlive > 0 {
		l.checkBy(l.now + c.keepAlive*3/2)
	}
	c.hurry()
	c.table.toRead.add(c)
}

// negotiate takes over the client's limits, and returns ours.
func (l *logins) negotiate(c *conn) packet.Connack {
	asked := &c.connect.Properties
	c.limits.inFlight = min(int(cmp.Or(asked.ReceiveMaximum, maxUnacked)), maxUnacked)
	c.limits.aliasCount = min(int(asked.TopicAliasMaximum), maxAliases)
	c.keepAlive = time.Duration(c.connect.KeepAlive) * time.Second

	answer := packet.Connack{ReceiveMaximum: maxUnacked, TopicAliasMaximum: maxAliases, MaximumPacketSize: uint32(l.setup.PacketSize)}
	if longest := l.setup.KeepAlive; longest > 0 && c.version == packet.V5 && (c.keepAlive == 0 || c.keepAlive > longest) {
		c.keepAlive, answer.KeepAlive = longest, uint16(longest/time.Second)
	}
	if c.connect.ClientID == "" {
		answer.AssignedClientID = "auto-" + rand.Text()
	}
	return answer
}

// takeOver ends the connection that has the session, after reading what it has sent.
func (l *logins) takeOver(key sessionKey) {
	s := l.sessions.byKey[key]
	if s == nil || s.conn == nil {
		return
	}
	old := s.conn
	l.read(old)
	if old.state == open {
		old.fail(faultTakeover, packet.TakenOver, "")
	}
}

// join gives c its session. The CONNACK must wait for after.
func (l *logins) join(c *conn, key sessionKey, answer *packet.Connack) (after mqtt.Ticket, ok bool) {
	l.store.begin()
	defer l.store.end()
	connect, s := c.connect, l.sessions.find(key)
	answer.SessionPresent = s != nil && !connect.CleanStart
	l.wills.settle(key, answer.SessionPresent)
	if s != nil && connect.CleanStart {
		if s.stored && len(s.received) > 0 {
			after = l.store.ticket // After a crash, its packet ids must not come back.
		}
		l.sessions.remove(s)
	}
	if !answer.SessionPresent {
		s = l.sessions.add(key)
	}
	s.conn = c
	will := newWill(key, c.id, connect.Will)
	if !l.sessions.findRoom(s, will.size()) {
		s.conn = nil
		if !answer.SessionPresent {
			l.sessions.remove(s)
		}
		return 0, false
	}
	c.session, c.will = s, will
	l.sessions.bytes += will.size()
	if c.version != packet.V5 && !connect.CleanStart {
		s.setExpiry(keptForever)
	} else {
		s.setExpiry(connect.Properties.SessionExpiry)
	}
	return after, true
}

// leave parts an open connection from its session.
func (l *logins) leave(c *conn, reason packet.Reason) {
	s := c.session
	s.conn, s.leftAt = nil, l.now
	s.requeue()
	tx := l.store.begin()
	defer l.store.end()
	if c.will != nil {
		l.wills.schedule(c.will, s.expiry)
		c.will = nil
	}
	switch {
	case c.sentDisconnect:
		tx.ConnectionClosed(c.id)
	case reason != packet.TakenOver && !l.stopping:
		tx.ConnectionLost(c.id)
	}
	if !l.stopping {
		l.sessions.expire(s)
	}
}
