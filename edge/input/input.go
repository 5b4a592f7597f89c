// Package input is what every source hands to the pipeline, and the contract by which it does so.
// It names no transport.
package input

import "github.com/weighbridge-io/weighbridge/bridge/message"

// Kind says which fields of an Input hold its meaning.
type Kind uint8

const (
	// KindSamples has one or more Samples.
	KindSamples Kind = iota
	// KindEvent has an Event.
	KindEvent
	// KindOnline says that the device is there. It may have a Serial and a Model.
	KindOnline
	// KindOffline says that the device is gone, with a Reason.
	KindOffline
	// KindReply has a Reply to a command.
	KindReply
	// KindInvalid has the Reason why the delivery could not be read.
	KindInvalid
	// KindForward has a parcel to Forward.
	KindForward
	// KindLoss has a Loss that the source has noticed.
	KindLoss
)

func (k Kind) String() string {
	return [...]string{"samples", "event", "online", "offline", "reply", "invalid", "forward", "loss"}[k]
}

// Input is one device's samples, event, status or reply, or a message to forward.
//
// Its maker reuses it. The pipeline may keep its strings, Event, Reply and Loss, and nothing else.
type Input struct {
	Kind Kind
	// Device fits a routing key, and is never message.GatewaySubject. It is empty for KindForward,
	// and may be for KindInvalid and KindLoss.
	Device string
	// Profile is the profile that the device's route names, if any.
	Profile string

	Samples []message.Sample
	// Event has a message.DeviceEvent as its Data.
	Event message.Fact
	// Seqs has the device's own numbers for the samples or the event, in the order sent.
	Seqs []uint64
	// Counter names the counter that Seqs come from. If it is empty, the delivery's topic does.
	Counter string

	Serial, Model string
	Reply         *message.CommandResult
	// Reason gives the cause, and the setting that settles it if there is one.
	Reason string
	// Topic and Payload are set for a KindInvalid that is about another message than the delivery.
	Topic   string
	Payload []byte
	// Forward lacks only its ID.
	Forward *message.Parcel
	Loss    *message.DataDropped
}

// Delivery is one message as it arrived, and the inputs in it. The pipeline takes all or none of them.
type Delivery struct {
	Inputs []Input
	// Topic and Payload are the message itself. A source without topics leaves them empty.
	Topic   string
	Payload []byte
	// Route says in words how the message was read, for people who watch its device.
	Route string

	// Connection tells the source's connections apart, or is 0 if it has none.
	Connection uint64
	// Relayed is set when the connection is to another broker. It then says nothing about the
	// device, and holding it up holds up every device.
	Relayed bool
	// Acknowledged is set when the sender waits until the delivery is on disk. Only then can the
	// delivery be stalled.
	Acknowledged bool
	// OnBehalf is set when somebody else speaks for the device, as in a last will. That is no sign of life.
	OnBehalf bool

	// Proof is nil for a delivery that cannot be a resend.
	Proof *Proof
}

// Proof is what could show a delivery to be a resend, besides its topic and payload.
type Proof struct {
	// Sender names the client. It stands in for the device when the delivery has none.
	Sender string
	// Number is what the sender calls the message until it is acknowledged: MQTT's packet id.
	Number uint16
	// Repeat is the sender's word that it has sent the message before: MQTT's DUP.
	Repeat bool
	// Redelivered is set when the source has proof that it has delivered the message before, under any Number.
	Redelivered bool
	// Requeued is set when another broker has tried to deliver the message before, so that newer ones may have overtaken it.
	Requeued bool
	// Lap, for another broker, says how far back its resends can reach: into this lap and the one before. It is never 0 then.
	Lap uint32
	// First and Last are the device's own times of the first and last reading. They are 0 unless
	// both are believable as sent.
	First, Last message.Time
}
