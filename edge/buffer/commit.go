package buffer

import (
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/badgerlog"
	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/disk"
	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/ring"
)

const (
	// snapshotsPerLap keeps a large state from being most of what is written.
	snapshotsPerLap = 4
	// maxCommit leaves room for a segment's own bytes around any block.
	maxCommit = badgerlog.MaxSize - 1<<20
	// claimStep is how much of each ring file is claimed at a time, while commits wait.
	claimStep = 1 << 20
	// smallCommit is what fits in one block of the ring beside a usual directory.
	smallCommit = ring.BlockPayload - 160
)

// Commit stores a batch, whole or not at all, and returns once it is synced. Only then can its
// parcels be taken. It does not look at HasRoom: that is for the caller to ask before taking input.
//
// After an error, commit the same batch again. It counts once, because the next commit takes the
// failed one's number and so voids whatever of it reached the disk. A crash before that may leave
// the failed commit standing, as if it had just succeeded.
func (b *Buffer) Commit(batch *Batch) error {
	if batch.Empty() {
		return nil
	}
	return b.committer.commit(batch)
}

// WantsSnapshot reports that the next batch should hold all state, even if it holds nothing else.
// Only then can the ring's next lap begin. It is an atomic load.
func (b *Buffer) WantsSnapshot() bool { return b.committer.wantsSnapshot.Load() }

// committer owns the ring: it writes the commits, and decides when a lap ends.
type committer struct {
	*shared
	catalog *catalog
	space   *space

	wantsSnapshot atomic.Bool

	// mu is held while the disk is used.
	mu      sync.Mutex
	ring    *ring.Ring
	payload payload
	next    uint64
	// snapshotted is set by the first snapshot since Open, and failed until a commit succeeds.
	prepared, snapshotted, failed, closed bool
	// status reaches the other parts through space.
	status ringStatus
}

// ringStatus is what other parts need to know of the ring. Sizes are in bytes.
type ringStatus struct {
	// snapshotLap holds the newest snapshot. It is 0 while the ring has none.
	lap, snapshotLap uint32
	lapBegun         time.Time
	halfFull         bool
	// room is what can be written without more disk space.
	used, room, footprint int64
	snapshotSize          int64
	// refused is the size of the commit that is waiting for disk space, if any.
	refused int64

	commits, failedCommits, committedBytes uint64
	syncTime, lastSyncTime                 time.Duration
}

// saveProgress commits confirms and losses by themselves, if any are unsaved.
func (c *committer) saveProgress() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed && !c.catalog.unsaved() {
		return nil
	}
	return c.commitLocked(&Batch{})
}

func (c *committer) commit(batch *Batch) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.commitLocked(batch)
}

func (c *committer) commitLocked(batch *Batch) error {
	if c.closed {
		return ErrClosed
	}
	begun := c.now()
	d := draft{batch: batch, begun: begun, record: record{snapshot: batch.snapshot, unix: begun.Unix()}}
	c.packLocked(&d)
	c.catalog.begin(&d)
	started := c.now()
	commit, err := c.writeLocked(&d)
	c.failed = err != nil
	c.health.report(taskCommit, err)

	status := &c.status
	if batch.Size() > 0 {
		status.refused = 0
		if disk.IsFull(err) {
			status.refused = int64(c.payload.size)
		}
	}
	c.payload.reset() // It must not keep a large batch in memory.
	defer c.reviewLocked()
	if err != nil {
		status.failedCommits++
		c.catalog.undo(&d, disk.IsFull(err))
		return err
	}
	c.next++
	status.commits++
	status.committedBytes += uint64(commit.Size())
	status.lastSyncTime = c.now().Sub(started)
	status.syncTime += status.lastSyncTime
	if d.snapshot {
		c.snapshotted = true
		status.snapshotLap, status.snapshotSize = commit.Lap(), commit.Size()
	}
	c.catalog.apply(&d, commit)
	return nil
}

// packLocked lays out the batch in the cheapest way that fits in one block. If none does, it spends
// zstd's time only on parcels, which shrink tenfold, and on a state small enough to gain a good part of its blocks.
func (c *committer) packLocked(d *draft) {
	size := d.batch.Size()
	if size <= smallCommit {
		c.layOutLocked(d, packNone, packNone)
		return
	}
	if size <= 2*smallCommit {
		c.layOutLocked(d, packQuick, packQuick)
		if c.payload.size <= smallCommit {
			return
		}
	}
	statePacking := packQuick
	if state := d.batch.state; len(state) == 1 && state[0].rawSize <= 4*smallCommit {
		statePacking = packSmall
	}
	c.layOutLocked(d, packSmall, statePacking)
}

// layOutLocked numbers the parcels of each flow from 0 for now.
func (c *committer) layOutLocked(d *draft, parcelPacking, statePacking packing) {
	c.payload.reset()
	d.flows, d.sources = d.flows[:0], d.sources[:0]
	for _, f := range d.batch.flows {
		if len(f.cuts) == 0 {
			continue
		}
		entry := flowEntry{key: f.key}
		for i, next := range f.cuts {
			part := span{entry.next, entry.next + uint64(next.count)}
			entry.blocks = append(entry.blocks, blockEntry{part, uint64(next.rawSize), c.payload.addCut(&f.cuts[i], parcelPacking)})
			entry.next = part.end
		}
		d.flows, d.sources = append(d.flows, entry), append(d.sources, f.cuts)
	}
	d.state, d.stateSize = extent{offset: c.payload.size}, 0
	for i := range d.batch.state {
		next := &d.batch.state[i]
		if i < len(d.batch.state)-1 {
			c.payload.packInPlace(next)
		}
		d.state.size += c.payload.addCut(next, statePacking).size
		d.stateSize += uint64(next.rawSize)
	}
}

func (c *committer) writeLocked(d *draft) (commit ring.Commit, err error) {
	if d.lossList != nil {
		list, err := json.Marshal(d.lossList)
		if err != nil {
			return commit, err
		}
		d.losses = c.payload.addCut(&cut{raw: list}, packQuick)
	}
	pieces := c.payload.finish(&d.record)
	if c.payload.size > maxCommit || d.stateSize > maxUnpacked {
		return commit, fmt.Errorf("%d bytes, %d once compressed, are more than one commit holds", d.batch.Size(), c.payload.size)
	}
	// After a failure the other file may have the room, or the sound blocks, that this one lacks.
	if (d.snapshot || c.failed) && c.canTurnLocked() {
		c.ring.Turn()
		c.status.lapBegun = c.now()
	}
	err = c.folder.withReserveFile(func() error {
		if err := c.prepareLocked(); err != nil {
			return err
		}
		commit, err = c.ring.Write(c.next, pieces, c.sizes.lap/16)
		return err
	})
	return commit, err
}

// prepareLocked marks the folder only once the ring is there, so that a marked one without it is damaged.
func (c *committer) prepareLocked() error {
	if c.prepared {
		return nil
	}
	err := c.ring.Prepare(c.next)
	if err == nil {
		err = c.folder.markFormat()
	}
	c.prepared = err == nil
	return err
}

// canTurnLocked reports that nothing in the previous lap is needed any more.
func (c *committer) canTurnLocked() bool {
	lap := c.ring.Lap()
	return c.status.snapshotLap == lap && !c.catalog.needsLapBefore(lap)
}

func (c *committer) lapSizeLocked() int64 {
	return max(c.sizes.lap, snapshotsPerLap*c.status.snapshotSize)
}

// reviewLocked publishes the ring's status, and asks for a snapshot if one is due.
func (c *committer) reviewLocked() {
	status, canTurn := &c.status, c.canTurnLocked()
	wasHalfFull := status.halfFull
	room, nextRoom := c.ring.Room()
	if canTurn {
		room += nextRoom
	}
	status.lap, status.used = c.ring.Lap(), c.ring.Used()
	status.room, status.footprint = room, c.ring.Footprint()
	status.halfFull = status.used >= c.lapSizeLocked()/2
	c.space.noteRing(status)
	if !canTurn && !wasHalfFull && status.halfFull {
		signal(c.wakeMoving)
	}

	// The last eighth is for the commits that come before the snapshot.
	lapIsOver := canTurn && status.used >= c.lapSizeLocked()/8*7
	wants := !c.snapshotted || status.snapshotLap != status.lap || lapIsOver
	wanted := c.wantsSnapshot.Swap(wants)
	if wants && !wanted {
		c.notify()
	}
}

// maintain claims the ring's usual size while the disk can spare it, and gives back what it has grown
// beyond need. After damage it asks for a snapshot, so that the next start needs no earlier commit.
func (c *committer) maintain(damaged bool) (err error) {
	footprint := c.space.state().ring.footprint
	least := min(c.sizes.lap, footprint/2+claimStep)
	if !c.space.canSpare(2*least - footprint) {
		least = 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.snapshotted = c.snapshotted && !damaged
	if c.prepared && !c.failed && !c.closed {
		err = c.ring.Resize(least, c.lapSizeLocked(), c.canTurnLocked(), c.next)
	}
	if err == nil && c.ring.Footprint() > footprint {
		signal(c.wakeMoving) // The next step follows the commits that have waited.
	}
	c.reviewLocked()
	return err
}

func (c *committer) close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	return c.ring.Close()
}
