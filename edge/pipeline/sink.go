package pipeline

import (
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/input"
)

// Sink gives a source its way in. name is what Plan.Owners calls it, and space is for what it stores.
func (p *Pipeline) Sink(name string, space Space) input.Sink {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sinks++
	return &sink{Pipeline: p, name: name, space: space, number: p.sinks}
}

type sink struct {
	*Pipeline
	name   string
	space  Space
	number uint8
	// holding is set between Hold and Release, which share one reading of the clock.
	holding bool
}

func (s *sink) enter() {
	s.mu.Lock()
	if !s.holding {
		s.parts.schedule.now = s.clock()
	}
}

// connection puts the sink's number above one of its own connections.
func (s *sink) connection(own uint64) connection {
	if own == 0 {
		return 0
	}
	return connection(own<<8 | uint64(s.number))
}

func (s *sink) Deliver(delivery *input.Delivery) bool {
	s.enter()
	defer s.unlock()
	return s.parts.intake.deliver(s.name, s.connection(delivery.Connection), delivery)
}

func (s *sink) ConnectionEnded(own uint64, clean bool) {
	s.enter()
	defer s.unlock()
	s.parts.connections.end(s.connection(own), clean)
}

func (s *sink) ConnectsDirectly(id string) bool {
	s.enter()
	defer s.unlock()
	device := s.parts.devices.byID[id]
	return device != nil && device.connectsDirectly
}

func (s *sink) ShowFrame(device string, raw []byte, meaning string) {
	s.enter()
	defer s.unlock()
	s.parts.intake.observer.Frame(device, raw, meaning)
}

func (s *sink) Put(key string, value []byte) {
	s.enter()
	defer s.unlock()
	s.parts.values.put(s.space, key, value)
}

func (s *sink) Delete(key string) {
	s.enter()
	defer s.unlock()
	s.parts.values.delete(s.space, key)
}

func (s *sink) Stored() map[string][]byte {
	s.enter()
	defer s.unlock()
	return s.parts.values.all(s.space)
}

func (s *sink) Hold() input.Ticket {
	s.sealing.RLock()
	s.enter()
	defer s.unlock()
	s.holding = true
	return s.parts.outbox.ticket
}

func (s *sink) Release() {
	s.mu.Lock()
	s.holding = false
	s.mu.Unlock()
	s.sealing.RUnlock()
}

func (s *sink) OnDurable(notify func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onDurable = append(s.onDurable, notify)
}

func (s *sink) Now() message.Time { return s.clock().Wall }
