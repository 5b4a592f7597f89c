package consumer

import (
	"context"
	"errors"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/relay"
	"github.com/weighbridge-io/weighbridge/bridge/link"
)

// outlet publishes on a connection of its own, which it opens when first needed. A broker that is
// short of memory or disk blocks a connection that publishes, and would so block the very
// acknowledgements that make room.
type outlet struct {
	config link.Config

	mu        sync.Mutex
	conn      *link.Conn
	publisher *relay.Publisher
}

// publish reports refused if trying again would not help.
func (o *outlet) publish(ctx context.Context, letter relay.Letter) (refused bool, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := o.openLocked(ctx); err != nil {
		return false, err
	}
	if err = o.publisher.Publish(ctx, letter); err == nil {
		return false, nil
	}
	o.closeLocked()
	refusal := link.Refusal(err)
	isRefusal := refusal != nil && (refusal.Recover || refusal.Code == amqp.FrameError)
	return isRefusal || errors.Is(err, relay.ErrUnroutable), err
}

func (o *outlet) openLocked(ctx context.Context) (err error) {
	if o.conn != nil && o.conn.Err() == nil {
		return nil
	}
	o.closeLocked()
	if o.conn, err = link.Dial(ctx, o.config, "weighbridge consumer, setting aside"); err != nil {
		return err
	}
	if o.publisher, err = relay.NewPublisher(o.conn); err != nil {
		o.closeLocked()
	}
	return err
}

func (o *outlet) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closeLocked()
}

func (o *outlet) closeLocked() {
	if o.conn != nil {
		_ = o.conn.Close() // All that matters was confirmed.
		o.conn = nil
	}
}
