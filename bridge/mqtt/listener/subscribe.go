package listener

import (
	"fmt"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/packet"
)

const (
	maxSubscriptions = 4096
	// maxFilterSize is in bytes.
	maxFilterSize = 1024
)

type subscription struct {
	subscriptionRecord
	session *session
	// topics is Filter without the prefix of a shared subscription.
	topics   string
	isShared bool
	// lastTurn orders the members of a shared subscription.
	lastTurn uint64
}

func (h *handler) onSubscribe(c *conn, frame packet.Frame) error {
	request, err := packet.ParseSubscribe(frame, c.version)
	if err != nil {
		return err
	}
	if err := checkSubscribe(c, frame.Type, request); err != nil {
		return err
	}
	s, reasons := c.session, make([]packet.Reason, len(request.Subscriptions))
	var wantRetained []*subscription
	for i, entry := range request.Subscriptions {
		at := slices.IndexFunc(s.subscriptions, func(sub *subscription) bool { return sub.Filter == entry.Filter })
		if frame.Type == packet.TypeUnsubscribe {
			if at < 0 {
				reasons[i] = packet.NoSubscriptionExisted
			} else {
				s.removeSubscription(at)
			}
			continue
		}
		reasons[i] = h.checkSubscription(c, entry, at < 0)
		if reasons[i].Failed() {
			continue
		}
		sub := s.setSubscription(at, subscriptionRecord{Filter: entry.Filter, Options: entry.Options, ID: request.SubscriptionID})
		if entry.Options.WantsRetained(at < 0) && !sub.isShared && !slices.Contains(wantRetained, sub) {
			wantRetained = append(wantRetained, sub)
		}
	}
	// SUBACK and UNSUBACK each follow their request's type.
	c.reply(c.replies.encoded(s.savedIn, packet.AppendSuback(nil, c.version, frame.Type+1, request.ID, reasons)))
	for _, sub := range wantRetained {
		h.sendRetained(sub, c.replies.newest)
	}
	c.hurry()
	return nil
}

// checkSubscribe refuses a whole request, before any of it has an effect.
func checkSubscribe(c *conn, kind packet.Type, request packet.Subscribe) error {
	if len(packet.AppendSuback(nil, c.version, kind+1, request.ID, make([]packet.Reason, len(request.Subscriptions)))) > c.limits.packetSize {
		return &packet.Error{Reason: packet.TooLarge, Text: "the answer to its subscriptions would be over its own maximum packet size"}
	}
	for _, entry := range request.Subscriptions {
		if _, isShared := splitShared(entry.Filter); isShared && entry.Options.NoLocal() {
			return &packet.Error{Reason: packet.ProtocolError, Text: "a shared subscription asks for No Local"}
		}
	}
	return nil
}

// sendRetained queues the retained messages and last live values for a new subscription, to go once
// after is durable.
func (h *handler) sendRetained(sub *subscription, after mqtt.Ticket) {
	for _, message := range append(h.retained.matching(sub.Filter), h.live.matching(sub.Filter)...) {
		if sub.session.rights.MayHear(message.topic) {
			d := delivery{envelope: message, retain: true, after: after}
			d.addSubscription(sub, message.qos)
			sub.session.enqueue(d)
		}
	}
}

// checkSubscription returns the QoS that is granted, or why none is.
func (h *handler) checkSubscription(c *conn, entry packet.Subscription, isNew bool) packet.Reason {
	s := c.session
	filter, _ := splitShared(entry.Filter)
	var reason packet.Reason
	var why string
	switch {
	case len(entry.Filter) > maxFilterSize || !mqtt.ValidFilter(filter):
		reason, why = packet.BadFilter, "is too long, misplaces a wildcard or lacks a level"
	case !s.rights.MaySubscribe(filter) && s.rights.Denies(filter):
		reason, why = packet.Unspecified, "is denied" // The code for a reason that is not disclosed.
	case !s.rights.MaySubscribe(filter):
		reason, why = packet.NotAuthorized, "is not granted"
	case isNew && (len(s.subscriptions) >= maxSubscriptions || !s.table.findRoom(s, subscriptionCost+len(entry.Filter))):
		reason, why = packet.QuotaExceeded, "is one too many"
	default:
		return packet.Reason(entry.Options.QoS())
	}
	h.report(faultSubscribeDenied, c, fmt.Sprintf("%.100q %s", entry.Filter, why))
	return reason
}

// setSubscription changes the session's subscription at that place, or adds one if at is negative.
func (s *session) setSubscription(at int, wanted subscriptionRecord) *subscription {
	if at < 0 {
		s.save(&wanted)
		return s.addSubscription(wanted)
	}
	sub := s.subscriptions[at]
	if sub.subscriptionRecord != wanted {
		sub.subscriptionRecord = wanted
		s.save(&wanted)
	}
	return sub
}

func (s *session) addSubscription(record subscriptionRecord) *subscription {
	sub := &subscription{subscriptionRecord: record, session: s}
	sub.topics, sub.isShared = splitShared(record.Filter)
	s.subscriptions = append(s.subscriptions, sub)
	s.table.index.add(sub)
	s.charge(subscriptionCost + len(sub.Filter))
	return sub
}

func (s *session) removeSubscription(at int) {
	sub := s.subscriptions[at]
	s.subscriptions = slices.Delete(s.subscriptions, at, at+1)
	s.table.index.remove(sub)
	s.charge(-subscriptionCost - len(sub.Filter))
	s.erase(&sub.subscriptionRecord)
}
