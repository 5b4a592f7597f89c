package pipeline

import (
	"context"
	"fmt"
	"time"

	"github.com/weighbridge-io/weighbridge/edge/buffer"
	"github.com/weighbridge-io/weighbridge/edge/input"
)

const (
	retryDelay = 500 * time.Millisecond
	// slowCommit is the wait for the disk beyond which devices may have been held up by it.
	slowCommit = time.Second
)

// Run commits and keeps time until ctx ends, and then commits once more.
func (p *Pipeline) Run(ctx context.Context) error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	spare := new(buffer.Batch)
	for {
		select {
		case <-p.wake:
		case <-timer.C:
		case <-ctx.Done():
		}
		isLast := ctx.Err() != nil
		if isLast {
			p.update(p.parts.schedule.flush)
		}
		var err error
		spare, err = p.step(ctx, spare)
		if err != nil || isLast {
			return err
		}
		p.sleep(timer)
	}
}

// sleep sets the timer for the next work.
func (p *Pipeline) sleep(timer *time.Timer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wakeAt = p.parts.schedule.nextWork()
	timer.Stop()
	if p.wakeAt != never {
		timer.Reset(p.wakeAt - p.clock().Mono)
	}
}

// step does the work that is due. It takes an empty batch and returns one.
func (p *Pipeline) step(ctx context.Context, spare *buffer.Batch) (*buffer.Batch, error) {
	closed, isDue := p.sealIfDue(spare)
	if !isDue {
		return spare, nil
	}
	if err := p.store(ctx, closed); err != nil {
		return nil, err
	}
	p.announce(closed.ticket)
	closed.batch.Reset()
	return closed.batch, nil
}

func (p *Pipeline) sealIfDue(spare *buffer.Batch) (closed sealed, isDue bool) {
	losses, snapshot := p.buffer.Losses(), p.buffer.WantsSnapshot()
	p.sealing.Lock()
	defer p.sealing.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wakeAt = 0 // Run is awake.
	schedule := p.parts.schedule
	schedule.now = p.clock()
	if schedule.startTick() {
		p.parts.tick()
	}
	if !schedule.isCommitDue() {
		return closed, false
	}
	p.parts.reporter.reportLosses(losses)
	p.busySince = schedule.now.Mono
	return p.parts.seal(spare, snapshot), true
}

// store retries until the batch is on disk. Input meanwhile gathers in the open batch, up to its limit.
func (p *Pipeline) store(ctx context.Context, closed sealed) error {
	for !closed.batch.Empty() {
		now := p.clock().Mono
		closed.batch.Backdate(now - min(closed.liveSince, now))
		err := p.buffer.Commit(closed.batch)
		if err == nil {
			p.problem.Clear("buffer", "the buffer takes writes again")
			break
		}
		p.problem.Fail("buffer", "cannot write to the buffer; nothing is acknowledged until that works", err)
		p.update(func() { p.commitErr = err })
		select {
		case <-time.After(retryDelay):
		case <-ctx.Done():
			return fmt.Errorf("last commit: %w", err)
		}
	}
	return nil
}

func (p *Pipeline) announce(ticket input.Ticket) {
	p.durable.Store(uint64(ticket))
	var listeners []func()
	p.update(func() {
		now := p.parts.schedule.now
		if now.Mono-p.busySince > slowCommit {
			for _, each := range p.parts.devices.byID {
				each.reducer.Excuse(now)
			}
		}
		p.busySince, p.commitErr = never, nil
		close(p.committed)
		p.committed = make(chan struct{})
		listeners = p.onDurable
	})
	for _, notify := range listeners {
		notify()
	}
}
