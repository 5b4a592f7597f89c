package listener

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

// restore rebuilds sessions and retained messages. A record that cannot be read is reported and
// deleted; one from a newer version stops us before anything is changed.
func (b *broker) restore(stored map[string][]byte) error {
	for _, value := range stored {
		if len(value) > 0 && value[0] > formatVersion {
			return fmt.Errorf("the stored MQTT sessions have format %d, and this version reads up to %d: install the newer version again",
				value[0], formatVersion)
		}
	}
	byID := map[uint64]*session{}
	// Backwards, the keys start with the sessions, which the other records need.
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(stored))) {
		if !b.restoreRecord(key, stored[key], byID) {
			b.ledger.record(faultDamagedRecord, b.now, func() string { return fmt.Sprintf("%.100q", key) })
			b.commits.update(func() { b.commits.tx.Delete(key) })
		}
	}
	for _, s := range byID {
		b.lastSessionID = max(b.lastSessionID, s.id)
		slices.SortFunc(s.queue, func(x, y *delivery) int { return cmp.Compare(x.sequence, y.sequence) })
		for i, d := range s.queue {
			d.dup, s.nextSequence = i < maxUnacked, d.sequence+1 // The first may have been sent.
		}
	}
	return nil
}

func (b *broker) restoreRecord(key string, value []byte, byID map[uint64]*session) bool {
	if key == "" || len(value) == 0 || value[0] != formatVersion {
		return false
	}
	var sessionID uint64
	codec := compact.Reader(bytes.Clone(value[1:]))
	compact.Uint(&codec, &sessionID)
	s := byID[sessionID]
	read := func(r record) bool {
		r.move(&codec)
		return codec.Err() == nil
	}
	var (
		owner    sessionRecord
		retained retainedRecord
		sub      subscriptionRecord
		received receivedRecord
		queued   deliveryRecord
	)
	switch kind := key[0]; {
	case kind == kindSession && read(&owner):
		s = b.addSession(sessionKey{user: owner.User, clientID: owner.ClientID})
		s.id, s.expiry, s.stored, byID[sessionID] = sessionID, owner.Expiry, true, s
	case kind == kindRetained && read(&retained):
		b.setRetained(retained.envelope())
	case s == nil:
		return false
	case kind == kindSubscription && read(&sub):
		b.addSubscription(s, sub)
	case kind == kindReceived && read(&received):
		b.addReceived(s, received.ID, received.Fingerprint)
	case kind == kindDelivery && read(&queued):
		b.addToQueue(s, &delivery{
			envelope: queued.Message.envelope(), sequence: queued.Sequence, subscriptionIDs: queued.SubscriptionIDs,
			qos: queued.QoS, retain: queued.Retain, released: queued.Released,
		})
	default:
		return false
	}
	return true
}
