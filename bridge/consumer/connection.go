package consumer

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

const (
	// ownPriority is above every random one.
	ownPriority = 1 << 20
	// standbyDelay lets a partition's own instance subscribe first, since RabbitMQ 3 knows no priorities here.
	standbyDelay = 3 * time.Second
	consumerTag  = "weighbridge"
)

var errCancelled = errors.New("RabbitMQ ended the subscription")

// connection serves one channel for as long as one AMQP connection lasts.
type connection struct {
	kit    *Kit
	conn   *link.Conn
	life   lifetime
	outlet *outlet
	// open ends with the connection, or when the shutdown begins.
	open context.Context
}

func (c *connection) serve(channel *channel) {
	open, cancel := context.WithCancel(c.life.running)
	c.open = open
	var workers sync.WaitGroup
	workers.Go(func() {
		defer cancel()
		select {
		case <-c.conn.Done():
		case <-open.Done():
		}
	})
	defer workers.Wait()
	c.persist(channel, "setup", func() error {
		if err := c.prepare(channel); err != nil {
			return err
		}
		return c.catchUp(channel)
	})
	for at, queue := range channel.group.Queues() {
		workers.Go(func() { c.keepConsuming(channel, queue, at) })
	}
}

// persist repeats a step until it succeeds. A queue that fails thus holds up no other.
func (c *connection) persist(channel *channel, what string, step func() error) {
	var backoff link.Backoff
	for c.open.Err() == nil {
		began := time.Now()
		err := step()
		switch {
		case err == nil:
			channel.once.Clear(what, "it works again")
			return
		case errors.Is(err, ErrStopped), errors.Is(err, topology.ErrRepartitioned):
			c.life.stop(fmt.Errorf("channel %q: %w", channel.name, err))
		case c.conn.Err() == nil && c.open.Err() == nil:
			channel.once.Fail(what, "cannot consume, and will keep trying", err)
		}
		backoff.Lasted(time.Since(began))
		backoff.Wait(c.open)
	}
}

func (c *connection) prepare(channel *channel) error {
	return c.kit.config.AMQP.Prepare(c.conn, topology.Join(c.kit.config.Topology.Shared(), channel.group.Plan()))
}

// keepConsuming leaves it to RabbitMQ which instance gets a partition: that of highest priority.
func (c *connection) keepConsuming(channel *channel, queue string, partition int) {
	var arguments amqp.Table
	if channel.group.Ordered() {
		priority := rand.Int32N(ownPriority)
		if instances := channel.config.Instances; instances > 0 && partition%instances+1 == channel.config.Instance {
			priority = ownPriority
		} else if instances > 0 {
			sleep(c.open, standbyDelay)
		}
		arguments = amqp.Table{"x-priority": priority}
	}
	held := &holding{maxHold: channel.config.MaxHold}
	c.persist(channel, queue, func() error {
		err := errResubscribe
		for errors.Is(err, errResubscribe) {
			err = c.consume(channel, queue, arguments, held)
		}
		if refusal := link.Refusal(err); refusal != nil && refusal.Code == amqp.NotFound {
			return errors.Join(err, c.prepare(channel))
		}
		return err
	})
}

// consume works on one queue until something fails, or until the shutdown, when it returns nil.
func (c *connection) consume(channel *channel, queue string, arguments amqp.Table, held *holding) error {
	subscription, err := c.conn.Channel()
	if err != nil {
		return err
	}
	// Closing gives back, in their order, all messages that are not acknowledged.
	release := func() { _ = subscription.Close() }
	defer release()
	if err := subscription.Qos(held.prefetch(channel.config.prefetch()), 0, false); err != nil {
		return err
	}
	deliveries, err := subscription.Consume(queue, consumerTag, false, false, false, false, arguments)
	if err != nil {
		return err
	}
	channel.once.Clear(queue, "it works again")
	channel.log.Info("consuming", "queue", queue)
	channel.counts.consuming.Add(1)
	defer channel.counts.consuming.Add(-1)

	// The next batch is decoded while the handler commits this one.
	items := make(chan *item, channel.config.prefetch())
	go func() {
		defer close(items)
		for delivery := range deliveries {
			items <- channel.read(delivery)
		}
	}()
	defer func() {
		release()
		for range items { //nolint:revive // Draining frees the goroutine, and waits for its end.
		}
	}()
	work := c.worker(channel)
	work.fromQueue, work.inPlace = true, channel.group.Ordered()
	work.release, work.holding = release, held
	return c.feed(work, subscription, items)
}

func (c *connection) worker(channel *channel) worker {
	return worker{channel: channel, open: c.open, draining: c.life.draining, outlet: c.outlet, inPlace: true, release: func() {}}
}

func (c *connection) feed(work worker, subscription *amqp.Channel, items <-chan *item) error {
	batch := make([]*item, 0, work.config.Batch)
	for ending := c.open.Done(); ; {
		// Cancelling would start a partition's next consumer while we still hold earlier messages.
		if work.group.Ordered() && c.open.Err() != nil {
			return nil
		}
		select {
		case <-ending:
			ending = nil
			if !work.group.Ordered() {
				if err := subscription.Cancel(consumerTag, false); err != nil {
					return err
				}
			}
		case first, more := <-items:
			if !more && ending == nil {
				return nil
			}
			if !more || subscription.IsClosed() {
				return errCancelled
			}
			for batch = append(batch[:0], first); len(batch) < cap(batch) && len(items) > 0; {
				batch = append(batch, <-items)
			}
			if err := work.process(batch); err != nil {
				return err
			}
			clear(batch)
			c.kit.keeper.Worked()
			if err := work.holding.settled(); err != nil {
				return err
			}
		}
	}
}
