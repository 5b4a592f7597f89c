package buffer

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/badgerlog"
	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/disk"
)

const segmentFormat = segmentPrefix + "%016x-%012d-%012d-%d-%d-%08x-%08x"

// segment is an immutable database of one flow's blocks. Its name tells all that start-up needs.
// A position within its span that it lacks was done before it was written.
type segment struct {
	span
	name       string
	flowID     uint64
	unix, size int64
	salt       badgerlog.Salt
	seal       uint32

	// backlog.mu guards these.
	damaged, removed bool
}

func (k flowKey) id() uint64 { return xxhash.Sum64String(k.String()) }

func (s *segment) format() string {
	return fmt.Sprintf(segmentFormat, s.flowID, s.first, s.end, s.unix, s.size, s.salt, s.seal)
}

func parseSegmentName(name string) (*segment, bool) {
	s := &segment{name: name}
	_, err := fmt.Sscanf(name, segmentPrefix+"%x-%d-%d-%d-%d-%x-%x", &s.flowID, &s.first, &s.end, &s.unix, &s.size, &s.salt, &s.seal)
	return s, err == nil && !s.empty() && name == s.format()
}

// segmentContent is what could be read of a segment.
type segmentContent struct {
	segment *segment
	key     flowKey
	blocks  []block
	damaged bool
}

// read goes through Badger if the segment is sound, and otherwise salvages what is.
func (s *segment) read(f *folder) (segmentContent, error) {
	content := segmentContent{segment: s}
	collect := func(value badgerlog.Value) {
		record, err := parseRecord(value.Payload)
		content.damaged = content.damaged || err != nil
		for _, entry := range record.flows {
			content.key = entry.key
			for _, b := range entry.blocks {
				content.blocks = append(content.blocks, block{span: b.span, rawSize: b.rawSize, unix: record.unix, packed: b.data.of(value.Payload)})
			}
		}
	}
	err := badgerlog.Read(f.path(s.name), s.salt, s.seal, collect)
	if disk.IsDamage(err) {
		content = segmentContent{segment: s, damaged: true}
		err = badgerlog.Salvage(f.path(s.name), s.salt, collect)
	}
	return content, err
}

// segmentBuilder gathers a segment in memory. It joins small blocks into large ones, which compress better.
type segmentBuilder struct {
	segment
	key     flowKey
	payload payload
	values  []badgerlog.Value
	joined  block
}

// full leaves room for the joined block and for one more.
func (b *segmentBuilder) full(size int64) bool {
	return b.size >= size || len(b.values) >= badgerlog.MaxValues-3
}

// large blocks gain little from being joined, and are copied without unpacking.
func (b *block) large() bool { return b.packed != nil && b.rawSize >= blockSize/2 }

// add takes the flow's next block, which must be open unless it is large.
func (b *segmentBuilder) add(next block) {
	b.end = max(b.end, next.end)
	if next.first != b.joined.end || next.large() || len(b.joined.raw) >= blockSize {
		b.flush()
	}
	if next.large() {
		b.addValue(next)
		return
	}
	if b.joined.empty() {
		b.joined.first, b.joined.unix = next.first, next.unix
	}
	b.joined.end, b.joined.raw = next.end, append(b.joined.raw, next.raw...)
}

func (b *segmentBuilder) flush() {
	if !b.joined.empty() {
		b.joined.rawSize = uint64(len(b.joined.raw))
		b.addValue(b.joined)
		b.joined = block{raw: b.joined.raw[:0]}
	}
}

func (b *segmentBuilder) addValue(from block) {
	b.payload.reset()
	entry := blockEntry{span: from.span, rawSize: from.rawSize, data: b.payload.addCut(&cut{raw: from.raw, packed: from.packed}, packSmall)}
	pieces := b.payload.finish(&record{unix: from.unix, flows: []flowEntry{{key: b.key, next: from.end, blocks: []blockEntry{entry}}}})
	b.values = append(b.values, badgerlog.Value{Number: from.first, Payload: slices.Concat(pieces...)})
	b.size += int64(b.payload.size)
}

// write makes the segment durable, and only then gives it its real name.
func (b *segmentBuilder) write(f *folder) (*segment, error) {
	b.flush()
	s := b.segment
	s.flowID, s.salt = b.key.id(), badgerlog.Salt(rand.Uint32())
	staged, err := f.stage(s.size + badgerlog.Overhead)
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(staged) }() // The next start tries again.
	if err := badgerlog.Build(staged, s.salt, b.values); err != nil {
		return nil, err
	}
	temporary := temporaryPrefix + s.format()
	err = f.withReserveFile(func() (err error) {
		s.seal, err = badgerlog.Copy(staged, f.path(temporary))
		if err != nil {
			return errors.Join(err, f.remove(temporary), f.dir.Sync())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	s.size = disk.Footprint(f.path(temporary))
	s.name = s.format()
	if err := f.rename(temporary, s.name); err != nil {
		return nil, errors.Join(err, f.remove(temporary), f.remove(s.name))
	}
	return &s, nil
}
