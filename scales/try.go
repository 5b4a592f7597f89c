package scales

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/port"
)

const (
	// tryPatience is how long Try waits for a line, on top of the time that its requests take.
	tryPatience = 8 * time.Second
	// trySilence is how long it asks a Modbus unit that does not answer.
	trySilence = 2 * time.Second
)

// Trial is a device's first reading, or the problem that stands in the way.
type Trial struct {
	Reading string
	Problem *message.Problem
}

// Try opens all ports at once, and gives a Trial for each config. It sends no command.
func Try(ctx context.Context, configs ...Config) []Trial {
	trials := make([]Trial, len(configs))
	var lines sync.WaitGroup
	for _, group := range byLine(configs) {
		lines.Go(func() {
			for unit, trial := range tryLine(ctx, pick(configs, group)) {
				trials[group[unit]] = trial
			}
		})
	}
	lines.Wait()
	return trials
}

func tryLine(ctx context.Context, configs []Config) (trials []Trial) {
	patience := tryPatience
	for i := range configs {
		config := &configs[i]
		patience += 2*config.exchangeTime() + 8*config.WriteGap
		if config.Modbus != nil {
			config.Silence = trySilence
			patience += 2 * config.Modbus.Unit.ReplyTimeout()
		}
	}
	first := &FirstSamples{}
	l := newLine(configs, first, slog.New(slog.DiscardHandler))
	err := port.CheckUnused(configs[0].Port)
	if err == nil {
		err = l.serveUntil(ctx, patience, func() bool {
			return !slices.ContainsFunc(l.scales, func(s *scale) bool { return s.trial(first) == Trial{} })
		})
	}
	for _, s := range l.scales {
		trial := s.trial(first)
		if trial == (Trial{}) {
			trial.Problem = new(explain(&s.config, err))
		}
		trials = append(trials, trial)
	}
	return trials
}

// serveUntil serves one connection until done says so or the time is up, and then gives errSilent.
// If the connection fails before that, it gives the cause.
func (l *line) serveUntil(ctx context.Context, patience time.Duration, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel()
	watcher.Go(func() {
		defer cancel()
		for ctx.Err() == nil && !done() {
			time.Sleep(20 * time.Millisecond)
		}
	})
	err := l.serve(ctx)
	if ctx.Err() != nil {
		return errSilent
	}
	return err
}

// trial is empty while the scale has given neither a reading nor a problem.
func (s *scale) trial(first *FirstSamples) Trial {
	status, reading := s.snapshot(), first.Of(s.config.ID)
	switch {
	case len(status.Problems) > 0:
		return Trial{Problem: &status.Problems[0]}
	case status.Connected && s.config.isQuiet():
		reading = "the port is open; the device sends only when it prints or reads"
	case reading == "":
		return Trial{}
	case status.Serial != "":
		reading += ", serial number " + status.Serial
	}
	if ignored := s.ignoredSettings.Load(); ignored != nil {
		reading += "; " + ignored.String()
	}
	return Trial{Reading: reading}
}

// FirstSamples is a Handler that keeps each device's first sample, as text for people.
type FirstSamples struct {
	mu    sync.Mutex
	texts map[string]string
}

// Of is empty until the device has given a sample.
func (f *FirstSamples) Of(id string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.texts[id]
}

// Sample implements Handler.
func (f *FirstSamples) Sample(id string, s *message.Sample) {
	const mostShown = 8
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.texts[id] != "" {
		return
	}
	if f.texts == nil {
		f.texts = map[string]string{}
	}
	shown := *s
	shown.Channels = s.Channels[:min(len(s.Channels), mostShown)]
	shown.Labels = s.Labels[:min(len(s.Labels), mostShown)]
	f.texts[id] = shown.String()
	if more := len(s.Channels) + len(s.Labels) - len(shown.Channels) - len(shown.Labels); more > 0 {
		f.texts[id] += fmt.Sprintf(", and %d more channels", more)
	}
}

// Connected implements Handler.
func (*FirstSamples) Connected(_, _, _ string) {}

// Disconnected implements Handler.
func (*FirstSamples) Disconnected(_, _ string) {}

// Frame implements Handler.
func (*FirstSamples) Frame(string, []byte, string) {}
