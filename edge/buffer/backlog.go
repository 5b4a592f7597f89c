package buffer

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/disk"
)

// cachedSegments is how many segments are kept in memory, compressed, while they are drained.
const cachedSegments = 3

// errMoved means that parcels went elsewhere since they were looked up, so look again.
var errMoved = errors.New("the parcels have moved")

// backlog reads waiting parcels from the disk, and writes off those that it cannot read.
type backlog struct {
	*shared
	catalog *catalog
	// ringDamaged is set when a commit could not be read, and cleared by whoever acts on that.
	ringDamaged atomic.Bool

	// mu also keeps a segment from being removed while it is read.
	mu     sync.Mutex
	cached []segmentContent
}

// fetch gives the open block that holds a position. An empty block means that the position has
// moved or was written off, and that the caller should look again.
func (b *backlog) fetch(f *flow, position uint64) (found block, err error) {
	s, source := b.catalog.locate(f, position)
	switch {
	case source != nil:
		found, err = b.readRingBlock(f, source)
	case s != nil:
		var blocks []block
		blocks, err = b.readSegment(f, s)
		if i := slices.IndexFunc(blocks, func(candidate block) bool { return candidate.has(position) }); i >= 0 {
			found = blocks[i]
		}
	}
	if errors.Is(err, errMoved) {
		return block{}, nil
	}
	b.health.report(taskRead, err)
	if err != nil || found.empty() {
		return block{}, err
	}
	found = b.unpack(f, found)
	found.packed = nil
	return found, nil
}

// readRingBlock gives a packed block, or an empty one if it is damaged or has gone.
func (b *backlog) readRingBlock(f *flow, source *ringBlock) (found block, err error) {
	found = block{span: source.span, rawSize: source.rawSize, unix: source.unix, packed: source.packed}
	if source.commit != nil {
		found.packed, err = source.commit.Read(int64(source.data.offset), int64(source.data.size))
	}
	if err == nil {
		return found, nil
	}
	if !disk.IsDamage(err) {
		return block{}, err
	}
	// One that is no longer listed has rightly been written over.
	if _, listed := b.catalog.locate(f, source.first); listed == source {
		b.catalog.writeOff(f, source.span)
		b.ringDamaged.Store(true)
	}
	return block{}, nil
}

// unpack opens a block, or writes it off and gives an empty one.
func (b *backlog) unpack(f *flow, found block) block {
	if err := found.open(b.packer); err != nil {
		b.catalog.writeOff(f, found.span)
		return block{}
	}
	return found
}

// readSegment gives a segment's blocks, still packed, and writes off whatever it should hold and does not.
func (b *backlog) readSegment(f *flow, s *segment) ([]block, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if s.removed {
		return nil, errMoved
	}
	if i := slices.IndexFunc(b.cached, func(c segmentContent) bool { return c.segment == s }); i >= 0 {
		return b.cached[i].blocks, nil
	}
	content, err := s.read(b.folder)
	if err != nil {
		return nil, err
	}
	if content.damaged && !s.damaged {
		b.log.Error("a buffer file is damaged; sending what can be read of it", "folder", b.folder.path(s.name))
		s.damaged = true
	}
	b.cached = append(slices.Delete(b.cached, 0, max(0, len(b.cached)+1-cachedSegments)), content)

	var present spans
	for _, found := range content.blocks {
		present.add(found.span)
	}
	b.catalog.writeOff(f, gaps(s.span, present)...)
	return content.blocks, nil
}

// remove takes segments that no flow lists any more off the disk.
func (b *backlog) remove(segments []*segment) (err error) {
	for _, s := range segments {
		b.mu.Lock()
		s.removed = true
		b.cached = slices.DeleteFunc(b.cached, func(c segmentContent) bool { return c.segment == s })
		damaged := s.damaged
		b.mu.Unlock()
		err = errors.Join(err, b.dispose(s.name, damaged))
	}
	return err
}
