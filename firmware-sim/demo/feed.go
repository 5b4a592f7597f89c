package demo

import (
	"context"
	"errors"
	"fmt"
	"io"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/backend/tail"
	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

// feed is a temporary subscription to live values, events and aggregates.
type feed struct {
	conn       *link.Conn
	deliveries <-chan amqp.Delivery
	counts     counts
}

// counts has the number of messages by exchange.
type counts map[string]int

var shownExchanges = []string{message.ExchangeLive, message.ExchangeEvents, message.ExchangeAggregates}

func (c counts) String() string {
	return fmt.Sprintf("%d live values, %d events and %d aggregates",
		c[message.ExchangeLive], c[message.ExchangeEvents], c[message.ExchangeAggregates])
}

func (c counts) complete() error {
	for _, exchange := range shownExchanges {
		if c[exchange] == 0 {
			return fmt.Errorf("nothing arrived on %s", exchange)
		}
	}
	return nil
}

func subscribe(ctx context.Context, config link.Config) (*feed, error) {
	conn, err := link.Dial(ctx, config, "demo")
	if err != nil {
		return nil, err
	}
	f := &feed{conn: conn, counts: counts{}}
	if f.deliveries, err = consumeAll(conn); err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func consumeAll(conn *link.Conn) (<-chan amqp.Delivery, error) {
	channel, err := conn.Channel()
	if err != nil {
		return nil, err
	}
	queue, err := channel.QueueDeclare("", false, true, true, false, nil)
	if err != nil {
		return nil, err
	}
	for _, exchange := range shownExchanges {
		if err := topology.ForExchange(exchange).Declare(conn); err != nil {
			return nil, err
		}
		if err := channel.QueueBind(queue.Name, "#", exchange, false, nil); err != nil {
			return nil, err
		}
	}
	return channel.Consume(queue.Name, "", true, true, false, false, nil)
}

func (f *feed) print(ctx context.Context, out io.Writer) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case delivery, open := <-f.deliveries:
			if !open {
				return errors.New("RabbitMQ closed the connection")
			}
			f.counts[delivery.Exchange]++
			fmt.Fprintln(out, tail.Readable(&delivery))
		}
	}
}

func (f *feed) close() { f.conn.Abort(link.ErrClosed) }
