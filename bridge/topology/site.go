package topology

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// The queues at a site in which messages wait for the centre. Each has a fanout exchange of its name.
const (
	// QueueToCentre keeps events, aggregates and forwarded messages, for an outage of any length.
	QueueToCentre = "weighbridge.link.data"
	// QueueRecentToCentre keeps replies, health reports and live values for RecentLife.
	QueueRecentToCentre = "weighbridge.link.recent"
)

const (
	// RecentLife is how long a message that only tells of the present waits for the link.
	RecentLife = 10 * time.Second
	// ShovelPrefix starts the name of each of a site's shovels.
	ShovelPrefix = "weighbridge-"
)

// Site is a plant with a RabbitMQ of its own, which shovels link to the centre's.
type Site struct {
	// Name is the site in its gateways' configs.
	Name string `yaml:"name"`
	// Bind is what goes to the centre besides replies and health reports. It is all events and
	// aggregates if it is empty.
	Bind Selection `yaml:"bind"`
	// Archive and Groups are those on the site's own broker.
	Archive Archive `yaml:"archive"`
	Groups  []Group `yaml:"groups"`

	// takesPushes says that one of its gateways does. Config.At sets it.
	takesPushes bool
}

// Validate checks the name, and the groups' names.
func (s Site) Validate() error {
	if s.Name == "" || strings.Contains(s.Name, "/") || len(s.Name) > message.MaxSiteBytes {
		return errors.New("name: must be the site of the gateways' configs: 1 to 40 bytes, with no /")
	}
	for _, source := range s.Bind.byExchange() {
		if len(s.own(source.keys...)) < len(source.keys) {
			return fmt.Errorf("bind.%s: each key must start with *, # or the site's name", source.setting)
		}
	}
	return Config{Groups: s.Groups}.Validate()
}

// User names the site's user at the centre. No group's name has a tilde, and no gateway's user lacks a dot.
func (s Site) User() string { return "site~" + message.EscapeLevel(s.Name) }

// CommandQueue names the queue at the centre in which the site's commands wait for the link.
func (s Site) CommandQueue() string { return s.queue("commands") }

// ExpiredQueue names the queue at the centre of those that waited too long. The gateway still answers them.
func (s Site) ExpiredQueue() string { return s.queue("expired") }

func (s Site) queue(purpose string) string {
	return "weighbridge.site." + message.EscapeLevel(s.Name) + "." + purpose
}

// centrePlan is what the site needs at the centre.
func (s Site) centrePlan() Plan {
	devices := message.EscapeLevel(s.Name) + ".*.*"
	return Plan{
		Queues: []Queue{holdingQueue(s.ExpiredQueue()), workQueue(s.CommandQueue(), noDeliveryLimit, ExchangeExpired)},
		Bindings: []Binding{
			{Source: ExchangeExpired, Destination: s.ExpiredQueue(), Key: devices},
			{Source: message.ExchangeCommands, Destination: s.CommandQueue(), Key: devices},
		},
	}
}

// linkPlan is what the link needs on the site's broker.
func (s Site) linkPlan() Plan {
	selected := Group{Bind: s.Bind}.Selection()
	kept := Selection{Events: s.own(selected.Events...), Aggregates: s.own(selected.Aggregates...), MQTT: s.own(selected.MQTT...)}
	passing := Selection{Live: s.own(selected.Live...), Health: s.own("#")}
	recent := holdingQueue(QueueRecentToCentre)
	recent.Arguments["x-message-ttl"] = RecentLife.Milliseconds()
	return Join(
		fedQueue(amqp.ExchangeFanout, holdingQueue(QueueToCentre)),
		fedQueue(amqp.ExchangeFanout, recent),
		Plan{Bindings: kept.Bindings(QueueToCentre)},
		Plan{Bindings: passing.Bindings(QueueRecentToCentre)},
		Plan{Bindings: []Binding{{Source: message.ExchangeReplies, Destination: QueueRecentToCentre, ToExchange: true, Key: s.own("#")[0]}}},
	)
}

// own narrows binding keys to the site's own messages. The centre refuses any other, and one that
// is refused would hold up all behind it.
func (s Site) own(keys ...string) (narrowed []string) {
	level := message.EscapeLevel(s.Name)
	for _, key := range keys {
		switch first, rest, _ := strings.Cut(key, "."); first {
		case "#":
			narrowed = append(narrowed, level+"."+key)
		case "*", level:
			narrowed = append(narrowed, level+"."+rest)
		}
	}
	return narrowed
}

// Shovel is a dynamic shovel, in the form of RabbitMQ's definitions and management API.
type Shovel struct {
	Vhost     string         `json:"vhost"`
	Component string         `json:"component"`
	Name      string         `json:"name"`
	Value     ShovelSettings `json:"value"`
}

// ShovelSettings is the value of a Shovel. With no exchange or key named, a message keeps its own.
type ShovelSettings struct {
	From  string `json:"src-uri"`
	Queue string `json:"src-queue"`
	// A shovel declares its queue if that is missing, as it may be while definitions are imported.
	QueueArguments amqp.Table `json:"src-queue-args"`
	Prefetch       int        `json:"src-prefetch-count"`
	To             string     `json:"dest-uri"`
	AckMode        string     `json:"ack-mode"`
	ReconnectDelay int        `json:"reconnect-delay"`
}

// Shovels gives the site's shovels, all of which run on its own broker: a plant's firewall lets
// connections out, not in. vhost is the site's, and centre the URI at which it reaches the centre.
func (s Site) Shovels(vhost, centre string) []Shovel {
	local := "amqp:///" + url.PathEscape(vhost)
	arguments := map[string]amqp.Table{}
	for _, queue := range Join(s.linkPlan(), s.centrePlan(), pushesInto(holdingQueue(s.PushQueue()))).Queues {
		arguments[queue.Name] = queue.Arguments
	}
	shovel := func(name, from, queue, to string, prefetch int) Shovel {
		return Shovel{Vhost: vhost, Component: "shovel", Name: ShovelPrefix + name, Value: ShovelSettings{
			From: from, Queue: queue, QueueArguments: arguments[queue], To: to,
			Prefetch: prefetch, AckMode: "on-confirm", ReconnectDelay: 2,
		}}
	}
	shovels := []Shovel{
		shovel("data", local, QueueToCentre, centre, 1000),
		shovel("recent", local, QueueRecentToCentre, centre, 200),
		// A command stops expiring while a shovel holds it, so few are taken at once.
		shovel("commands", centre, s.CommandQueue(), local, 16),
		shovel("expired", centre, s.ExpiredQueue(), local, 16),
	}
	if s.takesPushes {
		shovels = append(shovels, shovel("config", centre, s.PushQueue(), local, 16))
	}
	return shovels
}

// At gives the topology of one site's own broker.
func (c Config) At(name string) (Config, error) {
	site, known := c.site(name)
	if !known {
		return Config{}, fmt.Errorf("site %q is not listed under sites in the topology file", name)
	}
	site.takesPushes = len(c.PushedAt(name)) > 0
	local := Config{Archive: site.Archive, Groups: site.Groups, PushTo: c.PushTo, here: &site}
	for _, gateway := range c.Gateways {
		if gateway.Site == name {
			local.Gateways = append(local.Gateways, gateway)
		}
	}
	return local, nil
}

// Here gives the site if this topology came from At. Else it is the centre's, or the only broker's.
func (c Config) Here() (site Site, ok bool) {
	if c.here == nil {
		return Site{}, false
	}
	return *c.here, true
}

// DirectGateways lists the gateways that connect to this broker, and not to a site's.
func (c Config) DirectGateways() []message.Gateway {
	var direct []message.Gateway
	for _, gateway := range c.Gateways {
		if _, remote := c.site(gateway.Site); !remote {
			direct = append(direct, message.Gateway(gateway))
		}
	}
	return direct
}

func (c Config) site(name string) (site Site, ok bool) {
	for _, site := range c.Sites {
		if site.Name == name {
			return site, true
		}
	}
	return Site{}, false
}
