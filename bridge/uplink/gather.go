package uplink

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/weighbridge-io/weighbridge/bridge/link"
)

const (
	// gatherFor is how long confirms may lie unread while nothing waits for them.
	gatherFor = 100 * time.Millisecond
	// gatherBytes is more than the confirms of all that a flow has in flight.
	gatherBytes = 32 << 10
)

// gathering lets the broker's answers pile up in the kernel. They come a few at a time, and waking
// for each few costs a slow load more CPU than sending does.
type gathering struct {
	conn *link.Conn
	// until is zero while answers are read as they come.
	until time.Time
}

// update starts gathering if that is wanted, and ends it when it is not or its time is up. It
// returns when to call it again, or zero.
func (g *gathering) update(wanted, justSent bool, now time.Time) time.Time {
	active := !g.until.IsZero()
	switch {
	case active && (!wanted || !now.Before(g.until)):
		g.until = time.Time{}
		g.wakeAfter(1)
	case !active && wanted && justSent:
		g.until = now.Add(gatherFor)
		g.wakeAfter(gatherBytes)
	}
	return g.until
}

// wakeAfter sets how many bytes make the socket readable. That fails only once it is closed.
func (g *gathering) wakeAfter(bytes int) {
	socket, isTCP := g.conn.TCP()
	if !isTCP {
		return
	}
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVLOWAT, bytes) })
	}
}
