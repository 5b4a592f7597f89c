package commission

import (
	"fmt"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/subscriber"
	"github.com/weighbridge-io/weighbridge/edge/config"
)

// checkRoutes warns of each route that no message can reach.
func checkRoutes(cfg *config.Config) (findings []Finding) {
	for i := range cfg.Routes {
		filter := cfg.Routes[i].Filter()
		if mayBePublished(cfg, filter) || isSubscribed(cfg, filter) {
			continue
		}
		finding := Finding{Result: Warning, Subject: fmt.Sprintf("routes[%d]", i), Code: "route_unreachable"}
		switch {
		case cfg.MQTT.Subscribe != nil:
			finding.Text = "mqtt.subscribe does not subscribe to " + filter + ", so this route gets nothing from that broker"
			finding.NextStep = fmt.Sprintf("Add %q to mqtt.subscribe.topics.", filter)
		case cfg.MQTT.Listener.Enabled():
			finding.Text = "no user may publish to " + filter + ", so this route gets nothing"
			finding.NextStep = fmt.Sprintf("Add a rule with publish: [%q] to mqtt.rights, for the users that send there.", filter)
		default:
			finding.Text = "nothing comes in over MQTT, so the route for " + filter + " gets nothing"
			finding.NextStep = "Set mqtt.listen or mqtt.subscribe."
		}
		findings = append(findings, finding)
	}
	return findings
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
