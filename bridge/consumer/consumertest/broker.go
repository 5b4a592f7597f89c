// Package consumertest stands in for gateways in tests of consumers, on a real RabbitMQ.
package consumertest

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/relay"
	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

const patience = 90 * time.Second

// Broker is a connection to a virtual host. Its methods fail the test if they cannot do their job.
type Broker struct {
	AMQP link.Config
	Conn *link.Conn
	t    testing.TB
}

// Connect declares the topology, and stays connected until the test ends.
func Connect(t testing.TB, url string, planned topology.Config) *Broker {
	t.Helper()
	b := &Broker{AMQP: link.Config{URLs: []settings.URL{settings.URL(url)}}, t: t}
	var err error
	b.Conn, err = link.Dial(t.Context(), b.AMQP, "test")
	b.must(err)
	t.Cleanup(func() { _ = b.Conn.Close() })
	b.must(planned.Plan().Declare(b.Conn))
	return b
}

func (b *Broker) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// Publish returns once queues have taken all the letters.
func (b *Broker) Publish(letters ...relay.Letter) {
	b.t.Helper()
	publisher, err := relay.NewPublisher(b.Conn)
	b.must(err)
	defer publisher.Close()
	b.must(publisher.Publish(b.t.Context(), letters...))
}

// Queue tells how many messages are ready in a queue, and how many consumers it has.
func (b *Broker) Queue(name string) amqp.Queue {
	b.t.Helper()
	channel, err := b.Conn.Channel()
	b.must(err)
	defer channel.Close()
	queue, err := channel.QueueDeclarePassive(name, true, false, false, false, nil)
	b.must(err)
	return queue
}

// Take waits for a queue's next message, and removes it.
func (b *Broker) Take(queue string) amqp.Delivery {
	b.t.Helper()
	channel, err := b.Conn.Channel()
	b.must(err)
	defer channel.Close()
	b.must(channel.Qos(1, 0, false))
	deliveries, err := channel.Consume(queue, "take", false, false, false, false, nil)
	b.must(err)
	select {
	case delivery := <-deliveries:
		b.must(channel.Cancel("take", false))
		b.must(delivery.Ack(false))
		return delivery
	case <-time.After(patience):
		b.t.Fatalf("nothing came to %s", queue)
		return amqp.Delivery{}
	}
}

// Gateway is the one that Event speaks for.
var Gateway = message.Gateway{Site: "plant1", Name: "gw1"}

// Epoch is the time of series number 0. Each number is a second later than the one before.
var Epoch = message.TimeOf(time.Date(2025, 1, 2, 4, 0, 0, 0, time.UTC))

// Event is number seq of a device's series. The same arguments give the same message.
func Event(device string, seq int, data message.Data) message.Event[message.Data] {
	series := device + "-" + data.Type().Exchange()
	return message.Event[message.Data]{Data: data, Envelope: message.Envelope{
		SpecVersion: message.SpecVersion, DataSchema: message.DataSchema, ID: fmt.Sprintf("%s-%d", series, seq),
		Source: Gateway.Source(), Subject: device, Type: data.Type(), Time: Epoch.Add(time.Duration(seq) * time.Second),
		SeriesID: series, SeriesSeq: uint64(seq),
	}}
}

// Letter addresses an event as a gateway does. It panics if the data cannot be encoded.
func Letter(event message.Event[message.Data]) relay.Letter {
	body, err := json.Marshal(event)
	if err != nil {
		panic(err)
	}
	gateway, _ := message.GatewayOf(event.Source)
	key := gateway.Key(event.Subject)
	switch event.Type.Exchange() {
	case message.ExchangeEvents:
		key = gateway.Key(event.Subject, string(event.Type))
	case message.ExchangeLive:
		key = gateway.Key(event.Subject, message.LevelCurrent)
	}
	return relay.Letter{Exchange: event.Type.Exchange(), Key: key, Publishing: amqp.Publishing{
		MessageId: event.ID, Type: string(event.Type), ContentType: message.ContentType, DeliveryMode: amqp.Persistent,
		Headers: amqp.Table{message.HeaderPartition: message.PartitionOf(event.Subject)}, Body: body,
	}}
}

// Weighings gives a device's weighings number first to last. Number n weighs n grams.
func Weighings(device string, first, last int) []relay.Letter {
	var letters []relay.Letter
	for seq := first; seq <= last; seq++ {
		letters = append(letters, Letter(Event(device, seq, message.WeightMeasured{Net: message.Decimal{Coef: int64(seq), Exp: -3}, Unit: "kg"})))
	}
	return letters
}

// Raw is any body on the events exchange.
func Raw(body string) relay.Letter {
	return relay.Letter{Exchange: message.ExchangeEvents, Key: Gateway.Key("raw", string(message.TypeWeightMeasured)),
		Publishing: amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)}}
}

// Forwarded is an MQTT message with a topic of one level, as a gateway passes it on.
func Forwarded(id, topic, payload string) relay.Letter {
	return relay.Letter{Exchange: message.ExchangeMQTT, Key: Gateway.Key(topic), Publishing: amqp.Publishing{
		MessageId: id, DeliveryMode: amqp.Persistent, Headers: amqp.Table{message.HeaderTopic: topic}, Body: []byte(payload),
	}}
}

// Log writes to the test's output.
func Log(t testing.TB) *slog.Logger { return slog.New(slog.NewTextHandler(t.Output(), nil)) }

// Start runs something, such as a Kit's Run, until stop is called or the test ends. An error fails the test.
func Start(t testing.TB, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	ended := make(chan error, 1)
	go func() { ended <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Errorf("it ended with: %v", err)
		}
	})
	t.Cleanup(stop)
	return stop
}
