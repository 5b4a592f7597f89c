package listener

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
)

// index finds the subscriptions that match a topic, without looking at those of other devices.
//
// Of the filters with their wildcards in the same places, only one can match a given topic. So it
// looks up one filter for each shape that is in use, however many subscriptions there are.
type index struct {
	byFilter map[string][]*subscription
	shapes   []shapeInUse
	size     int
	// live and events count the subscriptions to the agent's own. Other goroutines may read them.
	live, events atomic.Int32
	scratch      []byte
}

type shapeInUse struct {
	shape         shape
	subscriptions int
}

// shape is a filter with only its wildcards and slashes: a/+/b/# has /+//#.
type shape string

func shapeOf(filter string) shape {
	return shape(strings.Map(func(r rune) rune {
		if r == '/' || r == '+' || r == '#' {
			return r
		}
		return -1
	}, filter))
}

// appendFilter appends the filter of this shape that matches topic, and reports whether there is one.
func (s shape) appendFilter(out []byte, topic string) ([]byte, bool) {
	if strings.HasPrefix(topic, "$") && s[0] != '/' {
		return out, false // A leading wildcard matches no $ topic.
	}
	for rest := string(s); rest != "#"; {
		wildcard, nextRest, hasMore := strings.Cut(rest, "/")
		level, nextTopic, topicHasMore := strings.Cut(topic, "/")
		level = cmp.Or(wildcard, level)
		if len(level) > maxFilterSize {
			return out, false
		}
		out = append(out, level...)
		if !hasMore {
			return out, !topicHasMore
		}
		if !topicHasMore && nextRest != "#" {
			return out, false
		}
		out = append(out, '/')
		rest, topic = nextRest, nextTopic
	}
	return append(out, '#'), true
}

func (x *index) add(sub *subscription) {
	if x.byFilter == nil {
		x.byFilter = map[string][]*subscription{}
	}
	x.byFilter[sub.topics] = append(x.byFilter[sub.topics], sub)
	x.count(sub.topics, 1)
}

func (x *index) remove(sub *subscription) {
	x.byFilter[sub.topics] = slices.DeleteFunc(x.byFilter[sub.topics], func(other *subscription) bool { return other == sub })
	if len(x.byFilter[sub.topics]) == 0 {
		delete(x.byFilter, sub.topics)
	}
	x.count(sub.topics, -1)
}

func (x *index) count(filter string, change int) {
	x.size += change
	if mqtt.Overlap(filter, mqtt.LiveTopicPrefix+"#") {
		x.live.Add(int32(change))
	}
	if mqtt.Overlap(filter, mqtt.EventTopicPrefix+"#") {
		x.events.Add(int32(change))
	}
	if strings.ContainsAny(filter, "+#") {
		x.countShape(shapeOf(filter), change)
	}
}

func (x *index) countShape(s shape, change int) {
	at := slices.IndexFunc(x.shapes, func(used shapeInUse) bool { return used.shape == s })
	if at < 0 {
		at = len(x.shapes)
		x.shapes = append(x.shapes, shapeInUse{shape: s})
	}
	x.shapes[at].subscriptions += change
	if x.shapes[at].subscriptions == 0 {
		x.shapes = slices.Delete(x.shapes, at, at+1)
	}
}

func (x *index) appendMatches(found []*subscription, topic string) []*subscription {
	found = append(found, x.byFilter[topic]...)
	for _, used := range x.shapes {
		filter, exists := used.shape.appendFilter(x.scratch[:0], topic)
		x.scratch = filter
		if exists {
			found = append(found, x.byFilter[string(filter)]...)
		}
	}
	return found
}
