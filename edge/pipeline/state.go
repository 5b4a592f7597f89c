package pipeline

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
)

// stateVersion is the format of the records under lineageKey, devicePrefix and printsPrefix.
const stateVersion = 1

// longAgo is an age at which no live value is current.
const longAgo = time.Hour

// Keys in the buffer's state.
const (
	lineageKey   = "lineage"
	devicePrefix = "d/"
	printsPrefix = "p/"
)

// Space is a prefix under which one part of the agent stores values of its own.
type Space string

// The spaces.
const (
	SpaceListener   Space = "l/"
	SpaceSubscriber Space = "s/"
	SpaceCommands   Space = "c/"
)

// lineage names an unbroken history of state. Series ids derive from it, so they all change with it.
type lineage struct {
	version uint8
	name    string
	source  string
	// births counts the devices that have been given series.
	births uint64
	saved  bool
}

func (l *lineage) code(codec *compact.Codec) {
	compact.Uint(codec, &l.version)
	compact.Text(codec, &l.name)
	compact.Text(codec, &l.source)
	compact.Uint(codec, &l.births)
}

// Put stores a copy of value, to be found in Stored after a restart.
func (tx *Tx) Put(space Space, key string, value []byte) {
	key = string(space) + key
	tx.values[key], tx.changedValues[key] = bytes.Clone(value), struct{}{}
	tx.commitWithin(stateDelay)
}

// Delete undoes Put.
func (tx *Tx) Delete(space Space, key string) {
	key = string(space) + key
	if _, stored := tx.values[key]; stored {
		delete(tx.values, key)
		tx.changedValues[key] = struct{}{}
		tx.commitWithin(stateDelay)
	}
}

// Get returns what was Put, or nil. It must not be changed.
func (tx *Tx) Get(space Space, key string) []byte { return tx.values[string(space)+key] }

// Stored returns all that was Put in the space. The values must not be changed.
func (tx *Tx) Stored(space Space) map[string][]byte {
	stored := map[string][]byte{}
	for key, value := range tx.values {
		if name, inSpace := strings.CutPrefix(key, string(space)); inSpace {
			stored[name] = value
		}
	}
	return stored
}

// seal adds the changed state, or for a snapshot all of it, to the open batch, and opens next.
func (tx *Tx) seal(next *buffer.Batch, snapshot bool) (*buffer.Batch, mqtt.Ticket) {
	if snapshot {
		tx.batch.MarkSnapshot()
		tx.lineage.saved = false
		for _, device := range tx.devices {
			tx.changed(device)
		}
		for key := range tx.values {
			tx.changedValues[key] = struct{}{}
		}
	}
	if tx.now.Mono+messageDelay >= tx.driftDue {
		tx.settleDrift()
	}
	if !tx.lineage.saved {
		codec := compact.Writer(tx.scratch[:0])
		tx.lineage.code(&codec)
		tx.batch.Put(lineageKey, codec.Data())
		tx.lineage.saved = true
	}
	for _, id := range tx.forgotten {
		tx.batch.Delete(devicePrefix + id)
		tx.batch.Delete(printsPrefix + id)
	}
	for _, device := range tx.changedDevices {
		if tx.devices[device.id] == device {
			tx.saveDevice(device, snapshot)
		}
	}
	for key := range tx.changedValues {
		if value, stored := tx.values[key]; stored {
			tx.batch.Put(key, value)
		} else {
			tx.batch.Delete(key)
		}
	}
	clear(tx.changedValues)
	clear(tx.changedDevices)
	tx.changedDevices, tx.forgotten = tx.changedDevices[:0], nil

	sealed, ticket := tx.batch, tx.ticket
	tx.batch, tx.ticket, tx.commitDue = next, ticket+1, tx.driftDue
	return sealed, ticket
}

func (tx *Tx) saveDevice(device *device, snapshot bool) {
	codec := compact.Writer(tx.scratch[:0])
	device.code(&codec, nil)
	tx.scratch = device.reducer.AppendState(codec.Data())
	tx.batch.Put(device.stateKey, tx.scratch)

	memory := &device.resends
	if snapshot {
		memory.unsaved = len(memory.prints)
	}
	if memory.unsaved > 0 {
		tx.scratch = appendChunk(tx.scratch[:0], memory.newestPrints(memory.unsaved))
		tx.batch.Append(device.printsKey, tx.scratch)
	}
	memory.unsaved, device.changed = 0, false
	tx.tickFor(device)
}

func (tx *Tx) restore(recovered buffer.Recovered) error {
	codec := compact.Reader(recovered.State[lineageKey])
	tx.lineage.code(&codec)
	if tx.lineage.version > stateVersion {
		return fmt.Errorf("the stored state has format %d, and this version reads up to %d: install the newer version again",
			tx.lineage.version, stateVersion)
	}
	// Stale numbers would be given out a second time, so after damage every series starts anew.
	unbroken := codec.Err() == nil && !recovered.StateDamaged && tx.lineage.source == tx.gateway.Source()
	if !unbroken {
		tx.lineage = lineage{version: stateVersion, name: randomName(), source: tx.gateway.Source()}
	}
	for key, value := range recovered.State {
		if id, isDevice := strings.CutPrefix(key, devicePrefix); isDevice {
			device, err := tx.restoreDevice(id, value, recovered.State[printsPrefix+id])
			if err != nil {
				return fmt.Errorf("restore the state of device %q: %w", id, err)
			}
			if !unbroken {
				tx.startSeries(device)
			}
		} else if key != lineageKey && !strings.HasPrefix(key, printsPrefix) {
			tx.values[key] = bytes.Clone(value)
		}
	}
	if tx.self = tx.devices[message.GatewaySubject]; tx.self == nil {
		tx.self = tx.create(message.GatewaySubject, "")
	}
	for _, device := range tx.devices {
		device.reducer.SendOverdueLive(tx.now, device.emit)
	}
	if tx.liveSince != never {
		tx.liveSince -= longAgo
	}
	tx.commitWithin(0)
	return nil
}
