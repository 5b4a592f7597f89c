package listener

import (
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt/packet"
)

// connTable holds the connections, and knows what each is waiting for.
type connTable struct {
	*common
	main   epollSet
	groups readGroups
	memory inboxMemory
	// onLeave parts an open connection from its session.
	onLeave func(*conn, packet.Reason)

	byFD   map[int]*conn
	lastID uint64

	toRead, toWrite connList
	// waiting connections wait for a commit, and stalled ones for room in the Sink.
	waiting, stalled connList
	// probed connections have their acknowledgements held, the first of them until probeEndsAt.
	probed      connList
	probeEndsAt time.Duration
}

func (t *connTable) init(shared *common, main epollSet, onLeave func(*conn, packet.Reason)) {
	*t = connTable{common: shared, main: main, onLeave: onLeave, byFD: map[int]*conn{}, probeEndsAt: never}
	t.memory.clock = &shared.clock
	for i, list := range []*connList{&t.toRead, &t.toWrite, &t.waiting, &t.stalled, &t.probed} {
		list.bit = 1 << i
	}
}

func (t *connTable) add(fd int, peer netip.AddrPort, over transport) *conn {
	t.lastID++
	c := &conn{table: t, id: t.lastID, peer: peer, transport: over, deadline: t.now + t.setup.ConnectTimeout}
	c.stream = stream{fd: fd, queuedBytes: &t.queuedBytes}
	c.limits.packetSize = math.MaxInt32
	t.byFD[fd] = c
	t.checkBy(c.deadline)
	c.rewatch()
	return c
}

func (t *connTable) endProbes() {
	t.probeEndsAt = never
	t.probed.drain(func(c *conn) {
		switch end := c.pace.probeEnd(); {
		case !c.pace.probing:
		case end > t.now || t.toRead.has(c):
			t.probeEndsAt = min(t.probeEndsAt, end)
			t.probed.add(c)
		default:
			c.pace.endProbe(t.now, t.store.latency)
			c.hurry()
		}
	})
}

func (t *connTable) owesReplies() bool {
	return t.toWrite.len() > 0 || slices.ContainsFunc(t.waiting.conns, func(c *conn) bool { return c.state != closed })
}

// connList is a queue that holds each connection at most once.
type connList struct {
	conns []*conn
	// bit stands for this list in conn.lists.
	bit uint8
}

func (l *connList) len() int { return len(l.conns) }

func (l *connList) has(c *conn) bool { return c.lists&l.bit != 0 }

func (l *connList) add(c *conn) {
	if !l.has(c) {
		c.lists |= l.bit
		l.conns = append(l.conns, c)
	}
}

// drain takes out all connections, and visits those that are not closed. visit may add them again.
func (l *connList) drain(visit func(*conn)) { l.drainSome(len(l.conns), visit) }

func (l *connList) drainSome(count int, visit func(*conn)) {
	count = min(count, len(l.conns))
	for i := range count {
		c := l.conns[i]
		c.lists &^= l.bit
		if c.state != closed {
			visit(c)
		}
	}
	l.conns = slices.Delete(l.conns, 0, count)
}
