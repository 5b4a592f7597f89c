package topology

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

const (
	// GroupPrefix starts the name of every exchange and queue of a group.
	GroupPrefix = "weighbridge.group."

	// Every crash or restart of a consumer counts against all that it had prefetched, so the
	// limit is well above what a bad day brings.
	defaultDeliveryLimit = 100
	maxRetries           = 20
	maxRetryDelay        = 24 * time.Hour
	// MaxHold is how long a consumer may keep a message unacknowledged: well within the 30
	// minutes after which RabbitMQ closes its channel.
	MaxHold = 10 * time.Minute
)

var (
	defaultRetryDelays = []time.Duration{time.Second, 10 * time.Second, time.Minute}
	groupName          = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)
)

// Group is one consuming application. It gets its own copy of the messages that it binds.
type Group struct {
	Name string `yaml:"name"`
	// Bind is all events and aggregates if it is empty.
	Bind Selection `yaml:"bind"`
	// Partitions is 0 for one queue with competing consumers. Otherwise it is the number of
	// queues, each with a single active consumer, over which devices are spread and kept in order.
	Partitions int `yaml:"partitions"`
	// DeliveryLimit is how often the broker delivers a message that nobody acknowledges.
	DeliveryLimit int `yaml:"delivery_limit"`
	// RetryDelays has the wait before each retry. Nil is the default; an empty list means no retry.
	RetryDelays []time.Duration `yaml:"retry_delays"`
}

// Validate checks the name and the limits.
func (g Group) Validate() error {
	switch {
	case !groupName.MatchString(g.Name):
		return errors.New("name: must be 1 to 64 letters, digits, - or _")
	case g.Name == "invalid" || g.Name == "unrouted":
		return fmt.Errorf("name: %s stands for the shared queue of that name", g.Name)
	case g.Partitions < 0 || g.Partitions > message.Partitions:
		return fmt.Errorf("partitions: must be from 0 to %d", message.Partitions)
	case g.DeliveryLimit < 0:
		return errors.New("delivery_limit: must be positive")
	case len(g.RetryDelays) > maxRetries:
		return fmt.Errorf("retry_delays: at most %d are allowed", maxRetries)
	}
	var total time.Duration
	for i, delay := range g.RetryDelays {
		if delay < time.Millisecond || delay > maxRetryDelay {
			return fmt.Errorf("retry_delays[%d]: must be from 1ms to 24h", i)
		}
		total += delay
	}
	if g.Ordered() && total > MaxHold {
		return fmt.Errorf("retry_delays: a partition waits through them, so together they must not exceed %s", MaxHold)
	}
	return nil
}

// Ordered reports whether each device's messages are handled in order.
func (g Group) Ordered() bool { return g.Partitions > 0 }

// Delays is RetryDelays with its default.
func (g Group) Delays() []time.Duration {
	if g.RetryDelays == nil {
		return defaultRetryDelays
	}
	return g.RetryDelays
}

// Selection is Bind with its default.
func (g Group) Selection() Selection {
	if len(g.Bind.Bindings("")) == 0 {
		return Selection{Events: []string{"#"}, Aggregates: []string{"#"}}
	}
	return g.Bind
}

// Exchange names the group's way in. What is published there reaches this group alone.
func (g Group) Exchange() string { return GroupPrefix + g.Name }

// Queues names the queues that the group's consumers read.
func (g Group) Queues() []string {
	if !g.Ordered() {
		return []string{g.Exchange()}
	}
	names := make([]string, g.Partitions)
	for i := range names {
		names[i] = fmt.Sprintf("%s.%dof%d", g.Exchange(), i+1, g.Partitions)
	}
	return names
}

// Dead names both the exchange and the queue of the group's dead letters.
func (g Group) Dead() string { return g.Exchange() + ".dead" }

// Retry names both the exchange and the queue in which a message waits out the delay, and from
// which it returns to the group. An ordered group has none: its consumers wait in place.
func (g Group) Retry(delay time.Duration) string {
	return fmt.Sprintf("%s.retry.%dms", g.Exchange(), delay.Milliseconds())
}

// Plan is the group's part of the topology. The shared exchanges must exist first.
func (g Group) Plan() Plan {
	parts := []Plan{fedQueue(amqp.ExchangeFanout, holdingQueue(g.Dead()))}
	if g.Ordered() {
		parts = append(parts, g.partitioned())
	} else {
		parts = append(parts, g.competing()...)
	}
	return Join(append(parts, Plan{Bindings: g.Selection().Bindings(g.Exchange())})...)
}

func (g Group) queue(name string) Queue {
	return workQueue(name, cmp.Or(g.DeliveryLimit, defaultDeliveryLimit), g.Dead())
}

func (g Group) competing() []Plan {
	parts := []Plan{fedQueue(amqp.ExchangeFanout, g.queue(g.Exchange()))}
	parts[0].Exchanges[0].exact = true
	for _, delay := range g.Delays() {
		waiting := workQueue(g.Retry(delay), noDeliveryLimit, g.Exchange())
		waiting.Arguments["x-message-ttl"] = delay.Milliseconds()
		parts = append(parts, fedQueue(amqp.ExchangeFanout, waiting))
	}
	return parts
}

// partitioned routes by the partition header. The first queue takes whatever matches no binding,
// so a message without that header is kept too.
func (g Group) partitioned() Plan {
	names := g.Queues()
	plan := Plan{
		Exchanges: []Exchange{
			{Name: names[0], Kind: amqp.ExchangeFanout},
			{Name: g.Exchange(), Kind: amqp.ExchangeHeaders, Arguments: amqp.Table{"alternate-exchange": names[0]}, exact: true},
		},
		Bindings: []Binding{{Source: names[0], Destination: names[0], Key: "#"}},
	}
	for _, name := range names {
		queue := g.queue(name)
		queue.Arguments["x-single-active-consumer"] = true
		plan.Queues = append(plan.Queues, queue)
	}
	for partition := range message.Partitions {
		if at := partition % g.Partitions; at != 0 {
			plan.Bindings = append(plan.Bindings, Binding{
				Source: g.Exchange(), Destination: names[at],
				Arguments: amqp.Table{"x-match": "all", message.HeaderPartition: int64(partition)},
			})
		}
	}
	return plan
}
