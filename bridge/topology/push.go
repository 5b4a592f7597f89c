package topology

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// pushDeliveryLimit ends a push that the gateway never gets as far as answering.
const pushDeliveryLimit = 100

// GatewayPattern is SITE/GATEWAY, in which * stands for any text within a name and ? for one character.
type GatewayPattern string

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *GatewayPattern) UnmarshalText(text []byte) error {
	var name GatewayName
	if err := name.UnmarshalText(text); err != nil {
		return fmt.Errorf("%w; */* stands for all", err)
	}
	*p = GatewayPattern(name.String())
	return nil
}

// toGlob leaves only * and ? special.
var toGlob = strings.NewReplacer(`\`, `\\`, "[", `\[`)

// Matches reports whether the gateway fits the pattern.
func (p GatewayPattern) Matches(gateway message.Gateway) bool {
	matched, _ := path.Match(toGlob.Replace(string(p)), gateway.String()) // No such glob is malformed.
	return matched
}

// Exact gives the gateway that a pattern without wildcards names.
func (p GatewayPattern) Exact() (gateway message.Gateway, ok bool) {
	site, name, _ := strings.Cut(string(p), "/")
	return message.Gateway{Site: site, Name: name}, !strings.ContainsAny(string(p), "*?")
}

// TakesPushes reports whether the gateway has a queue for pushed settings.
func (c Config) TakesPushes(gateway message.Gateway) bool {
	return slices.ContainsFunc(c.PushTo, func(pattern GatewayPattern) bool { return pattern.Matches(gateway) })
}

// PushedAt lists the site's gateways that take pushes.
func (c Config) PushedAt(site string) (gateways []message.Gateway) {
	for _, name := range c.Gateways {
		gateway := message.Gateway(name)
		if gateway.Site == site && c.TakesPushes(gateway) {
			gateways = append(gateways, gateway)
		}
	}
	return gateways
}

func (c Config) checkPushTo() error {
	for i, pattern := range c.PushTo {
		gateway, exact := pattern.Exact()
		if exact && !slices.Contains(c.Gateways, GatewayName(gateway)) {
			return fmt.Errorf("push_to[%d]: %s is not listed under gateways", i, gateway)
		}
	}
	return nil
}

// PushKey is the routing key of a push to the gateway.
func PushKey(gateway message.Gateway) string { return gateway.Key(message.GatewaySubject) }

// PushQueue names the queue in which pushes wait for a gateway, for as long as it takes.
func PushQueue(gateway message.Gateway) string { return message.ExchangeConfig + "." + gateway.Key() }

// PushQueue names the queue at the centre in which pushes wait for the site's link.
func (s Site) PushQueue() string { return s.queue("config") }

// ForPushes is what must exist before a gateway takes pushes.
func ForPushes(gateway message.Gateway) Plan {
	queue := holdingQueue(PushQueue(gateway))
	queue.Arguments["x-delivery-limit"] = int64(pushDeliveryLimit)
	// Of two agents with one name, the first keeps the pushes, as it does the commands.
	queue.Arguments["x-single-active-consumer"] = true
	return pushesInto(queue, gateway)
}

func pushesInto(queue Queue, gateways ...message.Gateway) Plan {
	plan := topicExchange(message.ExchangeConfig)
	plan.Queues = []Queue{queue}
	for _, gateway := range gateways {
		plan.Bindings = append(plan.Bindings, Binding{Source: message.ExchangeConfig, Destination: queue.Name, Key: PushKey(gateway)})
	}
	return plan
}

// pushPlan is empty where no gateway takes pushes.
func (c Config) pushPlan() Plan {
	var parts []Plan
	for _, gateway := range c.DirectGateways() {
		if c.TakesPushes(gateway) {
			parts = append(parts, ForPushes(gateway))
		}
	}
	for _, site := range c.Sites {
		if gateways := c.PushedAt(site.Name); len(gateways) > 0 {
			parts = append(parts, pushesInto(holdingQueue(site.PushQueue()), gateways...))
		}
	}
	return Join(parts...)
}

// PusherRights lets a user push settings, await the results, and record each push among the
// gateway's events. It may send no command.
func PusherRights() Rights {
	own := startingWith(ReplyPrefix)
	records := `^[^.]+\.[^.]+\.` + message.GatewaySubject + `\.` + string(message.TypeConfigPushed) + "$"
	return Rights{
		Configure: own,
		Write:     either(own, exactly(message.ExchangeConfig, message.ExchangeEvents)),
		Read:      either(own, exactly(message.ExchangeReplies)),
		Topics:    []TopicRights{{Exchange: message.ExchangeEvents, Write: records, Read: nothing}},
	}
}

// AlsoReading adds the right to read a queue.
func (r Rights) AlsoReading(queue string) Rights {
	r.Read = either(r.Read, exactly(queue))
	return r
}
