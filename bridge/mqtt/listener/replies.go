package listener

import (
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/packet"
)

// maxUnacked is how many of a connection's publishes may wait for their acknowledgement.
const maxUnacked = 256

// reply is an answer that must wait until its ticket is durable.
type reply struct {
	after mqtt.Ticket
	ack   packet.Ack
	// isEncoded means that it is not ack, but the first of the queue's packets.
	isEncoded bool
}

func (r reply) answersPublish() bool { return !r.isEncoded && r.ack.Type != packet.TypePubrel }

// replyQueue is what a connection is owed, in order.
type replyQueue struct {
	queue   []reply
	packets [][]byte
	// newest is the highest ticket that any reply has waited for.
	newest mqtt.Ticket
	// unacked is how many of the replies answer publishes.
	unacked int
	// pongs may overtake the queue, but not the CONNACK.
	pongs       int
	sentConnack bool
}

func (q *replyQueue) isFull() bool { return len(q.queue) >= maxUnacked }

// encoded makes a reply of a CONNACK, SUBACK or UNSUBACK. It must be the next one added.
func (q *replyQueue) encoded(after mqtt.Ticket, data []byte) reply {
	q.packets = append(q.packets, data)
	return reply{after: after, isEncoded: true}
}

func (q *replyQueue) add(r reply) {
	q.queue = append(q.queue, r)
	q.newest = max(q.newest, r.after)
	if r.answersPublish() {
		q.unacked++
	}
}

// countFor counts the replies from the first that waits for that ticket.
func (q *replyQueue) countFor(ticket mqtt.Ticket) int {
	if first := slices.IndexFunc(q.queue, func(r reply) bool { return r.after >= ticket }); first >= 0 {
		return len(q.queue) - first
	}
	return 0
}

// appendDue encodes and takes out the replies that may go now.
func (q *replyQueue) appendDue(out []byte, durable mqtt.Ticket, version packet.Version) []byte {
	done := 0
	for _, r := range q.queue {
		if r.after > durable {
			break
		}
		done++
		if r.answersPublish() {
			q.unacked--
		}
		if r.isEncoded {
			out = append(out, q.packets[0]...)
			q.packets = slices.Delete(q.packets, 0, 1)
			q.sentConnack = true
		} else {
			out = r.ack.Append(out, version)
		}
	}
	q.queue = slices.Delete(q.queue, 0, done)
	return out
}
