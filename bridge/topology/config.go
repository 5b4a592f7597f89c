package topology

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Config is the topology file: all that differs from one installation to the next.
type Config struct {
	Archive Archive `yaml:"archive"`
	// Gateways get their command queues ahead of time, so that they need no right to declare.
	Gateways []GatewayName `yaml:"gateways"`
	// PushTo says which of them also get a queue for pushed settings.
	PushTo []GatewayPattern `yaml:"push_to"`
	Groups []Group          `yaml:"groups"`
	// Sites have brokers of their own. The other fields then describe the centre's.
	Sites []Site `yaml:"sites"`

	// here is the site whose own broker this describes. At sets it.
	here *Site
}

// Validate refuses two groups or two sites of one name, and a push to a gateway that is not listed.
func (c Config) Validate() error {
	for i, group := range c.Groups {
		if _, repeated := (Config{Groups: c.Groups[:i]}).Group(group.Name); repeated {
			return fmt.Errorf("groups[%d].name: %q is used twice", i, group.Name)
		}
	}
	for i, site := range c.Sites {
		if _, repeated := (Config{Sites: c.Sites[:i]}).site(site.Name); repeated {
			return fmt.Errorf("sites[%d].name: %q is used twice", i, site.Name)
		}
	}
	return c.checkPushTo()
}

// Group finds a group by its name.
func (c Config) Group(name string) (group Group, ok bool) {
	at := slices.IndexFunc(c.Groups, func(group Group) bool { return group.Name == name })
	if at < 0 {
		return Group{}, false
	}
	return c.Groups[at], true
}

// Shared is the part of the plan that does not belong to one gateway or group.
func (c Config) Shared() Plan {
	parts := []Plan{topicExchange(message.ExchangeCommands), topicExchange(ExchangeExpired), topicExchange(message.ExchangeReplies)}
	for _, name := range GatewayExchanges {
		parts = append(parts, forExchange(name, c.Archive))
	}
	return Join(parts...)
}

// Plan is the whole topology.
func (c Config) Plan() Plan {
	parts := []Plan{c.Shared(), c.pushPlan()}
	for _, gateway := range c.DirectGateways() {
		parts = append(parts, ForCommands(gateway))
	}
	for _, site := range c.Sites {
		parts = append(parts, site.centrePlan())
	}
	if c.here != nil {
		parts = append(parts, c.here.linkPlan())
	}
	for _, group := range c.Groups {
		parts = append(parts, group.Plan())
	}
	return Join(parts...)
}

// GatewayName is a gateway, written as SITE/GATEWAY.
type GatewayName message.Gateway

// UnmarshalText implements encoding.TextUnmarshaler.
func (g *GatewayName) UnmarshalText(text []byte) error {
	site, name, _ := strings.Cut(strings.TrimPrefix(string(text), "/"), "/")
	gateway := message.Gateway{Site: site, Name: name}
	if site == "" || name == "" || strings.Contains(name, "/") {
		return fmt.Errorf("%.100q is not SITE/GATEWAY, such as plant1/gw1", text)
	}
	if max(len(gateway.Site), len(gateway.Name)) > message.MaxSiteBytes {
		return errors.New("a site's or gateway's name is at most 40 bytes long")
	}
	*g = GatewayName(gateway)
	return nil
}

func (g GatewayName) String() string { return g.Site + "/" + g.Name }
