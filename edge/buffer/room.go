package buffer

import (
	"sync"
	"sync/atomic"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/disk"
)

// Class is a kind of input that can be held up by itself.
type Class int

const (
	// ClassSamples is samples and devices' own events.
	ClassSamples Class = iota
	// ClassForwarded is messages that are passed on as they are. It has its share.
	ClassForwarded
	// ClassInvalid is messages that cannot be read. It has its share, and none of the last tenth of the room.
	ClassInvalid
	// ClassReserve is what cannot wait: events of serial scales, command results and loss reports.
	ClassReserve

	classCount
)

// progressRoom is kept from ClassReserve on a full disk, so that confirms can still be saved.
const progressRoom = 24 << 10

// HasRoom reports whether input of this class should be taken. It is an atomic load. Live values
// that can be shed count as room.
func (b *Buffer) HasRoom(class Class) bool { return b.space.room[class].Load() }

// space decides which input there is room for.
type space struct {
	*shared
	catalog *catalog
	room    [classCount]atomic.Bool

	// mu is never held while the disk is used.
	mu sync.Mutex
	spaceState
}

// spaceState has its sizes in bytes.
type spaceState struct {
	ring                  ringStatus
	used                  usage
	diskFree, reserveFile int64
	// capacity is the room for messages, which a small disk lowers.
	capacity int64
	// short is set while live values should be shed.
	short bool
	// bufferFull and diskFull say why ClassSamples has no room.
	bufferFull, diskFull bool
	// invalidShareFull and nearlyFull say why ClassInvalid has none.
	invalidShareFull, nearlyFull bool
	setAsideFull                 bool
	// reserveEnd is where the reserve runs out. It is counted from where the buffer stood on
	// becoming full, so that one large last commit cannot use it up.
	reserveEnd int64
}

// usage is the size of stored parcels. Those of a former name count toward no share.
type usage struct {
	total, backlog, live, sheddable, forwarded, invalid, setAside int64
}

func (c *catalog) usage() (u usage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.flows {
		u.total += f.bytes()
		u.backlog += f.segmentBytes
		switch {
		case f.exchange == message.ExchangeLive:
			u.live += f.bytes()
			u.sheddable += f.segmentBytes
		case c.names.isFormer(f.flowKey) || f.count() == 0:
		case f.flowKey == setAsideKey:
			u.setAside = f.bytes()
		case f.exchange == message.ExchangeInvalid:
			u.invalid = f.bytes()
		case !isOwnExchange(f.exchange):
			u.forwarded += f.bytes()
		}
	}
	return u
}

func isOwnExchange(name string) bool {
	return name == message.ExchangeEvents || name == message.ExchangeAggregates || name == message.ExchangeHealth || name == ""
}

func (s *space) state() spaceState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.spaceState
}

// noteRing follows each commit.
func (s *space) noteRing(status *ringStatus) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ring = *status
	s.updateLocked()
}

// measure looks at the disk, which others fill and empty too.
func (s *space) measure() {
	_, free := disk.Space(s.folder.dir.Name())
	reserveFile := s.folder.reserveFileSize()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.diskFree, s.reserveFile = free, reserveFile
	s.updateLocked()
}

// marginLocked is the free space to keep: enough to move a lap, and for the largest commit in sight.
func (s *space) marginLocked() int64 {
	return s.sizes.diskMargin + max(s.ring.snapshotSize, s.ring.refused)
}

// canSpare reports whether the disk has that much beyond its margin.
func (s *space) canSpare(size int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.diskFree > s.marginLocked()+size
}

func (s *space) updateLocked() {
	used, margin := s.catalog.usage(), s.marginLocked()
	kept := used.total - used.live
	s.used = used
	s.capacity = min(s.sizes.messages, used.total+max(0, s.diskFree-margin))
	// Live values still in the ring are part of the working space; they are shed once they have moved.
	wasShort := s.short
	s.short = kept+used.sheddable >= s.sizes.messages || s.diskFree < margin
	if s.short && !wasShort {
		signal(s.wakeMoving)
	}
	// The second case is input that outruns shedding.
	s.bufferFull = kept >= s.sizes.messages || used.total >= s.sizes.limit
	s.diskFull = s.diskFree+used.sheddable < margin
	percent := s.capacity / 100
	s.setAsideFull = used.setAside > 0 && used.setAside >= s.sizes.setAside*percent
	s.invalidShareFull = used.invalid > s.sizes.invalid*percent
	s.nearlyFull = kept > 90*percent

	if kept < s.sizes.messages {
		s.reserveEnd = 0
	} else if s.reserveEnd == 0 {
		s.reserveEnd = kept + s.sizes.reserve
	}
	reserveLeft := s.reserveEnd == 0 || kept < s.reserveEnd
	open := !s.bufferFull && !s.diskFull
	for class, room := range [classCount]bool{
		ClassSamples:   open,
		ClassForwarded: open && used.forwarded <= s.sizes.forwarded*percent,
		ClassInvalid:   open && !s.invalidShareFull && !s.nearlyFull,
		ClassReserve:   reserveLeft && s.diskFree+s.reserveFile+s.ring.room > progressRoom,
	} {
		had := s.room[class].Swap(room)
		if had != room {
			s.notify()
		}
	}
}

// restoreReserveFile puts the reserve file in place when the disk can spare it.
func (s *space) restoreReserveFile() error {
	if s.state().reserveFile == s.sizes.reserveFile || !s.canSpare(s.sizes.reserveFile) {
		return nil
	}
	defer s.measure()
	return s.folder.claimReserveFile(s.sizes.reserveFile)
}
