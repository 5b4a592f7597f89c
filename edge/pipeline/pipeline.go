// Package pipeline joins the ways in to the buffer. It decodes and reduces each input at once,
// gathers the effects in an open batch, and commits that batch when someone's deadline comes.
//
// One commit holds the changed state of devices, what recognises resends, and the new messages.
// Only committed messages are sent, so ids and minutes are the same with or without a crash.
package pipeline

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/util/logonce"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
	"github.com/weighbridge-io/weighbridge/edge/payload"
)

// How long an effect that nobody waits for may stay in memory.
const (
	stateDelay   = 750 * time.Millisecond
	messageDelay = 250 * time.Millisecond

	never = time.Duration(math.MaxInt64)
)

// Plan is the part of the config that the pipeline follows. It can be replaced while running.
type Plan struct {
	Decoder *payload.Decoder
	// Settings gives a device's settings. profile is the one that its route names, if any.
	Settings func(device, profile string) aggregate.Settings
	// Scales has the ids that belong to serial scales.
	Scales map[string]bool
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

// Options are fixed for the life of a Pipeline.
type Options struct {
	Gateway   message.Gateway
	Buffer    *buffer.Buffer
	Recovered buffer.Recovered
	Plan      Plan
	Observer  Observer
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
	// wake tells Run that a deadline moved closer.
	wake    chan struct{}
	durable atomic.Uint64

	mu sync.Mutex
	tx Tx
	// committed is closed and replaced after each commit.
	committed chan struct{}
	onDurable []func()
	// busySince is when Run last began to wait for the disk, or never.
	busySince time.Duration
	commitErr error
}

// New restores the state in options.Recovered. Nothing is committed until Run.
func New(options Options) (*Pipeline, error) {
	p := &Pipeline{
		buffer:    options.Buffer,
		clock:     options.Clock,
		problem:   logonce.New(options.Log),
		wake:      make(chan struct{}, 1),
		committed: make(chan struct{}),
		busySince: never,
	}
	if p.clock == nil {
		p.clock = systemClock()
	}
	p.tx = newTx(options, p.problem)
	p.buffer.OnChange(p.bufferChanged)
	var err error
	p.Update(func(tx *Tx) { err = tx.restore(options.Recovered) })
	return p, err
}

func systemClock() func() message.Instant {
	start := time.Now()
	return func() message.Instant {
		now := time.Now()
		return message.Instant{Wall: message.TimeOf(now), Mono: now.Sub(start)}
	}
}

// Update runs change under the pipeline's lock, and returns the commit that will hold its effects.
// change must not block or call the Pipeline.
func (p *Pipeline) Update(change func(*Tx)) mqtt.Ticket {
	p.mu.Lock()
	defer p.mu.Unlock()
	tx := &p.tx
	before := tx.nextWork()
	tx.now, tx.eventDelay = p.clock(), 0
	change(tx)
	if tx.nextWork() < before {
		p.nudge()
	}
	return tx.ticket
}

func (p *Pipeline) nudge() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// Commit asks that the ticket's commit start within that time.
func (p *Pipeline) Commit(ticket mqtt.Ticket, within time.Duration) {
	p.Update(func(tx *Tx) {
		if ticket == tx.ticket {
			tx.commitWithin(within)
		}
	})
}

// Durable is the newest commit that is synced to disk.
func (p *Pipeline) Durable() mqtt.Ticket { return mqtt.Ticket(p.durable.Load()) }

// Sync commits the ticket's effects at once, and waits until they are on disk.
func (p *Pipeline) Sync(ctx context.Context, ticket mqtt.Ticket) error {
	p.Commit(ticket, 0)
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
func (p *Pipeline) Apply(plan Plan) {
	p.Update(func(tx *Tx) {
		tx.plan = plan
		for _, device := range tx.devices {
			device.profileSettled = false
			device.reducer.Configure(plan.Settings(device.id, device.profile))
			tx.changed(device)
		}
	})
}

// bufferChanged has Run commit soon: that reports new losses, gives the buffer any snapshot it
// wants, and lets stalled senders try again.
func (p *Pipeline) bufferChanged() {
	p.Update(func(tx *Tx) { tx.commitWithin(messageDelay) })
}
