package pipeline

import (
	"encoding/binary"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
	"github.com/weighbridge-io/weighbridge/edge/pipeline/delta"
)

const (
	// wholeInterval is how long a record is stored as deltas before it is stored whole again. It bounds
	// what a damaged commit costs, since the deltas after a missing one are of no use.
	wholeInterval = 10 * time.Second

	checksumBytes = 4
)

// record is a device's state as it was last stored. Its wholeKey has it whole, and its deltasKey a row
// of the changes since. Each change is a length, a delta, and the checksum of the record that results.
type record struct {
	// The keys are empty once the device is forgotten.
	wholeKey, deltasKey string
	// stored is nil until this process has stored the record whole, which it last did at wholeAt.
	stored    []byte
	wholeAt   time.Duration
	hasDeltas bool
}

func newRecord(id string) record {
	return record{wholeKey: devicePrefix + id, deltasKey: deltasPrefix + id}
}

// recordWriter has the working memory for storing records.
type recordWriter struct {
	encoder       delta.Encoder
	delta, change []byte
}

// write adds the record's next content to the batch, in whichever form is shorter.
func (w *recordWriter) write(batch *buffer.Batch, r *record, content []byte, now time.Duration) {
	isWhole := r.stored == nil || batch.IsSnapshot() || now-r.wholeAt >= wholeInterval
	if !isWhole {
		w.delta = w.encoder.Append(w.delta[:0], r.stored, content)
		isWhole = len(w.delta)+checksumBytes >= len(content)
	}
	if isWhole {
		batch.Put(r.wholeKey, content)
		if r.hasDeltas && !batch.IsSnapshot() {
			batch.Delete(r.deltasKey)
		}
		r.wholeAt = now
	} else {
		codec := compact.Writer(w.change[:0])
		codec.Bytes(&w.delta)
		w.change = binary.LittleEndian.AppendUint32(codec.Data(), checksum(content))
		batch.Append(r.deltasKey, w.change)
	}
	r.hasDeltas = !isWhole
	r.stored = append(r.stored[:0], content...)
}

// applyDeltas gives the newest content of a record. It stops where a damaged commit has broken the row.
func applyDeltas(content, changes []byte) []byte {
	for {
		var change []byte
		codec := compact.Reader(changes)
		codec.Bytes(&change)
		rest := codec.Data()
		if len(rest) < checksumBytes {
			return content
		}
		next, fits := delta.Apply(content, change)
		if !fits || checksum(next) != binary.LittleEndian.Uint32(rest) {
			return content
		}
		content, changes = next, rest[checksumBytes:]
	}
}

func checksum(content []byte) uint32 { return uint32(xxhash.Sum64(content)) }
