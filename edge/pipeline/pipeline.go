// Package pipeline joins the sources to the buffer. It reduces each input at once, gathers the
// effects in an open batch, and commits that batch when its schedule says so.
//
// One commit holds the changed state of devices, what recognises resends, and the new messages.
// Only committed messages are sent, so ids and minutes are the same with or without a crash.
package pipeline

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/util/logonce"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
	"github.com/weighbridge-io/weighbridge/edge/input"
)

// Plan is the part of the config that the pipeline follows. It can be replaced while running.
type Plan struct {
	// Settings gives a device's settings. profile is the one that its route names, if any.
	Settings func(device, profile string) aggregate.Settings
	// ProfileOf gives the profile that a topic's route names.
	ProfileOf func(topic string) string
	// Owners gives, for each device that the gateway reads itself, the source that does so.
	Owners map[string]string
	// Declared has every id that the config names.
	Declared   map[string]bool
	MaxDevices int
}

// Observer sees what passes. It is called under the pipeline's lock, so it must neither block nor
// call the pipeline, and must copy what it keeps.
type Observer interface {
	// Message is called for every message made, except forwarded ones.
	Message(envelope *message.Envelope, body []byte)
	// Sample and Frame are called only for watched devices.
	Sample(device string, sample *message.Sample)
	Frame(device string, raw []byte, meaning string)
}

// Display is called as Observer.Message is, and also learns which commit will hold the message.
type Display func(envelope *message.Envelope, body []byte, commit input.Ticket)

// Options are fixed for the life of a Pipeline.
type Options struct {
	Gateway   message.Gateway
	Buffer    *buffer.Buffer
	Recovered buffer.Recovered
	// Folder tells the buffer's folder from a copy of it. It is empty if that cannot be done.
	Folder   string
	Plan     Plan
	Observer Observer
	// Display may be nil.
	Display Display
	// UplinkUp reports whether a change of order could reach us now.
	UplinkUp func() bool
	Log      *slog.Logger
	// Clock replaces the system's clocks if it is set.
	Clock func() message.Instant
}

// Pipeline owns the state of every device. Its methods are safe for concurrent use.
type Pipeline struct {
	buffer  *buffer.Buffer
	clock   func() message.Instant
	problem *logonce.Log
	// copied is set if the state was found in another folder than it was written in.
	copied bool
	// wake tells Run that a deadline moved closer.
	wake    chan struct{}
	durable atomic.Uint64

	// sealing is shared by the sources that hold the next commit back, and is taken before mu.
	sealing sync.RWMutex

	mu    sync.Mutex
	parts *parts
	tx    Tx
	sinks uint8
	// wakeAt is when Run will look at the schedule without being woken.
	wakeAt time.Duration
	// committed is closed and replaced after each commit.
	committed chan struct{}
	onDurable []func()
	// busySince is when Run last began to wait for the disk, or never.
	busySince time.Duration
	commitErr error
}

// New restores the state in options.Recovered. Nothing is committed until Run.
func New(options Options) (*Pipeline, error) {
	if options.Clock == nil {
		options.Clock = systemClock()
	}
	if options.Display == nil {
		options.Display = func(*message.Envelope, []byte, input.Ticket) {}
	}
	p := &Pipeline{
		buffer:    options.Buffer,
		clock:     options.Clock,
		problem:   logonce.New(options.Log),
		wake:      make(chan struct{}, 1),
		committed: make(chan struct{}),
		busySince: never,
	}
	p.parts = newParts(options, p.problem)
	p.tx = Tx{p.parts}
	var err error
	p.update(func() { p.copied, err = restorer{p.parts, options.Recovered}.restore(options.Gateway, options.Folder) })
	if p.copied {
		options.Log.Warn(copiedFolder.Text, "next", copiedFolder.NextStep)
	}
	p.buffer.OnChange(func() { p.update(p.parts.schedule.bufferChanged) })
	return p, err
}

// systemClock gives wall times in whole milliseconds. Finer digits say nothing about a scale, and would
// lengthen every message and saved state.
func systemClock() func() message.Instant {
	start := time.Now()
	return func() message.Instant {
		now := time.Now()
		return message.Instant{Wall: message.TimeOf(now.Truncate(time.Millisecond)), Mono: now.Sub(start)}
	}
}

// unlock wakes Run if work has fallen due before it would look.
func (p *Pipeline) unlock() {
	next := p.parts.schedule.nextWork()
	isSooner := next < p.wakeAt
	p.wakeAt = min(p.wakeAt, next)
	p.mu.Unlock()
	if isSooner {
		select {
		case p.wake <- struct{}{}:
		default:
		}
	}
}

// update runs change under the lock, at the present time.
func (p *Pipeline) update(change func()) {
	p.mu.Lock()
	defer p.unlock()
	p.parts.schedule.now = p.clock()
	change()
}

// Update runs change under the pipeline's lock, and returns the commit that will hold its effects.
// change must not block or call the Pipeline.
func (p *Pipeline) Update(change func(*Tx)) (ticket input.Ticket) {
	p.update(func() {
		change(&p.tx)
		ticket = p.parts.outbox.ticket
	})
	return ticket
}

// Await says that somebody waits for the ticket's commit, and for how long they can.
func (p *Pipeline) Await(ticket input.Ticket, patience time.Duration) {
	p.update(func() {
		if ticket == p.parts.outbox.ticket {
			p.parts.schedule.await(patience)
		}
	})
}

// Durable is the newest commit that is synced to disk.
func (p *Pipeline) Durable() input.Ticket { return input.Ticket(p.durable.Load()) }

// Sync commits the ticket's effects at once, and waits until they are on disk.
func (p *Pipeline) Sync(ctx context.Context, ticket input.Ticket) error {
	p.Await(ticket, 0)
	for {
		p.mu.Lock()
		committed := p.committed
		p.mu.Unlock()
		if p.Durable() >= ticket {
			return nil
		}
		select {
		case <-committed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Apply replaces the plan. No device loses its state.
func (p *Pipeline) Apply(plan Plan) { p.update(func() { p.parts.devices.apply(plan) }) }
