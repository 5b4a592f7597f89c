package listener

import (
	"slices"
	"strings"
	"sync/atomic"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
)

// index finds the subscriptions that match a topic, without looking at those of other devices.
type index struct {
	// exact is keyed by filter. wild is keyed by the levels before a filter's first wildcard.
	exact, wild map[string][]*subscription
	size        int
	// live and events count the subscriptions to the agent's own. Other goroutines may read them.
	live, events atomic.Int32
}

func (x *index) place(filter string) (table map[string][]*subscription, key string) {
	if x.exact == nil {
		x.exact, x.wild = map[string][]*subscription{}, map[string][]*subscription{}
	}
	if wildcard := strings.IndexAny(filter, "+#"); wildcard >= 0 {
		return x.wild, filter[:max(wildcard-1, 0)]
	}
	return x.exact, filter
}

func (x *index) add(sub *subscription) {
	table, key := x.place(sub.topics)
	table[key] = append(table[key], sub)
	x.count(sub, 1)
}

func (x *index) remove(sub *subscription) {
	table, key := x.place(sub.topics)
	table[key] = slices.DeleteFunc(table[key], func(other *subscription) bool { return other == sub })
	if len(table[key]) == 0 {
		delete(table, key)
	}
	x.count(sub, -1)
}

func (x *index) count(sub *subscription, change int32) {
	x.size += int(change)
	if mqtt.Overlap(sub.topics, mqtt.LiveTopicPrefix+"#") {
		x.live.Add(change)
	}
	if mqtt.Overlap(sub.topics, mqtt.EventTopicPrefix+"#") {
		x.events.Add(change)
	}
}

func (x *index) appendMatches(found []*subscription, topic string) []*subscription {
	found = append(found, x.exact[topic]...)
	if len(x.wild) == 0 {
		return found
	}
	for end := range min(len(topic), maxFilterSize) + 1 {
		if end == 0 || end == len(topic) || topic[end] == '/' {
			for _, sub := range x.wild[topic[:end]] {
				if mqtt.Match(sub.topics, topic) {
					found = append(found, sub)
				}
			}
		}
	}
	return found
}
