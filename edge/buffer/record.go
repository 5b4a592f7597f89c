package buffer

import (
	"encoding/binary"
	"errors"
	"iter"

	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

var errMalformed = errors.New("stored record is malformed")

// record is the directory of a commit in the ring, or of a block in a segment. The whole payload is
// the directory's offset, the parts, and the directory.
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

	// Format 1 ends before these.

	// stateSize is the length of the state once it is unpacked.
	stateSize uint64
	names     naming
}

// extent is a compressed part of a payload.
type extent struct{ offset, size uint64 }

func (e extent) of(payload []byte) []byte { return payload[e.offset : e.offset+e.size] }

// flowEntry is a flow's progress after a commit, and the parcels that the commit adds to it.
type flowEntry struct {
	key    flowKey
	next   uint64
	done   spans
	blocks []blockEntry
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
		f.key.code(c)
		compact.Uint(c, &f.next)
		compact.List(c, (*[]span)(&f.done), codeSpan)
		compact.List(c, &f.blocks, func(c *compact.Codec, b *blockEntry) {
			codeSpan(c, &b.span)
			compact.Uint(c, &b.rawSize)
			codeExtent(c, &b.data)
		})
	})
	if c.Reading() && len(c.Data()) == 0 {
		return
	}
	compact.Uint(c, &r.stateSize)
	compact.Int(c, &r.names.generation)
	compact.Text(c, &r.names.former)
	c.Bool(&r.names.released)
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
	sound := c.Err() == nil && inside(r.state) && inside(r.losses) && r.names.generation >= 0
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
	raw, err := p.unpack(b.packed, 0)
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
			c.Bytes(&data)
			if position >= part.first && !yield(position, data) {
				return
			}
		}
	}
}
