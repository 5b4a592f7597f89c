package listener

import (
	"bytes"
	"fmt"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/packet"
)

// envelopeCost is what a queued or retained message takes beside its bytes.
const envelopeCost = 192

// envelope is a message as subscribers get it. It never changes, so they can share it.
type envelope struct {
	topic   string
	payload []byte
	// properties are encoded, without the expiry.
	properties []byte
	qos        byte
	expiresAt  time.Duration
}

func (e *envelope) size() int {
	return envelopeCost + len(e.topic) + len(e.payload) + len(e.properties)
}

func (e *envelope) String() string { return fmt.Sprintf("topic %.100q", e.topic) }

// offer is a delivery that a session is to get.
type offer struct {
	session *session
	delivery
}

// router passes messages to the Sink and to local subscribers.
type router struct {
	*common
	index    *index
	retained *retainedSet
	received uint64
	turns    turns

	matches []*subscription
	offers  []offer
}

// take passes on a client's message, unless the Sink stalls it. heard reports whether a connected
// subscriber gets it.
func (r *router) take(publish *mqtt.Publish, properties *packet.Message, from *session) (verdict mqtt.Verdict, heard bool) {
	properties.CopyTo(publish)
	verdict = r.store.begin().Publish(publish)
	if verdict != mqtt.Stalled {
		r.received++
		heard = r.route(publish, properties, from)
	}
	r.store.end()
	return verdict, heard
}

// route retains a publish and queues it for its subscribers. It reports whether any is connected.
func (r *router) route(publish *mqtt.Publish, properties *packet.Message, from *session) (heard bool) {
	offers := r.findOffers(publish.Topic, publish.QoS, publish.Retain, from)
	if len(offers) == 0 && !publish.Retain {
		return false
	}
	message := &envelope{
		topic: publish.Topic, payload: bytes.Clone(publish.Payload), properties: properties.AppendLasting(nil),
		qos: publish.QoS, expiresAt: never,
	}
	if properties.HasExpiry {
		message.expiresAt = r.now + time.Duration(properties.Expiry)*time.Second
	}
	if publish.Retain {
		r.retained.replace(message)
	}
	return r.deliver(message, offers)
}

func (r *router) deliver(message *envelope, offers []offer) (heard bool) {
	for _, to := range offers {
		to.envelope = message
		to.session.enqueue(to.delivery)
		heard = heard || to.session.conn != nil
	}
	return heard
}

// findOffers returns one offer, without its envelope, for each session that may hear topic, however
// many of its subscriptions match, and one for each shared subscription. The result is valid until
// the next call.
func (r *router) findOffers(topic string, qos byte, retain bool, from *session) []offer {
	r.matches = r.index.appendMatches(r.matches[:0], topic)
	r.offers = r.offers[:0]
	for _, sub := range r.matches {
		s := sub.session
		if (s == from && sub.Options.NoLocal()) || !s.rights.MayHear(topic) {
			continue
		}
		if sub.isShared {
			r.turns.consider(sub)
			continue
		}
		if s.offer == 0 {
			r.offers = append(r.offers, offer{session: s})
			s.offer = len(r.offers)
		}
		to := &r.offers[s.offer-1]
		to.addSubscription(sub, qos)
		to.retain = to.retain || (retain && sub.Options.RetainAsPublished())
	}
	for i := range r.offers {
		r.offers[i].session.offer = 0
	}
	if len(r.turns.chosen) > 0 {
		r.offers = r.turns.appendOffers(r.offers, qos, retain)
	}
	return r.offers
}
