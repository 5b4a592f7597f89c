// Package tap copies passing messages to a short-lived queue that can hold nobody up.
package tap

import (
	"cmp"
	"context"
	"crypto/rand"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

const (
	// A tap that falls this far behind loses its oldest copies, rather than refuse a gateway's message.
	maxMessages = 10_000
	maxBytes    = 64 << 20
	prefetch    = 256
)

// Source is an exchange and a binding key. It must not be one whose messages are told apart by
// whether anyone is bound: weighbridge.mqtt or weighbridge.commands.
type Source struct {
	Exchange, Key string
}

// Run calls ready once it is bound, then see for each message, until ctx ends or something fails.
func Run(ctx context.Context, conn *link.Conn, sources []Source, ready func(), see func(*amqp.Delivery) error) error {
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	queue, err := channel.QueueDeclare(topology.TapPrefix+rand.Text(), false, true, true, false, amqp.Table{
		"x-queue-type": "classic", "x-overflow": "drop-head", "x-max-length": int64(maxMessages), "x-max-length-bytes": int64(maxBytes),
	})
	for i := 0; i < len(sources) && err == nil; i++ {
		err = channel.QueueBind(queue.Name, sources[i].Key, sources[i].Exchange, false, nil)
	}
	if err == nil {
		err = channel.Qos(prefetch, 0, false)
	}
	if err != nil {
		return err
	}
	deliveries, err := channel.Consume(queue.Name, "", false, true, false, false, nil)
	if err != nil {
		return err
	}
	ready()
	for {
		select {
		case <-ctx.Done():
			return nil
		case delivery, open := <-deliveries:
			if !open {
				return cmp.Or[error](conn.Err(), amqp.ErrClosed)
			}
			if err := cmp.Or(see(&delivery), delivery.Ack(false)); err != nil {
				return err
			}
		}
	}
}
