package pipeline

import (
	"bytes"
	"strings"

	"github.com/weighbridge-io/weighbridge/edge/buffer"
)

// Space is a prefix under which one part of the agent stores values of its own. It is a small letter
// and a slash, and never changes once it is released.
type Space string

// SpaceCommands holds the commands that are remembered. Each source names its own space.
const SpaceCommands Space = "c/"

// values holds what sources and commands store beside the devices, so that it shares their commits.
type values struct {
	schedule    *schedule
	byKey       map[string][]byte
	changedKeys map[string]struct{}
}

func (v *values) put(space Space, key string, value []byte) {
	key = string(space) + key
	v.byKey[key] = bytes.Clone(value)
	v.changed(key)
}

func (v *values) delete(space Space, key string) {
	key = string(space) + key
	if _, stored := v.byKey[key]; stored {
		delete(v.byKey, key)
		v.changed(key)
	}
}

func (v *values) changed(key string) {
	v.changedKeys[key] = struct{}{}
	v.schedule.stateChanged()
}

func (v *values) all(space Space) map[string][]byte {
	found := map[string][]byte{}
	for key, value := range v.byKey {
		if name, inSpace := strings.CutPrefix(key, string(space)); inSpace {
			found[name] = value
		}
	}
	return found
}

// save adds what has changed to the batch, or for a snapshot everything.
func (v *values) save(batch *buffer.Batch) {
	if batch.IsSnapshot() {
		for key := range v.byKey {
			v.changedKeys[key] = struct{}{}
		}
	}
	for key := range v.changedKeys {
		if value, stored := v.byKey[key]; stored {
			batch.Put(key, value)
		} else {
			batch.Delete(key)
		}
	}
	clear(v.changedKeys)
}
