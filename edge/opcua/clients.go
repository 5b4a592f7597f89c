package opcua

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales"
)

// Clients runs every configured device. With none, it does nothing at all.
type Clients struct {
	own     *OwnCertificate
	handler scales.Handler
	log     *slog.Logger
	changed chan struct{}

	mu      sync.Mutex
	devices []*device
}

// NewClients starts nothing. The handler's samples have their source's time if OwnTime is set.
func NewClients(own *OwnCertificate, handler scales.Handler, log *slog.Logger) *Clients {
	return &Clients{own: own, handler: handler, log: log, changed: make(chan struct{}, 1)}
}

// Apply sets the devices to run, which must be valid. It disturbs only those whose config changed.
func (c *Clients) Apply(configs []Config) {
	c.mu.Lock()
	defer c.mu.Unlock()
	devices := make([]*device, len(configs))
	for i, config := range configs {
		old := c.findLocked(config.ID)
		if old != nil && reflect.DeepEqual(old.config, config) {
			devices[i] = old
			continue
		}
		devices[i] = newDevice(config, c.own, c.handler, c.log)
		devices[i].Watched.Store(old != nil && old.Watched.Load())
	}
	c.devices = devices
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

func (c *Clients) findLocked(id string) *device {
	for _, d := range c.devices {
		if d.config.ID == id {
			return d
		}
	}
	return nil
}

// worker is a device's goroutine.
type worker struct {
	cancel context.CancelFunc
	done   sync.WaitGroup
}

// Run serves the devices until ctx ends.
func (c *Clients) Run(ctx context.Context) error {
	running := map[*device]*worker{}
	for ctx.Err() == nil {
		c.mu.Lock()
		wanted := c.devices
		c.mu.Unlock()
		// Each may take closePatience to log out, so all are cancelled before any is waited for.
		var removed []*device
		for d, w := range running {
			if !slices.Contains(wanted, d) {
				w.cancel()
				removed = append(removed, d)
			}
		}
		for _, d := range removed {
			running[d].done.Wait()
			d.Disconnect("its settings were changed or removed")
			delete(running, d)
		}
		for _, d := range wanted {
			if running[d] == nil {
				running[d] = start(ctx, d)
			}
		}
		select {
		case <-c.changed:
		case <-ctx.Done():
		}
	}
	for _, w := range running {
		w.done.Wait()
	}
	return nil
}

func start(ctx context.Context, d *device) *worker {
	w := &worker{}
	ctx, w.cancel = context.WithCancel(ctx)
	w.done.Go(func() { d.run(ctx) })
	return w
}

// Has reports whether the device is one of ours.
func (c *Clients) Has(id string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.findLocked(id) != nil
}

// Watch turns Handler.Frame on or off for one device.
func (c *Clients) Watch(id string, on bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if d := c.findLocked(id); d != nil {
		d.Watched.Store(on)
	}
}

// Status describes every device, in the order of the config. Its Frames are the changes received.
func (c *Clients) Status() (statuses []scales.Status) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range c.devices {
		statuses = append(statuses, d.Snapshot())
	}
	return statuses
}

// Try subscribes once, and describes the first sample or what stands in the way.
func Try(ctx context.Context, config Config, own *OwnCertificate) (reading string, problem *message.Problem) {
	ctx, cancel := context.WithTimeout(ctx, requestPatience+config.publishing())
	defer cancel()
	first := &scales.FirstSamples{}
	d := newDevice(config, own, first, slog.New(slog.DiscardHandler))
	if err := d.serve(ctx, func() bool { return first.Of(config.ID) == "" }); err != nil {
		return "", new(explain(&config.Server, own, err))
	}
	if problems := d.Snapshot().Problems; len(problems) > 0 {
		return "", &problems[0]
	}
	return fmt.Sprintf("all %d nodes are monitored: %.200s", len(config.Channels), first.Of(config.ID)), nil
}
