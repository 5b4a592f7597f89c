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
}

// wrap makes it a parcel of the set-aside flow.
func (a *AsideParcel) wrap() *message.Parcel {
	c := compact.Writer(nil)
	unix := a.Time.Unix()
	a.codeHead(&c, &unix)
	codeParcelHead(&c, &a.Parcel)
	return &message.Parcel{Exchange: setAsideExchange, Body: append(c.Data(), a.Body...)}
}

func (a *AsideParcel) codeHead(c *compact.Codec, unix *int64) {
	compact.Int(c, unix)
	compact.Text(c, &a.Reason)
	compact.Text(c, &a.Exchange)
}

func unwrap(stored uplink.Stored) (AsideParcel, error) {
	a, c := AsideParcel{Number: stored.Position + 1}, compact.Reader(stored.Body)
	var unix int64
	a.codeHead(&c, &unix)
	codeParcelHead(&c, &a.Parcel)
	a.Time, a.Body = time.Unix(unix, 0).UTC(), c.Data()
	return a, c.Err()
}

// SetAside implements uplink.Store. Once the quota is used up it returns ErrSetAsideFull, so that
// the parcel holds up its flow rather than be lost.
func (b *Buffer) SetAside(from uplink.Flow, parcel uplink.Stored, reason string) error {
	b.writing.Lock()
	defer b.writing.Unlock()
	b.mu.Lock()
	f := b.findFlowLocked(from.Exchange)
	lent := f != nil && f.lane(from.Backfill).lent.covers(one(parcel.Position))
	full := b.setAsideFullLocked()
	b.mu.Unlock()
	if !lent {
		return fmt.Errorf("set aside: parcel %d for %q is not lent", parcel.Position, from.Exchange)
	}
	if full {
		return ErrSetAsideFull
	}
	aside := AsideParcel{Time: b.now(), Reason: reason, Parcel: parcel.Parcel}
	aside.Exchange = from.Exchange
	batch := Batch{settled: []place{{from.Exchange, parcel.Position}}}
	batch.Add(aside.wrap())
	if err := b.commit(&batch); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	f.lane(from.Backfill).lent.remove(parcel.Position)
	return nil
}

func (b *Buffer) setAsideFullLocked() bool {
	f := b.findFlowLocked(setAsideExchange)
	return f != nil && f.count() > 0 && f.bytes() >= b.sizes.setAside
}

// Parcels yields the parcels that wait for an exchange, oldest first, without taking them. It may
// be used while the uplink runs, and leaves out what is committed after it starts. An error ends it.
func (b *Buffer) Parcels(exchange string) iter.Seq2[uplink.Stored, error] {
	return func(yield func(uplink.Stored, error) bool) {
		b.mu.Lock()
		f := b.findFlowLocked(exchange)
		var rest span
		if f != nil {
			rest = f.all()
		}
		b.mu.Unlock()
		for !rest.empty() {
			source, waiting, err := b.nextWaiting(f, rest)
			if err != nil {
				yield(uplink.Stored{}, err)
			}
			if len(waiting) == 0 {
				return
			}
			for position, data := range source.parcels(rest) {
				if !waiting.covers(one(position)) {
					continue
				}
				parcel, err := parseParcel(exchange, data)
				if !yield(uplink.Stored{Parcel: parcel, Position: position}, err) || err != nil {
					return
				}
			}
			rest.first = source.end
		}
	}
}

// nextWaiting gives the first block in window that has parcels which are not done, and their positions.
func (b *Buffer) nextWaiting(f *flow, window span) (source block, waiting spans, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for err == nil && !b.closed {
		gap := firstGap(window, f.done)
		if gap.empty() || source.has(gap.first) {
			return source, gaps(source.within(window), f.done), nil
		}
		source, err = b.fetchLocked(f, gap.first)
	}
	if err == nil {
		err = ErrClosed
	}
	return block{}, nil, err
}

// SetAsideParcels yields the set-aside parcels, oldest first. An error ends it.
func (b *Buffer) SetAsideParcels() iter.Seq2[AsideParcel, error] {
	return func(yield func(AsideParcel, error) bool) {
		for stored, err := range b.Parcels(setAsideExchange) {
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
	return b.settle(numbers, (*Batch).Add)
}

// DiscardSetAside deletes set-aside parcels for good. It chooses them as RetrySetAside does.
func (b *Buffer) DiscardSetAside(numbers ...uint64) (int, error) {
	count, err := b.settle(numbers, func(*Batch, *message.Parcel) {})
	if count > 0 {
		b.log.Warn("discarded set-aside messages on request", "count", count)
		b.mu.Lock()
		defer b.mu.Unlock()
		b.counters.discarded += uint64(count)
	}
	return count, err
}

func (b *Buffer) settle(numbers []uint64, keep func(*Batch, *message.Parcel)) (count int, err error) {
	b.sorting.Lock()
	defer b.sorting.Unlock()
	var chosen spans
	for _, number := range numbers {
		chosen.add(one(number))
	}
	var batch Batch
	flush := func() error {
		b.writing.Lock()
		defer b.writing.Unlock()
		err := b.commit(&batch)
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
		if len(numbers) > 0 && !chosen.remove(aside.Number) {
			continue
		}
		keep(&batch, &aside.Parcel)
		batch.settled = append(batch.settled, place{setAsideExchange, aside.Number - 1})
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
