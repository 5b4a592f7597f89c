package push

import (
	"fmt"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

// Targets gives the gateways that the patterns name, each once. A wildcard is held against the
// topology's gateways, so that it finds those that are offline; skipped has those that take no pushes.
func Targets(planned topology.Config, patterns []string) (targets, skipped []message.Gateway, err error) {
	for _, text := range patterns {
		var pattern topology.GatewayPattern
		if err := pattern.UnmarshalText([]byte(text)); err != nil {
			return nil, nil, err
		}
		if gateway, exact := pattern.Exact(); exact {
			targets = appendNew(targets, gateway)
			continue
		}
		found := false
		for _, name := range planned.Gateways {
			gateway := message.Gateway(name)
			switch {
			case !pattern.Matches(gateway):
			case planned.TakesPushes(gateway):
				targets, found = appendNew(targets, gateway), true
			default:
				skipped = appendNew(skipped, gateway)
			}
		}
		if !found {
			return nil, nil, fmt.Errorf("%s matches no gateway that takes pushes; give --config a topology file "+
				"that lists them under gateways and push_to", pattern)
		}
	}
	return targets, slices.DeleteFunc(skipped, func(gateway message.Gateway) bool { return slices.Contains(targets, gateway) }), nil
}

func appendNew(gateways []message.Gateway, gateway message.Gateway) []message.Gateway {
	if slices.Contains(gateways, gateway) {
		return gateways
	}
	return append(gateways, gateway)
}
