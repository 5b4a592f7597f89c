package buffer

import (
	"iter"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/uplink"
)

// maxTakeBytes keeps a run of large parcels from being loaded all at once.
const maxTakeBytes = 1 << 20

// Changed implements uplink.Store.
func (b *Buffer) Changed() <-chan struct{} { return b.catalog.changed }

// Waiting implements uplink.Store.
func (b *Buffer) Waiting() []uplink.Flow { return b.catalog.waiting() }

// Confirm implements uplink.Store. It ignores positions that are not lent.
func (b *Buffer) Confirm(of uplink.Flow, positions ...uint64) { b.catalog.confirm(of, positions) }

// Release implements uplink.Store.
func (b *Buffer) Release(of uplink.Flow) { b.catalog.release(of) }

// Take implements uplink.Store. It stops early at about maxTakeBytes. If the disk cannot be read
// just now it gives none, and Changed fires again later. The parcels' bodies must not be changed.
func (b *Buffer) Take(from uplink.Flow, limit int) (parcels []uplink.Stored) {
	var source block
	for size := 0; len(parcels) < limit && size < maxTakeBytes; {
		f, part := b.catalog.lend(from, limit-len(parcels), &source)
		if part.empty() {
			break
		}
		if source.empty() {
			var err error
			source, err = b.backlog.fetch(f, part.first)
			if err != nil {
				break
			}
			continue
		}
		parcels = slices.Grow(parcels, int(part.end-part.first))
		for position, data := range source.parcels(part) {
			parcel, err := parseParcel(f.exchange, data)
			if err != nil {
				b.catalog.writeOff(f, one(position))
				continue
			}
			size += len(data)
			parcels = append(parcels, uplink.Stored{Parcel: parcel, Position: position})
		}
	}
	return parcels
}

// Parcels yields the parcels that wait for an exchange, oldest first, without taking them. It may
// be used while the uplink runs, and leaves out what is committed after it starts. An error ends it.
func (b *Buffer) Parcels(exchange string) iter.Seq2[uplink.Stored, error] {
	return b.parcels(func(names naming, key flowKey) bool { return key == flowKey{exchange, names.generation} })
}

func (b *Buffer) parcels(chosen func(naming, flowKey) bool) iter.Seq2[uplink.Stored, error] {
	return func(yield func(uplink.Stored, error) bool) {
		for _, waiting := range b.catalog.unfinished(chosen) {
			for rest := waiting.span; ; {
				source, parts, err := b.nextUnfinished(waiting.flow, rest)
				if err != nil {
					yield(uplink.Stored{}, err)
					return
				}
				if source.empty() {
					break
				}
				for position, data := range source.parcels(rest) {
					if !parts.covers(one(position)) {
						continue
					}
					parcel, err := parseParcel(waiting.flow.exchange, data)
					if !yield(uplink.Stored{Parcel: parcel, Position: position}, err) || err != nil {
						return
					}
				}
				rest.first = source.end
			}
		}
	}
}

// nextUnfinished gives the first block in window that has parcels which are not done, and their positions.
func (b *Buffer) nextUnfinished(f *flow, window span) (source block, parts spans, err error) {
	for source.empty() && err == nil {
		parts, err = b.catalog.notDone(f, window)
		if len(parts) == 0 {
			break
		}
		source, err = b.backlog.fetch(f, parts[0].first)
	}
	return source, parts, err
}

// flowPart is some positions of a flow.
type flowPart struct {
	flow *flow
	span
	// count is how many of them are not done.
	count uint64
}

// unfinished lists the chosen flows that have parcels.
func (c *catalog) unfinished(chosen func(naming, flowKey) bool) (parts []flowPart) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.flows {
		if f.count() > 0 && chosen(c.names, f.flowKey) {
			parts = append(parts, flowPart{f, f.all(), f.count()})
		}
	}
	return parts
}

func (c *catalog) notDone(f *flow, window span) (spans, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, ErrClosed
	}
	return gaps(window, f.done), nil
}

// locate finds what holds a position. If nothing does, it writes off all such positions of the flow.
func (c *catalog) locate(f *flow, position uint64) (*segment, *ringBlock) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s, source := f.locate(position)
	if s == nil && source == nil {
		c.writeOffLocked(f, f.missing()...)
	}
	return s, source
}

func (c *catalog) waiting() (waiting []uplink.Flow) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.now()
	for _, f := range c.flows {
		for _, backfill := range [...]bool{false, true} {
			if c.names.maySend(f.flowKey) && !f.free(backfill, now).empty() {
				waiting = append(waiting, c.names.uplinkFlow(f.flowKey, backfill))
			}
		}
	}
	return waiting
}

// lend lends the next parcels of one block, and sets source to that block. The caller may offer one
// in source. If the block is not in memory, nothing is lent and source is left empty: the caller
// fetches the block for the returned positions, and asks again.
func (c *catalog) lend(from uplink.Flow, limit int, source *block) (*flow, span) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.findLocked(c.names.keyOf(from))
	if f == nil || c.closed || !c.names.maySend(f.flowKey) {
		return nil, span{}
	}
	l, free := f.lane(from.Backfill), f.free(from.Backfill, c.now())
	_, fresh := f.locate(free.first)
	switch {
	case free.empty():
		return nil, span{}
	case l.reading.has(free.first):
	case source.has(free.first):
		l.reading = *source
	case fresh != nil && fresh.raw != nil:
		l.reading = fresh.block
	default:
		*source = block{}
		return f, free
	}
	*source = l.reading
	free.end = min(free.end, source.end, free.first+uint64(limit))
	l.lent.add(free)
	return f, free
}

// lentFlow returns nil unless the position is lent.
func (c *catalog) lentFlow(from uplink.Flow, position uint64) *flow {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.findLocked(c.names.keyOf(from))
	if f == nil || !f.lane(from.Backfill).lent.covers(one(position)) {
		return nil
	}
	return f
}

func (c *catalog) confirm(of uplink.Flow, positions []uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.findLocked(c.names.keyOf(of))
	if f == nil {
		return
	}
	for _, position := range positions {
		wasLent := f.lane(of.Backfill).lent.remove(position)
		if wasLent && !f.done.covers(one(position)) {
			c.finishLocked(f, one(position))
			f.confirmed++
		}
	}
}

func (c *catalog) release(of uplink.Flow) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.findLocked(c.names.keyOf(of)); f != nil && len(f.lane(of.Backfill).lent) > 0 {
		f.lane(of.Backfill).lent = nil
		signal(c.changed)
	}
}
