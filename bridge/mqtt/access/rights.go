package access

import (
	"slices"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
)

// Rights is what one client may do. The zero value allows nothing.
type Rights struct {
	publish, subscribe, deny []string
	// open is set for an anonymous client that no rule confines. It may use any topic but those of
	// this policy's users.
	open *Policy
}

// Reserved reports whether only the agent may publish to topic.
func Reserved(topic string) bool {
	_, leaf, ofDevice := splitDeviceTopic(topic)
	return (ofDevice && leaf == "cmd") || strings.HasPrefix(topic, "$")
}

// MayPublish reports whether the client may publish to topic.
func (r *Rights) MayPublish(topic string) bool {
	return !Reserved(topic) && r.allows(r.publish, topic)
}

// MayHear reports whether a message on topic may be delivered to the client.
func (r *Rights) MayHear(topic string) bool { return r.allows(r.subscribe, topic) }

// MaySubscribe reports whether filter could bring the client anything. A filter that is wider than
// its rights is allowed, as MayHear is asked for each message.
func (r *Rights) MaySubscribe(filter string) bool {
	if !strings.ContainsAny(filter, "+#") {
		return r.MayHear(filter)
	}
	for _, granted := range r.subscribe {
		if mqtt.Overlap(granted, filter) {
			return true
		}
	}
	return r.open != nil
}

// Denies reports whether a rule forbids topic outright.
func (r *Rights) Denies(topic string) bool { return matchAny(r.deny, topic) }

func (r *Rights) allows(granted []string, topic string) bool {
	if r.Denies(topic) {
		return false
	}
	if r.open != nil {
		if device, _, ofDevice := splitDeviceTopic(topic); !ofDevice || !r.open.Knows(device) {
			return true
		}
	}
	return matchAny(granted, topic)
}

func matchAny(filters []string, topic string) bool {
	for _, filter := range filters {
		if mqtt.Match(filter, topic) {
			return true
		}
	}
	return false
}

func splitDeviceTopic(topic string) (device, leaf string, ok bool) {
	rest, ok := strings.CutPrefix(topic, "devices/")
	device, leaf, _ = strings.Cut(rest, "/")
	return device, leaf, ok
}

// MayPublishUnder reports whether the client may publish to some topic that filter matches.
func (r *Rights) MayPublishUnder(filter string) bool {
	// No rule names this level, so only a wildcard can deny it.
	const unnamed = "\x00"
	if r.MayPublish(mqtt.Example(filter, "#", unnamed)) {
		return true
	}
	return slices.ContainsFunc(r.publish, func(granted string) bool {
		return mqtt.Overlap(filter, granted) && r.MayPublish(mqtt.Example(filter, granted, unnamed))
	})
}
