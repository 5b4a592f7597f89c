package buffer

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

const (
	// maxLosses is how many losses wait singly. Further ones are added to the last of their kind.
	maxLosses = 16
	// maxSeriesRanges keeps a report within about half a megabyte. Beyond it only the count grows.
	maxSeriesRanges = 8192
)

// Loss is data that the buffer has lost, and that no committed message tells of yet.
type Loss struct {
	message.DataDropped
	id uint64
}

// Losses lists what is to be reported. A loss stays listed, across crashes, until a batch that
// Reported it is committed. It allocates nothing if there are none.
func (b *Buffer) Losses() []Loss { return b.catalog.losses() }

func (c *catalog) losses() []Loss {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.ledger.list)
}

type lossLedger struct {
	list    []Loss
	lastID  uint64
	unsaved bool
	// damageSeen keeps missing commits from being reported again at each start.
	damageSeen uint64
	counts     lossCounts
}

// lossCounts are of messages, since Open.
type lossCounts struct {
	shed, damaged, discarded uint64
	lastShed, lastDamage     time.Time
}

func (l *lossLedger) without(ids []uint64) []Loss {
	return slices.DeleteFunc(slices.Clone(l.list), func(loss Loss) bool { return slices.Contains(ids, loss.id) })
}

// add may merge with a loss whose report is being committed. That part is then reported twice,
// which is better than never.
func (l *lossLedger) add(loss message.DataDropped) {
	for i := len(l.list) - 1; i >= maxLosses; i-- {
		if like := l.list[i]; like.Reason == loss.Reason && like.Exchange == loss.Exchange && like.Detail == loss.Detail {
			loss.Count += like.Count
			loss.Series = joinRanges(slices.Concat(like.Series, loss.Series))
			l.list = slices.Delete(l.list, i, i+1)
			break
		}
	}
	l.lastID++
	l.list = append(l.list, Loss{loss, l.lastID})
}

func joinRanges(ranges []message.SeriesRange) []message.SeriesRange {
	slices.SortFunc(ranges, func(a, b message.SeriesRange) int {
		return cmp.Or(strings.Compare(a.SeriesID, b.SeriesID), cmp.Compare(a.First, b.First))
	})
	joined := ranges[:0]
	for _, next := range ranges {
		if last := len(joined) - 1; last >= 0 && joined[last].SeriesID == next.SeriesID && joined[last].Last+1 >= next.First {
			joined[last].Last = max(joined[last].Last, next.Last)
		} else if len(joined) < maxSeriesRanges {
			joined = append(joined, next)
		}
	}
	return joined
}

func (c *catalog) loseLocked(loss message.DataDropped) {
	c.ledger.add(loss)
	c.ledger.unsaved = true
	c.markUnsavedLocked()
	c.notify()
	counts := &c.ledger.counts
	if loss.Reason == message.DropShed {
		counts.shed += loss.Count
		counts.lastShed = c.now()
		return
	}
	counts.damaged += loss.Count
	counts.lastDamage = c.now()
	c.log.Error("the buffer is damaged", "detail", loss.Detail, "exchange", loss.Exchange, "count", loss.Count)
}

func damageOf(exchange string, count uint64) message.DataDropped {
	loss := message.DataDropped{
		Reason: message.DropDamaged, Exchange: exchange, Count: count,
		Detail: "stored messages could not be read; some of them may have been delivered before",
	}
	if exchange == setAsideKey.exchange {
		loss.Exchange, loss.Detail = "", "messages that were set aside could not be read"
	}
	return loss
}

// writeOff records that parts of a flow cannot be read, unless they are done.
func (c *catalog) writeOff(f *flow, parts ...span) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writeOffLocked(f, parts...)
}

func (c *catalog) writeOffLocked(f *flow, parts ...span) {
	var lost spans
	for _, part := range parts {
		lost.add(gaps(part, f.done)...)
	}
	if len(lost) > 0 {
		c.finishLocked(f, lost...)
		c.loseLocked(damageOf(f.exchange, lost.count()))
	}
}

// forgetDamage ends the problem that recent damage raises.
func (c *catalog) forgetDamage() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ledger.counts.lastDamage = time.Time{}
}

func (c *catalog) countDiscarded(count int, what string) {
	c.log.Warn("discarded "+what+" on request", "count", count)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ledger.counts.discarded += uint64(count)
}
