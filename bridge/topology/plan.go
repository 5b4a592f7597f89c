// Package topology defines, once and as data, every exchange, queue and binding that Weighbridge
// uses on RabbitMQ. Gateways, consumers and the backend's tools all declare, check and export
// from the same plans.
package topology

import (
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Exchange is a durable exchange.
type Exchange struct {
	Name, Kind string
	Arguments  amqp.Table
	// exact is set where one that exists in another form would misroute, and so must be refused.
	exact bool
}

// Queue is a durable quorum queue or stream.
type Queue struct {
	Name      string
	Arguments amqp.Table
}

// Binding routes from the exchange Source to a queue, or to another exchange if ToExchange is set.
type Binding struct {
	Source, Destination string
	ToExchange          bool
	Key                 string
	Arguments           amqp.Table
}

// Plan is a part of the topology. Whatever receives dead letters comes before their source.
type Plan struct {
	Exchanges []Exchange
	Queues    []Queue
	Bindings  []Binding
}

// Join gives one plan with all that the parts hold. Of two things with one name, the first stays.
func Join(parts ...Plan) Plan {
	var whole Plan
	seen := map[string]bool{}
	for _, part := range parts {
		whole.Exchanges = appendNew(whole.Exchanges, part.Exchanges, seen)
		whole.Queues = appendNew(whole.Queues, part.Queues, seen)
		whole.Bindings = appendNew(whole.Bindings, part.Bindings, seen)
	}
	return whole
}

func appendNew[T fmt.Stringer](list, more []T, seen map[string]bool) []T {
	for _, item := range more {
		if name := item.String(); !seen[name] {
			seen[name] = true
			list = append(list, item)
		}
	}
	return list
}

func topicExchange(name string) Plan {
	return Plan{Exchanges: []Exchange{{Name: name, Kind: amqp.ExchangeTopic}}}
}

// fedQueue is a queue that gets all that is published to an exchange of the same name.
func fedQueue(kind string, queue Queue) Plan {
	return Plan{
		Exchanges: []Exchange{{Name: queue.Name, Kind: kind}},
		Queues:    []Queue{queue},
		Bindings:  []Binding{{Source: queue.Name, Destination: queue.Name, Key: "#"}},
	}
}

// noDeliveryLimit is one that is never reached. Left unset, RabbitMQ 4 deletes a message after 20
// deliveries; and 3.10 takes -1 to mean that the first delivery deletes it.
const noDeliveryLimit = 1_000_000_000

// holdingQueue keeps messages until a person deals with them, however often they are looked at.
// It has no length limit, since a full queue would refuse the gateways' messages.
func holdingQueue(name string) Queue {
	return Queue{Name: name, Arguments: amqp.Table{
		"x-queue-type":     "quorum",
		"x-overflow":       "reject-publish",
		"x-delivery-limit": int64(noDeliveryLimit),
	}}
}

// workQueue dead-letters at least once, which RabbitMQ does only together with reject-publish.
func workQueue(name string, deliveryLimit int, deadLetterExchange string) Queue {
	queue := holdingQueue(name)
	queue.Arguments["x-delivery-limit"] = int64(deliveryLimit)
	queue.Arguments["x-dead-letter-exchange"] = deadLetterExchange
	queue.Arguments["x-dead-letter-strategy"] = "at-least-once"
	return queue
}
