package main

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/consumertest"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/relay"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// BenchmarkHistory drains a quorum queue that was filled beforehand, half weighings and half
// aggregates of 200 devices. Run it with -benchtime 1x. The history is the real program; its two
// sizes show whether memory is flat.
func BenchmarkHistory(b *testing.B) {
	const small, large, forPlainLoop = 20_000, 200_000, 5_000
	newDatabase := benchDatabases(b)
	var idle float64
	b.Run("do-nothing", func(b *testing.B) {
		idle = drain(b, large, func(count int, delivery *amqp.Delivery) error {
			if count%500 != 0 {
				return nil
			}
			return delivery.Ack(true)
		})
	})
	for _, driver := range drivers {
		var plain float64
		b.Run(driver+"/plain-loop", func(b *testing.B) { plain = drain(b, forPlainLoop, plainLoop(b, driver, newDatabase(b, driver))) })
		for _, count := range []int{small, large} {
			b.Run(fmt.Sprint(driver, "/history-", count), func(b *testing.B) {
				rate := drainWithHistory(b, count, newDatabase(b, driver))
				if idle > 0 && plain > 0 {
					b.ReportMetric(100*rate/idle, "%-of-do-nothing")
					b.ReportMetric(rate/plain, "x-plain-loop")
				}
			})
		}
	}
}

var drivers = []string{"sqlite", "pgx"}

func benchDatabases(b *testing.B) (newDatabase func(b *testing.B, driver string) string) {
	postgres := servertest.Postgres(b)
	return func(b *testing.B, driver string) string {
		if driver == "sqlite" {
			return filepath.Join(b.TempDir(), "history.db")
		}
		url, err := postgres.CreateDatabase(b.Context(), fmt.Sprint("b", time.Now().UnixNano()))
		servertest.Must(b, err)
		return url
	}
}

func weighingOf(grams int64) message.WeightMeasured {
	weight := &message.Decimal{Coef: grams, Exp: -3}
	return message.WeightMeasured{Net: *weight, Gross: weight, Tare: weight, FirstStable: weight, LastStable: weight, Unit: "kg"}
}

func minuteAt(start message.Time, grams int64) message.Aggregate {
	weight := &message.Decimal{Coef: grams, Exp: -3}
	sample := &message.TimedValue{Value: *weight, Time: start}
	return message.Aggregate{Start: start, End: start.Add(time.Minute), Channels: map[string]message.ChannelStats{"weight": {
		Count: 6000, Sum: message.Decimal{Coef: 3463 * grams, Exp: -3}, Min: weight, Max: weight,
		Mean: new(7.123456789), StdDev: new(5.123456789), First: sample, Last: sample, Unit: "kg",
	}}}
}

// gatewayEvent has ids as a gateway makes them.
func gatewayEvent(device, seq, number int, data message.Data) message.Event[message.Data] {
	event := consumertest.Event(fmt.Sprint("scale-", device), seq, data)
	event.ID = fmt.Sprint("k3v9x2m7q4w8z5r1-", number)
	return event
}

func backlog(b *testing.B, count int) (url string, broker *consumertest.Broker) {
	const devices = 200
	url = servertest.Rabbit(b).URL()
	broker = consumertest.Connect(b, url, topology.Config{Groups: []topology.Group{historyGroup}})
	for seq := 1; seq <= count/devices/2; seq++ {
		var letters []relay.Letter
		start, grams := consumertest.Epoch.Add(time.Duration(seq)*time.Minute), int64(12340+seq)
		for device := range devices {
			for _, data := range []message.Data{weighingOf(grams), minuteAt(start, grams)} {
				letters = append(letters, consumertest.Letter(gatewayEvent(device, seq, 2*devices*seq+len(letters), data)))
			}
		}
		broker.Publish(letters...)
	}
	return url, broker
}

func report(b *testing.B, count int, began time.Time) (rate float64) {
	rate = float64(count) / time.Since(began).Seconds()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(rate, "msg/s")
	return rate
}

func drain(b *testing.B, size int, handle func(count int, delivery *amqp.Delivery) error) (rate float64) {
	_, broker := backlog(b, size)
	size = broker.Queue(historyGroup.Exchange()).Messages
	channel, err := broker.Conn.Channel()
	servertest.Must(b, err)
	servertest.Must(b, channel.Qos(1000, 0, false))
	began := time.Now()
	deliveries, err := channel.Consume(historyGroup.Exchange(), "", false, false, false, false, nil)
	servertest.Must(b, err)
	for count := 1; count <= size; count++ {
		delivery := <-deliveries
		servertest.Must(b, handle(count, &delivery))
	}
	return report(b, size, began)
}

// plainLoop is the simplest consumer that is as durable: one insert, one commit and one acknowledgement each.
func plainLoop(b *testing.B, driver, address string) func(int, *amqp.Delivery) error {
	if driver == "sqlite" {
		address += "?_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"
	}
	db, err := sql.Open(driver, address)
	servertest.Must(b, err)
	b.Cleanup(func() { _ = db.Close() })
	_, err = db.Exec("CREATE TABLE messages (id TEXT PRIMARY KEY, device TEXT, time TEXT, data TEXT)")
	servertest.Must(b, err)
	return func(_ int, delivery *amqp.Delivery) error {
		var event message.RawEvent
		servertest.Must(b, json.Unmarshal(delivery.Body, &event))
		tx, err := db.Begin()
		servertest.Must(b, err)
		_, err = tx.Exec("INSERT INTO messages VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING", event.ID, event.Subject, event.Time.String(), string(event.Data))
		servertest.Must(b, err)
		servertest.Must(b, tx.Commit())
		return delivery.Ack(false)
	}
}

func drainWithHistory(b *testing.B, count int, database string) (rate float64) {
	url, _ := backlog(b, count)
	servertest.Build(b, "./cmd/weighbridge-backend")
	began := time.Now()
	history := storeAll(b, url, database, count)
	rate = report(b, count, began)
	peak, err := history.PeakMegabytes()
	servertest.Must(b, err)
	b.ReportMetric(peak, "peak-MB")
	servertest.Must(b, history.Stop(syscall.SIGTERM))
	b.ReportMetric(float64(history.CPUTime().Microseconds())/float64(count), "cpu-us/msg")
	return rate
}

// storeAll runs the history until it has handled that many messages.
func storeAll(b *testing.B, url, database string, count int) *servers.Process {
	metrics := servers.FreeAddr()
	history := startBackend(b, "history", "--url", url, "--database", database, "--listen", metrics)
	for began := time.Now(); outcome(metrics, "handled") < float64(count); time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > 5*time.Minute {
			b.Fatal("the history did not finish")
		}
	}
	return history
}
