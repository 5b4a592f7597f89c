// Package payload turns an MQTT publish into what it means: samples, an event, a status, a reply
// to a command, or bytes to forward. It does no I/O, and time is passed in.
package payload

import (
	"github.com/weighbridge-io/weighbridge/bridge/message"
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

// Kind says which fields of a Result hold its meaning.
type Kind uint8

const (
	// KindNone is for a message that is kept local or only forwarded, or that deletes a retained one.
	KindNone Kind = iota
	// KindSamples has one or more Samples.
	KindSamples
	// KindEvent has an Event.
	KindEvent
	// KindStatus has Online.
	KindStatus
	// KindReply has a Reply.
	KindReply
	// KindInvalid has a Reason.
	KindInvalid
)

func (k Kind) String() string {
	return [...]string{"none", "samples", "event", "status", "reply", "invalid"}[k]
}

// Result is the meaning of one publish. Its strings, Event and Reply may be kept. The rest is valid
// until the next Decode, and Forward's body only as long as the publish's payload.
type Result struct {
	// Route says in words which route matched, and Profile is the profile that it names.
	Route, Profile string
	Kind           Kind
	// Device fits a routing key and is never message.GatewaySubject. It may be empty for KindNone
	// and KindInvalid.
	Device  string
	Samples []message.Sample
	// Event has a message.DeviceEvent as its Data.
	Event  message.Fact
	Online bool
	Reply  message.CommandResult
	// Reason gives the cause, and the setting that settles it if there is one.
	Reason string
	Mark   Mark
	// Forward lacks only its ID. It may be set beside any kind, KindInvalid included.
	Forward *message.Parcel
}

// Mark is what tells a message from others with the same reading. For an array it is that of the
// first sample.
type Mark struct {
	HasSeq bool
	Seq    uint64
	// HasTime is false for an unset clock that shows a constant.
	HasTime bool
	// SubSecond is about the spelling: epoch milliseconds have it even on a whole second.
	SubSecond bool
	// Time is the device's own, even where that was replaced.
	Time message.Time
}
