// Package uplink carries stored parcels to RabbitMQ, and lets the store forget one only after the
// broker has confirmed it without returning it.
package uplink

import "github.com/weighbridge-io/weighbridge/bridge/message"

// Flow is one ordered stream of stored parcels, all for one exchange. A flow that is held up
// holds up no other.
type Flow struct {
	Exchange string
	// Backfill is set for the live values that are no longer current.
	Backfill bool
	// Former is 0 for messages made under the gateway's present name. Each former name has another number.
	Former int
}

// Stored is a parcel with its place in its flow.
type Stored struct {
	message.Parcel
	Position uint64
}

// Store is the buffer as the uplink sees it. Its methods are safe for concurrent use.
type Store interface {
	// Waiting lists the flows that have parcels to take.
	Waiting() []Flow
	// Changed receives a value when Waiting may have grown. It has one reader.
	Changed() <-chan struct{}
	// Take lends the flow's oldest parcels that are not lent already: at most limit, and none if
	// there are none. They stay valid for as long as the caller holds them.
	Take(flow Flow, limit int) []Stored
	// Confirm forgets lent parcels. It does not wait for the disk.
	Confirm(flow Flow, positions ...uint64)
	// Release takes back all lent parcels of the flow, to be lent again in order.
	Release(flow Flow)
	// SetAside moves a lent parcel out of its flow, to where a person can see and retry it.
	// It returns once that is on disk. After an error the parcel is still lent.
	SetAside(flow Flow, parcel Stored, reason string) error
}
