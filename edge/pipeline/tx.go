package pipeline

import (
	"bytes"
	"fmt"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
	"github.com/weighbridge-io/weighbridge/edge/input"
)

// Tx is what commands may do under the pipeline's lock. What one Update changes through it reaches
// the disk together or not at all.
type Tx struct{ parts *parts }

// Now is the time of this Update.
func (tx *Tx) Now() message.Instant { return tx.parts.schedule.now }

// HasRoom reports whether input of that class can be stored now.
func (tx *Tx) HasRoom(class buffer.Class) bool { return tx.parts.outbox.hasRoom(class) }

// Knows reports whether the device was ever heard, or is named in the config.
func (tx *Tx) Knows(id string) bool {
	return id != message.GatewaySubject && tx.parts.devices.byID[id] != nil
}

// Admit makes a device known that has not been heard yet. It fails at the limit of devices.
func (tx *Tx) Admit(id string) error {
	if tx.Knows(id) {
		return nil
	}
	if input.CheckDevice(id) != nil {
		return fmt.Errorf("%.100q cannot be the id of a device", id)
	}
	_, err := tx.parts.devices.admit(id, "", "", nil)
	return err
}

// IsPolled reports whether the gateway reads the device itself, as it does a serial scale.
func (tx *Tx) IsPolled(id string) bool { return tx.parts.devices.plan.Owners[id] != "" }

// Steer lets a command act on a device's reducer. It reports false for a device that it does not know.
func (tx *Tx) Steer(id string, act func(*aggregate.Device, aggregate.Emit)) bool {
	if !tx.Knows(id) {
		return false
	}
	steered := tx.parts.devices.byID[id]
	tx.parts.state.changed(steered)
	act(steered.reducer, steered.emit)
	return true
}

// OnReply sets who takes the replies of devices, within the Update that acknowledges them.
// take reports whether a command was waiting for that reply.
func (tx *Tx) OnReply(take func(tx *Tx, device string, reply message.CommandResult) bool) {
	tx.parts.intake.onReply = func(device string, reply message.CommandResult) bool { return take(tx, device, reply) }
}

// Post adds a message about a device, and returns it with a body that is valid until the next
// message is made. For a device that the gateway does not know, it is a series by itself.
func (tx *Tx) Post(id string, data message.Data) message.Parcel {
	return tx.parts.reporter.postNow(id, data)
}

// Unstored makes a message that belongs to no series and that the caller sends by itself.
func (tx *Tx) Unstored(subject string, data message.Data) (message.Parcel, error) {
	mint := &tx.parts.outbox.mint
	envelope := mint.envelope(subject, message.Fact{Time: tx.Now().Wall, Data: data})
	parcel, err := mint.parcel(&envelope, data)
	parcel.Body = bytes.Clone(parcel.Body)
	return parcel, err
}

// Put stores a copy of value, to be found in Stored after a restart.
func (tx *Tx) Put(space Space, key string, value []byte) { tx.parts.values.put(space, key, value) }

// Delete undoes Put.
func (tx *Tx) Delete(space Space, key string) { tx.parts.values.delete(space, key) }

// Get returns what was Put, or nil. It must not be changed.
func (tx *Tx) Get(space Space, key string) []byte { return tx.parts.values.byKey[string(space)+key] }

// Stored returns all that was Put in the space. The values must not be changed.
func (tx *Tx) Stored(space Space) map[string][]byte { return tx.parts.values.all(space) }
