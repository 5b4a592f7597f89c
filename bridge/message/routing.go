package message

import (
	"net/url"
	"strings"
)

// The exchanges. All are durable topic exchanges.
const (
	ExchangeLive       = "weighbridge.live"
	ExchangeEvents     = "weighbridge.events"
	ExchangeAggregates = "weighbridge.aggregates"
	ExchangeInvalid    = "weighbridge.invalid"
	ExchangeMQTT       = "weighbridge.mqtt"
	ExchangeCommands   = "weighbridge.commands"
	ExchangeHealth     = "weighbridge.health"
	ExchangeReplies    = "weighbridge.replies"
)

// ProblemNameInUse is the code of the problem that an agent reports while another has its name.
const ProblemNameInUse = "name_in_use"

// The last level of a live value's routing key.
const (
	LevelCurrent  = "current"
	LevelBackfill = "backfill"
)

// Headers that the agent sets.
const (
	// HeaderPartition is PartitionOf the device.
	HeaderPartition = "partition"
	// HeaderTopic is the MQTT topic of a forwarded message.
	HeaderTopic = "topic"
	// HeaderPropertyPrefix comes before the name of each MQTT user property.
	HeaderPropertyPrefix = "mqtt-"
)

// Limits that keep every routing key within AMQP's 255 bytes. Names are measured once escaped.
const (
	MaxShortString = 255
	MaxSiteBytes   = 40
	MaxDeviceBytes = 100
	MaxTypeBytes   = 64
)

var (
	levelEscaper   = strings.NewReplacer(".", "%2E", "*", "%2A", "#", "%23", "%", "%25")
	levelUnescaper = strings.NewReplacer("%2E", ".", "%2A", "*", "%23", "#", "%25", "%")
)

// EscapeLevel makes text safe as one level of a routing key.
func EscapeLevel(text string) string { return levelEscaper.Replace(text) }

// UnescapeLevel undoes EscapeLevel.
func UnescapeLevel(level string) string { return levelUnescaper.Replace(level) }

// Gateway names one agent. Both names are at most MaxSiteBytes long and hold no slash.
type Gateway struct {
	Site, Name string
}

// String is SITE/GATEWAY, as people write it.
func (g Gateway) String() string { return g.Site + "/" + g.Name }

// Source is the CloudEvents source of the gateway's messages: a URI reference, so both names are
// percent-encoded.
func (g Gateway) Source() string { return "/" + url.PathEscape(g.Site) + "/" + url.PathEscape(g.Name) }

// GatewayOf undoes Source. A name that is not validly encoded is taken as it stands.
func GatewayOf(source string) (gateway Gateway, ok bool) {
	path, rooted := strings.CutPrefix(source, "/")
	site, name, split := strings.Cut(path, "/")
	return Gateway{unescapeSegment(site), unescapeSegment(name)}, rooted && split && site != "" && name != ""
}

func unescapeSegment(segment string) string {
	if name, err := url.PathUnescape(segment); err == nil {
		return name
	}
	return segment
}

// ReplyAddress says where the gateway sends a result for a command's reply_to.
//
// weighbridge.replies.NAME leads to ExchangeReplies with the key <site>.<gateway>.NAME, which topic
// permissions can hold to the gateway. Anything else names a queue, also as AMQP 1.0's /queues/NAME,
// and takes the default exchange.
func (g Gateway) ReplyAddress(replyTo string) (exchange, key string) {
	if queue, isAddress := strings.CutPrefix(replyTo, "/queues/"); isAddress {
		replyTo = unescapeSegment(queue)
	}
	if name, ours := strings.CutPrefix(replyTo, ExchangeReplies+"."); ours {
		return ExchangeReplies, g.Key() + "." + name
	}
	return "", replyTo
}

// Key is the routing key <site>.<gateway>.<levels...>, with every level escaped.
func (g Gateway) Key(levels ...string) string {
	key := EscapeLevel(g.Site) + "." + EscapeLevel(g.Name)
	for _, level := range levels {
		key += "." + EscapeLevel(level)
	}
	return key
}
