// Package payload turns an MQTT publish into what it means: samples, an event, a status, a reply
// to a command, or bytes to forward. It does no I/O, and time is passed in.
package payload

import (
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/payload/format"
	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
)

// Limits on one message. Those on nesting and the count of values are in package tape.
const (
	MaxSamples    = format.MaxSamples
	MaxChannels   = format.MaxChannels
	MaxLabels     = format.MaxLabels
	MaxNameBytes  = format.MaxNameBytes
	MaxLabelBytes = format.MaxTextBytes
	MaxUnitBytes  = tape.MaxUnitBytes
)

// Result is the meaning of one publish. Its inputs are valid until the next Decode, and a forwarded
// body only as long as the publish's payload.
type Result struct {
	// Route says in words which route matched.
	Route string
	// Inputs is empty for a message that is kept local or held back, or that deletes a retained one.
	// If the message is invalid, that is its first input. One to forward comes last.
	Inputs []input.Input
	// Held says why the message is held back, if it is.
	Held string
	// First and Last are the device's own times of the first and last reading of the first device.
	// They are 0 unless both are believable as sent.
	First, Last message.Time
}

// add appends an input, for the caller to complete.
func (r *Result) add(kind input.Kind, device, profile string) *input.Input {
	r.Inputs = append(r.Inputs, input.Input{})
	added := &r.Inputs[len(r.Inputs)-1]
	added.Kind = kind
	added.Device, added.Profile = device, profile
	return added
}

func (r *Result) reset(route string) {
	r.Route, r.Held = route, ""
	r.Inputs = r.Inputs[:0]
	r.First, r.Last = 0, 0
}
