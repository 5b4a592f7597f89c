package input

import (
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Ticket names a commit. Later commits have higher tickets.
type Ticket uint64

// Sink is the pipeline as one source sees it. Its methods are safe for concurrent use, and none
// waits for the disk.
type Sink interface {
	// Deliver takes in one message. It reports false if the delivery is stalled: there is no room
	// for it now, and it had no effect. Offer it again after OnDurable's call, before any later one
	// of its connection. A delivery that is not Acknowledged is never stalled, but counted as lost.
	Deliver(*Delivery) (taken bool)
	// ConnectionEnded reports the end of a connection. clean says that its client said goodbye.
	ConnectionEnded(connection uint64, clean bool)
	// ConnectsDirectly reports whether the device last spoke on a connection of its own, and not
	// through another broker. A restart forgets that.
	ConnectsDirectly(device string) bool
	// ShowFrame gives raw bytes, and what they were read as, to the people who watch a device.
	ShowFrame(device string, raw []byte, meaning string)

	// Put stores a copy of value, to be found in Stored after a restart. Delete undoes that.
	Put(key string, value []byte)
	Delete(key string)
	// Stored returns what this source has Put. The values must not be changed.
	Stored() map[string][]byte

	// Hold keeps the next commit from starting until Release, so that all effects in between reach
	// the disk together. It returns that commit's ticket. The holder must not block, and a Sink
	// has one holder at a time.
	Hold() Ticket
	Release()
	// Await says that a sender waits for the ticket's commit, and for how long it can. Effects
	// that nobody waits for are on disk within a second.
	Await(ticket Ticket, patience time.Duration)
	// Durable is the newest commit that is synced to disk.
	Durable() Ticket
	// OnDurable adds a function to call, from another goroutine, after each commit and whenever a
	// stalled delivery may have room. It must not block.
	OnDurable(notify func())

	// Now is the gateway's clock.
	Now() message.Time
}
