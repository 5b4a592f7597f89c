package source

import (
	"fmt"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/subscriber"
	"github.com/weighbridge-io/weighbridge/edge/config"
)

// Address is one that the agent listens on, and its key in the config.
type Address struct{ Key, Address string }

// Addresses lists those that the config's sources listen on.
func Addresses(cfg *config.Config) []Address {
	own := &cfg.MQTT.Listener
	all := []Address{{"mqtt.listen", own.Listen}, {"mqtt.tls.listen", own.TLS.Listen}, {"mqtt.websocket.listen", own.WebSocket.Listen}}
	return slices.DeleteFunc(all, func(each Address) bool { return each.Address == "" })
}

// TakesMessages reports whether devices that the config does not list can send to the gateway.
func TakesMessages(cfg *config.Config) bool {
	return cfg.MQTT.Listener.Enabled() || cfg.MQTT.Subscribe != nil
}

// CheckRoute says why no message can come in under a route's filter, or is nil.
func CheckRoute(cfg *config.Config, filter string) *message.Problem {
	problem := &message.Problem{Code: "route_unreachable"}
	switch {
	case mayBePublished(cfg, filter), isSubscribed(cfg, filter):
		return nil
	case cfg.MQTT.Subscribe != nil:
		problem.Text = "mqtt.subscribe does not subscribe to " + filter + ", so this route gets nothing from that broker"
		problem.NextStep = fmt.Sprintf("Add %q to mqtt.subscribe.topics.", filter)
	case cfg.MQTT.Listener.Enabled():
		problem.Text = "no user may publish to " + filter + ", so this route gets nothing"
		problem.NextStep = fmt.Sprintf("Add a rule with publish: [%q] to mqtt.rights, for the users that send there.", filter)
	default:
		problem.Text = "nothing comes in over MQTT, so the route for " + filter + " gets nothing"
		problem.NextStep = "Set mqtt.listen or mqtt.subscribe."
	}
	return problem
}

func mayBePublished(cfg *config.Config, filter string) bool {
	if !cfg.MQTT.Listener.Enabled() {
		return false
	}
	may, err := cfg.MQTT.Listener.MayPublishUnder(filter)
	return may || err != nil // Loading the config reports the error.
}

func isSubscribed(cfg *config.Config, filter string) bool {
	if cfg.MQTT.Subscribe == nil {
		return false
	}
	topics := cfg.MQTT.Subscribe.Topics
	if len(topics) == 0 {
		topics = subscriber.DefaultTopics
	}
	return slices.ContainsFunc(topics, func(topic string) bool { return mqtt.Overlap(topic, filter) })
}
