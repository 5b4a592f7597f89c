package listener

import (
	"bytes"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
)

// memorySink is a Sink that commits only when asked, and whose disk can hang or lose power.
type memorySink struct {
	mu sync.Mutex
	// open is the state with all updates, and synced what has been committed of it.
	open, synced    sinkState
	asked, durable  mqtt.Ticket
	commits, writes int
	hung            bool
	verdict         func(*mqtt.Publish) mqtt.Verdict
	// countOnly keeps no publishes.
	countOnly bool
	lost      []uint64
	closed    int
	notify    func()
}

type sinkState struct {
	publishes []mqtt.Publish
	values    map[string][]byte
}

func (s sinkState) clone() sinkState {
	return sinkState{publishes: slices.Clip(s.publishes), values: maps.Clone(s.values)}
}

func newMemorySink() *memorySink {
	empty := sinkState{values: map[string][]byte{}}
	return &memorySink{open: empty, synced: empty.clone(), notify: func() {}}
}

// afterPowerCut is the sink that a restart finds.
func (s *memorySink) afterPowerCut() *memorySink {
	next := newMemorySink()
	s.with(func() { next.open, next.synced = s.synced.clone(), s.synced.clone() })
	return next
}

// with runs change under the lock, and then commits if that was asked for and the disk works.
func (s *memorySink) with(change func()) {
	s.mu.Lock()
	change()
	if s.asked > s.durable && !s.hung {
		s.durable++
		if s.commits++; !s.countOnly {
			s.synced = s.open.clone()
		}
		defer s.notify()
	}
	s.mu.Unlock()
}

func (s *memorySink) hang(hung bool) { s.with(func() { s.hung = hung }) }

// stall stalls publishes on that topic, and none if it is empty.
func (s *memorySink) stall(topic string) {
	s.with(func() {
		s.verdict = func(p *mqtt.Publish) mqtt.Verdict {
			if p.Topic == topic && p.QoS > 0 {
				return mqtt.Stalled
			}
			return mqtt.Taken
		}
		s.notify()
	})
}

func (s *memorySink) publishes() (all []mqtt.Publish) {
	s.with(func() { all = slices.Clone(s.open.publishes) })
	return all
}

func (s *memorySink) payloads() (all []string) {
	for _, p := range s.publishes() {
		all = append(all, string(p.Payload))
	}
	return all
}

func (s *memorySink) count(field *int) (value int) {
	s.with(func() { value = *field })
	return value
}

func (s *memorySink) lostConnections() (count int) {
	s.with(func() { count = len(s.lost) })
	return count
}

func (s *memorySink) Begin() mqtt.Tx {
	s.mu.Lock()
	return s
}

func (s *memorySink) Ticket() mqtt.Ticket { return s.durable + 1 }

func (s *memorySink) End() { s.mu.Unlock() }

func (s *memorySink) Await(ticket mqtt.Ticket, _ time.Duration) {
	s.with(func() { s.asked = max(s.asked, ticket) })
}

func (s *memorySink) Durable() (ticket mqtt.Ticket) {
	s.with(func() { ticket = s.durable })
	return ticket
}

func (s *memorySink) OnDurable(notify func()) { s.with(func() { s.notify = notify }) }

func (s *memorySink) Stored() (values map[string][]byte) {
	s.with(func() { values = maps.Clone(s.open.values) })
	return values
}

func (s *memorySink) Publish(p *mqtt.Publish) (verdict mqtt.Verdict) {
	if s.verdict != nil {
		verdict = s.verdict(p)
	}
	if verdict != mqtt.Stalled && !s.countOnly {
		kept := *p
		kept.Payload, kept.CorrelationData = bytes.Clone(p.Payload), bytes.Clone(p.CorrelationData)
		s.open.publishes = append(s.open.publishes, kept)
	}
	return verdict
}

func (s *memorySink) ConnectionLost(connection uint64) { s.lost = append(s.lost, connection) }

func (s *memorySink) ConnectionClosed(uint64) { s.closed++ }

func (s *memorySink) SessionLost(string) { panic("only a subscriber can lose a session") }

func (s *memorySink) TooLarge(string, int) { panic("a listener refuses what is too large") }

func (s *memorySink) Put(key string, value []byte) {
	s.open.values[key] = bytes.Clone(value)
	s.writes++
}

func (s *memorySink) Delete(key string) {
	delete(s.open.values, key)
	s.writes++
}
