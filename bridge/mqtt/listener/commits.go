package listener

import (
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
)

// epoch numbers our calls of Sink.Begin. Unlike the ticket, it is known while the update runs.
// Epoch 0 is always durable.
type epoch uint64

// commits is the loop's side of the Sink: it runs updates, asks for commits, and knows what is on disk.
type commits struct {
	sink mqtt.Sink
	// tx is set while an update runs.
	tx mqtt.Tx
	// current is the running update, or else the last. Up to asked, we have asked for a commit.
	current, asked, durable epoch
	open                    []openTicket

	// dueAt is when to ask for the next commit, and askedAt when we last did.
	dueAt, askedAt time.Duration
	// latency is the usual time from asking to being on disk.
	latency time.Duration
}

// openTicket is a commit that is not yet durable.
type openTicket struct {
	ticket mqtt.Ticket
	last   epoch
	// askedAt is never for a commit that we did not ask for.
	askedAt time.Duration
}

func newCommits(sink mqtt.Sink) *commits {
	return &commits{sink: sink, dueAt: never, askedAt: -leisure}
}

// update runs change, whose effects reach the disk together. Within another update it joins that one.
func (c *commits) update(change func()) {
	if c.tx != nil {
		change()
		return
	}
	c.current++
	c.tx = c.sink.Begin()
	ticket := c.tx.Ticket()
	change()
	c.tx.End()
	c.tx = nil
	if len(c.open) == 0 || c.open[len(c.open)-1].ticket != ticket {
		c.open = append(c.open, openTicket{ticket: ticket, askedAt: never})
	}
	c.open[len(c.open)-1].last = c.current
}

// needBy asks that all updates so far start their commit by then.
func (c *commits) needBy(due time.Duration) { c.dueAt = min(c.dueAt, due) }

// ask starts the commit if it is due.
func (c *commits) ask(now time.Duration) {
	if c.dueAt > now {
		return
	}
	if c.dueAt = never; len(c.open) > 0 {
		newest := &c.open[len(c.open)-1]
		c.asked, c.askedAt, newest.askedAt = c.current, now, min(newest.askedAt, now)
		c.sink.Await(newest.ticket, 0)
	}
}

// advance reports whether more has become durable.
func (c *commits) advance(now time.Duration) bool {
	if len(c.open) == 0 {
		return false
	}
	synced, done := c.sink.Durable(), 0
	for ; done < len(c.open) && c.open[done].ticket <= synced; done++ {
		c.durable = c.open[done].last
		if askedAt := c.open[done].askedAt; askedAt != never {
			c.latency += (min(now-askedAt, leisure) - c.latency) / 8
		}
	}
	if c.open = slices.Delete(c.open, 0, done); len(c.open) == 0 {
		c.dueAt = never
	}
	return done > 0
}
