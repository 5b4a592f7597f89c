package pushed

import (
	"context"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

const tryLimit = 15 * time.Second

// Try says whether the gateway could take pushes, and takes none. reached is false if the broker gave no answer.
func Try(ctx context.Context, broker link.Config, gateway message.Gateway) (reached bool, problem *message.Problem) {
	ctx, cancel := context.WithTimeout(ctx, tryLimit)
	defer cancel()
	conn, err := link.Dial(ctx, broker, "weighbridge check "+gateway.Source())
	if err != nil {
		return false, nil
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { conn.Abort(link.ErrSilent) })()
	_ = broker.Prepare(conn, topology.ForPushes(gateway)) // Consuming tells what is wrong.
	channel, err := conn.Channel()
	if err != nil {
		return false, nil
	}
	// The broker turns this argument down, but only after it has checked the right and found the queue.
	_, err = channel.Consume(topology.PushQueue(gateway), "", false, false, false, false, amqp.Table{"x-priority": "none"})
	refusal := link.Refusal(err)
	if refusal != nil && refusal.Code != amqp.PreconditionFailed {
		return true, new(queueProblem(gateway, err))
	}
	return refusal != nil, nil
}
