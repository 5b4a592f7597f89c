package torture

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/judge"
	"github.com/weighbridge-io/weighbridge/firmware-sim/truth"
)

const (
	// calm is how long the plant plays on after the last fault. It shows that all works again, and
	// puts messages behind any that were lost, so that their numbers are missed.
	calm            = 2 * window
	verdictInterval = 500 * time.Millisecond
)

// ErrBroken wraps a verdict against the programs, as opposed to a round that could not be played.
var ErrBroken = errors.New("the promise is broken")

// conclude lets the plant come to rest, and judges a round that began at that time.
func (r *rig) conclude(ctx context.Context, began time.Time) (Tally, error) {
	if err := r.windDown(ctx, began); err != nil {
		return Tally{}, err
	}
	r.commands.close()
	sent, err := r.commands.list()
	if err != nil {
		return Tally{}, err
	}
	collector, history := r.consumers.collector, r.consumers.history
	options := judge.Options{
		AnyOrder: slices.Contains(r.Faults, RefusingQueue), Damaged: slices.Contains(r.Faults, DamagedData),
		SamplesInAnyOrder: r.setup.has(RabbitMQTT),
		ForwardedOnce:     r.setup.has(Listener), Commands: sent,
	}
	plant := r.truth()
	checkArrivals := func() error { return judge.Check(plant, collector.Messages(), options) }
	if err := r.awaitVerdict(ctx, &r.gateway.service, checkArrivals); err != nil {
		return Tally{}, err
	}
	if err := r.gateway.Stop(syscall.SIGTERM); err != nil {
		return Tally{}, fmt.Errorf("stop the agent: %w\n%s", err, r.gateway.LogTail())
	}
	// Whatever has come since is judged too.
	if err := r.awaitVerdict(ctx, &history.service, func() error { return cmp.Or(r.checkHistory(ctx), checkArrivals()) }); err != nil {
		return Tally{}, err
	}
	tally := newTally()
	tally.addMessages(collector.Messages())
	for _, device := range plant {
		tally.Samples += device.Acked
		if device.Meter != nil {
			tally.Readings += uint64(len(device.Meter.Readings))
		}
	}
	if tally.Losses[message.DropSessionLost] > 0 && !options.Damaged {
		return tally, fmt.Errorf("%w: a session was reported lost, and no broker lost one", ErrBroken)
	}
	return tally, errors.Join(r.gateway.checkNeverCrashed(), history.checkNeverCrashed())
}

// windDown waits until the last fault is over and all works again, and then stops the devices.
func (r *rig) windDown(ctx context.Context, began time.Time) error {
	for len(r.timeline.lasting) > 0 {
		if err := r.wait(ctx, shortestGap); err != nil {
			return err
		}
	}
	r.timeline.log.Print("no more faults")
	r.commands.stop()
	if err := r.stopMeters(ctx, began); err != nil {
		return err
	}
	if err := r.devices.finish(r.Patience); err != nil {
		return errors.Join(r.checkAlive(), err)
	}
	return r.gateway.Await(ctx, r.commands.greet)
}

// stopMeters does so once each has been heard again, and has played on for a calm time.
func (r *rig) stopMeters(ctx context.Context, began time.Time) error {
	stop := func() error {
		if err := r.awaitMeters(ctx); err != nil {
			return fmt.Errorf("%w:\n%w", ErrBroken, err)
		}
		r.timeline.noteOutage(partAnything, began, time.Now())
		defer r.meters.finish()
		return pause(ctx, calm)
	}
	if !r.setup.has(RabbitMQTT) || !r.setup.has(QoS0, Sparkplug) {
		return stop()
	}
	// Another round's fault of this broker would take their last readings, which the judge demands.
	return r.brokers.plant.whileSteady(func() error {
		if err := stop(); err != nil {
			return err
		}
		return pause(ctx, calm)
	})
}

func (r *rig) truth() truth.Plant {
	plant := r.devices.truth()
	r.meters.addTruth(plant, r.setup, r.timeline)
	return plant
}

// awaitVerdict waits for check to pass, for as long as the program on which that depends runs.
func (r *rig) awaitVerdict(ctx context.Context, needed *service, check func() error) error {
	for deadline := time.Now().Add(r.Patience); ; {
		// The time that another round's broker fault takes is added to the patience.
		waitedFrom := time.Now()
		r.brokers.plant.awaitSteady()
		r.consumers.broker.awaitSteady()
		deadline = deadline.Add(time.Since(waitedFrom))
		checkedFrom := time.Now()
		verdict := check()
		if verdict == nil {
			return nil
		}
		// Checking must leave most of the machine to the programs.
		if err := cmp.Or(needed.checkAlive(), pause(ctx, max(verdictInterval, 2*time.Since(checkedFrom)))); err != nil {
			return err
		}
		if checkedFrom.After(deadline) {
			return fmt.Errorf("%w:\n%w", ErrBroken, verdict)
		}
	}
}

func (r *rig) checkHistory(ctx context.Context) error {
	stored, err := r.consumers.history.read(ctx)
	if err == nil {
		err = judge.CheckHistory(stored, r.consumers.collector.Messages())
	}
	// A report of damage names no series, so verify rightly misses those numbers.
	if err == nil && !slices.Contains(r.Faults, DamagedData) {
		_, err = r.consumers.history.ask(ctx, "verify")
	}
	return err
}

// keepEvidence puts the truth, and all that arrived, beside the logs.
func (r *rig) keepEvidence() error {
	var arrived strings.Builder
	for _, m := range r.consumers.collector.Messages() {
		fmt.Fprintf(&arrived, "%s %s %s\n", m.Arrived.UTC().Format("15:04:05.000"), m.Key, m.Body)
	}
	plant, err := json.Marshal(r.truth())
	return errors.Join(err, r.keep("arrived.log", arrived.String()), r.keep("truth.json", string(plant)))
}
