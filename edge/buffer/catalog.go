package buffer

import (
	"slices"
	"sync"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/ring"
)

// maxFreshBytes bounds the copies of new parcels that spare a healthy uplink the disk.
const maxFreshBytes = 1 << 20

// catalog knows which parcels wait, where they lie, and which were lost. It never uses the disk.
type catalog struct {
	*shared
	// changed is the channel of Buffer.Changed.
	changed chan struct{}

	mu     sync.Mutex
	flows  []*flow
	names  naming
	ledger lossLedger
	// unsavedSince is when the first change was made that no commit holds yet, or zero.
	unsavedSince time.Time
	freshBytes   int
	closed       bool
}

// findLocked returns nil for a flow that never had a parcel.
func (c *catalog) findLocked(key flowKey) *flow {
	for _, f := range c.flows {
		if f.flowKey == key {
			return f
		}
	}
	return nil
}

func (c *catalog) flowLocked(key flowKey) *flow {
	f := c.findLocked(key)
	if f == nil {
		f = &flow{flowKey: key}
		c.flows = append(c.flows, f)
	}
	return f
}

// finishLocked takes positions out of their flow for good.
func (c *catalog) finishLocked(f *flow, parts ...span) {
	f.done.add(parts...)
	f.unsaved = true
	c.markUnsavedLocked()
}

func (c *catalog) markUnsavedLocked() {
	if c.unsavedSince.IsZero() {
		c.unsavedSince = c.now()
	}
}

func (c *catalog) unsaved() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.unsavedSince.IsZero()
}

func (c *catalog) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
}

// age does what time alone brings about, and returns how long the oldest unsaved change has waited.
func (c *catalog) age() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.now()
	c.freshBytes = 0
	for _, f := range c.flows {
		c.freshBytes += f.coolDown(now)
	}
	// Live values turn into backfill, and a failed read may work now.
	live := c.findLocked(flowKey{message.ExchangeLive, c.names.generation})
	hasBackfill := live != nil && !live.free(true, now).empty()
	if hasBackfill || c.health.failing(taskRead) {
		signal(c.changed)
	}
	if c.unsavedSince.IsZero() {
		return 0
	}
	return now.Sub(c.unsavedSince)
}

// needsLapBefore reports whether any parcel still lies in an earlier lap than this one.
func (c *catalog) needsLapBefore(lap uint32) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.flows, func(f *flow) bool { return f.liesBefore(lap) })
}

// draft is a commit on its way to the disk.
type draft struct {
	record
	batch *Batch
	begun time.Time
	// sources has the cuts behind the blocks of each of the first flows.
	sources []cuts
	// lossList is nil if the list has not changed.
	lossList      []Loss
	savesProgress bool
}

func (d *draft) entry(key flowKey) *flowEntry {
	at := slices.IndexFunc(d.flows, func(e flowEntry) bool { return e.key == key })
	if at < 0 {
		at = len(d.flows)
		d.flows = append(d.flows, flowEntry{key: key})
	}
	return &d.flows[at]
}

// begin gives a draft's parcels their positions, and has all that is unsaved ride along. Either
// apply or undo must follow before the next.
func (c *catalog) begin(d *draft) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range d.flows {
		d.flows[i].key = c.names.resolve(d.flows[i].key)
	}
	for _, f := range c.flows {
		if f.unsaved || d.snapshot {
			d.entry(f.flowKey)
		}
	}
	for _, settled := range d.batch.settled {
		d.entry(settled.flow).done.add(settled.span)
	}
	for i := range d.flows {
		entry := &d.flows[i]
		f := c.flowLocked(entry.key)
		for k := range entry.blocks {
			entry.blocks[k].first += f.next
			entry.blocks[k].end += f.next
		}
		entry.next += f.next
		entry.done.add(f.done...)
		f.unsaved = false
	}
	if c.ledger.unsaved || d.snapshot || len(d.batch.reported) > 0 {
		d.lossList = append([]Loss{}, c.ledger.without(d.batch.reported)...)
	}
	d.names, d.damageSeen = c.names, c.ledger.damageSeen
	d.savesProgress = !c.unsavedSince.IsZero()
	c.ledger.unsaved, c.unsavedSince = false, time.Time{}
}

// undo follows a failed commit. On a full disk it gives up the ring's copies of parcels that are done
// but not saved so, since writing over them may be the only way to save that.
func (c *catalog) undo(d *draft, diskFull bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, entry := range d.flows {
		f := c.flowLocked(entry.key)
		f.unsaved = true
		if diskFull {
			c.freshBytes -= f.dropBlocks(f.done.covers)
		}
	}
	c.ledger.unsaved = c.ledger.unsaved || d.lossList != nil
	if d.savesProgress {
		c.unsavedSince = c.now() // This spaces out the tries.
	}
}

// apply lists the parcels of a draft that is on disk, and forgets those that it saved as done.
func (c *catalog) apply(d *draft, commit ring.Commit) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, entry := range d.flows {
		f := c.flowLocked(entry.key)
		if !slices.Equal(f.saved, entry.done) {
			f.saved = entry.done
			f.done.add(entry.done...)
			c.freshBytes -= f.dropBlocks(f.saved.covers)
			if len(f.segments) > 0 && f.saved.covers(f.segments[0].span) {
				signal(c.wakeMoving)
			}
		}
		if len(entry.blocks) == 0 {
			continue
		}
		if f.generation == c.names.generation {
			f.arrivals = append(f.arrivals, arrival{f.next, d.begun.Add(-d.batch.age)})
		}
		f.added += entry.next - f.next
		f.next = entry.next
		for k, stored := range entry.blocks {
			added := stored.in(new(commit), d.unix)
			if raw := d.sources[i][k].raw; c.freshBytes+len(raw) <= maxFreshBytes {
				added.raw = slices.Clone(raw)
				c.freshBytes += len(raw)
			}
			f.addBlock(added)
		}
		signal(c.changed)
	}
	if len(d.batch.reported) > 0 {
		c.ledger.list = c.ledger.without(d.batch.reported)
	}
}

func (e blockEntry) in(commit *ring.Commit, unix int64) *ringBlock {
	return &ringBlock{block: block{span: e.span, rawSize: e.rawSize, unix: unix}, commit: commit, data: e.data}
}
