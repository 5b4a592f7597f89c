package source

import (
	"context"
	"errors"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/edge/payload"
)

// outlet publishes to MQTT devices. It returns mqtt.ErrNotSent if that went nowhere.
type outlet interface {
	Send(ctx context.Context, topic string, payload []byte) error
}

// command tries one topic after another, until one has a subscriber.
func (s *MQTTSink) command(ctx context.Context, via outlet, device string, command message.Command) (result *message.CommandResult, sent bool) {
	ways, err := s.publications(device, command)
	if err != nil {
		return new(message.Rejected(err.Error())), true
	}
	for _, way := range ways {
		result, sent = s.send(ctx, via, device, way)
		if sent {
			break
		}
	}
	return result, sent
}

// commandThroughBroker publishes on every topic on which the device may listen, as another broker does not
// say which has a subscriber. A device of our own listener is left to that, even while it is away.
func (s *MQTTSink) commandThroughBroker(ctx context.Context, via outlet, device string, command message.Command) (result *message.CommandResult, sent bool) {
	if s.pipeline.ConnectsDirectly(device) {
		return nil, false
	}
	ways, err := s.publications(device, command)
	if err != nil {
		return new(message.Rejected(err.Error())), true
	}
	for _, way := range ways {
		outcome, left := s.send(ctx, via, device, way)
		if left {
			result, sent = outcome, true
		}
	}
	return result, sent
}

func (s *MQTTSink) publications(device string, command message.Command) ([]payload.Publication, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.decoder.Publications(device, command)
}

// send gives a result only if no answer is to come.
func (s *MQTTSink) send(ctx context.Context, via outlet, device string, way payload.Publication) (result *message.CommandResult, sent bool) {
	s.await(device, way)
	err := via.Send(ctx, way.Topic, way.Payload)
	switch {
	case errors.Is(err, mqtt.ErrNotSent):
		s.await(device, payload.Publication{})
		return nil, false
	case way.Unanswered:
		return new(message.Unknown("it was sent, and its route describes no answer")), true
	}
	return nil, true
}

func (s *MQTTSink) await(device string, way payload.Publication) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.decoder.Await(device, way, s.pipeline.Now())
}
