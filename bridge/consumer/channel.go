package consumer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/archive"
	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/bridge/util/logonce"
)

// channel is a handler with its config. It outlives connections.
type channel struct {
	name   string
	config Channel
	group  topology.Group
	log    *slog.Logger
	once   *logonce.Log

	narrow func(*Any) (wanted bool, err error)
	handle func(context.Context, []Any) error
	// prepare and bookmarks may be nil.
	prepare   func(context.Context) error
	bookmarks archive.Bookmarks

	counts counts
}

type counts struct {
	handled, repeats, reused, otherTypes, invalid, retried, deadLettered, skipped atomic.Uint64
	// consuming and paused count queues.
	consuming, paused atomic.Int64
}

// item is a delivery as the channel has read it.
type item struct {
	delivery amqp.Delivery
	received time.Time
	message  Any
	// At most one of these is set.
	wanted     bool
	unreadable error
	// rejected is set once it was given back to the broker to dead-letter.
	rejected bool
}

func (c *channel) read(delivery amqp.Delivery) *item {
	read := &item{delivery: delivery, received: time.Now()}
	read.message, read.unreadable = Decode(&delivery)
	if read.unreadable == nil {
		read.wanted, read.unreadable = c.narrow(&read.message)
	}
	read.wanted = read.wanted && read.unreadable == nil
	return read
}

// call runs the handler once, with a deadline, and turns a panic into an error. It gives errTimeout
// for several messages that were not handled in time.
func (c *channel) call(ctx context.Context, batch []Any) (err error) {
	ctx, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	defer func() {
		if cause := recover(); cause != nil {
			c.log.Error("the handler panicked", "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("the handler panicked: %v", cause)
		}
	}()
	err = c.handle(ctx, batch)
	if len(batch) > 1 && errors.Is(err, errUnavailable) && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		// The same batch might never fit, so this is no reason to pause.
		return errTimeout
	}
	return err
}

// awaitReady prepares the handler's database. No message is taken before that, so restarts during
// an outage cost no deliveries.
func (c *channel) awaitReady(ctx context.Context) error {
	if c.prepare == nil {
		return nil
	}
	err := c.prepare(ctx)
	if errors.Is(err, errUnavailable) {
		err = c.waitOut(ctx, err, func() error { return c.prepare(ctx) })
	}
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("channel %q: %w", c.name, err)
	}
	return nil
}

// waitOut calls try until its error is not an Unavailable one, or ctx ends.
func (c *channel) waitOut(ctx context.Context, err error, try func() error) error {
	c.counts.paused.Add(1)
	defer c.counts.paused.Add(-1)
	var backoff link.Backoff
	for ; errors.Is(err, errUnavailable); err = try() {
		c.once.Fail("handler", "paused until the handler's database or service is back; messages wait in RabbitMQ", err)
		if !backoff.Wait(ctx) {
			return err
		}
	}
	c.once.Clear("handler", "resumed")
	return err
}
