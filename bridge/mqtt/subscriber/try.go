package subscriber

import (
	"context"
	"crypto/rand"
	"log/slog"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

const tryPatience = 30 * time.Second

// Try logs in and subscribes, and returns what stands in the way, or nil. It uses a client id of its
// own and leaves no session, so a running agent keeps its session and all its messages.
func Try(ctx context.Context, config Config, gateway message.Gateway) *message.Problem {
	s, err := New(config, gateway, nil, slog.New(slog.DiscardHandler))
	if err != nil {
		return &message.Problem{Code: "subscriber_config", Text: err.Error(), NextStep: "Correct mqtt.subscribe."}
	}
	s.config.ClientID += "-check-" + rand.Text()[:6]
	if err := s.visit(ctx); err != nil {
		return new(s.explain(err))
	}
	if problems := s.problems.List(); len(problems) > 0 {
		return &problems[0]
	}
	return nil
}

func (s *Subscriber) visit(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, tryPatience)
	defer cancel()
	transport, err := s.endpoint.Open(ctx)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { link.Sever(transport) })
	client := paho.NewClient(paho.ClientConfig{Conn: newWire(ctx, transport, ignorer{}, int(s.config.MaxPacketSize))})
	hello := s.connectPacket()
	hello.CleanStart, hello.Properties.SessionExpiryInterval = true, nil
	if _, err := s.logIn(ctx, client, hello); err != nil {
		return err
	}
	defer func() { _ = client.Disconnect(&paho.Disconnect{}) }() // The session ends either way.

	return s.requestTopics(ctx, client, s.config.Topics)
}

// ignorer lets go of the copies that arrive during a visit.
type ignorer struct{}

func (ignorer) take(context.Context, []inbound) {}

func (ignorer) hurried() bool { return false }

func (ignorer) pong() {}
