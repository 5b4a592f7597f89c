package source

import (
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/payload"
)

// MQTTSink decodes the publishes of one MQTT source, and delivers them to the pipeline.
// It is that source's mqtt.Sink.
type MQTTSink struct {
	pipeline input.Sink
	store    decoderStore
	// wake calls serveTasks.
	wake chan struct{}

	// mu is held from Begin to End.
	mu      sync.Mutex
	ticket  input.Ticket
	now     message.Time
	decoder *payload.Decoder
	// delivery and proof are reused, so that a message allocates nothing.
	delivery input.Delivery
	proof    input.Proof
	// requests are the decoder's, to be published. tasksStalled is set when its other tasks find no
	// room, and isTicking while serveTasks comes by each second.
	requests                []payload.Task
	tasksStalled, isTicking bool
}

// NewMQTTSink reads publishes by the config's routes.
func NewMQTTSink(cfg *config.Config, into input.Sink) (*MQTTSink, error) {
	decoder, err := cfg.Decoder()
	if err != nil {
		return nil, err
	}
	decoder.Restore(decoderStore{into}.stored())
	return &MQTTSink{pipeline: into, store: decoderStore{into}, wake: make(chan struct{}, 1), decoder: decoder}, nil
}

// Prepare is as in Source.
func (s *MQTTSink) Prepare(next *config.Config) (apply func(), err error) {
	decoder, err := next.Decoder()
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		decoder.Succeed(s.decoder)
		s.decoder = decoder
	}, err
}

// Begin implements mqtt.Sink.
func (s *MQTTSink) Begin() mqtt.Tx {
	s.mu.Lock()
	s.ticket = s.pipeline.Hold()
	s.now = s.pipeline.Now()
	return mqttTx{s}
}

// Await implements mqtt.Sink.
func (s *MQTTSink) Await(ticket mqtt.Ticket, patience time.Duration) {
	s.pipeline.Await(input.Ticket(ticket), patience)
}

// Durable implements mqtt.Sink.
func (s *MQTTSink) Durable() mqtt.Ticket { return mqtt.Ticket(s.pipeline.Durable()) }

// OnDurable implements mqtt.Sink.
func (s *MQTTSink) OnDurable(notify func()) { s.pipeline.OnDurable(notify) }

// Stored implements mqtt.Sink.
func (s *MQTTSink) Stored() map[string][]byte {
	stored := s.pipeline.Stored()
	maps.DeleteFunc(stored, func(key string, _ []byte) bool { return strings.HasPrefix(key, decoderKeys) })
	return stored
}

// decoderKeys sets the decoder's stored values apart from those of the listener or the subscriber.
const decoderKeys = "#decoder/"

// decoderStore is the decoder's part of what a source stores.
type decoderStore struct{ pipeline input.Sink }

func (s decoderStore) Put(key string, value []byte) { s.pipeline.Put(decoderKeys+key, value) }

func (s decoderStore) Delete(key string) { s.pipeline.Delete(decoderKeys + key) }

func (s decoderStore) stored() map[string][]byte {
	own := map[string][]byte{}
	for key, value := range s.pipeline.Stored() {
		if rest, ok := strings.CutPrefix(key, decoderKeys); ok {
			own[rest] = value
		}
	}
	return own
}

// mqttTx is an MQTTSink between Begin and End.
type mqttTx struct{ *MQTTSink }

func (tx mqttTx) Ticket() mqtt.Ticket { return mqtt.Ticket(tx.ticket) }

func (tx mqttTx) End() {
	tx.pipeline.Release()
	tx.mu.Unlock()
}

func (tx mqttTx) Publish(publish *mqtt.Publish) mqtt.Verdict {
	result := tx.decoder.Decode(publish, tx.now)
	delivery := &tx.delivery
	*delivery = input.Delivery{
		Inputs: result.Inputs, Topic: publish.Topic, Payload: publish.Payload, Route: result.Route,
		Connection: publish.Connection, Relayed: publish.Relayed, Acknowledged: publish.QoS > 0 && !publish.Will, OnBehalf: publish.Will,
	}
	// QoS 0 is never sent again, and QoS 2 has a rule of its own, in the listener.
	if publish.QoS == 1 && !publish.Will {
		tx.proof = input.Proof{
			Sender: publish.Client, Number: publish.PacketID, Repeat: publish.Dup,
			Redelivered: publish.Redelivered, Requeued: publish.Requeued, Lap: publish.Lap,
			First: result.First, Last: result.Last,
		}
		delivery.Proof = &tx.proof
	}
	if !tx.deliverLocked(delivery) {
		return mqtt.Stalled
	}
	verdict := mqtt.Taken
	if isUntimed(delivery) {
		verdict = mqtt.TakenUntimed
	}
	if tx.decoder.Taken(&tx.store) {
		tx.followUpLocked()
	}
	return verdict
}

func (s *MQTTSink) deliverLocked(delivery *input.Delivery) (taken bool) {
	return len(delivery.Inputs) == 0 || s.pipeline.Deliver(delivery)
}

func isUntimed(delivery *input.Delivery) bool {
	for i := range delivery.Inputs {
		if samples := delivery.Inputs[i].Samples; len(samples) > 0 {
			return !samples[0].OwnTime
		}
	}
	return false
}

func (tx mqttTx) ConnectionLost(connection uint64) { tx.pipeline.ConnectionEnded(connection, false) }

func (tx mqttTx) ConnectionClosed(connection uint64) { tx.pipeline.ConnectionEnded(connection, true) }

func (tx mqttTx) SessionLost(detail string) {
	loss := message.DataDropped{Reason: message.DropSessionLost, Detail: detail}
	tx.pipeline.Deliver(&input.Delivery{Inputs: []input.Input{{Kind: input.KindLoss, Loss: &loss}}})
}

func (tx mqttTx) TooLarge(topic string, size int) {
	reason := fmt.Sprintf("its %d bytes are over mqtt.subscribe.max_packet_size, so the payload was not read", size)
	tx.pipeline.Deliver(&input.Delivery{Topic: topic, Inputs: []input.Input{{Kind: input.KindInvalid, Reason: reason}}})
}

func (tx mqttTx) Put(key string, value []byte) { tx.pipeline.Put(key, value) }

func (tx mqttTx) Delete(key string) { tx.pipeline.Delete(key) }
