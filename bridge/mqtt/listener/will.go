package listener

import (
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/packet"
)

// willRetry is how often a will that the Sink stalled is offered again.
const willRetry = time.Second

// will is a connection's last will.
type will struct {
	*packet.Will
	owner      sessionKey
	connection uint64
	// dueAt is set when the connection is lost.
	dueAt time.Duration
}

func newWill(owner sessionKey, connection uint64, from *packet.Will) *will {
	if from == nil {
		return nil
	}
	return &will{Will: from, owner: owner, connection: connection}
}

// size is its share of Limits.SessionsSize.
func (w *will) size() int {
	if w == nil {
		return 0
	}
	return willCost + len(w.Topic) + len(w.Payload) + len(w.Properties.AppendLasting(nil))
}

// willTable holds the wills of lost connections until they are published.
type willTable struct {
	*common
	sessions *sessionTable
	router   *router
	waiting  map[sessionKey]*will
}

// schedule publishes w after its delay, or when its session ends if that is sooner.
func (t *willTable) schedule(w *will, sessionExpiry uint32) {
	w.dueAt = t.now + time.Duration(min(w.Properties.WillDelay, sessionExpiry))*time.Second
	t.waiting[w.owner] = w
	t.publishIfDue(w)
}

func (t *willTable) publishIfDue(w *will) {
	switch {
	case t.stopping:
	case w.dueAt > t.now:
		t.checkBy(w.dueAt)
	case !t.publish(w):
		t.checkBy(t.now + willRetry)
	}
}

// publish is done with w, unless the Sink stalls it.
func (t *willTable) publish(w *will) bool {
	// Its client's rights may have shrunk since it connected.
	if rights := t.setup.policy.Rights(w.owner.user); rights.MayPublish(w.Topic) {
		publish := mqtt.Publish{
			Topic: w.Topic, Payload: w.Payload, QoS: w.QoS, Retain: w.Retain,
			Client: w.owner.clientID, Connection: w.connection, Will: true,
		}
		verdict, _ := t.router.take(&publish, &w.Properties.Message, t.sessions.byKey[w.owner])
		if verdict == mqtt.Stalled {
			return false
		}
	}
	t.discard(w)
	return true
}

// settle deals with a waiting will when its client is back, as it must not come after that
// client's new messages.
func (t *willTable) settle(owner sessionKey, resumes bool) {
	switch w := t.waiting[owner]; {
	case w == nil:
	case resumes && w.dueAt > t.now:
		t.discard(w)
	case !t.publish(w):
		t.report(faultWillStalled, owner, "")
		t.discard(w)
	}
}

func (t *willTable) discard(w *will) {
	if w != nil {
		t.sessions.bytes -= w.size()
		delete(t.waiting, w.owner)
	}
}
