package pushed

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/edge/pipeline"
)

// maxBodyBytes leaves room for JSON's escapes, of which the longest has six bytes.
const maxBodyBytes = 7 * message.MaxPushBytes

// Options configures a Receiver. All fields are required.
type Options struct {
	AMQP     link.Config
	Gateway  message.Gateway
	Log      *slog.Logger
	Pipeline *pipeline.Pipeline
	SendNow  func(message.Parcel)
	// Take gets the pushes one at a time.
	Take func(message.ConfigPush) message.ConfigResult
}

// Receiver consumes one gateway's pushes, and answers them.
type Receiver struct {
	options  Options
	keeper   *link.Keeper
	problems *link.Problems
	ignored  atomic.Uint64
}

// NewReceiver starts nothing.
func NewReceiver(options Options) *Receiver {
	// The other connections report on the link.
	keeper := link.NewKeeper(options.AMQP, "weighbridge "+options.Gateway.Source()+" pushes", slog.New(slog.DiscardHandler))
	return &Receiver{options: options, keeper: keeper, problems: link.NewProblems(options.Log)}
}

// Run consumes until ctx ends, whatever the broker and the network do, and then returns nil.
func (r *Receiver) Run(ctx context.Context) error { return r.keeper.Run(ctx, r.serve) }

// Problems is safe for concurrent use.
func (r *Receiver) Problems() []message.Problem { return r.problems.List() }

// Ignored counts the messages in the queue that were no push.
func (r *Receiver) Ignored() uint64 { return r.ignored.Load() }

func (r *Receiver) serve(ctx context.Context, conn *link.Conn) error {
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })() // What is not acknowledged comes again.
	queue := topology.PushQueue(r.options.Gateway)
	for backoff := (link.Backoff{}); ; {
		_ = r.options.AMQP.Prepare(conn, topology.ForPushes(r.options.Gateway)) // Consuming tells what is wrong.
		err := r.consume(ctx, conn, queue)
		if conn.Err() != nil || conn.IsClosed() {
			return err
		}
		if link.Refusal(err) != nil {
			r.problems.Set(queue, queueProblem(r.options.Gateway, err))
		}
		if !backoff.Wait(ctx) {
			return nil
		}
	}
}

// queueProblem explains the broker's refusal to let the gateway consume its pushes.
func queueProblem(gateway message.Gateway, err error) message.Problem {
	return message.Problem{
		Code: "push_unreachable",
		Text: fmt.Sprintf("Pushed settings cannot be taken from %s: %v", topology.PushQueue(gateway), err),
		NextStep: fmt.Sprintf("List %s under push_to in the topology file, and run `weighbridge-backend topology apply --users`; "+
			"or remove push.accept.", gateway),
	}
}

func (r *Receiver) consume(ctx context.Context, conn *link.Conn, queue string) error {
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	defer func() { _ = channel.Close() }() // The broker may have closed it already.
	if err := channel.Qos(1, 0, false); err != nil {
		return err
	}
	deliveries, err := channel.Consume(queue, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	r.problems.Clear(queue, "pushed settings can be taken again")
	for delivery := range deliveries {
		if err := r.handle(ctx, &delivery); err != nil {
			return err
		}
		if err := delivery.Ack(false); err != nil {
			return err
		}
	}
	return nil
}

// handle returns nil once the broker may forget the delivery.
func (r *Receiver) handle(ctx context.Context, delivery *amqp.Delivery) error {
	push, err := read(delivery, r.options.Gateway)
	if err != nil {
		r.ignored.Add(1)
		r.options.Log.Warn("a message among the pushes was ignored", "reason", err)
		return nil
	}
	result := r.options.Take(push)
	line := r.options.Pipeline
	var reply message.Parcel
	ticket := line.Update(func(tx *pipeline.Tx) {
		reply, err = tx.Unstored(message.GatewaySubject, result)
		if !push.DryRun {
			tx.Post(message.GatewaySubject, result)
		}
	})
	if err != nil {
		return err
	}
	// A pusher may not have the gateway write to a queue of its choice.
	exchange, key := r.options.Gateway.ReplyAddress(delivery.ReplyTo)
	if exchange == message.ExchangeReplies && len(key) <= message.MaxShortString {
		reply.Exchange, reply.Key = "", delivery.ReplyTo // This is how SendNow takes a reply.
		r.options.SendNow(reply)
	}
	return line.Sync(ctx, ticket)
}

// read takes only what was published to ExchangeConfig under the gateway's own key, which is what
// RabbitMQ has checked the sender's rights for. A CC header, a reply_to or the default exchange
// can bring other messages into the queue.
func read(delivery *amqp.Delivery, gateway message.Gateway) (message.ConfigPush, error) {
	if delivery.Exchange != message.ExchangeConfig || delivery.RoutingKey != topology.PushKey(gateway) {
		return message.ConfigPush{}, fmt.Errorf("it was sent to the exchange %q with the key %q", delivery.Exchange, delivery.RoutingKey)
	}
	if len(delivery.Body) > maxBodyBytes {
		return message.ConfigPush{}, fmt.Errorf("it has more than %d bytes", maxBodyBytes)
	}
	var event message.Event[message.ConfigPush]
	if err := json.Unmarshal(delivery.Body, &event); err != nil {
		return message.ConfigPush{}, fmt.Errorf("it is not a CloudEvent in JSON: %w", err)
	}
	push := event.Data
	switch {
	case event.Type != message.TypeConfigPush:
		return push, fmt.Errorf("its type is %.80q", event.Type)
	case push.Version <= 0:
		return push, errors.New("it has no version")
	case len(push.Settings) > message.MaxPushBytes:
		return push, fmt.Errorf("its settings have more than %d bytes", message.MaxPushBytes)
	case max(len(push.Name), len(push.Digest), len(push.By), len(push.Action)) > message.MaxShortString:
		return push, fmt.Errorf("its name, digest, by or action has more than %d bytes", message.MaxShortString)
	case (push.Action == message.ConfigSet) != (push.Settings != ""):
		return push, errors.New("the action set needs settings, and no other has any")
	}
	return push, nil
}
