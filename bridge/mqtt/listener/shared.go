package listener

import (
	"slices"
	"strings"
)

const sharePrefix = "$share/"

// splitShared returns the topic filter within `$share/<group>/<filter>`, or "" if that is malformed.
// Any other filter is returned as it is.
func splitShared(filter string) (topics string, isShared bool) {
	rest, isShared := strings.CutPrefix(filter, sharePrefix)
	if !isShared {
		return filter, false
	}
	group, topics, _ := strings.Cut(rest, "/")
	if group == "" || strings.ContainsAny(group, "+#") {
		return "", true
	}
	return topics, true
}

// turns chooses the member of each shared subscription that gets a message.
type turns struct {
	// chosen has the best member so far of each shared subscription, by its whole filter.
	chosen map[string]*subscription
	count  uint64
}

// consider prefers a member that is connected, and then the one whose last turn is longest ago.
func (t *turns) consider(sub *subscription) {
	if t.chosen == nil {
		t.chosen = map[string]*subscription{}
	}
	best := t.chosen[sub.Filter]
	switch {
	case best == nil:
	case (sub.session.conn == nil) != (best.session.conn == nil):
		if sub.session.conn == nil {
			return
		}
	case sub.lastTurn >= best.lastTurn:
		return
	}
	t.chosen[sub.Filter] = sub
}

// appendOffers adds an offer for each chosen member, and starts afresh.
func (t *turns) appendOffers(offers []offer, qos byte, retain bool) []offer {
	for _, sub := range t.chosen {
		t.count++
		sub.lastTurn = t.count
		to := offer{sub.session, delivery{sharedAs: sub, retain: retain && sub.Options.RetainAsPublished()}}
		to.addSubscription(sub, qos)
		offers = append(offers, to)
	}
	clear(t.chosen)
	return offers
}

// handOver gives a delivery whose session has ended to another member of its shared subscription.
// MQTT forbids that once its sending at QoS 2 has begun.
func (r *router) handOver(d *delivery) {
	if d.sharedAs == nil || (d.qos == 2 && d.dup) {
		return
	}
	members := slices.DeleteFunc(r.index.appendMatches(nil, d.topic), func(sub *subscription) bool {
		return sub.Filter != d.sharedAs.Filter || !sub.session.rights.MayHear(d.topic)
	})
	for _, sub := range members {
		r.turns.consider(sub)
	}
	r.deliver(d.envelope, r.turns.appendOffers(nil, d.envelope.qos, d.retain))
}
