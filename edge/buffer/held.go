package buffer

import (
	"iter"

	"github.com/weighbridge-io/weighbridge/bridge/uplink"
)

// naming tells the flows of the gateway's present name from those of its former ones. Every commit saves it.
type naming struct {
	// generation is that of the present name.
	generation int
	// former is the name before, for people to read.
	former string
	// released is set once a person has asked for the parcels of former names to be sent.
	released bool
}

func (n naming) isFormer(key flowKey) bool {
	return key.generation < n.generation && key != setAsideKey
}

func (n naming) maySend(key flowKey) bool {
	return key != setAsideKey && (n.released || !n.isFormer(key))
}

// resolve numbers the generation in the key of a Batch's flow.
func (n naming) resolve(key flowKey) flowKey {
	switch key.generation {
	case currentGeneration:
		key.generation = n.generation
	case formerGeneration:
		key.generation = max(n.generation-1, 0)
	}
	return key
}

func (n naming) uplinkFlow(key flowKey, backfill bool) uplink.Flow {
	return uplink.Flow{Exchange: key.exchange, Backfill: backfill, Former: n.generation - key.generation}
}

func (n naming) keyOf(from uplink.Flow) flowKey {
	return flowKey{from.Exchange, n.generation - from.Former}
}

// HoldBacklog says that all stored parcels were made under a former name of the gateway. They stay as
// they are until SendHeld or DiscardHeld, since the gateway that had that name may be sending them too.
// Call it before the uplink runs. The next commit saves it.
func (b *Buffer) HoldBacklog(formerName string) {
	b.catalog.rename(func(n *naming) { *n = naming{generation: n.generation + 1, former: formerName} })
	b.space.measure()
}

func (c *catalog) rename(change func(*naming)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.names)
	c.markUnsavedLocked()
	signal(c.changed)
}

// HeldParcels yields the parcels of former names that are not yet confirmed, as Parcels does.
func (b *Buffer) HeldParcels() iter.Seq2[uplink.Stored, error] { return b.parcels(naming.isFormer) }

// SendHeld lets the uplink send the parcels of former names, in flows of their own. It returns how
// many there are, once that is on disk.
func (b *Buffer) SendHeld() (count int, err error) {
	for _, part := range b.catalog.unfinished(naming.isFormer) {
		count += int(part.count)
	}
	if count == 0 {
		return 0, nil
	}
	b.catalog.rename(func(n *naming) { n.released = true })
	return count, b.committer.saveProgress()
}

// DiscardHeld deletes the parcels of former names for good, also after SendHeld. It returns how many
// there were, once that is on disk.
func (b *Buffer) DiscardHeld() (count int, err error) {
	b.settling.Lock()
	defer b.settling.Unlock()
	var batch Batch
	for _, part := range b.catalog.unfinished(naming.isFormer) {
		batch.settled = append(batch.settled, settlement{part.flow.flowKey, part.span})
		count += int(part.count)
	}
	if count == 0 {
		return 0, nil
	}
	if err := b.committer.commit(&batch); err != nil {
		return 0, err
	}
	b.catalog.countDiscarded(count, "a former name's messages")
	return count, nil
}
