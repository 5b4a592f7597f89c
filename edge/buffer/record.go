package buffer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/badgerlog"
)

// maxUnpacked bounds one compressed part once it is unpacked.
const maxUnpacked = 256 << 20

var errMalformed = errors.New("stored record is malformed")

// record is the directory of one Badger value: a commit in a journal, or a block in a segment.
// The value's payload is the directory's offset, the compressed parts, and the directory.
type record struct {
	snapshot bool
	// unix is the wall clock's second.
	unix  int64
	state extent
	// losses is the whole list as JSON, or empty if the list has not changed.
	losses extent
	// damageSeen is the last missing commit that a loss was recorded for.
	damageSeen uint64
	flows      []flowEntry
}

// extent is a compressed part of a payload.
type extent struct{ offset, size uint64 }

func (e extent) of(payload []byte) []byte { return payload[e.offset : e.offset+e.size] }

// flowEntry is a flow's progress after a commit, and the parcels that the commit adds to it.
type flowEntry struct {
	exchange string
	next     uint64
	done     spans
	blocks   []blockEntry
}

type blockEntry struct {
	span
	rawSize uint64
	data    extent
}

func (r *record) code(c *compact.Codec) {
	c.Bool(&r.snapshot)
	compact.Int(c, &r.unix)
	codeExtent(c, &r.state)
	codeExtent(c, &r.losses)
	compact.Uint(c, &r.damageSeen)
	compact.List(c, &r.flows, func(c *compact.Codec, f *flowEntry) {
		compact.Text(c, &f.exchange)
		compact.Uint(c, &f.next)
		compact.List(c, (*[]span)(&f.done), codeSpan)
		compact.List(c, &f.blocks, func(c *compact.Codec, b *blockEntry) {
			codeSpan(c, &b.span)
			compact.Uint(c, &b.rawSize)
			codeExtent(c, &b.data)
		})
	})
}

func codeExtent(c *compact.Codec, e *extent) {
	compact.Uint(c, &e.offset)
	compact.Uint(c, &e.size)
}

func codeSpan(c *compact.Codec, s *span) {
	count := s.end - s.first
	compact.Uint(c, &s.first)
	compact.Uint(c, &count)
	s.end = s.first + count
}

const directoryOffsetSize = 4

// parseRecord reads a payload's directory, and checks that all it names lies within bounds.
func parseRecord(payload []byte) (record, error) {
	var r record
	size := uint64(len(payload))
	if size < directoryOffsetSize || uint64(binary.BigEndian.Uint32(payload)) > size {
		return r, errMalformed
	}
	c := compact.Reader(payload[binary.BigEndian.Uint32(payload):])
	r.code(&c)
	inside := func(e extent) bool { return e.offset <= size && e.size <= size-e.offset }
	sound := c.Err() == nil && inside(r.state) && inside(r.losses)
	for _, f := range r.flows {
		for _, s := range f.done {
			sound = sound && !s.empty() && s.end <= f.next
		}
		for _, b := range f.blocks {
			sound = sound && !b.empty() && b.end <= f.next && inside(b.data)
		}
	}
	if !sound {
		return record{}, errMalformed
	}
	return r, nil
}

// packer compresses and expands. It is safe for concurrent use.
type packer struct {
	encoder *zstd.Encoder
	decoder *zstd.Decoder
}

func newPacker() (packer, error) {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(blockSize), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false),
		zstd.WithAllLitEntropyCompression(true))
	if err != nil {
		return packer{}, err
	}
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true),
		zstd.WithDecoderMaxMemory(maxUnpacked))
	return packer{encoder, decoder}, err
}

func (p packer) unpack(packed []byte) ([]byte, error) {
	raw, err := p.decoder.DecodeAll(packed, nil)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errMalformed, err)
	}
	return raw, nil
}

// frameBuilder lays out one value, with room in front for the frame's header.
type frameBuilder struct {
	packer packer
	data   []byte
}

func (f *frameBuilder) reset() {
	f.data = append(emptied(f.data), make([]byte, badgerlog.HeaderSize+directoryOffsetSize)...)
}

func (f *frameBuilder) payload() []byte { return f.data[badgerlog.HeaderSize:] }

func (f *frameBuilder) extend(data []byte) extent {
	part := extent{offset: uint64(len(f.payload())), size: uint64(len(data) - len(f.data))}
	f.data = data
	return part
}

func (f *frameBuilder) pack(raw []byte) extent {
	if len(raw) == 0 {
		return extent{}
	}
	return f.extend(f.packer.encoder.EncodeAll(raw, slices.Grow(f.data, len(raw))))
}

// add takes a part that may be packed already.
func (f *frameBuilder) add(raw, packed []byte) extent {
	if packed == nil {
		return f.pack(raw)
	}
	return f.extend(append(f.data, packed...))
}

// finish adds the directory. The frame is valid until the next reset.
func (f *frameBuilder) finish(r *record) []byte {
	binary.BigEndian.PutUint32(f.payload(), uint32(len(f.payload())))
	c := compact.Writer(f.data)
	r.code(&c)
	f.data = c.Data()
	return f.data
}

// block is a run of one flow's parcels. Its bytes never change.
type block struct {
	span
	rawSize uint64
	unix    int64
	// At least one of these is set.
	packed, raw []byte
}

// open unpacks the block and checks that it holds the parcels it should.
func (b *block) open(p packer) (err error) {
	if b.raw != nil {
		return nil
	}
	raw, err := p.unpack(b.packed)
	if err != nil {
		return err
	}
	c := compact.Reader(raw)
	for position := b.first; position < b.end && c.Err() == nil; position++ {
		var skipped []byte
		c.Bytes(&skipped)
	}
	if c.Err() != nil || len(c.Data()) > 0 {
		return errMalformed
	}
	b.raw = raw
	return nil
}

// parcels yields the stored form of the parcels of an open block that lie within part.
func (b *block) parcels(part span) iter.Seq2[uint64, []byte] {
	return func(yield func(uint64, []byte) bool) {
		c := compact.Reader(b.raw)
		for position := b.first; position < min(b.end, part.end); position++ {
			var data []byte
			if c.Bytes(&data); position >= part.first && !yield(position, data) {
				return
			}
		}
	}
}
