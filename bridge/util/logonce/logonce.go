// Package logonce logs a repeating error once, and its end once.
package logonce

import (
	"log/slog"
	"sync"
	"time"
)

// maxKeys bounds the memory that failures which never clear can take.
const maxKeys = 4096

// Log remembers which things are failing. It is safe for concurrent use.
type Log struct {
	log *slog.Logger

	mu      sync.Mutex
	failing map[string]*failure
}

type failure struct {
	message string
	since   time.Time
	count   int
}

// New returns a Log that writes to log.
func New(log *slog.Logger) *Log {
	return &Log{log: log, failing: map[string]*failure{}}
}

// Fail records that the thing named key failed. It logs only when message is not the one logged
// last for key: err may differ each time, as network errors do.
func (l *Log) Fail(key, message string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	known := l.failing[key]
	if known == nil {
		if len(l.failing) >= maxKeys {
			clear(l.failing)
		}
		known = &failure{since: time.Now()}
		l.failing[key] = known
	}
	known.count++
	if known.message != message {
		known.message = message
		l.log.Warn(message, "what", key, "error", err)
	}
}

// Clear records that the thing named key works. It logs only if it was failing.
func (l *Log) Clear(key, message string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if known := l.failing[key]; known != nil {
		delete(l.failing, key)
		l.log.Info(message, "what", key, "failures", known.count, "lasted", time.Since(known.since).Round(time.Millisecond))
	}
}
