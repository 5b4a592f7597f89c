// Package mqtt holds what both ways in share: a publish, topic filters, and the contract with the
// pipeline that stores what they receive. The listener and subscriber packages are the two ways in.
package mqtt

import (
	"errors"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Publish is one application message from a device.
//
// A Tx may keep its strings. Its slices are valid only during the call that receives it.
type Publish struct {
	Topic    string
	Payload  []byte
	QoS      byte
	Retain   bool
	Dup      bool
	PacketID uint16
	// Client is the sender's client id. It is empty when Relayed is set.
	Client string
	// Connection tells this process's network connections apart. It is never 0.
	Connection uint64
	// Relayed is set when the connection is to another broker, and so says nothing about the device.
	Relayed bool
	// Redelivered is set when that broker has certainly delivered the message before, and a Tx took it.
	// Any other message that it may have given a new packet id comes without Dup.
	Redelivered bool
	// Requeued is that broker's own Dup. It may have sent newer messages in the meantime.
	Requeued bool
	// Lap goes up by one each time that as many messages have come as that broker may have in flight.
	// So only those of this lap and the one before can come again.
	Lap uint32
	// Will is set for a last will.
	Will bool

	ContentType     string
	CorrelationData []byte
	ResponseTopic   string
	UserProperties  []message.Header
}

// Verdict is what became of a publish.
type Verdict uint8

const (
	// Taken means that it may be acknowledged once the Tx's Ticket is durable.
	Taken Verdict = iota
	// TakenUntimed is Taken for a sample that was given its time of receipt. Such a connection
	// should be read often, so that those times stay true.
	TakenUntimed
	// Stalled means that there is no room for it now and that it had no effect. Offer it again
	// later, before any later publish of its connection. QoS 0 is never stalled, but counted as lost.
	Stalled
)

// Ticket names a commit. Later commits have higher tickets.
type Ticket uint64

// Tx gathers effects that reach the disk together or not at all. No commit starts while it is open,
// so its holder must not block before End, nor call the Sink.
type Tx interface {
	// Ticket names the commit that will hold the effects.
	Ticket() Ticket
	// End closes the Tx.
	End()
	// Publish takes in one message.
	Publish(*Publish) Verdict
	// ConnectionLost reports a connection that ended without DISCONNECT, other than by a
	// takeover or our own shutdown.
	ConnectionLost(connection uint64)
	// ConnectionClosed reports a connection that ended with DISCONNECT.
	ConnectionClosed(connection uint64)
	// SessionLost reports that another broker no longer had our session, or only an older copy.
	SessionLost(detail string)
	// TooLarge reports a message from another broker that was acknowledged unread.
	TooLarge(topic string, size int)
	// Put stores a copy of value, to be found in Sink.Stored after a restart.
	Put(key string, value []byte)
	// Delete undoes Put.
	Delete(key string)
}

// Sink is the pipeline as one way in sees it. Its methods are safe for concurrent use, and none
// waits for the disk.
type Sink interface {
	// Begin opens a Tx. It waits for an earlier one of this Sink to end.
	Begin() Tx
	// Await says that a sender waits for the ticket's commit, and how long it can wait for that
	// to start. Effects that nobody waits for are on disk within a second.
	Await(ticket Ticket, patience time.Duration)
	// Durable is the newest commit that is synced to disk.
	Durable() Ticket
	// OnDurable sets a function to call, from another goroutine, after each commit and whenever a
	// stalled publish may have room. It must not block.
	OnDurable(notify func())
	// Stored returns what this way in has Put. The values must not be changed.
	Stored() map[string][]byte
}

// ErrNotSent means that a command certainly did not leave for the device, as nobody listens for it.
var ErrNotSent = errors.New("the device is not listening for commands")

// LiveTopicPrefix and a device's id make the topic on which local displays find its live values.
const LiveTopicPrefix = "$weighbridge/live/"

// EventTopicPrefix with a device's id and an event's type makes the topic on which they find its events.
const EventTopicPrefix = "$weighbridge/events/"

// CommandTopic is where a device hears its commands.
func CommandTopic(device string) string { return "devices/" + device + "/cmd" }
