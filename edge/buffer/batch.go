package buffer

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

const (
	// blockSize is the length at which a run of parcels is cut, before compression.
	blockSize = 128 << 10
	// keptCapacity is the most memory that a reused slice holds on to after one large commit.
	keptCapacity = 512 << 10
)

// Batch collects what one Commit stores. The zero value is ready for use. Every method copies its
// arguments, and a batch that is reused does not allocate.
type Batch struct {
	state    []byte
	flows    []batchFlow
	parcels  int
	snapshot bool
	reported []uint64
	// age is how long its oldest live value has waited.
	age time.Duration
	// settled leave their flow with this commit.
	settled []place
}

type place struct {
	exchange string
	position uint64
}

// batchFlow is a batch's parcels for one exchange.
type batchFlow struct {
	exchange string
	cuts     []cut
	// firstRaw is the first cut that Pack has left as it is.
	firstRaw int
}

// cut is a run of parcels, each after its length, that becomes one block. It has either raw or packed bytes.
type cut struct {
	raw, packed    []byte
	count, rawSize int
}

// openCut gives the cut for the next parcel. Each has memory of its own, so a large batch is never copied to grow.
func (f *batchFlow) openCut() *cut {
	if len(f.cuts) == 0 || f.cuts[len(f.cuts)-1].rawSize >= blockSize {
		f.cuts = slices.Grow(f.cuts, 1)[:len(f.cuts)+1]
		if next := &f.cuts[len(f.cuts)-1]; len(f.cuts) > 1 {
			next.raw = slices.Grow(next.raw, blockSize+blockSize/16)
		}
	}
	return &f.cuts[len(f.cuts)-1]
}

// reset keeps the memory of the first few cuts.
func (f *batchFlow) reset() {
	kept := 0
	for i, used := range f.cuts {
		f.cuts[i] = cut{}
		if kept += cap(used.raw); kept <= keptCapacity {
			f.cuts[i].raw = used.raw[:0]
		}
	}
	f.cuts, f.firstRaw = f.cuts[:0], 0
}

type stateOp uint8

const (
	opPut stateOp = iota + 1
	opAppend
	opDelete
)

func codeChange(c *compact.Codec, op *stateOp, key *string, value *[]byte) {
	compact.Uint(c, op)
	compact.Text(c, key)
	c.Bytes(value)
}

func (b *Batch) change(op stateOp, key string, value []byte) {
	// Doubling leaves a fifth of the garbage that append would on the way to a large snapshot.
	if need := len(key) + len(value) + 3*binary.MaxVarintLen64; need > cap(b.state)-len(b.state) {
		b.state = slices.Grow(b.state, need+cap(b.state))
	}
	c := compact.Writer(b.state)
	codeChange(&c, &op, &key, &value)
	b.state = c.Data()
}

// Put sets a key of the state.
func (b *Batch) Put(key string, value []byte) { b.change(opPut, key, value) }

// Append adds to the end of a key's value, which is empty if the key was not set.
func (b *Batch) Append(key string, chunk []byte) { b.change(opAppend, key, chunk) }

// Delete removes a key of the state.
func (b *Batch) Delete(key string) { b.change(opDelete, key, nil) }

// MarkSnapshot says that this batch holds all state, so that earlier state is void.
func (b *Batch) MarkSnapshot() { b.snapshot = true }

// Backdate says how long the batch's oldest live value has waited. All of them turn into backfill that much sooner.
func (b *Batch) Backdate(age time.Duration) { b.age = age }

// Reported says that this batch holds the report of a loss, which its commit takes off the list.
func (b *Batch) Reported(loss Loss) { b.reported = append(b.reported, loss.id) }

// Add puts a parcel at the end of its exchange's flow.
func (b *Batch) Add(parcel *message.Parcel) {
	at := slices.IndexFunc(b.flows, func(f batchFlow) bool { return f.exchange == parcel.Exchange })
	if at < 0 {
		at, b.flows = len(b.flows), append(b.flows, batchFlow{exchange: parcel.Exchange})
	}
	c := b.flows[at].openCut()
	c.raw = appendParcel(c.raw, parcel)
	b.parcels += len(c.raw) - c.rawSize
	c.count, c.rawSize = c.count+1, len(c.raw)
}

// Pack compresses the batch's finished blocks ahead of its commit, for a caller whose batch has grown too
// large to hold as it is. The batch takes further parcels afterwards.
func (b *Buffer) Pack(batch *Batch) {
	for i := range batch.flows {
		f := &batch.flows[i]
		for ; f.firstRaw < len(f.cuts) && f.cuts[f.firstRaw].rawSize >= blockSize; f.firstRaw++ {
			c := &f.cuts[f.firstRaw]
			c.raw, c.packed = nil, slices.Clone(b.packer.encoder.EncodeAll(c.raw, nil))
		}
	}
}

// Size is the batch's length in bytes, before compression.
func (b *Batch) Size() int { return len(b.state) + b.parcels }

// Empty reports whether committing the batch would change nothing.
func (b *Batch) Empty() bool { return b.Size() == 0 && !b.snapshot && len(b.reported) == 0 }

// Reset empties the batch for reuse.
func (b *Batch) Reset() {
	for i := range b.flows {
		b.flows[i].reset()
	}
	*b = Batch{state: emptied(b.state), flows: b.flows, reported: b.reported[:0]}
}

func emptied(data []byte) []byte {
	if cap(data) > keptCapacity {
		return nil
	}
	return data[:0]
}

// applyChanges replays the state changes of one commit.
func applyChanges(state map[string][]byte, changes []byte) error {
	for c := compact.Reader(changes); len(c.Data()) > 0; {
		var (
			op    stateOp
			key   string
			value []byte
		)
		if codeChange(&c, &op, &key, &value); c.Err() != nil {
			return c.Err()
		}
		switch op {
		case opPut:
			state[key] = append(state[key][:0], value...)
		case opAppend:
			state[key] = append(state[key], value...)
		case opDelete:
			delete(state, key)
		default:
			return errMalformed
		}
	}
	return nil
}

// appendParcel stores all but the exchange, which the flow knows. The body comes last, unmeasured.
func appendParcel(data []byte, parcel *message.Parcel) []byte {
	c := compact.Writer(data)
	codeParcelHead(&c, parcel)
	head := c.Data()[len(data):]
	var length [binary.MaxVarintLen64]byte
	prefix := binary.AppendUvarint(length[:0], uint64(len(head)+len(parcel.Body)))
	return append(slices.Insert(c.Data(), len(data), prefix...), parcel.Body...)
}

func codeParcelHead(c *compact.Codec, parcel *message.Parcel) {
	compact.Text(c, &parcel.Type)
	compact.Text(c, &parcel.ContentType)
	compact.Text(c, &parcel.CorrelationID)
	compact.Text(c, &parcel.ID)
	compact.Text(c, &parcel.Key)
	compact.Int(c, &parcel.Partition)
	// Not compact.List, whose callback would move the codec to the heap for every parcel.
	count := uint64(len(parcel.Headers))
	if compact.Uint(c, &count); c.Reading() && count > 0 {
		parcel.Headers = make([]message.Header, min(count, uint64(len(c.Data()))))
	}
	for i := range parcel.Headers {
		compact.Text(c, &parcel.Headers[i].Name)
		compact.Text(c, &parcel.Headers[i].Value)
	}
}

// parseParcel undoes appendParcel, given what follows the length. The body shares data.
func parseParcel(exchange string, data []byte) (message.Parcel, error) {
	parcel := message.Parcel{Exchange: exchange}
	c := compact.Reader(data)
	codeParcelHead(&c, &parcel)
	parcel.Body = c.Data()
	return parcel, c.Err()
}
