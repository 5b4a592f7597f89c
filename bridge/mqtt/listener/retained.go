package listener

import (
	"bytes"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
)

// retainedSet holds each topic's retained message, within Limits.RetainedSize.
type retainedSet struct {
	*common
	byTopic map[string]*envelope
	bytes   int
}

// replace stores a topic's retained message. An empty one only clears it.
func (r *retainedSet) replace(message *envelope) {
	old := r.byTopic[message.topic]
	if old != nil && old.qos == message.qos && old.expiresAt == message.expiresAt &&
		bytes.Equal(old.payload, message.payload) && bytes.Equal(old.properties, message.properties) {
		return // Devices repeat their state, which need not wear the disk.
	}
	if old != nil {
		r.remove(old)
	}
	switch {
	case len(message.payload) == 0:
	case r.bytes+message.size() > int(r.setup.RetainedSize):
		r.report(faultRetainedFull, message, "there is no room")
	default:
		r.set(message)
		r.store.put(0, &retainedRecord{message.record(r.now)})
	}
}

// set adds a message on a topic that has none.
func (r *retainedSet) set(message *envelope) {
	r.byTopic[message.topic] = message
	r.bytes += message.size()
	r.checkBy(message.expiresAt)
}

func (r *retainedSet) remove(message *envelope) {
	delete(r.byTopic, message.topic)
	r.bytes -= message.size()
	r.store.delete(0, &retainedRecord{messageRecord{Topic: message.topic}})
}

func (r *retainedSet) expire() {
	for _, message := range r.byTopic {
		if message.expiresAt <= r.now {
			r.remove(message)
		} else {
			r.checkBy(message.expiresAt)
		}
	}
}

// matching returns the messages that a new subscription to filter gets.
func (r *retainedSet) matching(filter string) (found []*envelope) {
	if !strings.ContainsAny(filter, "+#") {
		if message := r.byTopic[filter]; message != nil {
			found = append(found, message)
		}
		return found
	}
	for _, message := range r.byTopic {
		if mqtt.Match(filter, message.topic) {
			found = append(found, message)
		}
	}
	return found
}
