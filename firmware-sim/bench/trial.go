package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

// trial is one run, with a folder and a virtual host of its own. It stops what was started in it.
type trial struct {
	*bench
	ctx      context.Context
	scenario string
	scratch  *servers.Scratch
	vhost    servers.Vhost
	cleanups []func() error
}

func (t *trial) atEnd(cleanup func() error) { t.cleanups = append(t.cleanups, cleanup) }

// nested runs a fresh trial, so that one stack is gone before the next is measured.
func (t *trial) nested(run func(*trial) error) (err error) {
	inner := &trial{bench: t.bench, ctx: t.ctx, scenario: t.scenario}
	defer func() {
		for _, cleanup := range slices.Backward(inner.cleanups) {
			err = errors.Join(err, cleanup())
		}
	}()
	if inner.scratch, err = servers.NewScratch("bench"); err != nil {
		return err
	}
	inner.atEnd(inner.scratch.Close)
	if inner.vhost, err = t.broker.CreateVhost(t.ctx, rand.Text()); err != nil {
		return err
	}
	inner.atEnd(func() error { return inner.vhost.Delete(context.WithoutCancel(t.ctx)) })
	return run(inner)
}

func (t *trial) sleep(duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-t.ctx.Done():
		return t.ctx.Err()
	}
}

// until polls condition for as long as the scenario may take.
func (t *trial) until(what string, condition func() bool) error {
	for !condition() {
		if err := t.sleep(10 * time.Millisecond); err != nil {
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
	}
	return nil
}

// goal is what a figure should be. The zero goal is none.
type goal struct {
	bound  float64
	atMost bool
}

func atMost(bound float64) goal  { return goal{bound, true} }
func atLeast(bound float64) goal { return goal{bound: bound} }

func (g goal) verdict(value float64) string {
	relation, met := "at least", value >= g.bound
	if g.atMost {
		relation, met = "at most", value <= g.bound
	}
	switch {
	case g == goal{}:
		return ""
	case met:
		return fmt.Sprintf(" %s %.4g: met", relation, g.bound)
	}
	return fmt.Sprintf(" %s %.4g: MISSED", relation, g.bound)
}

// figure prints one result.
func (t *trial) figure(what string, value float64, unit string, want goal) {
	places := 2
	if value >= 100 {
		places = 0
	} else if value >= 10 {
		places = 1
	}
	fmt.Fprintf(t.Out, "  %-58s %9.*f %-10s%s\n", what, places, value, unit, want.verdict(value))
}

func (t *trial) note(text string) { fmt.Fprintln(t.Out, " ", text) }

// percentile gives, in milliseconds, the delay that this share of the delays does not exceed.
func percentile(delays []time.Duration, share float64) float64 {
	slices.Sort(delays)
	return delays[int(share*float64(len(delays)-1)+0.5)].Seconds() * 1000
}
