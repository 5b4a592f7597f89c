package torture

import (
	"context"
	"errors"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/firmware-sim/faults"
)

// rig is one round's gateway with all around it. One goroutine works it.
type rig struct {
	Round
	*workspace
	chance   *rand.Rand
	timeline *timeline

	consumers *consumers
	inlet     *inlet
	devices   *devices
	meters    *meters
	gateway   *gateway
	commands  *commands
}

// workspace is what the parts of a rig share.
type workspace struct {
	setup    Setup
	brokers  *Brokers
	dir      string
	cleanUps []func() error
}

func (w *workspace) onClose(cleanUp func() error) { w.cleanUps = append(w.cleanUps, cleanUp) }

func (w *workspace) close() (err error) {
	for _, cleanUp := range slices.Backward(w.cleanUps) {
		err = errors.Join(err, cleanUp())
	}
	return err
}

func (w *workspace) path(name string) string { return filepath.Join(w.dir, name) }

// keep writes a file beside the logs.
func (w *workspace) keep(name, text string) error {
	return os.WriteFile(w.path(name), []byte(text), 0o644)
}

func (w *workspace) startProxy(target string) (*faults.Proxy, error) {
	proxy, err := faults.StartProxy(target)
	w.onClose(infallible(proxy.Close))
	return proxy, err
}

func infallible(action func()) func() error {
	return func() error {
		action()
		return nil
	}
}

// open sets all going. The rig must be closed even if that fails.
func (r *rig) open(ctx context.Context) error {
	if err := errors.Join(os.RemoveAll(r.dir), os.MkdirAll(r.dir, 0o755)); err != nil {
		return err
	}
	faultLog, err := os.Create(r.path("faults.log"))
	if err != nil {
		return err
	}
	r.onClose(faultLog.Close)
	r.timeline = newTimeline(log.New(faultLog, "", log.Ltime|log.Lmicroseconds|log.LUTC))
	r.timeline.log.Printf("setup %v, buffer %s", r.setup, r.BufferSize)
	if r.meters, err = r.openMeters(ctx); err != nil {
		return err
	}
	return r.brokers.plant.declaring(func() error {
		if r.setup.has(Sites) {
			return r.brokers.centre.declaring(func() error { return r.connect(ctx) })
		}
		return r.connect(ctx)
	})
}

// connect starts all that needs a broker, and returns once samples and commands flow.
func (r *rig) connect(ctx context.Context) (err error) {
	if r.consumers, err = r.openConsumers(ctx, r.Programs.Backend, r.historyBytes); err != nil {
		return err
	}
	if r.inlet, err = r.openInlet(ctx, r.consumers.plantVhost); err != nil {
		return err
	}
	if r.devices, err = r.openDevices(r.inlet, r.chance.Uint64()); err != nil {
		return err
	}
	if r.gateway, err = r.openGateway(); err != nil {
		return err
	}
	if err := r.gateway.start(ctx); err != nil {
		return err
	}
	if r.inlet.subscription != nil {
		// Another broker keeps nothing for the agent until it has subscribed.
		if err := r.gateway.AwaitLog(ctx, "msg=subscribed"); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	r.commands = newCommands(r.consumers.broker, r.consumers.vhost.URL())
	r.onClose(func() error {
		cancel()
		r.commands.close()
		return nil
	})
	r.devices.play(ctx)
	r.meters.play(ctx, r.setup, r.inlet.login)
	for _, ready := range []func(context.Context) error{r.commands.greet, r.devices.checkUnderWay} {
		if err := r.gateway.Await(ctx, ready); err != nil {
			return err
		}
	}
	if err := r.awaitMeters(ctx); err != nil {
		return err
	}
	return r.commands.start(ctx, r.chance.Uint64())
}

// awaitMeters waits until a reading that is still to be taken has arrived from each meter.
func (r *rig) awaitMeters(ctx context.Context) error {
	check := r.meters.expectNews()
	return r.gateway.Await(ctx, func(context.Context) error { return check(r.consumers.collector.Messages()) })
}

func (r *rig) checkAlive() error {
	return errors.Join(r.gateway.checkAlive(), r.consumers.history.checkAlive())
}

// between draws a length of time.
func (r *rig) between(shortest, longest time.Duration) time.Duration {
	return shortest + time.Duration(r.chance.Int64N(int64(longest-shortest)))
}
