package listener

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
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
	// longestTx is about how long reading may keep a commit from starting. That time is checked after
	// every readsPerCheck connections.
	longestTx     = 10 * time.Millisecond
	readsPerCheck = 16
	// timeoutSpacing is the least time between two checks of all timeouts.
	timeoutSpacing = 100 * time.Millisecond
	// stopWithin is how long the last commit may take at shutdown.
	stopWithin = 1500 * time.Millisecond
	// stopLinger is how long clients then have to read the last packets and close.
	stopLinger = 100 * time.Millisecond
)

// loop runs the listener's parts on one goroutine. Other goroutines may use only mailbox, faults,
// live and the atomic fields.
type loop struct {
	common
	poller   *poller
	mailbox  mailbox
	acceptor acceptor
	conns    connTable
	receiver receiver
	handler  handler
	logins   logins
	sessions sessionTable
	retained retainedSet
	router   router
	wills    willTable
	sender   sender
	own      ownMessages
	live     lastValues

	// unread is how many connections of the present round are still to be read.
	unread    int
	nextSetup atomic.Pointer[setup]
	// needsCommits is clear while no commit can give the loop anything to do.
	needsCommits atomic.Bool
}

func newLoop(first *setup, sink mqtt.Sink, log *slog.Logger) (*loop, error) {
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return nil, fmt.Errorf("read the limit on open files: %w", err)
	}
	poller, err := newPoller()
	if err != nil {
		return nil, err
	}
	l := &loop{poller: poller}
	l.common = common{clock: clock{started: time.Now()}, setup: first, store: store{sink: sink}, faults: faultLog{log: logonce.New(log)}}
	l.assemble(planDescriptors(files.Cur))
	if err := l.open(); err != nil {
		l.release()
		return nil, err
	}
	l.publishLevels()
	sink.OnDurable(func() {
		if l.needsCommits.Load() {
			l.mailbox.wake()
		}
	})
	return l, nil
}

// assemble gives each part the others that it uses.
func (l *loop) assemble(fds descriptors) {
	shared := &l.common
	l.mailbox = mailbox{poller: l.poller, closed: make(chan struct{})}
	l.conns.init(shared, l.poller.epollSet, l.logins.leave)
	l.acceptor = acceptor{common: shared, conns: &l.conns, fds: fds, mailbox: &l.mailbox}
	l.sessions = sessionTable{common: shared, byKey: map[sessionKey]*session{}, handOver: l.router.handOver}
	l.retained = retainedSet{common: shared, byTopic: map[string]*envelope{}}
	l.router = router{common: shared, index: &l.sessions.index, retained: &l.retained}
	l.wills = willTable{common: shared, sessions: &l.sessions, router: &l.router, waiting: map[sessionKey]*will{}}
	l.logins = logins{common: shared, sessions: &l.sessions, wills: &l.wills, fds: fds, read: l.receiver.serve}
	l.handler = handler{common: shared, logins: &l.logins, wills: &l.wills, retained: &l.retained, live: &l.live}
	l.handler.publishes = publishHandler{common: shared, router: &l.router}
	l.receiver.common = shared
	l.receiver.handler = &l.handler
	l.sender = sender{common: shared}
	l.own = ownMessages{common: shared, router: &l.router}
	l.live.byDevice = map[string][]byte{}
}

func (l *loop) open() error {
	if err := l.conns.groups.open(l.poller.epollSet); err != nil {
		return err
	}
	if err := l.acceptor.open(); err != nil {
		return err
	}
	return restore(l.store.sink.Stored(), &l.sessions, &l.retained)
}

func (l *loop) run(ctx context.Context) error {
	defer l.release()
	defer context.AfterFunc(ctx, l.mailbox.wake)()
	stopWorkers := l.logins.workers.start(ctx, &l.clock, &l.mailbox)
	defer stopWorkers()
	for ctx.Err() == nil {
		if err := l.turn(never); err != nil {
			return fmt.Errorf("wait for MQTT connections: %w", err)
		}
	}
	return l.stop()
}

// turn waits for something to do, but not past limit, and does it.
func (l *loop) turn(limit time.Duration) error {
	events, err := l.wait(limit)
	if err != nil {
		return err
	}
	l.now = l.elapsed()
	l.needsCommits.Store(true)
	if next := l.nextSetup.Swap(nil); next != nil {
		l.reload(next)
	}
	tasks := l.dispatch(events)
	// Acknowledgements go first, as clients send more on getting them.
	l.write()
	if err := l.read(); err != nil {
		return err
	}
	for _, task := range tasks {
		task()
	}
	l.conns.endProbes()
	if l.now >= l.timeoutsAt {
		l.checkTimeouts()
	}
	if l.unread == 0 { // A round shares one commit.
		l.store.tellSink(l.now)
	}
	l.write()
	l.needsCommits.Store(l.conns.waiting.len()+l.conns.stalled.len()+len(l.own.held) > 0)
	l.publishLevels()
	return nil
}

func (l *loop) wait(limit time.Duration) ([]unix.EpollEvent, error) {
	until := min(limit, l.timeoutsAt, l.conns.probeEndsAt, l.conns.groups.nextDue())
	switch {
	case l.conns.toRead.len()+l.conns.toWrite.len() > 0:
		runtime.Gosched() // On one core, the commit needs its turn too.
		return l.poller.poll()
	case until == never:
		return l.poller.wait(time.Time{})
	}
	return l.poller.wait(l.started.Add(until))
}

// dispatch notes which connections need work, and returns the tasks from other goroutines.
func (l *loop) dispatch(events []unix.EpollEvent) (tasks []func()) {
	for _, event := range events {
		switch fd := int(event.Fd); {
		case l.conns.byFD[fd] != nil:
			l.conns.byFD[fd].notice(event.Events)
		case fd == l.poller.wakeFD:
			tasks = l.mailbox.collect()
			l.conns.stalled.drain(l.conns.toRead.add)
		default:
			l.conns.groups.schedule(fd, l.now)
			l.acceptor.acceptFrom(fd)
		}
	}
	return tasks
}

func (l *loop) read() error {
	due, err := l.conns.groups.collect(l.now)
	l.dispatch(due)
	if l.unread == 0 && len(due) > 0 {
		l.unread = l.conns.toRead.len()
	}
	count := min(l.conns.toRead.len(), connsPerTurn)
	l.unread = max(l.unread-count, 0)
	for count > 0 {
		// Connections that share a Tx share a commit, even if one of them makes an urgent event.
		l.store.begin()
		for until := l.elapsed() + longestTx; count > 0 && l.elapsed() < until; count -= readsPerCheck {
			l.conns.toRead.drainSome(min(count, readsPerCheck), l.receiver.serve)
		}
		l.store.end()
	}
	return err
}

// write sends each connection what is ready for it.
func (l *loop) write() {
	if l.store.refresh(l.now) {
		l.conns.waiting.drain(l.conns.toWrite.add)
	}
	l.own.releaseCommitted()
	l.conns.toWrite.drain(l.sender.flush)
}

func (l *loop) reload(next *setup) {
	l.setup = next
	for _, s := range l.sessions.byKey {
		s.rights = next.policy.Rights(s.key.user)
	}
	for _, c := range l.conns.byFD {
		c.last.topic = "" // Its right to that is checked anew.
		l.logins.recheck(c)
	}
}

func (l *loop) checkTimeouts() {
	l.timeoutsAt = l.faults.expire(l.now)
	for _, c := range l.conns.byFD {
		l.checkBy(c.checkTimeouts())
	}
	for _, w := range l.wills.waiting {
		l.wills.publishIfDue(w)
	}
	for _, s := range l.sessions.byKey {
		l.sessions.expire(s)
	}
	l.retained.expire()
	l.acceptor.resume()
	l.timeoutsAt = max(l.timeoutsAt, l.now+timeoutSpacing)
}

func (l *loop) publishLevels() {
	l.faults.setLevels(Levels{
		Connections: len(l.conns.byFD), Stalled: l.conns.stalled.len(),
		Sessions: len(l.sessions.byKey), Subscriptions: l.sessions.index.size,
		Retained: len(l.retained.byTopic), RetainedBytes: l.retained.bytes, QueuedBytes: l.queuedBytes,
		Accepted: l.logins.accepted, Received: l.router.received, Delivered: l.sender.delivered,
	})
}

// stop takes what has arrived, and sends its acknowledgements if the disk answers in time.
func (l *loop) stop() error {
	l.now = l.elapsed()
	deadline := l.now + stopWithin
	l.stopping = true
	l.acceptor.close()
	for _, c := range l.conns.byFD {
		if c.state == open && l.elapsed() < l.now+stopWithin/3 {
			l.receiver.serve(c)
		}
		c.end(packet.ShuttingDown)
	}
	l.store.await(l.store.ticket, 0)
	l.store.tellSink(l.now)
	for until := l.now + stopLinger; len(l.conns.byFD) > 0 && l.now < min(until, deadline); {
		if l.conns.owesReplies() {
			until = l.now + stopLinger
		}
		if err := l.turn(l.now + stopLinger/5); err != nil {
			return err
		}
	}
	return nil
}

// release closes every descriptor.
func (l *loop) release() {
	if !l.mailbox.close() {
		return
	}
	l.acceptor.close()
	for _, c := range l.conns.byFD {
		c.close()
	}
	l.acceptor.relays.Wait()
	l.conns.groups.close()
	l.poller.close()
	l.publishLevels()
}
