package buffer

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
	"github.com/weighbridge-io/weighbridge/bridge/uplink"
)

// Errors about set-aside parcels.
var (
	ErrSetAsideFull = errors.New("the room for set-aside messages is used up")
	ErrNotSetAside  = errors.New("no message is set aside under that number")
)

// AsideParcel is a parcel that the broker would not take, and that waits for a person.
type AsideParcel struct {
	// Number names it to RetrySetAside and DiscardSetAside. Numbers start at 1.
	Number uint64
	Time   time.Time
	Reason string
	message.Parcel
	// from is the flow that it left, and goes back to.
	from flowKey
}

func (a *AsideParcel) codeHead(c *compact.Codec) {
	unix := a.Time.Unix()
	compact.Int(c, &unix)
	a.Time = time.Unix(unix, 0).UTC()
	compact.Text(c, &a.Reason)
	a.from.code(c)
	codeParcelHead(c, &a.Parcel)
}

// wrap makes it a parcel of the set-aside flow.
func (a *AsideParcel) wrap() *message.Parcel {
	c := compact.Writer(nil)
	a.codeHead(&c)
	return &message.Parcel{Body: append(c.Data(), a.Body...)}
}

func unwrap(stored uplink.Stored) (AsideParcel, error) {
	a, c := AsideParcel{Number: stored.Position + 1}, compact.Reader(stored.Body)
	a.codeHead(&c)
	a.Exchange, a.Body = a.from.exchange, c.Data()
	return a, c.Err()
}

// SetAside implements uplink.Store. Once the quota is used up it returns ErrSetAsideFull, so that
// the parcel holds up its flow rather than be lost.
func (b *Buffer) SetAside(from uplink.Flow, parcel uplink.Stored, reason string) error {
	f := b.catalog.lentFlow(from, parcel.Position)
	if f == nil {
		return fmt.Errorf("set aside: parcel %d for %q is not lent", parcel.Position, from.Exchange)
	}
	if b.space.state().setAsideFull {
		return ErrSetAsideFull
	}
	aside := AsideParcel{Time: b.now(), Reason: reason, Parcel: parcel.Parcel, from: f.flowKey}
	batch := Batch{settled: []settlement{{f.flowKey, one(parcel.Position)}}}
	batch.add(setAsideKey, aside.wrap())
	if err := b.committer.commit(&batch); err != nil {
		return err
	}
	b.Confirm(from, parcel.Position) // It is done already, so this only ends the loan.
	return nil
}

// SetAsideParcels yields the set-aside parcels, oldest first. An error ends it.
func (b *Buffer) SetAsideParcels() iter.Seq2[AsideParcel, error] {
	return func(yield func(AsideParcel, error) bool) {
		for stored, err := range b.parcels(func(_ naming, key flowKey) bool { return key == setAsideKey }) {
			var aside AsideParcel
			if err == nil {
				aside, err = unwrap(stored)
			}
			if !yield(aside, err) || err != nil {
				return
			}
		}
	}
}

// RetrySetAside puts set-aside parcels back at the end of their flows: those with the given
// numbers, or all if none is given. It returns how many it moved, once that is on disk. Numbers
// that name nothing give ErrNotSetAside, after the others were moved.
func (b *Buffer) RetrySetAside(numbers ...uint64) (int, error) {
	return b.settle(numbers, func(batch *Batch, aside *AsideParcel) { batch.add(aside.from, &aside.Parcel) })
}

// DiscardSetAside deletes set-aside parcels for good. It chooses them as RetrySetAside does.
func (b *Buffer) DiscardSetAside(numbers ...uint64) (int, error) {
	count, err := b.settle(numbers, func(*Batch, *AsideParcel) {})
	if count > 0 {
		b.catalog.countDiscarded(count, "set-aside messages")
	}
	return count, err
}

func (b *Buffer) settle(numbers []uint64, keep func(*Batch, *AsideParcel)) (count int, err error) {
	b.settling.Lock()
	defer b.settling.Unlock()
	var chosen spans
	for _, number := range numbers {
		chosen.add(one(number))
	}
	var batch Batch
	flush := func() error {
		err := b.committer.commit(&batch)
		if err == nil {
			count += len(batch.settled)
		}
		batch.Reset()
		return err
	}
	for aside, err := range b.SetAsideParcels() {
		if err != nil {
			return count, err
		}
		wasChosen := chosen.remove(aside.Number)
		if len(numbers) > 0 && !wasChosen {
			continue
		}
		keep(&batch, &aside)
		batch.settled = append(batch.settled, settlement{setAsideKey, one(aside.Number - 1)})
		if batch.Size() >= 4*blockSize || len(batch.settled) >= 1<<12 {
			if err := flush(); err != nil {
				return count, err
			}
		}
	}
	if len(batch.settled) > 0 {
		err = flush()
	}
	if at := slices.IndexFunc(numbers, func(number uint64) bool { return chosen.covers(one(number)) }); err == nil && at >= 0 {
		err = fmt.Errorf("%w: %d", ErrNotSetAside, numbers[at])
	}
	return count, err
}
