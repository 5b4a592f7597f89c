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

// command is Source.Command for both MQTT sources.
func (s *MQTTSink) command(ctx context.Context, via outlet, device string, command message.Command) (result *message.CommandResult, sent bool) {
	s.mu.Lock()
	ways, err := s.decoder.Publications(device, command)
	s.mu.Unlock()
	if err != nil {
		return new(message.Rejected(err.Error())), true
	}
	for _, way := range ways {
		s.await(device, way)
		switch err := via.Send(ctx, way.Topic, way.Payload); {
		case errors.Is(err, mqtt.ErrNotSent):
		case way.Unanswered:
			return new(message.Unknown("it was sent, and its route describes no answer")), true
		default:
			return nil, true
		}
	}
	s.await(device, payload.Publication{})
	return nil, false
}

func (s *MQTTSink) await(device string, way payload.Publication) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.decoder.Await(device, way, s.pipeline.Now())
}
