// Package buffer keeps the gateway's state and outgoing messages on disk until RabbitMQ has confirmed
// them. What Commit has returned for survives a crash and a power cut.
//
// Each commit goes to a small ring that is written over in place. What is still unconfirmed when the
// ring comes round moves to the backlog, a row of immutable Badger databases for each flow. Disk space
// comes back by removing whole databases. docs/buffer.md gives the format.
package buffer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/uplink"
	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/disk"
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

// Buffer is safe for concurrent use. Each part has its own lock, and uses only the parts listed after it.
type Buffer struct {
	*shared
	// settling is held to retry or discard parcels.
	settling sync.Mutex

	mover     *mover
	committer *committer
	backlog   *backlog
	space     *space
	catalog   *catalog
}

var _ uplink.Store = (*Buffer)(nil)

// shared is what all parts of a Buffer use. Its fields do not change.
type shared struct {
	folder *folder
	sizes  sizes
	packer packer
	log    *slog.Logger
	now    func() time.Time
	health *health

	wakeTending, wakeMoving chan struct{}
	onChange                atomic.Pointer[func()]
	changePending           atomic.Bool
}

// notify has Run call the function given to OnChange.
func (s *shared) notify() {
	s.changePending.Store(true)
	signal(s.wakeTending)
}

func signal(channel chan struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

// Open locks the folder and recovers what it holds. It needs no free disk space, and damage is not
// an error: it shows in Recovered, Losses and Stats. A folder of format 1 stays so until the first commit.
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
	log := cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	folder, err := openFolder(options.Dir, log)
	if err != nil {
		return nil, Recovered{}, err
	}
	diskSize, _ := disk.Space(options.Dir)
	s := &shared{
		folder: folder, sizes: options.Config.sizes(diskSize), packer: packer, log: log, now: now, health: newHealth(log),
		wakeTending: make(chan struct{}, 1), wakeMoving: make(chan struct{}, 1),
	}
	b := &Buffer{shared: s, catalog: &catalog{shared: s, changed: make(chan struct{}, 1)}}
	b.space = &space{shared: s, catalog: b.catalog}
	b.backlog = &backlog{shared: s, catalog: b.catalog}
	b.committer = &committer{shared: s, catalog: b.catalog, space: b.space, payload: payload{packer: packer}}
	b.mover = &mover{shared: s, catalog: b.catalog, space: b.space, backlog: b.backlog, committer: b.committer}

	syncFile := disk.SyncData
	if options.UnsafeNoSync {
		syncFile = func(*os.File) error { return nil }
	}
	recovered, err := recoverFolder(b, syncFile)
	if err != nil {
		return nil, Recovered{}, errors.Join(err, folder.close())
	}
	b.space.measure()
	signal(b.catalog.changed)
	return b, recovered, nil
}

// Close saves confirm progress, so that a clean restart resends nothing. Call it after Run has
// returned. Whatever it returns, nothing committed is lost.
func (b *Buffer) Close() error {
	b.mover.mu.Lock()
	defer b.mover.mu.Unlock()
	saveErr := b.committer.saveProgress()
	if errors.Is(saveErr, ErrClosed) {
		return nil
	}
	sweepErr := b.mover.sweepLocked()
	b.catalog.close()
	return errors.Join(saveErr, sweepErr, b.committer.close(), b.folder.close())
}

// OnChange sets what Run calls, holding no lock, when HasRoom has changed, a loss was recorded, or
// WantsSnapshot became true. It must not block.
func (b *Buffer) OnChange(call func()) { b.onChange.Store(&call) }

const (
	tick = time.Second
	// saveAfter is how long confirms wait for a commit to ride on. It lets them wait for input that
	// comes once a second.
	saveAfter = 1200 * time.Millisecond
)

// Run does the background work until ctx ends: saving confirm progress, moving parcels to the
// backlog, shedding, and giving disk space back. A failure is logged, shown in Stats and tried
// again, so Run returns nil. An idle buffer writes nothing.
func (b *Buffer) Run(ctx context.Context) error {
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() {
		for ctx.Err() == nil {
			b.mover.run(ctx)
			select {
			case <-ctx.Done():
			case <-b.wakeMoving:
			}
		}
	})
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for ctx.Err() == nil {
		b.tend()
		select {
		case <-ctx.Done():
		case <-b.wakeTending:
		case <-ticker.C:
			signal(b.wakeMoving)
		}
	}
	return nil
}

// tend does the short jobs, which must not wait for the mover.
func (b *Buffer) tend() {
	b.space.measure()
	if b.folder.forgetDeleted() {
		b.catalog.forgetDamage()
	}
	b.health.logProblems(b.Stats().Problems, b.now())
	unsavedFor := b.catalog.age()
	call, pending := b.onChange.Load(), b.changePending.Swap(false)
	if call != nil && pending {
		(*call)()
	}
	if unsavedFor >= saveAfter {
		_ = b.committer.saveProgress() // A commit reports its own failure.
	}
}
