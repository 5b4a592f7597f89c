package consumer

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/relay"
	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

const (
	// answerGrace is how long after a command's life its result is still awaited: a device may
	// have got it at the last moment.
	answerGrace    = 10 * time.Second
	maxCommandLife = 24 * time.Hour
)

var (
	// ErrUnknownGateway means that no gateway of that name has a command queue. Nothing was sent.
	ErrUnknownGateway = errors.New("unknown gateway")
	// ErrNoResult means that the command may or may not have run. The same id again gets its result.
	ErrNoResult = errors.New("no result")
)

// Command is something to ask of a device.
type Command struct {
	Gateway message.Gateway
	Device  string
	Type    message.Type
	// Data is JSON, such as that of a message.PresetTare. It may be nil.
	Data json.RawMessage
	// ID is made up if it is empty. A gateway runs one id once, and answers a repeat from its store.
	ID string
	// Life is how long the command may wait before it is stale. Its default is message.DefaultCommandLife.
	Life time.Duration
}

// Sender sends commands and awaits their results. It is safe for concurrent use.
type Sender struct {
	config link.Config

	mu   sync.Mutex
	conn *link.Conn
}

// NewSender connects when the first command is sent.
func NewSender(config link.Config) *Sender { return &Sender{config: config} }

// Send returns the gateway's result, whatever its status. If the connection is lost within the
// command's life, it sends the same id again. It gives up 10 s after that life, or when ctx ends.
// With any error the result still names the command's id.
func (s *Sender) Send(ctx context.Context, command Command) (message.CommandResult, error) {
	command.ID, command.Life = cmp.Or(command.ID, rand.Text()), cmp.Or(command.Life, message.DefaultCommandLife)
	unanswered := message.CommandResult{Command: command.ID}
	conn, err := s.connect(ctx)
	if err != nil {
		return unanswered, err
	}
	now := time.Now()
	letter, err := command.letter(now)
	if err != nil {
		return unanswered, err
	}
	stale := now.Add(command.Life)
	ctx, cancel := context.WithDeadlineCause(ctx, stale.Add(answerGrace), errors.New("the gateway did not answer; it may be offline"))
	defer cancel()
	var backoff link.Backoff
	for left := command.Life; ; {
		if conn != nil {
			// The broker's own clock then ends the command, even if the gateway's is wrong.
			letter.Expiration = strconv.FormatInt(max(left.Milliseconds(), 1), 10)
			var result message.CommandResult
			if result, err = exchange(ctx, conn, command, letter); err == nil {
				return result, nil
			}
		}
		switch refusal := link.Refusal(err); {
		case errors.Is(err, relay.ErrUnroutable):
			return unanswered, fmt.Errorf("%w %s: it has never connected to this virtual host, and is not in the topology", ErrUnknownGateway, command.Gateway)
		case refusal != nil && refusal.Code == amqp.NotFound:
			return unanswered, fmt.Errorf("%w %s: none has connected to this virtual host yet", ErrUnknownGateway, command.Gateway)
		case refusal != nil && refusal.Recover:
			return unanswered, err
		}
		if backoff.Wait(ctx) {
			conn, err = s.connect(ctx)
		}
		left = time.Until(stale)
		if left <= 0 || ctx.Err() != nil {
			return unanswered, fmt.Errorf("%w for command %s: %w", ErrNoResult, command.ID,
				cmp.Or(context.Cause(ctx), err, errors.New("the connection was lost")))
		}
	}
}

func (c Command) letter(now time.Time) (relay.Letter, error) {
	key := c.Gateway.Key(c.Device)
	switch {
	case c.Device == "" || c.Type == "":
		return relay.Letter{}, errors.New("a command needs a device and a type")
	case max(len(key), len(c.ID), len(c.Type)) > message.MaxShortString:
		return relay.Letter{}, fmt.Errorf("a command's address, id and type are each at most %d bytes long", message.MaxShortString)
	case c.Life < 0 || c.Life > maxCommandLife:
		return relay.Letter{}, errors.New("a command's life must be from 1ms to 24h")
	}
	issued := message.TimeOf(now.Truncate(time.Millisecond))
	body, err := json.Marshal(message.Command{
		SpecVersion: message.SpecVersion, ID: c.ID, Source: "/_backend", Type: c.Type,
		Time: issued, ExpiryTime: issued.Add(c.Life), Data: c.Data,
	})
	if err != nil {
		return relay.Letter{}, fmt.Errorf("the command's data is not JSON: %w", err)
	}
	return relay.Letter{Exchange: message.ExchangeCommands, Key: key, Publishing: amqp.Publishing{
		ContentType: message.ContentType, DeliveryMode: amqp.Persistent, MessageId: c.ID, CorrelationId: c.ID,
		Type: string(c.Type), Timestamp: now, Body: body,
	}}, nil
}

// exchange sends the letter once, and waits for the answer.
func exchange(ctx context.Context, conn *link.Conn, command Command, letter relay.Letter) (result message.CommandResult, err error) {
	replies, err := subscribe(conn, command)
	if err != nil {
		return result, err
	}
	defer replies.close()
	letter.ReplyTo = replies.name
	publisher, err := relay.NewPublisher(conn)
	if err != nil {
		return result, err
	}
	defer publisher.Close()
	if err := publisher.Publish(ctx, letter); err != nil {
		return result, err
	}
	for {
		select {
		case <-ctx.Done():
			return result, context.Cause(ctx)
		case reply, open := <-replies.deliveries:
			if !open {
				return result, cmp.Or[error](conn.Err(), amqp.ErrClosed)
			}
			var event message.Event[message.CommandResult]
			if json.Unmarshal(reply.Body, &event) == nil && event.Data.Command == command.ID {
				return event.Data, nil
			}
		}
	}
}

func (s *Sender) connect(ctx context.Context) (conn *link.Conn, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn == nil || s.conn.Err() != nil {
		s.closeLocked()
		s.conn, err = link.Dial(ctx, s.config, "weighbridge commands")
	}
	return s.conn, err
}

// Close ends the connection. Call it once every Send has returned.
func (s *Sender) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closeLocked()
}

func (s *Sender) closeLocked() {
	if s.conn != nil {
		_ = s.conn.Close() // No command depends on the goodbye.
		s.conn = nil
	}
}
