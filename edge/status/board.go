// Package status shows what the agent is doing: as a report, as metrics, as a close look at one
// device, and as GATEWAY_HEALTH for the backend. The packages web and control serve it.
package status

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/commands"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/uplink"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
	"github.com/weighbridge-io/weighbridge/edge/command"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/pipeline"
	"github.com/weighbridge-io/weighbridge/edge/source"
)

const (
	// roundInterval is how often the Board looks at the parts when nobody else does.
	roundInterval = 5 * time.Second
	// firstRound leaves the uplink time to connect, so that the first health report goes out with it.
	firstRound = time.Second
	// stuckAfter is how long the agent may go without ending a commit, well or badly.
	stuckAfter = 2 * time.Minute
)

// Parts are what a Board looks at.
type Parts struct {
	Gateway message.Gateway
	Version string

	// Feed must be the Pipeline's Observer, or be called by it.
	Feed     *Feed
	Pipeline *pipeline.Pipeline
	Buffer   *buffer.Buffer
	Uplink   *uplink.Uplink
	Receiver *commands.Receiver
	Runner   *command.Runner
	Sources  source.List
	// Pushes may be nil.
	Pushes func() Pushes
}

// Board gathers the parts' own snapshots. It is safe for concurrent use.
type Board struct {
	parts   Parts
	started time.Time
	// progressed is the uptime at which a commit was last seen to have ended.
	progressed atomic.Int64

	// switching is held to turn the watching of a device on or off.
	switching sync.Mutex

	mu      sync.Mutex
	history history
}

// NewBoard starts nothing.
func NewBoard(parts Parts) *Board {
	board := &Board{parts: parts, started: time.Now()}
	board.history.add(markOf(board.summary(), 0))
	return board
}

func (b *Board) uptime() time.Duration { return time.Since(b.started) }

// Healthy reports whether the agent makes progress. An outage or a full disk is no reason for a
// restart, so it stays true then; a deadlock or a disk that hangs turns it false. It never blocks.
func (b *Board) Healthy() bool { return b.uptime()-time.Duration(b.progressed.Load()) < stuckAfter }

// Ready reports whether samples would be stored and acknowledged now.
func (b *Board) Ready() bool {
	if !b.Healthy() || !b.parts.Buffer.HasRoom(buffer.ClassSamples) {
		return false
	}
	return !slices.ContainsFunc(b.parts.Pipeline.Status().Problems, func(problem message.Problem) bool {
		return problem.Code == "buffer_unwritable" || problem.Code == "disk_stuck"
	})
}

// Run looks at the parts each roundInterval until ctx ends. If one is deadlocked, Run blocks and
// records no more progress, so Healthy turns false.
func (b *Board) Run(ctx context.Context) error {
	var seen progress
	var told healthKey
	timer := time.NewTimer(firstRound)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-timer.C:
			timer.Reset(roundInterval)
		}
		report, now := b.summary(), b.uptime()
		b.mu.Lock()
		b.history.add(markOf(report, now))
		b.mu.Unlock()
		seen = b.checkProgress(seen, report)
		b.endWatches(now)
		if next := healthOf(report, b.parts.Feed.alarmChanges.Load(), now); next.isDueAfter(told) {
			told = next
			b.sendHealth()
		}
	}
}

// progress changes whenever a commit ends.
type progress struct {
	durable input.Ticket
	failed  uint64
}

// checkProgress asks an idle pipeline for an empty commit, which writes nothing, so that the next
// round can tell it from a stuck one.
func (b *Board) checkProgress(before progress, report *Report) progress {
	line := b.parts.Pipeline
	now := progress{line.Durable(), report.Buffer.FailedCommits}
	if now != before {
		b.progressed.Store(int64(b.uptime()))
	} else {
		line.Await(line.Update(func(*pipeline.Tx) {}), 0)
	}
	return now
}
