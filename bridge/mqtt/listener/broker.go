package listener

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/packet"
	"github.com/weighbridge-io/weighbridge/bridge/util/logonce"
)

const (
	// connsPerTurn bounds a turn of the loop, so that a round of thousands holds nothing else up.
	connsPerTurn = 256
	// sweepSpacing is the least time between two looks at all timeouts.
	sweepSpacing = 100 * time.Millisecond
	// stopWithin is how long the last commit may take at shutdown.
	stopWithin = 1500 * time.Millisecond
	// stopLinger is how long clients then have to read the last packets and close.
	stopLinger = 100 * time.Millisecond
)

// broker is the loop and all that it owns.
type broker struct {
	// Other goroutines may use these, and index.live.
	ledger    ledger
	mailbox   mailbox
	nextSetup atomic.Pointer[setup]
	doors     []*door
	started   time.Time

	setup   *setup
	poller  *poller
	fds     descriptors
	commits *commits
	side    sideWork
	levels  Levels
	// now is when this turn began.
	now      time.Duration
	stopping bool

	conns      map[int]*conn
	lastConnID uint64
	// Connections that are: to be read this turn; read by the clock; probed; waiting for a commit; for
	// room in the Sink; to be written to.
	ready, polled, probed, waiting, stalled, dirty connList
	// pollAt is when the first polled or probed connection is due, and sweepAt the first timeout.
	pollAt, sweepAt time.Duration

	in  intake
	out outlet

	sessions      map[sessionKey]*session
	sessionBytes  int
	lastSessionID uint64
	index         index
	retained      map[string]*envelope
	wills         map[sessionKey]*will
}

func newBroker(first *setup, sink mqtt.Sink, log *slog.Logger) (*broker, error) {
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return nil, fmt.Errorf("read the limit on open files: %w", err)
	}
	poller, err := newPoller()
	if err != nil {
		return nil, err
	}
	b := &broker{
		ledger:  ledger{log: logonce.New(log)},
		mailbox: mailbox{poller: poller, closed: make(chan struct{})},
		started: time.Now(), setup: first, poller: poller, fds: planDescriptors(files.Cur), commits: newCommits(sink),
		pollAt: never, conns: map[int]*conn{},
		sessions: map[sessionKey]*session{}, retained: map[string]*envelope{}, wills: map[sessionKey]*will{},
	}
	for i, list := range []*connList{&b.ready, &b.polled, &b.probed, &b.waiting, &b.stalled, &b.dirty} {
		list.member = 1 << i
	}
	b.in.digestFunc = b.digest
	if err = b.openDoors(); err == nil {
		err = b.restore(sink.Stored())
	}
	if err != nil {
		b.release()
		return nil, err
	}
	b.publishLevels()
	sink.OnDurable(b.mailbox.wake)
	return b, nil
}

func (b *broker) run(ctx context.Context) error {
	defer b.release()
	defer context.AfterFunc(ctx, b.mailbox.wake)()
	defer b.side.start(ctx, &b.mailbox)()
	for ctx.Err() == nil {
		if err := b.turn(never); err != nil {
			return err
		}
	}
	return b.stop()
}

// turn waits for something to do, but not past limit, and does it.
func (b *broker) turn(limit time.Duration) error {
	events, err := b.await(limit)
	if err != nil {
		return fmt.Errorf("wait for MQTT connections: %w", err)
	}
	b.now = time.Since(b.started)
	b.applyReload()
	letters := b.dispatch(events)
	// Acknowledgements go first, as clients send more on getting them.
	b.acknowledge()
	b.findDue()
	b.ready.drain(connsPerTurn, b.serve)
	for _, letter := range letters {
		letter()
	}
	b.endProbes()
	if b.now >= b.sweepAt {
		b.sweep()
	}
	b.commits.ask(b.now)
	b.acknowledge()
	b.publishLevels()
	return nil
}

func (b *broker) await(limit time.Duration) ([]unix.EpollEvent, error) {
	until := min(limit, b.pollAt, b.sweepAt, b.commits.dueAt)
	switch {
	case len(b.ready.conns)+len(b.dirty.conns) > 0:
		runtime.Gosched() // On one core, the commit needs its turn too.
		return b.poller.poll()
	case until == never:
		return b.poller.wait(time.Time{})
	}
	return b.poller.wait(b.started.Add(until))
}

// dispatch notes which connections need work, and returns the mail.
func (b *broker) dispatch(events []unix.EpollEvent) (letters []func()) {
	for _, event := range events {
		switch fd := int(event.Fd); {
		case b.conns[fd] != nil:
			b.note(b.conns[fd], event.Events)
		case fd == b.poller.bell:
			letters = b.mailbox.collect()
			b.stalled.drain(len(b.stalled.conns), b.ready.add)
		default:
			b.acceptFrom(fd)
		}
	}
	return letters
}

func (b *broker) note(c *conn, events uint32) {
	if events&(unix.EPOLLRDHUP|unix.EPOLLHUP|unix.EPOLLERR) != 0 {
		c.hungUp = true
	}
	if events != unix.EPOLLOUT {
		b.ready.add(c)
	}
	if len(c.unsent) > 0 {
		b.dirty.add(c)
	}
}

// acknowledge writes to each connection what is ready for it.
func (b *broker) acknowledge() {
	if b.commits.advance(b.now) {
		b.waiting.drain(len(b.waiting.conns), b.dirty.add)
	}
	b.dirty.drain(len(b.dirty.conns), b.flush)
}

func (b *broker) findDue() {
	if b.now < b.pollAt {
		return
	}
	b.pollAt = never
	b.polled.drain(len(b.polled.conns), func(c *conn) {
		if c.readAt <= b.now {
			b.ready.add(c)
		} else if c.readAt != never {
			b.pollBy(c, c.readAt)
		}
	})
}

func (b *broker) pollBy(c *conn, due time.Duration) {
	c.readAt, b.pollAt = due, min(b.pollAt, due)
	b.polled.add(c)
}

func (b *broker) endProbes() {
	b.probed.drain(len(b.probed.conns), func(c *conn) {
		switch end := c.pace.probeEnd(); {
		case !c.pace.probing:
		case end > b.now || b.ready.has(c):
			b.pollAt = min(b.pollAt, end)
			b.probed.add(c)
		default:
			c.pace.endProbe(b.now, b.commits.latency)
			b.hurry(c)
		}
	})
}

// hurry gets c's replies out as soon as the disk allows.
func (b *broker) hurry(c *conn) {
	c.pace.dropProbe(b.now)
	if c.owedEpoch > b.commits.durable {
		b.commits.needBy(b.now)
	}
	b.dirty.add(c)
}

func (b *broker) sweepBy(due time.Duration) { b.sweepAt = min(b.sweepAt, due) }

// sweep acts on every timeout that has passed.
func (b *broker) sweep() {
	b.sweepAt = b.ledger.expire(b.now)
	for _, c := range b.conns {
		b.sweepBy(b.checkTimeouts(c))
	}
	for _, w := range b.wills {
		b.tryWill(w)
	}
	for _, s := range b.sessions {
		b.expireSession(s)
	}
	b.expireRetained()
	b.reopenDoors()
	b.sweepAt = max(b.sweepAt, b.now+sweepSpacing)
}

func (b *broker) publishLevels() {
	b.levels.Connections, b.levels.Stalled = len(b.conns), len(b.stalled.conns)
	b.levels.Sessions, b.levels.Retained = len(b.sessions), len(b.retained)
	b.ledger.setLevels(b.levels)
}

// stop takes what has arrived, and sends its acknowledgements if the disk answers in time.
func (b *broker) stop() error {
	b.now = time.Since(b.started)
	deadline := b.now + stopWithin
	b.stopping = true
	b.closeDoors()
	for _, c := range b.conns {
		if c.state == open && time.Since(b.started) < b.now+stopWithin/3 {
			b.serve(c)
		}
		b.end(c, packet.ShuttingDown)
	}
	b.commits.needBy(b.now)
	b.commits.ask(b.now)
	for until := b.now + stopLinger; len(b.conns) > 0 && b.now < min(until, deadline); {
		if b.owesReplies() {
			until = b.now + stopLinger
		}
		if err := b.turn(b.now + glance); err != nil {
			return err
		}
	}
	return nil
}

func (b *broker) owesReplies() bool {
	return len(b.dirty.conns) > 0 || slices.ContainsFunc(b.waiting.conns, func(c *conn) bool { return c.state != closed })
}

// release closes every descriptor.
func (b *broker) release() {
	if !b.mailbox.close() {
		return
	}
	b.closeDoors()
	for _, c := range b.conns {
		b.close(c)
	}
	b.poller.close()
	b.publishLevels()
}

// connList is a queue that holds each connection at most once.
type connList struct {
	conns []*conn
	// member is this list's bit in conn.lists.
	member uint8
}

func (l *connList) has(c *conn) bool { return c.lists&l.member != 0 }

func (l *connList) add(c *conn) {
	if !l.has(c) {
		c.lists |= l.member
		l.conns = append(l.conns, c)
	}
}

// drain takes out up to count connections, and visits those that are not closed. visit may add them again.
func (l *connList) drain(count int, visit func(*conn)) {
	count = min(count, len(l.conns))
	for i := range count {
		c := l.conns[i]
		if c.lists &^= l.member; c.state != closed {
			visit(c)
		}
	}
	l.conns = slices.Delete(l.conns, 0, count)
}
