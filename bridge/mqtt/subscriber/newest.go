package subscriber

import (
	"encoding/binary"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
)

const (
	// newestKey holds newest.sum, in eight bytes.
	newestKey = "newest"
	// quietTime is how long the broker must have sent nothing before we stop waiting for a next message.
	quietTime = 3 * time.Second
)

// newest is the last message that the Sink has taken, for as long as its acknowledgement is withheld.
//
// After a break the broker sends again all that it saw no acknowledgement for, in order. Some of that
// is stored and some is new, and a broker that renumbers its packets gives no sign of where the one
// ends. The newest message is that sign: it is sure to come again, and all before it is stored. A
// message with the same bytes may come before it, so the proof can cover too few, but never too many.
type newest struct {
	// sum is of its topic and payload, or 0 if there is none.
	sum uint64
}

func storedNewest(sink mqtt.Sink) newest {
	record := sink.Stored()[newestKey]
	if len(record) != 8 {
		return newest{}
	}
	return newest{sum: binary.LittleEndian.Uint64(record)}
}

func newestOf(m *mqtt.Publish) newest {
	return newest{sum: xxhash.Sum64String(m.Topic)*31 + xxhash.Sum64(m.Payload)}
}

func (n newest) exists() bool { return n.sum != 0 }

func (n newest) save(tx mqtt.Tx) {
	if !n.exists() {
		tx.Delete(newestKey)
		return
	}
	tx.Put(newestKey, binary.LittleEndian.AppendUint64(nil, n.sum))
}

// seekNewestLocked holds a connection's first messages until it is clear which of them are stored. If
// the newest does not come among the repeats, nothing is proven.
func (in *intake) seekNewestLocked(m *inbound) {
	in.holdLocked(m)
	isNewest := m.Dup && newestOf(&m.Publish) == in.sought
	if isNewest {
		in.doubt.newestCame()
		for i := range in.held {
			in.held[i].Redelivered = true
		}
	}
	if isNewest || !m.Dup || in.heldSize >= heldBytes {
		in.expectsNewest = false
	}
	in.nudge()
}

// setNewestLocked notes a message that was taken. On a connection whose messages may be out of order,
// it says nothing about the ones before it, until those have surely been taken.
func (in *intake) setNewestLocked(m *mqtt.Publish) {
	if len(in.held) == 0 {
		in.doubt.lapse()
	}
	if in.doubt.stands() {
		in.newest = newest{}
		return
	}
	in.newest = newestOf(m)
}

// startAfresh is for a new session, in which nothing can come again.
func (in *intake) startAfresh() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.overtakers.due = time.Time{}
	if in.expectsNewest {
		in.expectsNewest = false
		in.doubt.end()
		in.forgetNewestLocked()
		in.admitOvertakersLocked()
	}
}

func (in *intake) forgetNewestLocked() mqtt.Ticket {
	in.newest = newest{}
	ticket := in.update(in.newest.save)
	in.sink.Await(ticket, 0)
	return ticket
}
