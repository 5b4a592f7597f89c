package monitor

import (
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Snapshot is what the monitor knows at one moment.
type Snapshot struct {
	Connected bool
	// Refused says that the user may not hear the health reports.
	Refused bool
	// ListeningSince is when it began to hear them without a break. It is zero while it does not.
	ListeningSince time.Time
	// Queues has those that exist. It is empty without a connection.
	Queues []Queue
	// Reports has the last of each gateway that was heard.
	Reports map[message.Gateway]Report
}

// Report is a health report, with its arrival by our clock.
type Report struct {
	Heard  time.Time
	Health message.GatewayHealth
}

// Snapshot is safe to call while the monitor runs.
func (m *Monitor) Snapshot() Snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	snapshot := Snapshot{Connected: m.watching != watchingNothing, Refused: m.watching == watchingQueues, Reports: map[message.Gateway]Report{}}
	if m.watching == watchingAll {
		snapshot.ListeningSince = m.watchingSince
	}
	if snapshot.Connected {
		snapshot.Queues = slices.DeleteFunc(slices.Clone(m.queues), func(queue Queue) bool { return !queue.present })
	}
	for name, one := range m.gateways {
		if one.reported {
			report := Report{one.heard, one.health}
			report.Health.Problems = one.problems()
			snapshot.Reports[name] = report
		}
	}
	return snapshot
}
