package topology

import (
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// The queues that all gateways and consumers share.
const (
	// QueueArchive is the stream of all events and aggregates.
	QueueArchive = "weighbridge.archive"
	// QueueInvalid keeps what a gateway or a consumer could not read.
	QueueInvalid = message.ExchangeInvalid
	// QueueUnrouted keeps forwarded messages that nobody was bound for.
	QueueUnrouted = "weighbridge.unrouted"
)

const (
	// ExchangeUnrouted is the alternate exchange of message.ExchangeMQTT.
	ExchangeUnrouted = QueueUnrouted
	// ExchangeExpired takes the commands that the broker gave up on, with their routing keys.
	ExchangeExpired = "weighbridge.expired"

	commandDeliveryLimit = 20
)

// ForExchange is what must exist before a gateway publishes to the exchange: the exchange itself
// and the queue that always keeps its messages. A name that is not ours is a plain topic exchange.
func ForExchange(name string) Plan { return forExchange(name, Archive{}) }

func forExchange(name string, archive Archive) Plan {
	switch name {
	case "":
		return Plan{}
	case message.ExchangeEvents, message.ExchangeAggregates:
		return Join(topicExchange(name), Plan{
			Queues:   []Queue{archive.queue()},
			Bindings: []Binding{{Source: name, Destination: QueueArchive, Key: "#"}},
		})
	case message.ExchangeInvalid:
		return fedQueue(amqp.ExchangeTopic, holdingQueue(QueueInvalid))
	case message.ExchangeMQTT:
		forwarded := topicExchange(name)
		forwarded.Exchanges[0].Arguments = amqp.Table{"alternate-exchange": ExchangeUnrouted}
		return Join(fedQueue(amqp.ExchangeFanout, holdingQueue(QueueUnrouted)), forwarded)
	default:
		return topicExchange(name)
	}
}

// CommandQueue names the queue from which a gateway takes its commands.
func CommandQueue(gateway message.Gateway) string {
	return message.ExchangeCommands + "." + gateway.Key()
}

// ExpiredQueue names the queue of the gateway's commands that expired at the broker, or were
// delivered too often. The gateway answers them without running them.
func ExpiredQueue(gateway message.Gateway) string { return ExchangeExpired + "." + gateway.Key() }

// ForCommands is what must exist before a gateway takes commands.
func ForCommands(gateway message.Gateway) Plan {
	commands, expired := CommandQueue(gateway), ExpiredQueue(gateway)
	devices := gateway.Key() + ".*"
	return Join(
		ForExchange(message.ExchangeInvalid), topicExchange(ExchangeExpired), topicExchange(message.ExchangeCommands),
		topicExchange(message.ExchangeReplies),
		Plan{
			Queues: []Queue{
				workQueue(expired, commandDeliveryLimit, message.ExchangeInvalid),
				workQueue(commands, commandDeliveryLimit, ExchangeExpired),
			},
			Bindings: []Binding{
				{Source: ExchangeExpired, Destination: expired, Key: devices},
				{Source: message.ExchangeCommands, Destination: commands, Key: devices},
			},
		})
}

// GatewayExchanges lists the exchanges that every gateway publishes to.
var GatewayExchanges = []string{
	message.ExchangeLive, message.ExchangeEvents, message.ExchangeAggregates,
	message.ExchangeInvalid, message.ExchangeMQTT, message.ExchangeHealth,
}
