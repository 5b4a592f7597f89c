// Package torture runs the real programs under random faults, and holds what arrives against the
// simulator's truth. Its disks are loop mounts, so it needs root.
package torture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"
)

const (
	defaultPatience = 2 * time.Minute
	shortestGap     = 50 * time.Millisecond
	longestGap      = 900 * time.Millisecond
	// longestReconnect is the agent's longest pause between two attempts.
	longestReconnect = 5 * time.Second
)

// Round is one gateway's life, from an empty data folder to a verdict. Only a RefusingQueue or
// DamagedData among its faults relaxes the judge.
type Round struct {
	Programs Programs
	// Dir is made afresh for the logs. It is removed again unless the round fails.
	Dir  string
	Seed uint64
	// Setup is by default the listener and SQLite. Each of the Faults must fit it.
	Setup  Setup
	Faults []Fault
	// BufferSize is buffer.max_size, by default 1GiB.
	BufferSize string
	// Patience is how long the last messages are waited for, by default two minutes.
	Patience time.Duration

	historyBytes int64
}

// Play inflicts the faults in order, and judges what arrived. The brokers must have been started for its Setup.
func (round Round) Play(ctx context.Context, brokers *Brokers) (Tally, error) {
	return round.play(ctx, brokers, func(r *rig) error {
		for _, fault := range round.Faults {
			if err := r.inflict(ctx, fault); err != nil {
				return err
			}
		}
		return nil
	})
}

func (round Round) play(ctx context.Context, brokers *Brokers, inflict func(*rig) error) (Tally, error) {
	round.BufferSize = cmp.Or(round.BufferSize, "1GiB")
	round.Patience = cmp.Or(round.Patience, defaultPatience)
	round.historyBytes = cmp.Or(round.historyBytes, diskBytes)
	if round.Setup == nil {
		round.Setup = plainSetup
	}
	r := &rig{
		Round:     round,
		workspace: &workspace{setup: round.Setup, brokers: brokers, dir: round.Dir},
		chance:    rand.New(rand.NewPCG(round.Seed, 0)),
	}
	tally, err := r.run(ctx, inflict)
	if err := errors.Join(err, r.close()); err != nil {
		return tally, err
	}
	return tally, os.RemoveAll(round.Dir)
}

func (r *rig) run(ctx context.Context, inflict func(*rig) error) (tally Tally, err error) {
	began := time.Now()
	if err := r.open(ctx); err != nil {
		return tally, err
	}
	// What a server had before the agent first connected is not seen.
	r.timeline.noteOutage(partAgent, began, time.Now())
	err = inflict(r)
	if err == nil {
		tally, err = r.conclude(ctx, began)
	}
	if err != nil {
		err = errors.Join(err, r.keepEvidence())
	}
	return tally, err
}

// inflict lets a moment pass, and then brings the fault about.
func (r *rig) inflict(ctx context.Context, fault Fault) error {
	// Faults come so quickly that most would find the agent still connecting, with nothing in flight.
	if r.chance.IntN(3) == 0 {
		if err := r.awaitFlow(ctx); err != nil {
			return err
		}
	}
	if err := r.wait(ctx, r.between(shortestGap, longestGap)); err != nil {
		return err
	}
	r.timeline.log.Print(fault)
	if err := kinds[fault].inflict(ctx, r); err != nil {
		return fmt.Errorf("%s: %w", fault, err)
	}
	return nil
}

// wait lets time pass, and then ends the faults whose time is over.
func (r *rig) wait(ctx context.Context, length time.Duration) error {
	return errors.Join(pause(ctx, length), r.checkAlive(), r.timeline.mendDue())
}

// awaitFlow waits for the next message to arrive, unless a fault is meant to keep it away.
func (r *rig) awaitFlow(ctx context.Context) (err error) {
	if r.timeline.isBroken(partUplink, partSiteLink, partQueue) {
		return nil
	}
	collector := r.consumers.collector
	arrived, began := len(collector.Messages()), time.Now()
	for err == nil && len(collector.Messages()) == arrived && time.Since(began) < longestReconnect {
		err = r.wait(ctx, shortestGap)
	}
	return err
}
