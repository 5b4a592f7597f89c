package buffer

import (
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/ring"
)

// freshFor is how long a live value counts as current, and any parcel is kept in memory.
const freshFor = 2 * time.Second

// flowKey names a flow. Each renaming of the gateway starts a new generation of flows.
type flowKey struct {
	exchange   string
	generation int
}

// A Batch does not know the numbers of these generations.
const (
	currentGeneration = -1
	formerGeneration  = -2
)

// setAsideKey names the one flow of set-aside parcels. No config can name such an exchange.
var setAsideKey = flowKey{exchange: "\x00set-aside"}

// String is the stored form.
func (k flowKey) String() string {
	if k.generation == 0 {
		return k.exchange
	}
	return k.exchange + "\x00" + strconv.Itoa(k.generation)
}

func (k *flowKey) code(c *compact.Codec) {
	text := k.String()
	compact.Text(c, &text)
	if !c.Reading() {
		return
	}
	*k = flowKey{exchange: text}
	exchange, number, _ := strings.Cut(text, "\x00")
	if generation, err := strconv.ParseUint(number, 10, 30); err == nil {
		*k = flowKey{exchange, int(generation)}
	}
}

// flow is the parcels for one exchange, numbered from 0 in the order committed. Each position below
// next is done, or lies in a segment or in a ring block. catalog.mu guards all but its key.
type flow struct {
	flowKey
	next uint64
	// done is what was confirmed, set aside, shed or lost. saved is as much of it as the ring knows.
	done, saved spans
	unsaved     bool

	// ordinary lends current live values, and all parcels of other flows.
	ordinary, backfill lane
	shedding           spans

	// arrivals are the commits that may still be fresh, oldest first.
	arrivals []arrival

	segments                 []*segment
	blocks                   []*ringBlock
	segmentBytes, blockBytes int64

	added, confirmed uint64
}

type arrival struct {
	first uint64
	time  time.Time
}

// lane is one borrower's view of a flow.
type lane struct {
	lent spans
	// reading is the block last lent from.
	reading block
}

// ringBlock says where a block lies in the ring. One from a journal of format 1 lies in memory.
type ringBlock struct {
	// block has raw bytes only while they are fresh, and packed ones only if commit is nil.
	block
	commit *ring.Commit
	data   extent
}

// lap is 0 for a block of format 1.
func (b *ringBlock) lap() uint32 {
	if b.commit == nil {
		return 0
	}
	return b.commit.Lap()
}

func (f *flow) all() span { return span{0, f.next} }

func (f *flow) count() uint64 { return f.next - f.done.count() }

func (f *flow) bytes() int64 { return f.segmentBytes + f.blockBytes }

func (f *flow) lane(backfill bool) *lane {
	if backfill {
		return &f.backfill
	}
	return &f.ordinary
}

// window is the positions that a lane may lend.
func (f *flow) window(backfill bool, now time.Time) span {
	current := uint64(0)
	if f.exchange == message.ExchangeLive {
		current = f.firstFresh(now)
	}
	if backfill {
		return span{0, current}
	}
	return span{current, f.next}
}

// firstFresh forgets the arrivals that have aged, and gives the position from which parcels are fresh.
func (f *flow) firstFresh(now time.Time) uint64 {
	for len(f.arrivals) > 0 && now.Sub(f.arrivals[0].time) >= freshFor {
		f.arrivals = f.arrivals[1:]
	}
	if len(f.arrivals) == 0 {
		return f.next
	}
	return f.arrivals[0].first
}

// free is the first run of positions that a lane can lend now. It may be empty.
func (f *flow) free(backfill bool, now time.Time) span {
	return firstGap(f.window(backfill, now), f.done, f.ordinary.lent, f.backfill.lent, f.shedding)
}

// segmentAfter and blockAfter find the first of their kind that ends after position.
func (f *flow) segmentAfter(position uint64) int {
	return sort.Search(len(f.segments), func(i int) bool { return f.segments[i].end > position })
}

func (f *flow) blockAfter(position uint64) int {
	return sort.Search(len(f.blocks), func(i int) bool { return f.blocks[i].end > position })
}

// locate finds what holds a position: a segment, a ring block, or nothing.
func (f *flow) locate(position uint64) (*segment, *ringBlock) {
	if i := f.segmentAfter(position); i < len(f.segments) && f.segments[i].has(position) {
		return f.segments[i], nil
	}
	if i := f.blockAfter(position); i < len(f.blocks) && f.blocks[i].has(position) {
		return nil, f.blocks[i]
	}
	return nil, nil
}

// liesBefore reports whether any of its parcels lies in an earlier lap than this one.
func (f *flow) liesBefore(lap uint32) bool { return len(f.blocks) > 0 && f.blocks[0].lap() < lap }

// missing is the positions that are neither done nor stored.
func (f *flow) missing() spans {
	var stored spans
	for _, s := range f.segments {
		stored.add(s.span)
	}
	for _, b := range f.blocks {
		stored.add(b.span)
	}
	return gaps(f.all(), f.done, stored)
}

// oldest is roughly when the first parcel that is not done was stored, or zero.
func (f *flow) oldest() time.Time {
	if gap := firstGap(f.all(), f.done); !gap.empty() {
		switch s, b := f.locate(gap.first); {
		case s != nil:
			return time.Unix(s.unix, 0).UTC()
		case b != nil:
			return time.Unix(b.unix, 0).UTC()
		}
	}
	return time.Time{}
}

func (f *flow) addBlock(b *ringBlock) {
	f.blocks = append(f.blocks, b)
	f.blockBytes += int64(b.data.size)
}

// dropBlocks forgets the ring blocks that are no longer needed, and returns the memory freed.
func (f *flow) dropBlocks(needless func(span) bool) (freed int) {
	f.blocks = slices.DeleteFunc(f.blocks, func(b *ringBlock) bool {
		if !needless(b.span) {
			return false
		}
		f.blockBytes -= int64(b.data.size)
		freed += len(b.raw)
		return true
	})
	return freed
}

// addSegment lists a segment, and returns those that it replaces.
func (f *flow) addSegment(s *segment) []*segment {
	from := f.segmentAfter(s.first)
	to := from
	for ; to < len(f.segments) && f.segments[to].first < s.end; to++ {
		f.segmentBytes -= f.segments[to].size
	}
	replaced := slices.Clone(f.segments[from:to])
	f.segments = slices.Replace(f.segments, from, to, s)
	f.segmentBytes += s.size
	return replaced
}

// dropSegments forgets and returns the segments that lie wholly within done.
func (f *flow) dropSegments(done spans) (dropped []*segment) {
	f.segments = slices.DeleteFunc(f.segments, func(s *segment) bool {
		if !done.covers(s.span) {
			return false
		}
		f.segmentBytes -= s.size
		dropped = append(dropped, s)
		return true
	})
	return dropped
}

// coolDown frees the memory of blocks that are no longer fresh, and returns what the others take.
func (f *flow) coolDown(now time.Time) (kept int) {
	fresh := f.firstFresh(now)
	for _, b := range f.blocks {
		if b.end <= fresh {
			b.raw = nil
		}
		kept += len(b.raw)
	}
	for _, l := range []*lane{&f.ordinary, &f.backfill} {
		if f.done.covers(l.reading.span) {
			l.reading = block{}
		}
	}
	return kept
}
