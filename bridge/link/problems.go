package link

import (
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/util/logonce"
)

// Problems holds what is wrong now, and logs each problem and its end once. It is safe for
// concurrent use.
type Problems struct {
	once *logonce.Log

	mu       sync.Mutex
	standing map[string]message.Problem
}

// NewProblems returns an empty set that logs to log.
func NewProblems(log *slog.Logger) *Problems {
	return &Problems{once: logonce.New(log), standing: map[string]message.Problem{}}
}

// Set records the problem of the thing named key.
func (p *Problems) Set(key string, problem message.Problem) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.standing[key] = problem
	Report(p.once, key, problem)
}

// Clear records that the thing named key works. If it did not before, the news is logged.
func (p *Problems) Clear(key, news string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, failing := p.standing[key]; failing {
		delete(p.standing, key)
		p.once.Clear(key, news)
	}
}

// List gives the standing problems in a steady order.
func (p *Problems) List() []message.Problem {
	p.mu.Lock()
	defer p.mu.Unlock()
	var list []message.Problem
	for _, key := range slices.Sorted(maps.Keys(p.standing)) {
		list = append(list, p.standing[key])
	}
	return list
}
