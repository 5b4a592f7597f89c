package source

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/subscriber"
	"github.com/weighbridge-io/weighbridge/bridge/util/exposition"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/edge/input"
)

var subscriberKind = kind{name: "subscriber", space: "s/", open: openSubscriber, needRestart: subscriberNeedsRestart, try: trySubscriber}

// subscriberSource takes messages from another MQTT broker.
type subscriberSource struct {
	optional
	subscriber *subscriber.Subscriber
	sink       *MQTTSink
}

func openSubscriber(cfg *config.Config, into input.Sink, log *slog.Logger) (Source, error) {
	if cfg.MQTT.Subscribe == nil {
		return nil, nil
	}
	sink, err := NewMQTTSink(cfg, into)
	if err != nil {
		return nil, err
	}
	opened, err := subscriber.New(*cfg.MQTT.Subscribe, cfg.Name(), sink, log)
	if err != nil {
		return nil, fmt.Errorf("mqtt.subscribe: %w", err)
	}
	return &subscriberSource{subscriber: opened, sink: sink}, nil
}

func subscriberNeedsRestart(old, next *config.Config) []string {
	if reflect.DeepEqual(old.MQTT.Subscribe, next.MQTT.Subscribe) {
		return nil
	}
	return []string{"mqtt.subscribe"}
}

func (s *subscriberSource) Run(ctx context.Context) error { return s.sink.run(ctx, s.subscriber) }

func (s *subscriberSource) Prepare(next *config.Config) (func(), error) { return s.sink.Prepare(next) }

// Command leaves a device of our own listener to that, even while the device is away.
func (s *subscriberSource) Command(ctx context.Context, device string, command message.Command) (*message.CommandResult, bool) {
	if s.sink.pipeline.ConnectsDirectly(device) {
		return nil, false
	}
	return s.sink.command(ctx, s.subscriber, device, command)
}

func (s *subscriberSource) Report(status *Status) {
	own := s.subscriber.Status()
	status.Subscriber = &own
	status.Problems = append(status.Problems, own.Problems...)
	status.Dropped["subscriber"] = map[string]uint64{"too_large": own.TooLarge, "session_lost": own.SessionsLost, "ignored": own.Ignored}
}

func (s *subscriberSource) WriteMetrics(out *exposition.Writer) {
	own := s.subscriber.Status()
	out.Family("subscriber_up", "1 while subscribed to the other broker.").Flag(own.Connected)
	out.Family("subscriber_stalled", "1 while the subscriber waits for room in the buffer.").Flag(own.Stalled)
	out.Family("subscriber_connects_total", "Connections made to the other broker.").Count(own.Connects)
	out.Family("subscriber_received_total", "Messages from the other broker.").Count(own.Received)
}

func trySubscriber(ctx context.Context, cfg *config.Config, _ *Status) []Trial {
	subscription := cfg.MQTT.Subscribe
	if subscription == nil {
		return nil
	}
	return []Trial{{
		Subject: "mqtt.subscribe",
		Success: subscription.URL.String() + " accepts the login and the topics",
		Problem: subscriber.Try(ctx, *subscription, cfg.Name()),
	}}
}
