package source

import (
	"context"
	"errors"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/edge/payload"
)

// outlet publishes to MQTT devices.
type outlet interface {
	// Send returns mqtt.ErrNotSent if the message went nowhere.
	Send(ctx context.Context, topic string, payload []byte) error
	// SeesSubscribers reports whether Send also returns that for a topic on which nobody listens.
	SeesSubscribers() bool
}

// command publishes on each topic on which the device may listen, up to the first that is known to have a subscriber.
func (s *MQTTSink) command(ctx context.Context, via outlet, device string, command message.Command) (result *message.CommandResult, sent bool) {
	ways, err := s.publications(device, command)
	if err != nil {
		return new(message.Rejected(err.Error())), true
	}
	for _, way := range ways {
		outcome, left := s.send(ctx, via, device, way)
		if !left {
			continue
		}
		result, sent = outcome, true
		if via.SeesSubscribers() {
			break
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
