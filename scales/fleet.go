// Package scales talks to scales on serial ports and device servers. It does the polling, timeouts,
// commands and reconnecting for every protocol; each protocol's frames are in a package of its own.
package scales

import (
	"context"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// stopPatience is how long a port may take to close before it is left behind.
const stopPatience = 1500 * time.Millisecond

// Handler receives what the scales say. It is called from each port's goroutine, and must not block
// for long or keep the slices that it is given.
type Handler interface {
	// Sample has the channel weight, which is Missing if the scale shows none, and gross and tare
	// where known. A reader's has one label instead. Its Time is not set.
	Sample(id string, s *message.Sample)
	// Connected comes before the first Sample, and again if the serial number changes.
	Connected(id, serial, model string)
	Disconnected(id, reason string)
	// Frame gives raw frames beside what they were read as, while the scale is watched.
	Frame(id string, raw []byte, meaning string)
}

// Fleet runs every configured scale.
type Fleet struct {
	handler Handler
	log     *slog.Logger
	changed chan struct{}

	mu    sync.Mutex
	lines []*line
	// scales is in the order of the config.
	scales []*scale
	byID   map[string]*scale
}

// NewFleet starts nothing.
func NewFleet(handler Handler, log *slog.Logger) *Fleet {
	return &Fleet{handler: handler, log: log, changed: make(chan struct{}, 1)}
}

// Apply sets the scales to run, which must have passed Validate and CheckAll. It may be called
// before or during Run, and disturbs only the ports whose config changed.
func (f *Fleet) Apply(configs []Config) {
	groups := byLine(configs)
	f.mu.Lock()
	defer f.mu.Unlock()
	lines, scales := make([]*line, len(groups)), make([]*scale, len(configs))
	byID := map[string]*scale{}
	for place, group := range groups {
		lines[place] = f.lineForLocked(pick(configs, group))
		for unit, s := range lines[place].scales {
			if old := f.byID[s.config.ID]; old != nil {
				s.Watched.Store(old.Watched.Load())
			}
			scales[group[unit]], byID[s.config.ID] = s, s
		}
	}
	f.lines, f.scales = lines, scales
	f.byID = byID
	select {
	case f.changed <- struct{}{}:
	default:
	}
}

// lineForLocked gives the present line if it has just these configs, and else a new one.
func (f *Fleet) lineForLocked(configs []Config) *line {
	if old := f.byID[configs[0].ID]; old != nil && reflect.DeepEqual(old.line.configs, configs) {
		return old.line
	}
	return newLine(configs, f.handler, f.log)
}

// Run serves the scales until ctx ends. It then returns within 2 s, even if a port is stuck in the kernel.
func (f *Fleet) Run(ctx context.Context) error {
	var running []*line
	for ctx.Err() == nil {
		f.mu.Lock()
		wanted := f.lines
		f.mu.Unlock()
		f.stop(without(running, wanted), errReconfigured)
		for _, l := range without(wanted, running) {
			l.start(ctx)
		}
		running = wanted
		select {
		case <-f.changed:
		case <-ctx.Done():
		}
	}
	f.stop(running, context.Canceled)
	return nil
}

func without(lines, others []*line) []*line {
	return slices.DeleteFunc(slices.Clone(lines), func(l *line) bool { return slices.Contains(others, l) })
}

func (f *Fleet) stop(lines []*line, cause error) {
	for _, l := range lines {
		l.cancel(cause)
	}
	deadline := time.Now().Add(stopPatience)
	for _, l := range lines {
		select {
		case <-l.done:
		case <-time.After(max(time.Until(deadline), time.Millisecond)):
			f.log.Warn("a scale's port is stuck, and was left open", "port", l.configs[0].Port)
		}
	}
}

func (f *Fleet) find(id string) *scale {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.byID[id]
}

// Watch turns Handler.Frame on or off for one scale.
func (f *Fleet) Watch(id string, on bool) {
	if s := f.find(id); s != nil {
		s.Watched.Store(on)
	}
}

// Status describes every scale, in the order of the config.
func (f *Fleet) Status() []Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	statuses := make([]Status, len(f.scales))
	for i, s := range f.scales {
		statuses[i] = s.snapshot()
	}
	return statuses
}
