// Package buffer keeps the gateway's state and outgoing messages on disk, in Badger, until RabbitMQ
// has confirmed them. What Commit has returned for survives a crash and a power cut.
//
// Each commit is one value in the current journal, a small database. Journals are replaced every few
// megabytes; what an old one still holds unconfirmed moves to the backlog, a row of immutable
// databases for each flow. Disk space comes back by removing whole databases. docs/buffer.md gives
// the format.
package buffer

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/uplink"
	"github.com/weighbridge-io/weighbridge/bridge/util/logonce"
	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/badgerlog"
)

// Errors of Open and of a closed Buffer.
var (
	ErrLocked      = errors.New("another weighbridge process is using it")
	ErrNewerFormat = errors.New("it was written by a newer weighbridge")
	ErrClosed      = errors.New("the buffer is closed")
)

// Options are what Open needs.
type Options struct {
	// Dir is the buffer's own folder. It is created if need be.
	Dir    string
	Config Config
	// Log may be nil.
	Log *slog.Logger
	// UnsafeNoSync breaks the promise of Commit. It is for tests, to show that they would notice.
	UnsafeNoSync bool
}

// Recovered is the state as of the last commit.
type Recovered struct {
	State map[string][]byte
	// StateDamaged means that commits are missing, so that any value may be stale, missing, or
	// lack appended chunks. It stays set at each start until a snapshot is committed.
	StateDamaged bool
}

// Buffer is safe for concurrent use. Its locks are taken in the order they are declared.
type Buffer struct {
	folder   *folder
	sizes    sizes
	packer   packer
	log      *slog.Logger
	failures *logonce.Log
	sync     func(*os.File) error
	now      func() time.Time

	changed, wakeTending, wakeMoving chan struct{}
	room                             [classCount]atomic.Bool
	wantsSnapshot                    atomic.Bool

	// lastSeen is when each logged problem last stood. It belongs to tend.
	lastSeen map[string]time.Time

	// moving is held to create or remove segments, and to remove journals.
	moving sync.Mutex
	// unfinished is a segment that failed, and that the disk was too full to close.
	unfinished *segmentWriter

	// sorting is held to retry or discard set-aside parcels.
	sorting sync.Mutex

	// writing is held throughout a commit.
	writing    sync.Mutex
	frame      frameBuilder
	nextCommit uint64

	// creating is held to create a journal, so that they are used in the order made.
	creating    sync.Mutex
	nextJournal uint64

	shelf shelf

	// mu guards the rest, and is never held while the disk is used.
	mu    sync.Mutex
	flows []*flow
	// journals are in order. The last is active, unless none has been started since Open.
	journals      []*journal
	active, spare *journal
	// base holds the newest snapshot, and snapshotSize is that commit's length.
	base         *journal
	snapshotSize int64
	lastInput    time.Time
	// unsavedSince is when the first change was made that no commit holds yet, or zero.
	unsavedSince time.Time
	freshBytes   int
	ledger       lossLedger
	space        space
	counters     counters
	faults       map[task]error
	damaged      []damagedFolder
	onChange     func()
	notify       bool
	closed       bool
}

var _ uplink.Store = (*Buffer)(nil)

// Open locks the folder and recovers what it holds. It needs no free disk space, and damage is not
// an error: it shows in Recovered, Losses and Stats.
func Open(options Options) (*Buffer, Recovered, error) {
	b, recovered, err := open(options, time.Now)
	if err != nil {
		return nil, Recovered{}, fmt.Errorf("open the buffer in %s: %w", options.Dir, err)
	}
	return b, recovered, nil
}

func open(options Options, now func() time.Time) (*Buffer, Recovered, error) {
	if err := options.Config.Validate(); err != nil {
		return nil, Recovered{}, err
	}
	packer, err := newPacker()
	if err != nil {
		return nil, Recovered{}, err
	}
	folder, err := openFolder(options.Dir)
	if err != nil {
		return nil, Recovered{}, err
	}
	diskSize, diskFree := folder.disk()
	log := cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	b := &Buffer{
		folder: folder, sizes: options.Config.sizes(diskSize), packer: packer, log: log, failures: logonce.New(log), now: now,
		changed: make(chan struct{}, 1), wakeTending: make(chan struct{}, 1), wakeMoving: make(chan struct{}, 1),
		frame: frameBuilder{packer: packer}, space: space{diskFree: diskFree}, faults: map[task]error{},
		lastSeen: map[string]time.Time{},
	}
	if !options.UnsafeNoSync {
		b.sync = badgerlog.SyncData
	}
	recovered, err := b.recover()
	if err != nil {
		return nil, Recovered{}, errors.Join(err, b.closeFiles())
	}
	b.wantsSnapshot.Store(true)
	b.updateRoomLocked()
	signal(b.changed)
	return b, recovered, nil
}

// Close saves confirm progress, so that a clean restart resends nothing. Call it after Run has
// returned. Whatever it returns, nothing committed is lost.
func (b *Buffer) Close() error {
	b.moving.Lock()
	defer b.moving.Unlock()
	saveErr := b.saveProgress()
	if errors.Is(saveErr, ErrClosed) {
		return nil
	}
	sweepErr := b.sweep()

	b.writing.Lock()
	defer b.writing.Unlock()
	b.creating.Lock()
	defer b.creating.Unlock()
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()
	return errors.Join(saveErr, sweepErr, b.closeFiles())
}

func (b *Buffer) closeFiles() error {
	failures := []error{b.dropUnfinished()}
	if b.spare != nil {
		failures = append(failures, b.spare.close(), b.folder.remove(b.spare.name))
	}
	for _, j := range b.journals {
		// Closing only adds an index that recovery does not need, so a full disk is no failure.
		if err := j.close(); !badgerlog.IsFull(err) {
			failures = append(failures, err)
		}
	}
	return errors.Join(append(failures, b.folder.close())...)
}

// WantsSnapshot reports that the next batch should hold all state, even if it holds nothing else.
// Only then can older journals go. It is an atomic load.
func (b *Buffer) WantsSnapshot() bool { return b.wantsSnapshot.Load() }

// OnChange sets what Run calls, holding no lock, when HasRoom has changed, a loss was recorded, or
// WantsSnapshot became true. It must not block.
func (b *Buffer) OnChange(call func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.onChange = call
}

func (b *Buffer) notifyLocked() {
	b.notify = true
	signal(b.wakeTending)
}

func signal(channel chan struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

// findFlowLocked returns nil for an exchange that never had a parcel.
func (b *Buffer) findFlowLocked(exchange string) *flow {
	if i := slices.IndexFunc(b.flows, func(f *flow) bool { return f.exchange == exchange }); i >= 0 {
		return b.flows[i]
	}
	return nil
}

func (b *Buffer) flowLocked(exchange string) *flow {
	f := b.findFlowLocked(exchange)
	if f == nil {
		f = &flow{exchange: exchange}
		b.flows = append(b.flows, f)
	}
	return f
}

// finishLocked takes positions out of their flow for good.
func (b *Buffer) finishLocked(f *flow, parts ...span) {
	f.done.add(parts...)
	f.unsaved = true
	b.markUnsavedLocked()
}

func (b *Buffer) markUnsavedLocked() {
	if b.unsavedSince.IsZero() {
		b.unsavedSince = b.now()
	}
}
