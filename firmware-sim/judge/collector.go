package judge

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/firmware-sim/truth"
)

const (
	prefetch     = 1000
	pollInterval = 200 * time.Millisecond
)

// Message is one delivery.
type Message struct {
	// RawEvent is the decoded body. Of a forwarded message, only its ID is set.
	message.RawEvent
	Exchange, Key string
	// Topic is the MQTT topic of a forwarded message.
	Topic   string
	Body    []byte
	Arrived time.Time
	// Fault says what is wrong with the message in itself, if anything.
	Fault error
}

// DataOf decodes a message's data.
func DataOf[D message.Data](m Message) (data D, err error) {
	if err := json.Unmarshal(m.Data, &data); err != nil {
		return data, fmt.Errorf("data of %s: %w", m.ID, err)
	}
	return data, nil
}

func messageOf(delivery amqp.Delivery) Message {
	m := Message{Exchange: delivery.Exchange, Key: delivery.RoutingKey, Body: delivery.Body, Arrived: time.Now()}
	if m.Exchange == message.ExchangeMQTT {
		m.ID = delivery.MessageId
		m.Topic, _ = delivery.Headers[message.HeaderTopic].(string)
		return m
	}
	m.Fault = json.Unmarshal(m.Body, &m.RawEvent)
	if m.Fault == nil && (m.ID != delivery.MessageId || string(m.Type) != delivery.Type) {
		m.Fault = fmt.Errorf("its AMQP properties say id %q and type %q", delivery.MessageId, delivery.Type)
	}
	return m
}

// Collector keeps, in memory, all that gateways publish. It reads a quorum queue of its own and
// reconnects, so it misses nothing when the broker restarts. Its methods are safe for concurrent use,
// except that Close and Resume must not overlap.
type Collector struct {
	config link.Config
	queue  string
	stop   func() error

	mu       sync.Mutex
	messages []Message
}

// Collect declares the gateways' exchanges, binds a queue to all but the health exchange, and
// starts to read it. The URLs are the nodes of one broker. Close stops it.
func Collect(ctx context.Context, urls ...string) (*Collector, error) {
	var config link.Config
	for _, url := range urls {
		config.URLs = append(config.URLs, settings.URL(url))
	}
	collector := &Collector{config: config, queue: "collector." + rand.Text()}
	conn, err := link.Dial(ctx, config, collector.queue)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if err := collector.plan().Declare(conn); err != nil {
		return nil, err
	}
	collector.Resume()
	return collector, nil
}

// Resume reads on after Close.
func (c *Collector) Resume() {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() {
		ended <- link.NewKeeper(c.config, c.queue, slog.New(slog.DiscardHandler)).Run(ctx, c.consume)
	}()
	c.stop = sync.OnceValue(func() error {
		cancel()
		return <-ended
	})
}

func (c *Collector) plan() topology.Plan {
	// The limit is raised because each lost connection counts against all that was prefetched.
	arguments := amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum, "x-delivery-limit": int32(1_000_000)}
	plan := topology.Plan{Queues: []topology.Queue{{Name: c.queue, Arguments: arguments}}}
	for _, exchange := range topology.GatewayExchanges {
		if exchange != message.ExchangeHealth {
			binding := topology.Binding{Source: exchange, Destination: c.queue, Key: "#"}
			plan = topology.Join(plan, topology.ForExchange(exchange), topology.Plan{Bindings: []topology.Binding{binding}})
		}
	}
	return plan
}

func (c *Collector) consume(ctx context.Context, conn *link.Conn) error {
	defer context.AfterFunc(ctx, func() { conn.Abort(ctx.Err()) })()
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	if err := channel.Qos(prefetch, 0, false); err != nil {
		return err
	}
	deliveries, err := channel.Consume(c.queue, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	for delivery := range deliveries {
		m := messageOf(delivery)
		c.mu.Lock()
		c.messages = append(c.messages, m)
		c.mu.Unlock()
		// What is left unacknowledged at a reconnect comes again, which the judge allows.
		if delivery.DeliveryTag%(prefetch/10) == 0 {
			if err := delivery.Ack(true); err != nil {
				return err
			}
		}
	}
	return errors.New("deliveries ended")
}

// Queue names the collector's queue, for a policy that makes it refuse messages.
func (c *Collector) Queue() string { return c.queue }

// Messages gives every delivery so far in order of arrival, repeats included. It is not a copy.
func (c *Collector) Messages() []Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clip(c.messages)
}

// Of gives the messages of one type about one device, each once. An empty device means all.
func (c *Collector) Of(kind message.Type, device string) []Message {
	return slices.DeleteFunc(firstArrivals(c.Messages()), func(m Message) bool {
		return m.Type != kind || (device != "" && m.Subject != device)
	})
}

// Await waits until Check passes. If ctx ends first, it returns the last verdict.
func (c *Collector) Await(ctx context.Context, plant truth.Plant, options Options) error {
	for {
		verdict := Check(plant, c.Messages(), options)
		if verdict == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return verdict
		case <-time.After(pollInterval):
		}
	}
}

// Close stops reading. The queue stays.
func (c *Collector) Close() error { return c.stop() }
