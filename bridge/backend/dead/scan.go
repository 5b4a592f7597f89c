package dead

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/link"
)

// All is the limit that looks at every letter.
const All = math.MaxInt

const (
	scanBatch = 500
	// After quietWait with no delivery, we ask whether someone else has taken the rest.
	quietWait = time.Second
)

// scan goes once through the messages that wait when it starts, up to limit, and deletes those
// that visit returns, in their order. The others go back, also if we crash.
func (q Queue) scan(
	ctx context.Context, conn *link.Conn, limit int, visit func([]amqp.Delivery) ([]*amqp.Delivery, error),
) error {
	defer context.AfterFunc(ctx, func() { conn.Abort(context.Cause(ctx)) })()
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	defer func() { _ = channel.Close() }()
	waiting, err := q.ready(channel)
	if err != nil {
		return err
	}
	// In a transaction a batch's acknowledgements reach the queue as one, ahead of the close.
	if err := channel.Tx(); err != nil {
		return err
	}
	var kept []uint64
	defer func() { giveBack(channel, kept) }()
	for left := min(waiting, limit); left > 0; {
		batch, err := q.take(channel, strconv.Itoa(left), min(left, scanBatch))
		if err != nil || len(batch) == 0 {
			return err
		}
		left -= len(batch)
		done, err := visit(batch)
		for i := range batch {
			if err == nil && len(done) > 0 && done[0] == &batch[i] {
				done, err = done[1:], batch[i].Ack(false)
			} else {
				kept = append(kept, batch[i].DeliveryTag)
			}
		}
		if err == nil {
			err = channel.TxCommit()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// giveBack requeues in small steps, since RabbitMQ 3 keeps the order of no more than 32 messages at once.
func giveBack(channel *amqp.Channel, tags []uint64) {
	for step := range slices.Chunk(tags, 32) {
		if channel.Nack(step[len(step)-1], true, true) != nil || channel.TxCommit() != nil {
			return // The channel is closed, which gives back the rest.
		}
	}
}

func (q Queue) ready(channel *amqp.Channel) (int, error) {
	queue, err := channel.QueueDeclarePassive(q.Name(), true, false, false, false, nil)
	if refusal := link.Refusal(err); refusal != nil && refusal.Code == amqp.NotFound {
		return 0, fmt.Errorf("%w: %s", ErrNoQueue, q.Name())
	}
	return queue.Messages, err
}

// take uses a new consumer for each batch, since a quorum queue lets one hold only 2,000 messages.
func (q Queue) take(channel *amqp.Channel, tag string, count int) ([]amqp.Delivery, error) {
	if err := channel.Qos(count, 0, false); err != nil {
		return nil, err
	}
	deliveries, err := channel.Consume(q.Name(), tag, false, false, false, false, nil)
	if err != nil {
		return nil, err
	}
	batch := make([]amqp.Delivery, 0, count)
	for more := true; more && len(batch) < count; {
		select {
		case delivery, open := <-deliveries:
			if !open {
				return nil, fmt.Errorf("read %s: %w", q.Name(), amqp.ErrClosed)
			}
			batch = append(batch, delivery)
		case <-time.After(quietWait):
			ready, err := q.ready(channel)
			if err != nil {
				return nil, err
			}
			more = ready > 0
		}
	}
	if err := channel.Cancel(tag, false); err != nil {
		return nil, err
	}
	for delivery := range deliveries {
		batch = append(batch, delivery)
	}
	return batch, nil
}
