package bench

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/consumer"
	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

// peerExchange is where peers publish.
const peerExchange = "amq.topic"

// queue is a quorum queue in the trial's virtual host.
type queue struct {
	trial    *trial
	name     string
	channel  *amqp.Channel
	conn     *link.Conn
	consumed atomic.Uint64
}

// queue declares a queue that gets what matches key on each of the exchanges.
func (t *trial) queue(name, key string, exchanges ...string) (*queue, error) {
	conn, err := link.Dial(t.ctx, link.Config{URLs: []settings.URL{settings.URL(t.vhost.URL())}}, "bench")
	if err != nil {
		return nil, err
	}
	t.atEnd(func() error { conn.Abort(link.ErrClosed); return nil })
	q := &queue{trial: t, name: name, conn: conn}
	if q.channel, err = conn.Channel(); err != nil {
		return nil, err
	}
	if _, err = q.channel.QueueDeclare(name, true, false, false, false, amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum}); err != nil {
		return nil, err
	}
	for _, exchange := range exchanges {
		if exchange != peerExchange {
			err = errors.Join(err, topology.ForExchange(exchange).Declare(conn))
		}
		err = errors.Join(err, q.channel.QueueBind(name, key, exchange, false, nil))
	}
	return q, err
}

// consume counts deliveries until the trial ends, and shows each to look if that is set.
func (q *queue) consume(look func(*amqp.Delivery)) error {
	const prefetch, ackEvery = 2000, 200
	if err := q.channel.Qos(prefetch, 0, false); err != nil {
		return err
	}
	deliveries, err := q.channel.Consume(q.name, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	var reader sync.WaitGroup
	reader.Go(func() {
		for delivery := range deliveries {
			if look != nil {
				look(&delivery)
			}
			if q.consumed.Add(1)%ackEvery == 0 {
				_ = delivery.Ack(true) // fails only once the trial is over
			}
		}
	})
	q.trial.atEnd(func() error { q.conn.Abort(link.ErrClosed); reader.Wait(); return nil })
	return nil
}

// depth is the number of messages that wait, or 0 if the broker does not say.
func (q *queue) depth() int {
	state, _ := q.channel.QueueDeclarePassive(q.name, true, false, false, false, nil)
	return state.Messages
}

// ages records how old each message is, by its own time, when it arrives.
type ages struct {
	mu   sync.Mutex
	list []time.Duration
}

func (t *trial) recordAges(key, exchange string) (*ages, error) {
	q, err := t.queue("ages", key, exchange)
	if err != nil {
		return nil, err
	}
	recorded := &ages{}
	return recorded, q.consume(func(delivery *amqp.Delivery) {
		if event, err := consumer.Decode(delivery); err == nil {
			recorded.mu.Lock()
			defer recorded.mu.Unlock()
			recorded.list = append(recorded.list, time.Since(event.Time.Std()))
		}
	})
}

// take returns the ages so far, and starts anew.
func (a *ages) take() ([]time.Duration, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	taken := a.list
	a.list = nil
	if len(taken) == 0 {
		return nil, errors.New("no message arrived")
	}
	return taken, nil
}
