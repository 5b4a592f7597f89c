// Package tail prints the messages that pass, and takes none from any consumer.
package tail

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/backend/tap"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/relay"
	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

// Device picks a device. A field that is empty matches any.
type Device struct {
	Gateway message.Gateway
	Name    string
}

// Tail is one watcher.
type Tail struct {
	AMQP     link.Config
	Topology topology.Config
	// Devices and Types pick all if they are empty. Types match in any letter case.
	Devices []Device
	Types   []string
	// Format is Readable or JSON.
	Format func(*amqp.Delivery) string
	// Count ends the watch after that many messages. With 0 it goes on.
	Count int
}

var errEnough = errors.New("enough messages were shown")

// Run prints a line for each message until ctx ends, reconnecting as needed. Only a first
// connection that fails, or output that cannot be written, is an error.
func (t Tail) Run(ctx context.Context, out io.Writer, log *slog.Logger) error {
	if err := t.prepare(ctx); err != nil {
		return err
	}
	watching, stop := context.WithCancel(ctx)
	defer stop()
	var failure error
	shown := 0
	see := func(delivery *amqp.Delivery) error {
		if !t.picksType(delivery) {
			return nil
		}
		_, failure = io.WriteString(out, t.Format(delivery)+"\n")
		shown++
		if failure != nil || shown == t.Count {
			stop()
			return errEnough
		}
		return nil
	}
	err := link.NewKeeper(t.AMQP, "weighbridge tail", log).Run(watching, func(ctx context.Context, conn *link.Conn) error {
		return tap.Run(ctx, conn, t.sources(), func() { log.Info("watching; stop with Ctrl-C") }, see)
	})
	return errors.Join(err, failure)
}

// prepare makes sure of the queues that always keep messages, so that ours is never the only one.
func (t Tail) prepare(ctx context.Context) error {
	conn, err := link.Dial(ctx, t.AMQP, "weighbridge tail")
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	return t.AMQP.Prepare(conn, t.Topology.Shared())
}

// sources watches forwarded messages only behind the alternate exchange: a binding to
// weighbridge.mqtt itself would keep them out of weighbridge.unrouted.
func (t Tail) sources() []tap.Source {
	var sources []tap.Source
	keys := []string{"#"}
	if len(t.Devices) == 0 {
		sources = append(sources, tap.Source{Exchange: topology.ExchangeUnrouted, Key: "#"})
	} else {
		keys = nil
	}
	for _, device := range t.Devices {
		keys = append(keys, level(device.Gateway.Site)+"."+level(device.Gateway.Name)+"."+level(device.Name)+".#")
	}
	for _, exchange := range topology.GatewayExchanges {
		for _, key := range keys {
			if exchange != message.ExchangeMQTT {
				sources = append(sources, tap.Source{Exchange: exchange, Key: key})
			}
		}
	}
	return sources
}

func level(name string) string {
	if name == "" {
		return "*"
	}
	return message.EscapeLevel(name)
}

func (t Tail) picksType(delivery *amqp.Delivery) bool {
	return len(t.Types) == 0 || slices.ContainsFunc(t.Types, func(wanted string) bool { return strings.EqualFold(wanted, typeOf(delivery)) })
}

func typeOf(delivery *amqp.Delivery) string {
	if delivery.Type == "" && relay.Text(delivery, message.HeaderTopic) != "" {
		return typeUnrouted
	}
	return delivery.Type
}
