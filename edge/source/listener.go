package source

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/listener"
	"github.com/weighbridge-io/weighbridge/bridge/util/exposition"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/edge/input"
)

var listenerKind = kind{name: "listener", space: "l/", open: openListener, needRestart: listenerNeedsRestart}

// listenerSource is the gateway's own MQTT broker.
type listenerSource struct {
	optional
	listener *listener.Listener
	sink     *MQTTSink
}

func openListener(cfg *config.Config, into input.Sink, log *slog.Logger) (Source, error) {
	if !cfg.MQTT.Listener.Enabled() {
		return nil, nil
	}
	sink, err := NewMQTTSink(cfg, into)
	if err != nil {
		return nil, err
	}
	opened, err := listener.New(cfg.MQTT.Listener, sink, log)
	if err != nil {
		return nil, fmt.Errorf("mqtt: %w", err)
	}
	return &listenerSource{listener: opened, sink: sink}, nil
}

func listenerNeedsRestart(old, next *config.Config) (keys []string) {
	if old.MQTT.Listener.Listen != next.MQTT.Listener.Listen {
		keys = append(keys, "mqtt.listen")
	}
	if old.MQTT.Listener.TLS.Listen != next.MQTT.Listener.TLS.Listen {
		keys = append(keys, "mqtt.tls.listen")
	}
	if old.MQTT.Listener.WebSocket.Listen != next.MQTT.Listener.WebSocket.Listen {
		keys = append(keys, "mqtt.websocket.listen")
	}
	return keys
}

func (s *listenerSource) Run(ctx context.Context) error { return s.sink.run(ctx, s.listener) }

func (s *listenerSource) Close() { s.listener.Close() }

func (s *listenerSource) Prepare(next *config.Config) (func(), error) {
	applyRoutes, err := s.sink.Prepare(next)
	if err != nil {
		return nil, err
	}
	applyListener, err := s.listener.Prepare(next.MQTT.Listener)
	if err != nil {
		return nil, fmt.Errorf("mqtt: %w", err)
	}
	return func() {
		applyRoutes()
		applyListener()
	}, nil
}

func (s *listenerSource) Command(ctx context.Context, device string, command message.Command) (*message.CommandResult, bool) {
	return s.sink.command(ctx, s.listener, device, command)
}

func (s *listenerSource) Show(envelope *message.Envelope, body []byte, ticket input.Ticket) {
	s.listener.Show(envelope, body, mqtt.Ticket(ticket))
}

func (s *listenerSource) Report(status *Status) {
	stats := s.listener.Stats()
	status.Listener = &stats
	status.Problems = append(status.Problems, stats.Problems...)
	status.Dropped["listener"] = stats.Dropped
}

func (s *listenerSource) WriteMetrics(out *exposition.Writer) {
	own := s.listener.Stats()
	out.Family("mqtt_connections", "Open MQTT connections.").Add(float64(own.Connections))
	out.Family("mqtt_stalled_connections", "MQTT connections that wait for room in the buffer.").Add(float64(own.Stalled))
	out.Family("mqtt_sessions", "MQTT sessions.").Add(float64(own.Sessions))
	out.Family("mqtt_subscriptions", "MQTT subscriptions.").Add(float64(own.Subscriptions))
	out.Family("mqtt_retained_bytes", "Size of the retained messages.").Add(float64(own.RetainedBytes))
	out.Family("mqtt_queued_bytes", "Size of what waits for local subscribers.").Add(float64(own.QueuedBytes))
	out.Family("mqtt_accepted_total", "MQTT connections that logged in.").Count(own.Accepted)
	out.Family("mqtt_received_total", "Publishes taken by the listener.").Count(own.Received)
	out.Family("mqtt_delivered_total", "Publishes sent to local subscribers.").Count(own.Delivered)
	out.Family("mqtt_closed_total", "MQTT connections that the agent refused or ended, by reason.").CountAll(own.Closed, "reason")
}
