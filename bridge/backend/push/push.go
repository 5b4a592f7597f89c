// Package push sends settings to gateways, and gathers what each made of them.
package push

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/relay"
	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

// confirmLimit bounds the wait for a broker that takes no messages, as under a disk alarm.
const confirmLimit = 30 * time.Second

// The statuses of a gateway that gave none itself.
const (
	// StatusWaiting means that RabbitMQ holds the push until the gateway takes it.
	StatusWaiting message.ConfigStatus = "waiting"
	// StatusSilent means that a dry run got no answer.
	StatusSilent message.ConfigStatus = "silent"
	// StatusUnsent means that RabbitMQ did not confirm the push.
	StatusUnsent message.ConfigStatus = "unsent"
	// StatusSkipped means that a pattern matched a gateway that takes no pushes.
	StatusSkipped message.ConfigStatus = "skipped"
)

// Outcome is how a push ended for one gateway.
type Outcome struct {
	Gateway string               `json:"gateway"`
	Version message.Time         `json:"version,omitzero"`
	Status  message.ConfigStatus `json:"status"`
	Reason  string               `json:"reason,omitempty"`
	Changes []string             `json:"changes,omitempty"`
	// Config is nil if the gateway did not answer.
	Config *message.ConfigState `json:"config,omitempty"`
}

// Failed reports whether somebody has to act.
func (o Outcome) Failed() bool {
	switch o.Status {
	case message.ConfigApplied, message.ConfigFits, StatusWaiting, StatusSkipped:
		return false
	default:
		return true
	}
}

// Request is one push to some gateways. Send sets the push's Version and By.
type Request struct {
	Push     message.ConfigPush
	Gateways []message.Gateway
	// Wait is how long answers are awaited.
	Wait time.Duration
}

// sending is one call of Send.
type sending struct {
	Request
	conn      *link.Conn
	publisher *relay.Publisher
	replyTo   string
	// outcomes is in the order of Gateways, and awaited has those that may yet be answered.
	outcomes []Outcome
	awaited  map[message.Gateway]*Outcome
}

// Send returns an outcome for each gateway once it has begun to send, also with an error.
func Send(ctx context.Context, broker link.Config, request Request) ([]Outcome, error) {
	conn, err := link.Dial(ctx, broker, "weighbridge config push")
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { conn.Abort(context.Cause(ctx)) })()

	s := &sending{Request: request, conn: conn, replyTo: topology.ReplyPrefix + rand.Text(), awaited: map[message.Gateway]*Outcome{}}
	s.Push.Version = message.TimeOf(time.Now().Truncate(time.Millisecond))
	if address, err := conn.URL.Parse(); err == nil {
		s.Push.By = address.User.Username()
	}
	replies, err := s.listen()
	if err != nil {
		return nil, explain(err)
	}
	err = s.sendAll(ctx)
	return s.outcomes, errors.Join(explain(err), s.await(replies))
}

func explain(err error) error {
	refusal := link.Refusal(err)
	switch {
	case refusal == nil:
		return err
	case refusal.Code == amqp.AccessRefused:
		return fmt.Errorf("this RabbitMQ user lacks a right that pushing needs; use the user push, which `topology apply --users` makes: %w", err)
	case refusal.Code == amqp.NotFound:
		return fmt.Errorf("no gateway takes pushes here yet; list them under push_to, and run `topology apply`: %w", err)
	}
	return err
}

func (s *sending) listen() (<-chan amqp.Delivery, error) {
	channel, err := s.conn.Channel()
	if err != nil {
		return nil, err
	}
	if _, err := channel.QueueDeclare(s.replyTo, false, true, true, false, amqp.Table{"x-queue-type": "classic"}); err != nil {
		return nil, err
	}
	name := strings.TrimPrefix(s.replyTo, topology.ReplyPrefix)
	if err := channel.QueueBind(s.replyTo, "*.*."+name, message.ExchangeReplies, false, nil); err != nil {
		return nil, err
	}
	return channel.Consume(s.replyTo, "", true, true, false, false, nil)
}

// sendAll goes on past a gateway that has no queue, or that the user may not push to.
func (s *sending) sendAll(ctx context.Context) (failure error) {
	s.outcomes = make([]Outcome, len(s.Gateways))
	for i, gateway := range s.Gateways {
		outcome := &s.outcomes[i]
		*outcome = Outcome{Gateway: gateway.String(), Version: s.Push.Version, Status: StatusUnsent}
		err := s.publish(ctx, s.letter(gateway))
		switch {
		case errors.Is(err, relay.ErrUnroutable):
			outcome.Reason = "it has no queue for pushes; check its name, push_to in the topology, and push.accept in its file"
			continue
		case err != nil:
			outcome.Reason = err.Error()
			failure = cmp.Or(failure, err)
			continue
		}
		s.awaited[gateway] = outcome
		if s.Push.DryRun {
			outcome.Status, outcome.Reason = StatusSilent, "it is offline, or its file lacks push.accept"
			continue
		}
		outcome.Status, outcome.Reason = StatusWaiting, "it gets the push when it connects, if its file has push.accept"
		if err := s.publish(ctx, s.record(gateway)); err != nil {
			failure = cmp.Or(failure, fmt.Errorf("the push to %s was sent, but is not recorded among its events: %w", gateway, err))
		}
	}
	return failure
}

// publish opens another channel after a failure, as a refusal closes it.
func (s *sending) publish(ctx context.Context, letter relay.Letter) (err error) {
	if err := s.conn.Err(); err != nil {
		return err
	}
	giveUp := time.AfterFunc(confirmLimit, func() { s.conn.Abort(relay.ErrNotConfirmed) })
	defer giveUp.Stop()
	if s.publisher == nil {
		s.publisher, err = relay.NewPublisher(s.conn)
		if err != nil {
			return err
		}
	}
	err = s.publisher.Publish(ctx, letter)
	if err != nil {
		s.publisher.Close()
		s.publisher = nil
	}
	return err
}

func (s *sending) letter(gateway message.Gateway) relay.Letter {
	letter := relay.Letter{Exchange: message.ExchangeConfig, Key: topology.PushKey(gateway), Publishing: s.publishing("/_backend", s.Push)}
	letter.ReplyTo = s.replyTo
	if s.Push.DryRun {
		letter.Expiration = strconv.FormatInt(s.Wait.Milliseconds(), 10)
	}
	return letter
}

// record has the gateway as its source, so that consumers file it with the gateway's own events.
func (s *sending) record(gateway message.Gateway) relay.Letter {
	key := gateway.Key(message.GatewaySubject, string(message.TypeConfigPushed))
	return relay.Letter{Exchange: message.ExchangeEvents, Key: key, Publishing: s.publishing(gateway.Source(), s.Push.ConfigPushed)}
}

func (s *sending) publishing(source string, data message.Data) amqp.Publishing {
	envelope := message.Envelope{
		SpecVersion: message.SpecVersion, DataSchema: message.DataSchema, ID: rand.Text(),
		Source: source, Subject: message.GatewaySubject, Type: data.Type(), Time: s.Push.Version,
	}
	body, _ := message.AppendEvent(nil, &envelope, data) // Texts and times always encode.
	return amqp.Publishing{
		ContentType: message.ContentType, DeliveryMode: amqp.Persistent, MessageId: envelope.ID, Type: string(envelope.Type),
		Timestamp: s.Push.Version.Std(), Body: body,
		Headers: amqp.Table{message.HeaderPartition: message.PartitionOf(message.GatewaySubject)},
	}
}

// await goes by a reply's routing key, to which RabbitMQ holds each gateway.
func (s *sending) await(replies <-chan amqp.Delivery) error {
	overdue := time.After(s.Wait)
	for len(s.awaited) > 0 {
		select {
		case <-overdue:
			return nil
		case reply, open := <-replies:
			if !open {
				return fmt.Errorf("not all answers were awaited: %w", cmp.Or[error](s.conn.Err(), amqp.ErrClosed))
			}
			gateway, _ := relay.SplitKey(reply.RoutingKey)
			var event message.Event[message.ConfigResult]
			err := json.Unmarshal(reply.Body, &event)
			outcome, result := s.awaited[gateway], event.Data
			if err != nil || outcome == nil || result.Version != s.Push.Version {
				continue
			}
			*outcome = Outcome{
				Gateway: outcome.Gateway, Version: result.Version, Status: result.Status,
				Reason: result.Reason, Changes: result.Changes, Config: &result.Config,
			}
			delete(s.awaited, gateway)
		}
	}
	return nil
}
