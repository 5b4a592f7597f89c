package consumer

import (
	"crypto/rand"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

// replyQueue awaits one command's result. Its name is the command's reply_to.
type replyQueue struct {
	name       string
	channel    *amqp.Channel
	deliveries <-chan amqp.Delivery
}

// subscribe binds to the quick copy of the result, and to its event in case that copy is lost or
// cannot be carried. A user who may not bind gets a plain queue, which only a gateway that may
// write to the default exchange can reach.
func subscribe(conn *link.Conn, command Command) (*replyQueue, error) {
	name := topology.ReplyPrefix + rand.Text()
	_, replyKey := command.Gateway.ReplyAddress(name)
	queue, err := openReplyQueue(conn, name,
		topology.Binding{Source: message.ExchangeReplies, Key: replyKey},
		topology.Binding{Source: message.ExchangeEvents, Key: command.Gateway.Key(command.Device, string(message.TypeCommandResult))})
	if refusal := link.Refusal(err); refusal != nil && refusal.Recover {
		return openReplyQueue(conn, topology.DirectReplyPrefix+rand.Text())
	}
	return queue, err
}

func openReplyQueue(conn *link.Conn, name string, bindings ...topology.Binding) (*replyQueue, error) {
	channel, err := conn.Channel()
	if err != nil {
		return nil, err
	}
	queue := &replyQueue{name: name, channel: channel}
	if err := queue.declare(bindings); err != nil {
		queue.close()
		return nil, err
	}
	return queue, nil
}

// declare consumes before it binds, so that the queue is deleted whatever fails.
func (q *replyQueue) declare(bindings []topology.Binding) error {
	_, err := q.channel.QueueDeclare(q.name, false, true, true, false, amqp.Table{"x-queue-type": "classic"})
	if err != nil {
		return err
	}
	q.deliveries, err = q.channel.Consume(q.name, "", true, true, false, false, nil)
	if err != nil {
		return err
	}
	for _, binding := range bindings {
		if err := q.channel.QueueBind(q.name, binding.Key, binding.Source, false, nil); err != nil {
			return err
		}
	}
	return nil
}

func (q *replyQueue) close() { _ = q.channel.Close() } // A refusal has closed it already.
