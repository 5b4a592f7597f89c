package buffer

import (
	"context"
	"errors"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/disk"
)

// moveAfter gives a healthy uplink time to confirm the previous lap's parcels, so that none are moved.
const moveAfter = freshFor + time.Second

// mover does the long jobs on the disk. It alone creates and removes segments.
type mover struct {
	*shared
	catalog   *catalog
	space     *space
	backlog   *backlog
	committer *committer

	// mu is held throughout.
	mu sync.Mutex
	// journals are those of format 1 that are still there.
	journals oldJournals
	// tooLittle is the free space with which a move failed. Each try wears the disk, so the next waits
	// for more, or until retryAt.
	tooLittle int64
	retryAt   time.Time
}

// run works until nothing is left to do, or a job fails.
func (m *mover) run(ctx context.Context) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for worked := true; worked && ctx.Err() == nil; {
		if m.space.state().short && m.catalog.hasDrainedSegment() {
			_ = m.committer.saveProgress() // If it fails, the sweep goes ahead without.
		}
		m.health.report(taskRemove, m.sweepLocked())

		var err error
		worked, err = m.shedLocked()
		if !worked && err == nil {
			worked, err = m.moveLocked()
		}
		m.health.report(taskMove, err)
	}
	ringDamaged := m.backlog.ringDamaged.Swap(false)
	m.health.report(taskClaim, errors.Join(m.space.restoreReserveFile(), m.committer.maintain(ringDamaged)))
}

// sweepLocked removes the segments and journals that are no longer needed.
func (m *mover) sweepLocked() (err error) {
	// Removing what is not saved as done would look like damage after a crash. But when nothing can be
	// saved, removing it is the only way to make room.
	drained := m.catalog.dropDrainedSegments(m.health.failing(taskCommit))
	migrated := len(m.journals.names) > 0 && m.space.state().ring.snapshotLap > 0 && !m.catalog.needsLapBefore(1)
	if len(drained) == 0 && !migrated {
		return nil
	}
	if migrated {
		err = m.journals.remove(m.shared)
	}
	defer m.space.measure()
	// Some file systems count blocks as free only once that is durable, and we would shed more.
	return errors.Join(err, m.backlog.remove(drained), m.folder.dir.Sync())
}

// move is the making of one segment.
type move struct {
	flow *flow
	// tail is the flow's last segment, if it is small enough to be rewritten as part of the new one.
	tail   *segment
	blocks []*ringBlock
	// saved need not be copied. What is only done must be, for a crash would bring it back.
	saved spans
}

// moveLocked writes one segment of the previous lap's parcels, and reports whether there was one to write.
func (m *mover) moveLocked() (bool, error) {
	state := m.space.state()
	status := state.ring
	due := m.now().Sub(status.lapBegun) >= moveAfter || status.halfFull
	if !due {
		return false, nil
	}
	next := m.catalog.planMove(status.lap)
	if next == nil {
		return false, nil
	}
	available := state.diskFree + state.reserveFile
	if available <= m.tooLittle && m.now().Before(m.retryAt) {
		return false, syscall.ENOSPC
	}
	first, unix := next.blocks[0].first, next.blocks[0].unix
	if next.tail != nil {
		first, unix = next.tail.first, next.tail.unix
	}
	builder := &segmentBuilder{key: next.flow.flowKey, payload: payload{packer: m.packer}}
	builder.first, builder.unix = first, max(unix, 0)
	if err := m.fill(builder, next, min(m.sizes.segment, available/2)); err != nil {
		return false, err
	}
	defer m.space.measure()
	written, err := builder.write(m.folder)
	if disk.IsFull(err) {
		m.tooLittle, m.retryAt = available, m.now().Add(time.Minute)
	}
	if err != nil {
		return false, err
	}
	return true, m.backlog.remove(m.catalog.addSegment(next.flow, written))
}

func (m *mover) fill(builder *segmentBuilder, from *move, size int64) error {
	add := func(next block) {
		if next.empty() || from.saved.covers(next.span) {
			return
		}
		if !next.large() {
			next = m.backlog.unpack(from.flow, next)
		}
		if !next.empty() {
			builder.add(next)
		}
	}
	if from.tail != nil {
		blocks, err := m.backlog.readSegment(from.flow, from.tail)
		if err != nil {
			return err
		}
		for _, next := range blocks {
			add(next)
		}
	}
	for _, source := range from.blocks {
		next, err := m.backlog.readRingBlock(from.flow, source)
		if err != nil {
			return err
		}
		add(next)
		builder.end = source.end
		if builder.full(size) {
			break
		}
	}
	return nil
}

// planMove finds parcels that lie in an earlier lap than this one, or gives nil.
func (c *catalog) planMove(lap uint32) *move {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := slices.IndexFunc(c.flows, func(f *flow) bool { return f.liesBefore(lap) })
	if at < 0 {
		return nil
	}
	f := c.flows[at]
	next := &move{flow: f, saved: f.saved}
	// A segment follows only if an earlier one was lost while its parcels were still in the ring.
	following, end := f.segmentAfter(f.blocks[0].first), f.next
	if following < len(f.segments) {
		end = f.segments[following].first
	} else if following > 0 && f.segments[following-1].size < c.sizes.tail {
		next.tail = f.segments[following-1]
	}
	for i, source := range f.blocks {
		if i > 0 && (source.lap() >= lap || source.end > end) {
			break
		}
		next.blocks = append(next.blocks, source)
	}
	return next
}

// addSegment lists a segment in place of its ring blocks, and returns the segments that it replaces.
func (c *catalog) addSegment(f *flow, s *segment) []*segment {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.freshBytes -= f.dropBlocks(spans{s.span}.covers)
	return f.addSegment(s)
}

func (c *catalog) dropDrainedSegments(evenUnsaved bool) (drained []*segment) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.flows {
		done := f.saved
		if evenUnsaved {
			done = f.done
		}
		drained = append(drained, f.dropSegments(done)...)
	}
	return drained
}

func (c *catalog) hasDrainedSegment() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.flows {
		if slices.ContainsFunc(f.segments, func(s *segment) bool { return f.done.covers(s.span) }) {
			return true
		}
	}
	return false
}
