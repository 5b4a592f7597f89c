package buffer

import (
	"encoding/binary"
	"slices"
	"time"
	"unsafe"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

const (
	// blockSize is the length at which a run of parcels or state changes is cut, before compression.
	blockSize = 128 << 10
	// keptCapacity is the most memory that a reused slice holds on to after one large commit.
	keptCapacity = 512 << 10
)

// Batch collects what one Commit stores. The zero value is ready for use. Every method copies its
// arguments, and a batch that is reused does not allocate.
type Batch struct {
	state    cuts
	flows    []batchFlow
	size     int
	snapshot bool
	reported []uint64
	// age is how long its oldest live value has waited.
	age time.Duration
	// settled leave their flow with this commit.
	settled []settlement
}

type settlement struct {
	flow flowKey
	span
}

// batchFlow is a batch's parcels for one flow. Each cut becomes one block.
type batchFlow struct {
	key  flowKey
	cuts cuts
}

// cut is a run of parcels or of state changes. Once it has packed bytes, raw is void.
type cut struct {
	raw, packed    []byte
	count, rawSize int
	// packing is packQuick if the packed bytes are S2. Others are a whole part.
	packing packing
}

// cuts each have memory of their own, so a large batch is never copied to grow.
type cuts []cut

// open gives the cut for an entry of about that size.
func (c *cuts) open(size int) *cut {
	count := len(*c)
	if count > 0 && (*c)[count-1].rawSize+size <= blockSize {
		return &(*c)[count-1]
	}
	*c = slices.Grow(*c, 1)[:count+1]
	next := &(*c)[count]
	if count > 0 {
		next.raw = slices.Grow(next.raw, blockSize)
	}
	return next
}

// reset keeps the memory of the first few, as far as they were used this time.
func (c *cuts) reset() {
	if len(*c) > 0 {
		clear((*c)[len(*c):cap(*c)])
	}
	kept := 0
	for i, used := range *c {
		(*c)[i] = cut{}
		kept += cap(used.raw)
		if kept <= keptCapacity {
			(*c)[i].raw = used.raw[:0]
		}
	}
	*c = (*c)[:0]
}

// extend takes a cut's bytes with one more entry.
func (b *Batch) extend(c *cut, raw []byte) {
	b.size += len(raw) - c.rawSize
	c.raw, c.rawSize = raw, len(raw)
	c.count++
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
	last := b.state.open(len(key) + len(value) + binary.MaxVarintLen64)
	c := compact.Writer(last.raw)
	codeChange(&c, &op, &key, &value)
	b.extend(last, c.Data())
}

// Put sets a key of the state.
func (b *Batch) Put(key string, value []byte) { b.change(opPut, key, value) }

// Append adds to the end of a key's value, which is empty if the key was not set.
func (b *Batch) Append(key string, chunk []byte) { b.change(opAppend, key, chunk) }

// Delete removes a key of the state.
func (b *Batch) Delete(key string) { b.change(opDelete, key, nil) }

// MarkSnapshot says that this batch holds all state, so that earlier state is void.
func (b *Batch) MarkSnapshot() { b.snapshot = true }

// IsSnapshot reports whether MarkSnapshot was called.
func (b *Batch) IsSnapshot() bool { return b.snapshot }

// Backdate says how long the batch's oldest live value has waited. All of them turn into backfill that much sooner.
func (b *Batch) Backdate(age time.Duration) { b.age = age }

// Reported says that this batch holds the report of a loss, which its commit takes off the list.
func (b *Batch) Reported(loss Loss) { b.reported = append(b.reported, loss.id) }

// Add puts a parcel at the end of its exchange's flow.
func (b *Batch) Add(parcel *message.Parcel) {
	b.add(flowKey{parcel.Exchange, currentGeneration}, parcel)
}

// Hold is Add for a parcel that was made under the gateway's former name. It joins those that
// Buffer.HoldBacklog has held, which must have been called.
func (b *Batch) Hold(parcel *message.Parcel) {
	b.add(flowKey{parcel.Exchange, formerGeneration}, parcel)
}

func (b *Batch) add(key flowKey, parcel *message.Parcel) {
	at := slices.IndexFunc(b.flows, func(f batchFlow) bool { return f.key == key })
	if at < 0 {
		at = len(b.flows)
		b.flows = append(b.flows, batchFlow{key: key})
	}
	const usualHead = 256
	last := b.flows[at].cuts.open(usualHead + len(parcel.Body))
	b.extend(last, appendParcel(last.raw, parcel))
}

// Pack compresses the batch's finished blocks ahead of its commit, for a caller whose batch has grown too
// large to hold as it is. The batch takes further parcels afterwards.
func (b *Buffer) Pack(batch *Batch) {
	for _, f := range batch.flows {
		for i := len(f.cuts) - 2; i >= 0 && f.cuts[i].packed == nil; i-- {
			c := &f.cuts[i]
			c.raw, c.packed = nil, slices.Clone(b.packer.encoder.EncodeAll(c.raw, nil))
		}
	}
}

// Size is the batch's length in bytes, before compression.
func (b *Batch) Size() int { return b.size }

// Empty reports whether committing the batch would change nothing.
func (b *Batch) Empty() bool { return b.size == 0 && !b.snapshot && len(b.reported) == 0 }

// Reset empties the batch for reuse.
func (b *Batch) Reset() {
	b.state.reset()
	for i := range b.flows {
		b.flows[i].cuts.reset()
	}
	*b = Batch{state: b.state, flows: b.flows, reported: b.reported[:0]}
}

// applyChanges replays the state changes of one commit.
func applyChanges(state map[string][]byte, changes []byte) error {
	for c := compact.Reader(changes); len(c.Data()) > 0; {
		var (
			op    stateOp
			key   string
			value []byte
		)
		codeChange(&c, &op, &key, &value)
		if c.Err() != nil {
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
	codeSharedText(c, &parcel.Type)
	codeSharedText(c, &parcel.ContentType)
	codeSharedText(c, &parcel.CorrelationID)
	codeSharedText(c, &parcel.ID)
	codeSharedText(c, &parcel.Key)
	compact.Int(c, &parcel.Partition)
	// Not compact.List, whose callback would move the codec to the heap for every parcel.
	count := uint64(len(parcel.Headers))
	compact.Uint(c, &count)
	if c.Reading() && count > 0 {
		parcel.Headers = make([]message.Header, min(count, uint64(len(c.Data()))))
	}
	for i := range parcel.Headers {
		codeSharedText(c, &parcel.Headers[i].Name)
		codeSharedText(c, &parcel.Headers[i].Value)
	}
}

// codeSharedText is compact.Text, but what it reads shares the codec's data.
func codeSharedText[T ~string](c *compact.Codec, text *T) {
	if !c.Reading() {
		compact.Text(c, text)
		return
	}
	var data []byte
	c.Bytes(&data)
	*text = T(unsafe.String(unsafe.SliceData(data), len(data)))
}

// parseParcel undoes appendParcel, given what follows the length. The parcel shares data, which must never change.
func parseParcel(exchange string, data []byte) (message.Parcel, error) {
	parcel := message.Parcel{Exchange: exchange}
	c := compact.Reader(data)
	codeParcelHead(&c, &parcel)
	parcel.Body = c.Data()
	return parcel, c.Err()
}
