// Package dead looks at, retries and discards the messages that wait for a person: each group's
// dead letters, invalid messages, and forwarded ones that nobody was bound for.
package dead

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/relay"
	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

// Queue is Invalid, Unrouted, or the name of a group for its dead letters.
type Queue string

// The shared queues.
const (
	Invalid  Queue = "invalid"
	Unrouted Queue = "unrouted"
)

// ErrNoQueue means that the queue does not exist.
var ErrNoQueue = errors.New("no such queue")

var errSeenEnough = errors.New("seen enough")

// Name is the queue's name in RabbitMQ.
func (q Queue) Name() string {
	switch q {
	case Invalid:
		return topology.QueueInvalid
	case Unrouted:
		return topology.QueueUnrouted
	default:
		return topology.Group{Name: string(q)}.Dead()
	}
}

// Letter is one waiting message.
type Letter struct {
	Queue Queue `json:"queue"`
	// ID is its message_id, or a hash of it if it has none.
	ID         string `json:"id"`
	Type       string `json:"type,omitempty"`
	RoutingKey string `json:"routing_key"`
	// Topic is the MQTT topic, where one is known.
	Topic string `json:"topic,omitempty"`
	// Group is the one that failed. It is empty for what a gateway could not read.
	Group    string    `json:"group,omitempty"`
	Attempts int64     `json:"attempts,omitempty"`
	Reason   string    `json:"reason"`
	Time     time.Time `json:"time,omitzero"`
	Body     []byte    `json:"-"`
}

func (q Queue) letter(delivery *amqp.Delivery) Letter {
	failure := relay.FailureOf(delivery)
	letter := Letter{
		Queue: q, ID: delivery.MessageId, Type: delivery.Type, RoutingKey: delivery.RoutingKey, Body: delivery.Body,
		Topic: relay.Text(delivery, message.HeaderTopic), Group: failure.Group, Attempts: failure.Attempts,
		Reason: failure.Reason, Time: cmp.Or(failure.At, delivery.Timestamp).UTC(),
	}
	if letter.ID == "" {
		sum := sha256.Sum256(append([]byte(delivery.RoutingKey+"\x00"), delivery.Body...))
		letter.ID = "sha256-" + hex.EncodeToString(sum[:8])
	}
	switch q {
	case Unrouted:
		letter.Reason = "no queue was bound for it"
	case Invalid:
		var event message.Event[message.InvalidMessage]
		if letter.Group == "" && json.Unmarshal(delivery.Body, &event) == nil && event.Type == message.TypeInvalidMessage {
			letter.Topic, letter.Reason = event.Data.Topic, event.Data.Reason
			letter.Time = event.Time.Std()
		}
	default:
		letter.Group = string(q)
	}
	return letter
}

// Count gives the number of letters that wait.
func (q Queue) Count(conn *link.Conn) (int, error) {
	channel, err := conn.Channel()
	if err != nil {
		return 0, err
	}
	defer func() { _ = channel.Close() }()
	return q.ready(channel)
}

// Look shows the oldest letters, up to limit or until show wants no more, and leaves them all where they are.
func (q Queue) Look(ctx context.Context, conn *link.Conn, limit int, show func(Letter) (more bool)) error {
	err := q.scan(ctx, conn, limit, func(batch []amqp.Delivery) ([]*amqp.Delivery, error) {
		for i := range batch {
			if !show(q.letter(&batch[i])) {
				return nil, errSeenEnough
			}
		}
		return nil, nil
	})
	if errors.Is(err, errSeenEnough) {
		return nil
	}
	return err
}

// Outcome counts the letters that were picked.
type Outcome struct {
	Done int
	// Left counts those that cannot be retried, since no consumer ever had them.
	Left int
}

// Discard deletes the letters that pick accepts.
func (q Queue) Discard(ctx context.Context, conn *link.Conn, pick func(Letter) bool) (Outcome, error) {
	var outcome Outcome
	err := q.scan(ctx, conn, All, func(batch []amqp.Delivery) (done []*amqp.Delivery, err error) {
		for i := range batch {
			if pick(q.letter(&batch[i])) {
				done = append(done, &batch[i])
			}
		}
		outcome.Done += len(done)
		return done, nil
	})
	return outcome, err
}

// Retry sends each letter that pick accepts to the group that failed on it, and no other, with its
// attempts at zero. An unrouted one goes to whoever is bound by now, or else comes back.
func (q Queue) Retry(ctx context.Context, conn *link.Conn, pick func(Letter) bool) (Outcome, error) {
	var outcome Outcome
	publisher, err := relay.NewPublisher(conn)
	if err != nil {
		return outcome, err
	}
	defer publisher.Close()
	err = q.scan(ctx, conn, All, func(batch []amqp.Delivery) (done []*amqp.Delivery, err error) {
		var copies []relay.Letter
		for i := range batch {
			letter := q.letter(&batch[i])
			if !pick(letter) {
				continue
			}
			again, ok := q.again(&batch[i], letter)
			if !ok {
				outcome.Left++
				continue
			}
			copies = append(copies, again)
			done = append(done, &batch[i])
		}
		if err := publisher.Publish(ctx, copies...); err != nil {
			return nil, fmt.Errorf("send again: %w", err)
		}
		outcome.Done += len(done)
		return done, nil
	})
	return outcome, err
}

func (q Queue) again(delivery *amqp.Delivery, letter Letter) (relay.Letter, bool) {
	group := topology.Group{Name: letter.Group}
	switch {
	case q == Unrouted:
		return relay.Copy(delivery, message.ExchangeMQTT), true
	case group.Validate() != nil:
		return relay.Letter{}, false
	case q == Invalid:
		original, err := relay.Unwrap(delivery, group.Exchange())
		return original, err == nil
	default:
		return relay.Copy(delivery, group.Exchange()), true
	}
}
