package topology

import (
	"regexp"
	"slices"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// The names of short-lived queues start with these.
const (
	// ReplyPrefix is for a sender's queue that is bound to message.ExchangeReplies.
	ReplyPrefix = message.ExchangeReplies + "."
	// DirectReplyPrefix is for that of a sender who may not bind, and so needs the default exchange.
	DirectReplyPrefix = "weighbridge.reply."
	// TapPrefix is for the queues of tail and monitor.
	TapPrefix = "weighbridge.tap."
)

const nothing = "^$"

// Rights are a user's permissions in a virtual host, as RabbitMQ's regular expressions. They are
// the least that suffice once the topology is applied.
type Rights struct {
	Configure string        `json:"configure"`
	Write     string        `json:"write"`
	Read      string        `json:"read"`
	Topics    []TopicRights `json:"topics,omitempty"`
}

// TopicRights limit the routing keys that a user may use on one exchange.
type TopicRights struct {
	Exchange string `json:"exchange"`
	Write    string `json:"write"`
	Read     string `json:"read"`
}

// GatewayRights lets a gateway publish under its own name, and take its commands.
func GatewayRights(gateway message.Gateway) Rights {
	return publisherRights(gateway.Key()+".", CommandQueue(gateway), ExpiredQueue(gateway))
}

// LinkRights lets a site's broker publish at the centre under the site's name, and take its commands.
func LinkRights(site Site) Rights {
	return publisherRights(message.EscapeLevel(site.Name)+".", site.CommandQueue(), site.ExpiredQueue())
}

// publisherRights has no write on the default exchange, through which any queue can be reached.
func publisherRights(keyPrefix string, queues ...string) Rights {
	exchanges := slices.Concat(GatewayExchanges, []string{message.ExchangeReplies})
	rights := Rights{Configure: nothing, Write: exactly(exchanges...), Read: exactly(queues...)}
	for _, exchange := range exchanges {
		rights.Topics = append(rights.Topics, TopicRights{Exchange: exchange, Write: startingWith(keyPrefix), Read: nothing})
	}
	return rights
}

// ConsumerRights lets a consumer read its group, and set messages aside. AlsoRead names further
// queues, such as QueueArchive for one that starts from the past.
func ConsumerRights(group Group, alsoRead ...string) Rights {
	write := []string{message.ExchangeInvalid, group.Dead()}
	if !group.Ordered() {
		for _, delay := range group.Delays() {
			write = append(write, group.Retry(delay))
		}
	}
	return Rights{Configure: nothing, Write: exactly(write...), Read: exactly(append(group.Queues(), alsoRead...)...)}
}

// SenderRights lets a user send commands and await their results. Of the events, it may read only those.
func SenderRights() Rights {
	own := startingWith(ReplyPrefix, DirectReplyPrefix)
	return Rights{
		Configure: own,
		Write:     either(own, exactly(message.ExchangeCommands)),
		Read:      either(own, exactly(message.ExchangeReplies, message.ExchangeEvents)),
		Topics: []TopicRights{
			{Exchange: message.ExchangeEvents, Write: nothing, Read: `\.` + string(message.TypeCommandResult) + "$"},
		},
	}
}

// MonitorRights lets a user hear the gateways' health reports.
func MonitorRights() Rights { return tapRights(message.ExchangeHealth) }

// TailRights lets a user watch all that gateways send. RabbitMQ gives a right on a name, so it also
// covers the queues that are named like the last two exchanges.
func TailRights() Rights {
	return tapRights(message.ExchangeLive, message.ExchangeEvents, message.ExchangeAggregates, message.ExchangeHealth,
		message.ExchangeInvalid, ExchangeUnrouted)
}

func tapRights(exchanges ...string) Rights {
	own := startingWith(TapPrefix)
	return Rights{Configure: own, Write: own, Read: either(own, exactly(exchanges...))}
}

// DeadRights lets a user read what was set aside, and send it to the groups again.
func DeadRights(groups []Group) Rights {
	read := []string{QueueInvalid, QueueUnrouted}
	write := []string{message.ExchangeMQTT}
	for _, group := range groups {
		read = append(read, group.Dead())
		write = append(write, group.Exchange())
	}
	return Rights{Configure: nothing, Write: exactly(write...), Read: exactly(read...)}
}

// With adds the rights of another role.
func (r Rights) With(other Rights) Rights {
	return Rights{
		Configure: either(r.Configure, other.Configure), Write: either(r.Write, other.Write), Read: either(r.Read, other.Read),
		Topics: slices.Concat(r.Topics, other.Topics),
	}
}

func either(pattern, other string) string {
	if pattern == nothing {
		return other
	}
	return pattern + "|" + other
}

func exactly(names ...string) string { return startingWith(names...) + "$" }

func startingWith(names ...string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = regexp.QuoteMeta(name)
	}
	return "^(" + strings.Join(quoted, "|") + ")"
}
