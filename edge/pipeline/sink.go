package pipeline

import (
	"fmt"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
)

// Sink gives an MQTT way in its view of the pipeline, with that space for what it stores.
func (p *Pipeline) Sink(space Space) mqtt.Sink {
	return &sink{pipeline: p, tx: &sinkTx{Tx: &p.tx, space: space}}
}

type sink struct {
	pipeline *Pipeline
	tx       *sinkTx
}

func (s *sink) Begin() mqtt.Tx {
	s.pipeline.mu.Lock()
	s.tx.now, s.tx.eventDelay = s.pipeline.clock(), 0
	s.tx.pipeline, s.tx.before = s.pipeline, s.tx.nextWork()
	return s.tx
}

func (s *sinkTx) Ticket() mqtt.Ticket { return s.ticket }

func (s *sinkTx) End() {
	if s.nextWork() < s.before {
		s.pipeline.nudge()
	}
	s.pipeline.mu.Unlock()
}

func (s *sink) Await(ticket mqtt.Ticket, within time.Duration) { s.pipeline.Commit(ticket, within) }

func (s *sink) Durable() mqtt.Ticket { return s.pipeline.Durable() }

func (s *sink) OnDurable(notify func()) {
	s.pipeline.Update(func(*Tx) { s.pipeline.onDurable = append(s.pipeline.onDurable, notify) })
}

func (s *sink) Stored() (stored map[string][]byte) {
	s.pipeline.Update(func(tx *Tx) { stored = tx.Stored(s.tx.space) })
	return stored
}

type sinkTx struct {
	*Tx
	space    Space
	pipeline *Pipeline
	before   time.Duration
}

func (s *sinkTx) Put(key string, value []byte) { s.Tx.Put(s.space, key, value) }

func (s *sinkTx) Delete(key string) { s.Tx.Delete(s.space, key) }

func (s *sinkTx) SessionLost(detail string) {
	s.Post(message.GatewaySubject, message.DataDropped{Reason: message.DropSessionLost, Detail: detail})
}

func (s *sinkTx) TooLarge(topic string, size int) {
	if !s.HasRoom(buffer.ClassInvalid) {
		s.drop(s.self)
		return
	}
	s.counters.Invalid++
	s.Post(message.GatewaySubject, message.InvalidMessage{
		Topic:  topic,
		Reason: fmt.Sprintf("its %d bytes are over mqtt.subscribe.max_packet_size, so the payload was not read", size),
	})
}
