package fleet

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weighbridge-io/weighbridge/bridge/backend/history"
	"github.com/weighbridge-io/weighbridge/bridge/backend/monitor"
	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/bridge/util/logonce"
)

const (
	saveInterval = 5 * time.Second
	// databaseTime bounds one round of loading and saving.
	databaseTime = 30 * time.Second
)

// Watcher listens to the gateways. It keeps their last reports in the history, so that one that is
// down is still known after a restart, and so that a terminal command can list them at once.
type Watcher struct {
	planned topology.Config
	// monitor is nil without a broker.
	monitor  *monitor.Monitor
	database *Database
	failures *logonce.Log
	holes    holeFinder

	mu     sync.Mutex
	stored history.HealthReports
	// loadErr and saveErr are those of the last round.
	loadErr, saveErr error
}

// NewWatcher starts nothing. Without a broker's URL it knows only what another has saved.
func NewWatcher(amqp link.Config, planned topology.Config, database *Database, log *slog.Logger) *Watcher {
	w := &Watcher{planned: planned, database: database, failures: logonce.New(log)}
	if len(amqp.URLs) > 0 {
		w.monitor = monitor.New(amqp, planned, log)
	}
	return w
}

// Run listens, saves and verifies until ctx ends.
func (w *Watcher) Run(ctx context.Context) error {
	all, ctx := errgroup.WithContext(ctx)
	all.Go(func() error { return w.Listen(ctx) })
	all.Go(func() error {
		repeat(ctx, w.exchange)
		return nil
	})
	all.Go(func() error {
		repeat(ctx, func(ctx context.Context) time.Duration { return w.holes.find(ctx, w.database) })
		return nil
	})
	return all.Wait()
}

// Listen only hears the gateways, until ctx ends. It returns at once without a broker.
func (w *Watcher) Listen(ctx context.Context) error {
	if w.monitor == nil {
		return nil
	}
	return w.monitor.Run(ctx)
}

// repeat runs step, and pauses for as long as it says, until ctx ends.
func repeat(ctx context.Context, step func(context.Context) (pause time.Duration)) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(step(ctx)):
		}
	}
}

// exchange loads what is stored, and saves the reports that are newer.
func (w *Watcher) exchange(running context.Context) time.Duration {
	ctx, cancel := context.WithTimeout(running, databaseTime)
	defer cancel()
	loadErr := w.Load(ctx)
	var saveErr error
	if loadErr == nil {
		saveErr = w.save(ctx)
	}
	w.mu.Lock()
	w.loadErr, w.saveErr = loadErr, saveErr
	w.mu.Unlock()
	switch {
	case running.Err() != nil:
	case loadErr != nil:
		w.failures.Fail("history", "cannot read the history, and will keep trying", loadErr)
		return time.Second
	case saveErr != nil:
		w.failures.Fail("history", "cannot save the gateways' reports, and will keep trying", saveErr)
	default:
		w.failures.Clear("history", "the history works")
	}
	return saveInterval
}

// Load reads what the history knows of the gateways.
func (w *Watcher) Load(ctx context.Context) error {
	store, err := w.database.Open(ctx)
	if err != nil {
		return err
	}
	stored, err := store.LoadHealth(ctx, message.TimeOf(time.Now().Add(-Horizon)))
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stored = stored
	return nil
}

func (w *Watcher) save(ctx context.Context) error {
	store, err := w.database.Open(ctx)
	if err != nil {
		return err
	}
	stored, heard := w.reports(w.snapshot())
	if heard.Since == 0 {
		return nil
	}
	maps.DeleteFunc(heard.Gateways, func(name message.Gateway, report history.HealthReport) bool {
		// The database keeps microseconds.
		return report.Heard.Sub(stored.Gateways[name].Heard) < time.Microsecond || heard.Until.Sub(report.Heard) >= Horizon
	})
	return store.SaveHealth(ctx, heard)
}

func (w *Watcher) snapshot() monitor.Snapshot {
	if w.monitor == nil {
		return monitor.Snapshot{}
	}
	return w.monitor.Snapshot()
}

func (w *Watcher) reports(snapshot monitor.Snapshot) (stored, heard history.HealthReports) {
	heard.Gateways = map[message.Gateway]history.HealthReport{}
	for name, report := range snapshot.Reports {
		heard.Gateways[name] = history.HealthReport{Heard: message.TimeOf(report.Heard), Health: report.Health}
	}
	if !snapshot.ListeningSince.IsZero() {
		heard.Since, heard.Until = message.TimeOf(snapshot.ListeningSince), message.TimeOf(time.Now())
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.stored, heard
}

// List is the fleet as it is now.
func (w *Watcher) List() List { return w.list(w.snapshot()) }

func (w *Watcher) list(snapshot monitor.Snapshot) List {
	stored, heard := w.reports(snapshot)
	now := message.TimeOf(time.Now())
	if w.monitor == nil {
		return newList(stored, w.planned, now)
	}
	return newList(merge(stored, heard, now), w.planned, now)
}
