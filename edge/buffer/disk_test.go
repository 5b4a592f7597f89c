package buffer

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/firmware-sim/faults"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func onDisk(t testing.TB, size int64, options Options) (*rig, *faults.Disk) {
	disk := servertest.Disk(t, size)
	options.Dir = filepath.Join(disk.Dir(), "data", "buffer")
	return newRig(t, options), disk
}

// cutPower closes the old buffer's files only afterwards, when they are no longer those of the disk.
func (r *rig) cutPower(disk *faults.Disk) {
	r.t.Helper()
	check(r.t, disk.PowerCut())
	check(r.t, errors.Join(r.committer.close(), r.folder.close()))
	r.open()
}

func TestSystem_PowerCutLosesNothingCommitted(t *testing.T) {
	r, disk := onDisk(t, 32<<20, Options{Config: Config{MaxSize: 4 << 20}})
	for round, commits := range []int{1, 25, 12} {
		r.feed(commits, 50, events, forwarded)
		r.commit(r.put(r.batch(1, events), "round", fmt.Sprint(round)))
		r.cutPower(disk)
		r.mustBeWhole()
	}
	if len(r.glob(segmentPrefix+"*")) == 0 {
		t.Fatal("no segment was put to the test")
	}
	r.mustDrainWhole(events, forwarded)
	r.mustHaveProblems()
}

func TestSystem_PowerCutLosesCommitsThatWereNotSynced(t *testing.T) {
	r, disk := onDisk(t, 32<<20, Options{UnsafeNoSync: true})
	r.feed(5, 20, events)
	r.cutPower(disk)
	if got := len(r.drain(events)); got == 100 {
		t.Fatal("nothing was lost, so the power cut proves nothing")
	}
}

func TestSystem_DiskFilledByOthers(t *testing.T) {
	r, disk := onDisk(t, 32<<20, Options{})
	r.feed(5, 20, events)
	check(t, disk.Fill(0))
	r.pass(time.Second)
	r.mustHaveRoomFor(ClassReserve)
	r.mustHaveProblems("disk_full")
	r.feed(20, 1, events)

	// A restart must work, even though others take what closing gave back.
	check(t, r.Close())
	check(t, disk.Fill(0))
	r.open()
	r.mustBeWhole()
	r.mustHaveRoomFor(ClassReserve)
	r.feed(1, 1, events)
	check(t, disk.Fill(0))
	r.fillUntilStalled(ClassReserve, 40, events)

	batch := r.withSnapshot(r.batch(5000, events))
	if r.Commit(batch) == nil {
		t.Fatal("a megabyte fitted on a full disk")
	}
	r.pass(time.Minute)
	check(t, disk.Free())
	check(t, r.Commit(batch))
	r.settle()
	r.mustHaveRoomFor(ClassSamples, ClassForwarded, ClassInvalid, ClassReserve)
	r.mustHaveProblems()
	r.restart()
	r.mustBeWhole()
	r.mustDrainWhole(events)
}

func TestSystem_FullDiskCarriesEventsForEverWhileTheUplinkWorks(t *testing.T) {
	r, disk := onDisk(t, 16<<20, small())
	r.feed(1, 1, events)
	for range 4 * r.sizes.lap / 4096 {
		r.drain(events)
		if r.committer.ring.Used() <= 4096 {
			check(t, disk.Fill(0))
		}
		r.feed(1, 1, events)
	}
	if lap := r.committer.ring.Lap(); lap < 4 || !r.HasRoom(ClassReserve) {
		t.Fatalf("in lap %d: %+v", lap, r.Stats())
	}
}

func TestSystem_UsedUpRingIsFreedByConfirmsAlone(t *testing.T) {
	r, disk := onDisk(t, 16<<20, small())
	r.feed(1, 1, events)
	check(t, os.Remove(filepath.Join(r.options.Dir, reserveFileName)))
	check(t, disk.Fill(0))
	var stuck *Batch
	for commits := 0; stuck == nil && commits < 1000; commits++ {
		batch := r.withSnapshot(r.batch(1, events))
		if r.Commit(batch) != nil {
			stuck = batch
		}
		r.pass(200 * time.Millisecond)
	}
	r.mustHaveRoomFor()
	arrived := r.drain(events)
	r.pass(saveAfter)
	check(t, r.Commit(stuck))
	r.mustHaveRoomFor(ClassReserve)
	r.cutPower(disk)
	r.mustBeWhole()
	if got := slices.Concat(arrived, r.drain(events)); !slices.Equal(got, sequence(0, r.made[events])) {
		t.Fatalf("got %v of %d", got, r.made[events])
	}
}

// A goroutine that waits for the disk in a page fault would keep a garbage collection from starting,
// and with it all goroutines, until the disk thaws by itself.
func TestSystem_DiskThatHangsDuringMovesStopsNothingElse(t *testing.T) {
	r, disk := onDisk(t, 64<<20, Options{})
	r.noise = 2000
	r.feed(20, 100, events)
	r.restart()
	r.commit(&Batch{})
	thaw, err := disk.Freeze()
	check(t, err)
	var moving sync.WaitGroup
	defer moving.Wait()
	defer func() { check(t, thaw()) }()
	moving.Go(func() { r.pass(moveAfter) })
	servertest.Eventually(t, "Badger to have built a segment", func() bool {
		tables, _ := filepath.Glob(filepath.Join(sharedMemoryDir, r.folder.stagingPrefix+"*", "*.sst"))
		return len(tables) > 0
	})
	runtime.GC()
	r.mustDrainWhole(events)
	if stats := r.Stats(); stats.Count > 0 || len(r.glob(segmentPrefix+"*")) > 0 {
		t.Fatalf("the disk did not hang: %+v", stats)
	}
}

func TestSystem_BacklogIsBuiltOnTheDiskWhileSharedMemoryIsFull(t *testing.T) {
	full := servertest.Disk(t, 16<<20)
	check(t, full.Fill(64<<10))
	r := newRig(t, small())
	r.folder.memoryDir = full.Dir()
	r.mustKeepABacklog()
}

func TestSystem_GarbageTakesOnlyItsShareOfASmallDisk(t *testing.T) {
	r, _ := onDisk(t, 16<<20, Options{})
	r.noise = 2000
	r.fillUntilStalled(ClassInvalid, 50, invalid)
	r.settle()
	r.mustHaveRoomFor(ClassSamples, ClassForwarded, ClassReserve)
	if stats := r.Stats(); stats.MessageBytes > stats.Capacity/5 {
		t.Fatalf("%+v", stats)
	}
}

func TestSystem_SmallCommitWritesOneBlock(t *testing.T) {
	r, disk := onDisk(t, 32<<20, Options{})
	r.feed(2, 1, events)
	check(t, disk.Free()) // This syncs the file system's journal.
	before, err := disk.Written()
	check(t, err)
	const commits = 100
	for range commits {
		r.commit(r.put(r.batch(3, events), "key", "value"))
	}
	after, err := disk.Written()
	check(t, err)
	if written := after - before; written > commits*4096*11/10 {
		t.Fatalf("%d commits wrote %d bytes", commits, written)
	}
}

func TestSystem_DiskSmallerThanMaxSize(t *testing.T) {
	r, disk := onDisk(t, 16<<20, Options{})
	check(t, disk.Fill(5<<20))
	r.noise = 2000
	r.feed(20, 100, live)
	r.mustHaveRoomFor(ClassSamples, ClassForwarded, ClassInvalid, ClassReserve)
	r.fillUntilStalled(ClassSamples, 50, events)
	r.mustHaveRoomFor(ClassReserve)
	r.mustAccountForLive(r.drain(live))
	r.mustDrainWhole(events)
	r.settle()
	r.mustHaveProblems()
}

func TestSystem_LiveValuesMakeWayForALargeCommit(t *testing.T) {
	r, disk := onDisk(t, 16<<20, Options{})
	r.noise = 2000
	r.feed(20, 100, live)
	r.settle()
	check(t, disk.Fill(2<<20))
	batch := r.withSnapshot(r.batch(1700, events))
	if r.Commit(batch) == nil {
		t.Fatal("the commit was not large enough to fail")
	}
	r.pass(time.Second)
	check(t, r.Commit(batch))
	r.mustAccountForLive(r.drain(live))
	r.mustDrainWhole(events)
}

func TestSystem_BacklogDrainsWhenNothingCanBeWritten(t *testing.T) {
	r, disk := onDisk(t, 16<<20, Options{})
	r.noise = 2000
	r.feed(20, 100, events)
	r.settle()
	check(t, r.Close())
	check(t, os.Remove(filepath.Join(r.options.Dir, reserveFileName)))
	check(t, disk.Fill(0))
	r.open()
	// A copy-on-write file system needs new blocks even for the ring.
	r.committer.ring.Sync = func(*os.File) error {
		if free, err := disk.Available(); free == 0 {
			return errors.Join(err, syscall.ENOSPC)
		}
		return nil
	}
	r.mustDrainWhole(events)
	r.pass(saveAfter)
	if r.Stats().FailedCommits == 0 {
		t.Fatal("the confirms were saved")
	}
	r.settle()
	r.mustHaveProblems()
	r.restart()
	r.mustBeWhole()
}
