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
func restore(stored map[string][]byte, sessions *sessionTable, retained *retainedSet) error {
	for _, value := range stored {
		if len(value) > 0 && value[0] > formatVersion {
			return fmt.Errorf("the stored MQTT sessions have format %d, and this version reads up to %d: install the newer version again",
				value[0], formatVersion)
		}
	}
	to := restorer{sessions: sessions, retained: retained, byID: map[uint64]*session{}}
	// Backwards, the keys start with the sessions, which the other records need.
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(stored))) {
		if !to.restoreRecord(key, stored[key]) {
			sessions.faults.record(faultDamagedRecord, 0, func() string { return fmt.Sprintf("%.100q", key) })
			sessions.store.begin().Delete(key)
			sessions.store.end()
		}
	}
	for _, s := range to.byID {
		sessions.lastID = max(sessions.lastID, s.id)
		slices.SortFunc(s.queue, func(x, y delivery) int { return cmp.Compare(x.sequence, y.sequence) })
		for i := range s.queue {
			s.queue[i].dup = i < maxUnacked // The first may have been sent.
			s.nextSequence = s.queue[i].sequence + 1
		}
	}
	return nil
}

type restorer struct {
	sessions *sessionTable
	retained *retainedSet
	byID     map[uint64]*session
}

func (to *restorer) restoreRecord(key string, value []byte) bool {
	if key == "" || len(value) == 0 || value[0] != formatVersion {
		return false
	}
	var sessionID uint64
	codec := compact.Reader(bytes.Clone(value[1:]))
	compact.Uint(&codec, &sessionID)
	s := to.byID[sessionID]
	read := func(r record) bool {
		r.code(&codec)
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
		s = to.sessions.add(sessionKey{user: owner.User, clientID: owner.ClientID})
		s.id = sessionID
		s.expiry = owner.Expiry
		s.stored = true
		to.byID[sessionID] = s
	case kind == kindRetained && read(&retained):
		to.retained.set(retained.envelope())
	case s == nil:
		return false
	case kind == kindSubscription && read(&sub):
		s.addSubscription(sub)
	case kind == kindReceived && read(&received):
		s.addReceived(received.ID, received.Fingerprint)
	case kind == kindDelivery && read(&queued):
		d := delivery{
			envelope: queued.Message.envelope(), subscriptionIDs: queued.SubscriptionIDs,
			qos: queued.QoS, retain: queued.Retain, released: queued.Released,
		}
		d.setSequence(queued.Sequence)
		s.push(d)
	default:
		return false
	}
	return true
}
