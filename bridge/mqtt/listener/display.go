package listener

import (
	"bytes"
	"sync"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/packet"
)

const (
	// maxLastValues and maxHeldEvents are in bytes. Each message counts with envelopeCost.
	maxLastValues = 8 << 20
	maxHeldEvents = 4 << 20
)

// lastValues has each device's newest live value, for new subscribers. It is safe for concurrent use.
type lastValues struct {
	mu       sync.Mutex
	byDevice map[string][]byte
	bytes    int
}

// set keeps a copy of body, in the memory of the one before. It reports false if there is no room.
func (v *lastValues) set(device string, body []byte) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	old, known := v.byDevice[device]
	growth := max(len(body)-cap(old), 0)
	if !known {
		growth += envelopeCost
	}
	if v.bytes+growth > maxLastValues {
		v.forgetLocked(device)
		return false
	}
	if len(body) > cap(old) {
		old = make([]byte, len(body))
	}
	v.bytes += growth
	v.byDevice[device] = append(old[:0], body...)
	return true
}

func (v *lastValues) forget(device string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.forgetLocked(device)
}

func (v *lastValues) forgetLocked(device string) {
	if old, known := v.byDevice[device]; known {
		v.bytes -= envelopeCost + cap(old)
		delete(v.byDevice, device)
	}
}

// matching returns the values that a new subscription to filter gets.
func (v *lastValues) matching(filter string) (found []*envelope) {
	if !mqtt.Overlap(filter, mqtt.LiveTopicPrefix+"#") {
		return nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	for device, body := range v.byDevice {
		if topic := mqtt.LiveTopicPrefix + device; mqtt.Match(filter, topic) && packet.CheckTopic(topic) == nil {
			found = append(found, &envelope{topic: topic, payload: bytes.Clone(body), expiresAt: never})
		}
	}
	return found
}

// ownMessages passes the agent's messages to local subscribers, each event only once it is committed.
type ownMessages struct {
	*common
	router    *router
	held      []heldEvent
	heldBytes int
}

type heldEvent struct {
	*envelope
	ticket mqtt.Ticket
}

func (o *ownMessages) hold(event *envelope, ticket mqtt.Ticket) {
	if o.heldBytes+event.size() > maxHeldEvents {
		o.faults.record(faultEventBacklog, o.now, nil)
		return
	}
	o.held = append(o.held, heldEvent{event, ticket})
	o.heldBytes += event.size()
}

func (o *ownMessages) releaseCommitted() {
	for len(o.held) > 0 && o.held[0].ticket <= o.store.durable {
		event := o.held[0].envelope
		o.held[0] = heldEvent{}
		o.held = o.held[1:]
		o.heldBytes -= event.size()
		o.send(event)
	}
}

func (o *ownMessages) send(message *envelope) {
	o.router.deliver(message, o.router.findOffers(message.topic, message.qos, false, nil))
}
