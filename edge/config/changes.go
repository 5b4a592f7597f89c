package config

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/weighbridge-io/weighbridge/edge/payload"
)

const maxListedChanges = 20

// Changes names what differs in next, of all that can be pushed.
func (c *Config) Changes(next *Config) (changes []string) {
	if !reflect.DeepEqual(c.Reduce, next.Reduce) {
		changes = append(changes, "changes reduce")
	}
	changes = slices.Concat(changes,
		differences("profile", c.Profiles, next.Profiles),
		differences("device", c.deviceEntries(), next.deviceEntries()),
		differences("route", c.routesByTopic(), next.routesByTopic()))
	if more := len(changes) - maxListedChanges; more > 0 {
		return append(changes[:maxListedChanges], fmt.Sprintf("and %d more", more))
	}
	return changes
}

func (c *Config) routesByTopic() map[string][]payload.Route {
	routes := map[string][]payload.Route{}
	for _, route := range c.Routes {
		routes[route.Topic] = append(routes[route.Topic], route)
	}
	return routes
}

func differences[T any](kind string, old, next map[string]T) (changes []string) {
	for _, name := range slices.Sorted(maps.Keys(next)) {
		before, existed := old[name]
		switch {
		case !existed:
			changes = append(changes, fmt.Sprintf("adds %s %.100s", kind, name))
		case !reflect.DeepEqual(before, next[name]):
			changes = append(changes, fmt.Sprintf("changes %s %.100s", kind, name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(old)) {
		if _, stays := next[name]; !stays {
			changes = append(changes, fmt.Sprintf("removes %s %.100s", kind, name))
		}
	}
	return changes
}
