package command

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
	"github.com/weighbridge-io/weighbridge/edge/pipeline"
)

const recordVersion = 2

// How many bytes of results are remembered; a result takes about 450. Those of commands that may
// have changed something have a quota of their own, so that polling cannot push them out.
const (
	actingBytes = 768 << 10
	otherBytes  = 128 << 10
)

type stage uint8

const (
	stageWaiting stage = iota
	// stageSent is on disk before the first byte goes to the device.
	stageSent
	stageFinished
)

// record is what a restart needs to know of a command.
type record struct {
	version uint8
	// number orders the records.
	number                 uint64
	device, id             string
	replyTo, correlationID string
	stage                  stage
	// sum stands for the command's type and data. It is 0 in a record of version 1.
	sum uint64
	// acted is set once a command that changes something may have done so.
	acted bool
	// result is the finished command's COMMAND_RESULT.
	result message.Parcel
}

func (r *record) key() string { return r.device + "\x00" + r.id }

func (r *record) code(codec *compact.Codec) {
	compact.Uint(codec, &r.version)
	compact.Uint(codec, &r.number)
	compact.Text(codec, &r.device)
	compact.Text(codec, &r.id)
	compact.Text(codec, &r.replyTo)
	compact.Text(codec, &r.correlationID)
	compact.Uint(codec, &r.stage)
	codec.Bool(&r.acted)
	compact.Text(codec, &r.result.ID)
	codec.Bytes(&r.result.Body)
	if r.version > 1 {
		compact.Uint(codec, &r.sum)
	}
}

// conflictsWith reports whether an earlier command with the same id asked for something else.
func (r *record) conflictsWith(earlier *record) bool { return earlier.sum != 0 && earlier.sum != r.sum }

// sumOf gives the same for data that differs only in spacing or the order of its fields, and for none and {}.
func sumOf(command message.Command) uint64 {
	data := []byte(command.Data)
	var fields map[string]json.RawMessage
	if json.Unmarshal(data, &fields) == nil {
		data, _ = json.Marshal(fields) // It has just been read from JSON.
		if len(fields) == 0 {
			data = nil
		}
	}
	return xxhash.Sum64String(string(command.Type) + " " + string(data))
}

func decodeRecord(stored []byte) (record, error) {
	var decoded record
	codec := compact.Reader(stored)
	decoded.code(&codec)
	if decoded.version > recordVersion {
		return decoded, fmt.Errorf("a stored command has format %d, and this version reads up to %d: install the newer version again",
			decoded.version, recordVersion)
	}
	decoded.result.Type, decoded.result.ContentType = message.TypeCommandResult, message.ContentType
	decoded.result.Partition = message.PartitionOf(decoded.device)
	return decoded, codec.Err()
}

// ledger remembers commands by device and id. The pipeline's lock guards it.
type ledger struct {
	lastNumber    uint64
	acting, other quota
}

// quota lists the finished commands that share a limit, oldest first.
type quota struct {
	keys  []string
	bytes int
}

// load reads the stored records, and returns those that a crash left unfinished, oldest first.
func (l *ledger) load(tx *pipeline.Tx) (unfinished []record, err error) {
	var records []record
	for stored := range maps.Values(tx.Stored(pipeline.SpaceCommands)) {
		decoded, err := decodeRecord(stored)
		if err != nil {
			return nil, err
		}
		records = append(records, decoded)
	}
	slices.SortFunc(records, func(a, b record) int { return cmp.Compare(a.number, b.number) })
	for i := range records {
		l.lastNumber = records[i].number
		if records[i].stage == stageFinished {
			l.keepResult(tx, &records[i])
		} else {
			unfinished = append(unfinished, records[i])
		}
	}
	return unfinished, nil
}

// finished finds the record of a command that has its result.
func (l *ledger) finished(tx *pipeline.Tx, key string) (entry record, found bool) {
	decoded, err := decodeRecord(tx.Get(pipeline.SpaceCommands, key))
	return decoded, err == nil && decoded.stage == stageFinished
}

// save stores a record. A command without an id cannot be recognised again, and is not stored.
func (l *ledger) save(tx *pipeline.Tx, entry *record) {
	if entry.id == "" {
		return
	}
	l.lastNumber++
	entry.version, entry.number = recordVersion, l.lastNumber
	codec := compact.Writer(nil)
	entry.code(&codec)
	tx.Put(pipeline.SpaceCommands, entry.key(), codec.Data())
	if entry.stage == stageFinished {
		l.keepResult(tx, entry)
	}
}

// keepResult counts a finished command against its quota, and forgets the oldest that no longer fit.
func (l *ledger) keepResult(tx *pipeline.Tx, entry *record) {
	kept, limit := &l.other, otherBytes
	if entry.acted {
		kept, limit = &l.acting, actingBytes
	}
	kept.keys = append(kept.keys, entry.key())
	kept.bytes += len(tx.Get(pipeline.SpaceCommands, entry.key()))
	for kept.bytes > limit && len(kept.keys) > 1 {
		kept.bytes -= len(tx.Get(pipeline.SpaceCommands, kept.keys[0]))
		tx.Delete(pipeline.SpaceCommands, kept.keys[0])
		kept.keys = kept.keys[1:]
	}
}
