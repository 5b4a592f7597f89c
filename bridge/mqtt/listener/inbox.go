package listener

import (
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt/packet"
)

const (
	// readSize is the most that is read from one connection in a turn.
	readSize = 32 << 10
	// Once all inboxes together hold sharedHold bytes, each may hold only ownHold.
	sharedHold = 4 << 20
	ownHold    = 2 << 10
	// largeHold is for packets that do not fit in those. One that has had its part for largeTurn
	// loses its connection if others are waiting.
	largeHold = 8 << 20
	largeTurn = 10 * time.Second
)

// hold is why a connection's next packet must wait.
type hold uint8

const (
	notHeld hold = iota
	// heldForAcks has maxUnacked replies waiting.
	heldForAcks
	// heldForRoom was stalled by the Sink.
	heldForRoom
	// heldForMemory waits for a part of largeHold.
	heldForMemory
)

// inbox is what was read from a connection and not yet handled.
type inbox struct {
	// The first packet in pending has nextSize bytes, if that is known.
	pending  []byte
	nextSize int
	// scanned bytes of pending are known to hold nothing that may overtake a held packet.
	scanned int
	// large is set while pending is a part of largeHold, taken at largeSince.
	largeSince time.Duration
	large      bool
	hold       hold
	// full means that nothing more can be read for now.
	full bool
}

// inboxMemory shares out the memory for all inboxes.
type inboxMemory struct {
	*clock
	// sharedBytes and largeBytes are what is in use of sharedHold and largeHold.
	sharedBytes, largeBytes int
	wantLarge               []*conn
}

// roomFor is how many bytes the inbox may hold.
func (m *inboxMemory) roomFor(in *inbox) int {
	switch {
	case in.large:
		return cap(in.pending)
	case m.sharedBytes < sharedHold:
		return readSize
	}
	return min(max(ownHold, cap(in.pending)), readSize)
}

// keep makes rest c's pending bytes.
func (m *inboxMemory) keep(c *conn, rest []byte) {
	switch in := &c.inbox; {
	case in.large && len(rest) > 0:
		in.pending = rest // It is the same packet, in the same place.
	case in.large:
		m.largeBytes -= cap(in.pending)
		in.pending, in.large = nil, false
		m.grantLarge()
	default:
		m.sharedBytes -= cap(in.pending)
		in.pending = append(in.pending[:0], rest...)
		worthKeeping := cap(in.pending) <= ownHold/4 && c.state < ending
		if len(rest) == 0 && !worthKeeping {
			in.pending = nil
		}
		m.sharedBytes += cap(in.pending)
	}
}

// makeRoom finds memory for a packet that is larger than c may read.
func (m *inboxMemory) makeRoom(c *conn) {
	in := &c.inbox
	if in.hold == notHeld && in.nextSize > m.roomFor(in) && !c.stream.atEOF {
		in.hold = heldForMemory
		m.wantLarge = append(m.wantLarge, c)
		m.grantLarge()
	}
	in.full = in.hold == heldForMemory || (in.hold != notHeld && len(in.pending) >= m.roomFor(in))
}

func (m *inboxMemory) grantLarge() {
	m.wantLarge = slices.DeleteFunc(m.wantLarge, func(c *conn) bool {
		in := &c.inbox
		if c.state >= ending {
			return true
		}
		if m.largeBytes > 0 && m.largeBytes+in.nextSize > largeHold {
			return false
		}
		m.sharedBytes -= cap(in.pending)
		m.largeBytes += in.nextSize
		*in = inbox{pending: append(make([]byte, 0, in.nextSize), in.pending...), nextSize: in.nextSize, large: true, largeSince: m.now}
		c.table.toRead.add(c)
		return true
	})
	if len(m.wantLarge) > 0 {
		m.checkBy(m.now + time.Second)
	}
}

// checkLargePacket returns when to check again.
func (m *inboxMemory) checkLargePacket(c *conn) time.Duration {
	switch {
	case !c.inbox.large || len(m.wantLarge) == 0:
		return never
	case m.now < c.inbox.largeSince+largeTurn:
		return c.inbox.largeSince + largeTurn
	}
	c.fail(faultSlowPacket, packet.QuotaExceeded, "its packet was not through after "+largeTurn.String())
	m.keep(c, nil)
	return c.deadline
}
