package listener

import (
	"context"
	"runtime"
	"sync"
	"time"
)

const (
	// maxHandshakes may be under way at once. Most of their time is spent waiting for the client.
	maxHandshakes = 128
	// longQueue is the wait for a worker after which a client may have given up.
	longQueue = time.Second
)

// workers run what is too slow for the loop. Only the loop calls their methods.
type workers struct {
	// cpus has a place for each job that may be computing.
	cpus                  chan struct{}
	handshakes, passwords jobQueue
}

// job runs on a goroutine of its own, and must soon return once ctx ends. What it returns runs on
// the loop, if the connection still waits for it.
type job func(ctx context.Context) (then func())

// start returns the function that ends all jobs and waits for them.
func (w *workers) start(ctx context.Context, clock *clock, results *mailbox) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	spawn := func(work job) { running.Go(func() { results.post(work(ctx)) }) }
	w.cpus = make(chan struct{}, max(runtime.GOMAXPROCS(0)/2, 1))
	w.handshakes = jobQueue{clock: clock, spawn: spawn, free: maxHandshakes}
	w.passwords = jobQueue{clock: clock, spawn: spawn, free: cap(w.cpus)}
	return func() {
		cancel()
		running.Wait()
	}
}

// jobQueue holds at most one job for each connection.
type jobQueue struct {
	*clock
	spawn func(job)
	// free is how many more jobs may run now.
	free    int
	waiting []queuedJob
}

type queuedJob struct {
	conn  *conn
	since time.Duration
	// prepare runs on the loop, and returns nil if there is nothing to do after all.
	prepare func() job
}

func (q *jobQueue) add(c *conn, prepare func() job) {
	q.waiting = append(q.waiting, queuedJob{c, q.now, prepare})
	q.advance()
}

func (q *jobQueue) advance() {
	for len(q.waiting) > 0 {
		next := q.waiting[0]
		if q.free == 0 && next.conn.state == checking {
			return
		}
		q.waiting[0] = queuedJob{}
		q.waiting = q.waiting[1:]
		switch c := next.conn; {
		case c.state != checking:
		case q.now-next.since > longQueue && peerHasClosed(c.stream.fd):
			// When a whole plant reconnects, work for those who gave up would make the rest give up too.
			c.abort()
		default:
			q.run(c, next.prepare())
		}
	}
}

func (q *jobQueue) run(c *conn, work job) {
	if work == nil {
		return
	}
	q.free--
	q.spawn(func(ctx context.Context) func() {
		then := work(ctx)
		return func() {
			q.free++
			if c.state == checking {
				then()
			}
			q.advance()
		}
	})
}

// cpuClaim is one job's claim on workers.cpus.
type cpuClaim struct {
	cpus chan struct{}
	done <-chan struct{}
	held bool
}

// take waits for a place, and reports false if done closes first.
func (c *cpuClaim) take() bool {
	select {
	case c.cpus <- struct{}{}:
		c.held = true
	case <-c.done:
	}
	return c.held
}

func (c *cpuClaim) release() {
	if c.held {
		<-c.cpus
		c.held = false
	}
}
