package buffer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/bridge/uplink"
	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/ring"
)

func TestSecondAgentIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, small())
	if _, _, err := Open(r.options); !errors.Is(err, ErrLocked) || !strings.Contains(err.Error(), r.options.Dir) {
		t.Fatalf("got %v", err)
	}
	r.restart()
}

func TestConfigNamesTheBadKey(t *testing.T) {
	for text, want := range map[string]string{
		"max_size: 100kB":        "max_size: must be at least 1MiB",
		"forwarded_percent: 101": "forwarded_percent: must be",
		"invalid_percent: -1":    "invalid_percent: must be",
		"set_aside_percent: 500": "set_aside_percent: must be",
	} {
		if err := settings.Parse("test.yaml", []byte(text), &Config{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestReusedBatchDoesNotAllocate(t *testing.T) {
	var batch Batch
	parcel := (&rig{noise: 100}).parcel(live, 0)
	if allocations := testing.AllocsPerRun(20, func() {
		batch.Reset()
		for range 100 {
			batch.Put("key", parcel.Body)
			batch.Append("log", parcel.Body)
			batch.Add(parcel)
		}
	}); allocations > 0 {
		t.Fatalf("%v allocations", allocations)
	}
}

func TestSnapshotVoidsEarlierState(t *testing.T) {
	t.Parallel()
	r := newRig(t, small())
	r.commit(r.put(&Batch{}, "old", "1"))
	clear(r.state)
	batch := r.put(&Batch{}, "new", "2")
	batch.MarkSnapshot()
	r.commit(batch)
	r.crash()
	r.mustBeWhole()
}

func TestFailedCommitIsNotLent(t *testing.T) {
	t.Parallel()
	r := newRig(t, small())
	var failure error = syscall.EIO
	r.committer.ring.Sync = func(*os.File) error { return failure }
	batch := r.withSnapshot(r.batch(3, events))
	for range 3 {
		if err := r.Commit(batch); err == nil || len(r.Waiting()) > 0 {
			t.Fatalf("got %v, and %v waiting", err, r.Waiting())
		}
		r.pass(time.Second)
	}
	r.mustHaveProblems("buffer_failing")
	failure = nil
	check(t, r.Commit(batch))
	r.mustHaveProblems()
	r.crash()
	r.mustDrainWhole(events)
}

func TestLiveValuesTurnIntoBackfill(t *testing.T) {
	t.Parallel()
	r := newRig(t, small())
	r.commit(r.batch(2, live))
	<-r.Changed()
	r.pass(freshFor)
	if len(r.Changed()) == 0 {
		t.Fatal("the uplink was not told of the backfill")
	}
	r.commit(r.batch(1, live))
	current, old := r.take(uplink.Flow{Exchange: live}, 9), r.take(uplink.Flow{Exchange: live, Backfill: true}, 9)
	if !slices.Equal(current, []uint64{2}) || !slices.Equal(old, []uint64{0, 1}) {
		t.Fatalf("current %v, backfill %v", current, old)
	}
}

func TestConfirmsAreSavedWithoutInputAndThenNothingIsWritten(t *testing.T) {
	t.Parallel()
	r := newRig(t, small())
	r.feed(3, 5, events)
	r.drain(events)
	r.pass(saveAfter)
	commits := r.Stats().Commits
	r.settle()
	if more := r.Stats().Commits - commits; more > 0 {
		t.Fatalf("%d commits while idle", more)
	}
	r.crash()
	if waiting := r.Waiting(); len(waiting) > 0 {
		t.Fatalf("%v would be sent again", waiting)
	}
}

func TestDrainGivesTheDiskBackWhileAnotherFlowIsStuck(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{Config: Config{MaxSize: 4 << 20}})
	r.noise = 800
	r.commit(r.batch(1, events))
	r.feed(20, 100, forwarded)
	r.restart()
	full, stats := r.diskUse(), r.Stats()
	if stats.Count != 2001 || stats.Flows[1].Oldest.IsZero() || stats.Bytes < full*9/10 || stats.Bytes > full*11/10 {
		t.Fatalf("with %d bytes on disk: %+v", full, stats)
	}
	r.mustDrainWhole(forwarded)
	r.settle()
	if left := r.diskUse(); left > 3*r.sizes.lap+r.sizes.reserveFile {
		t.Fatalf("%d of %d bytes are left: %v", left, full, r.glob("*"))
	}
	r.mustDrainWhole(events)
}

func TestTrickleDoesNotMakeASegmentForEachLap(t *testing.T) {
	t.Parallel()
	r := newRig(t, small())
	for i := range 10 {
		r.commit(r.put(r.batch(2, events), "bulk", string((&rig{noise: 70 << 10}).parcel("", uint64(i)).Body)))
		r.restart()
		r.settle()
	}
	if segments := r.glob(segmentPrefix + "*"); len(segments) != 1 {
		t.Fatalf("segments: %v", segments)
	}
	r.mustDrainWhole(events)
}

func TestParcelAndStateLargerThanALap(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{Config: Config{MaxSize: 8 << 20}})
	r.noise = 1 << 20
	r.commit(r.put(r.batch(2, forwarded), "bulk", string(r.parcel("", 0).Body)))
	r.crash()
	r.settle()
	r.crash()
	r.mustBeWhole()
	from := uplink.Flow{Exchange: forwarded}
	if got := r.take(from, 256); len(got) != 1 {
		t.Fatalf("%d large parcels were loaded at once", len(got))
	}
	r.Release(from)
	r.mustDrainWhole(forwarded)

	clear(r.state)
	for range 3 {
		r.restart()
		r.settle()
	}
	if size := r.committer.ring.Footprint(); size != 2*r.sizes.lap {
		t.Fatalf("the ring still takes %d bytes", size)
	}
}

func TestLargeSnapshotIsNotCopiedAndSurvivesAFailedTry(t *testing.T) {
	r, batch := newRig(t, Options{UnsafeNoSync: true}), &Batch{snapshot: true}
	r.noise = 2000
	for i := range uint64(2000) {
		r.put(batch, fmt.Sprint("device", i), string(r.parcel("", i).Body))
	}
	r.commit(r.batch(100, events)) // The encoder takes its memory.
	var before, after runtime.MemStats
	working := r.committer.ring.Sync
	r.committer.ring.Sync = func(*os.File) error { return syscall.EIO }
	runtime.ReadMemStats(&before)
	err := r.Commit(batch)
	runtime.ReadMemStats(&after)
	if taken := after.TotalAlloc - before.TotalAlloc; err == nil || taken > uint64(batch.Size()/4) {
		t.Fatalf("%d bytes were allocated for a snapshot of %d: %v", taken, batch.Size(), err)
	}
	r.committer.ring.Sync = working
	check(t, r.Commit(batch))
	r.crash()
	r.mustBeWhole()
}

func TestABatchThatIsPackedAsItGrowsAndThenReusedLosesNothing(t *testing.T) {
	t.Parallel()
	r, batch := newRig(t, Options{}), new(Batch)
	r.noise = 8 << 10
	random := rand.New(rand.NewPCG(1, 1))
	for range 6 {
		for range random.IntN(100) {
			exchange := []string{events, forwarded}[random.IntN(2)]
			batch.Add(r.parcel(exchange, r.made[exchange]))
			if r.made[exchange]++; random.IntN(20) == 0 {
				r.Pack(batch)
			}
		}
		r.commit(batch)
		batch.Reset()
	}
	for _, exchange := range []string{events, forwarded} {
		r.take(uplink.Flow{Exchange: exchange}, math.MaxInt32)
	}
	r.crash()
	r.mustBeWhole()
	r.mustDrainWhole(events, forwarded)
}

// A crash may leave the new segment beside the lap and the tail that it was made from.
func TestCrashHalfwayThroughAMoveRepeatsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, small())
	r.feed(1, 5, events)
	r.restart()
	r.settle()
	r.feed(1, 5, events)
	r.restart()
	before := t.TempDir()
	check(t, os.CopyFS(before, os.DirFS(r.options.Dir)))
	r.settle()
	check(t, r.Close())
	for _, pattern := range []string{ring.Names[0], ring.Names[1], segmentPrefix + "*"} {
		old, err := filepath.Glob(filepath.Join(before, pattern))
		check(t, err)
		check(t, os.Rename(old[0], filepath.Join(r.options.Dir, filepath.Base(old[0]))))
	}
	check(t, os.Mkdir(filepath.Join(r.options.Dir, temporaryPrefix+"half-written"), 0o700))
	r.open()
	r.mustBeWhole()
	if len(r.glob(segmentPrefix+"*")) != 1 || len(r.glob(temporaryPrefix+"*")) > 0 {
		t.Fatalf("the folder holds %v", r.glob("*"))
	}
	r.mustDrainWhole(events)
}

func TestCommitsTakesAndBackgroundWorkTogether(t *testing.T) {
	t.Parallel()
	const commits, each = 100, 20
	r := newRig(t, Options{Config: Config{MaxSize: 1 << 20}})
	r.sizes.limit, r.sizes.messages = 1<<30, 1<<30
	r.now = time.Now
	changes := make(chan struct{}, 1)
	r.OnChange(func() { r.Stats(); signal(changes) })
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	var group sync.WaitGroup
	defer group.Wait()
	defer cancel()
	group.Go(func() { _ = r.Run(ctx) })
	group.Go(func() {
		for range commits {
			if err := r.Commit(r.withSnapshot(r.batch(each, events, forwarded))); err != nil {
				t.Error(err)
			}
		}
		for ctx.Err() == nil {
			if err := r.Commit(r.withSnapshot(&Batch{})); err != nil {
				t.Error(err)
			}
			select {
			case <-changes:
			case <-ctx.Done():
			}
		}
	})

	got := map[string][]uint64{}
	for ctx.Err() == nil && (len(got[events])+len(got[forwarded]) < 2*commits*each || len(r.glob(segmentPrefix+"*")) > 0) {
		got[events] = append(got[events], r.drain(events)...)
		if len(got[events]) > commits*each/2 { // This flow was held up, and is read while it is being moved.
			got[forwarded] = append(got[forwarded], r.drain(forwarded)...)
		}
		select {
		case <-r.Changed():
		case <-time.After(50 * time.Millisecond):
		}
	}
	if want := sequence(0, commits*each); ctx.Err() != nil || !slices.Equal(got[events], want) || !slices.Equal(got[forwarded], want) {
		t.Fatalf("got %d and %d parcels; %v; the folder holds %v", len(got[events]), len(got[forwarded]), ctx.Err(), r.glob("*"))
	}
	r.mustHaveProblems()
}

func TestBacklogIsBuiltOnTheDiskWithoutSharedMemory(t *testing.T) {
	t.Parallel()
	r := newRig(t, small())
	r.folder.memoryDir = filepath.Join(t.TempDir(), "missing")
	r.mustKeepABacklog()
}

func (r *rig) mustKeepABacklog() {
	r.t.Helper()
	r.feed(10, 100, events)
	r.settle()
	r.mustHaveProblems()
	if len(r.glob(segmentPrefix+"*")) == 0 || len(r.glob(temporaryPrefix+"*")) > 0 {
		r.t.Fatalf("the folder holds %v", r.glob("*"))
	}
	r.crash()
	r.mustBeWhole()
	r.mustDrainWhole(events)
}
