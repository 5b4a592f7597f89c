package buffer

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/firmware-sim/faults"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func TestNewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	first, second := formatText(FormatVersion + 1)
	for _, text := range []string{first, first + second} {
		dir := t.TempDir()
		check(t, os.WriteFile(filepath.Join(dir, formatName), []byte(text), 0o600))
		check(t, os.Mkdir(filepath.Join(dir, temporaryPrefix+"theirs"), 0o700))
		if _, _, err := Open(Options{Dir: dir}); !errors.Is(err, ErrNewerFormat) {
			t.Fatalf("got %v", err)
		}
		if entries, _ := os.ReadDir(dir); len(entries) != 2 {
			t.Fatalf("the folder now holds %v", entries)
		}
	}
}

func TestFlippedBitInTheFormatMarkIsNamedAndPasses(t *testing.T) {
	t.Parallel()
	for version := 1; version <= FormatVersion; version++ {
		dir := copyOfSample(t, version, t.TempDir())
		path := filepath.Join(dir, formatName)
		sound, err := os.ReadFile(path)
		check(t, err)
		for bit := range 8 * len(sound) {
			damaged := slices.Clone(sound)
			damaged[bit/8] ^= 1 << (bit % 8)
			check(t, os.WriteFile(path, damaged, 0o600))
			var log strings.Builder
			f, err := openFolder(dir, slog.New(slog.NewTextHandler(&log, nil)))
			if err != nil || !strings.Contains(log.String(), path) {
				t.Fatalf("%q: %v, and the log has %q", damaged, err, &log)
			}
			check(t, f.close())
		}
		r := newRig(t, Options{Dir: dir, Config: Config{MaxSize: 2 << 20}})
		r.mustHoldSample()
	}
}

func copyOfSample(t *testing.T, version int, dir string) string {
	check(t, os.CopyFS(dir, os.DirFS(fmt.Sprint("testdata/format", version))))
	return dir
}

// mustHoldSample checks for what writeFormatSample stores, and takes nothing.
func (r *rig) mustHoldSample() {
	r.t.Helper()
	r.noise, r.state = 8, r.recovered.State
	if got := fmt.Sprintf("%s", r.recovered.State); got != "map[log:ab scale:12.340]" || r.recovered.StateDamaged {
		r.t.Fatalf("state: %s, damaged: %v", got, r.recovered.StateDamaged)
	}
	if got := r.take(eventsFlow, 99); !slices.Equal(got, sequence(2, 8)) {
		r.t.Fatalf("events: %v", got)
	}
	r.Release(eventsFlow)
	aside, losses := r.aside(), r.Losses()
	if len(aside) != 1 || aside[0].ID != events+"-0" || aside[0].Reason != "refused" || len(losses) != 1 || losses[0].Count != 7 {
		r.t.Fatalf("set aside: %+v, losses: %+v", aside, losses)
	}
}

func (r *rig) mustFinishMigration() {
	r.t.Helper()
	r.mustHoldSample()
	r.settle()
	r.restart()
	r.mustHoldSample()
	r.mustHaveProblems("messages_set_aside")
	if left := slices.Concat(r.glob(journalPrefix+"*"), r.glob(lastName), r.glob(temporaryPrefix+"*")); len(left) > 0 {
		r.t.Fatalf("left: %v", left)
	}
	// This is how format 1's version decides to refuse a folder.
	mark, err := os.ReadFile(filepath.Join(r.options.Dir, formatName))
	check(r.t, err)
	var version uint64
	if _, err := fmt.Sscanf(string(mark), "weighbridge buffer %d\n", &version); err != nil || version != FormatVersion {
		r.t.Fatalf("the mark is %q", mark)
	}
}

// migrationSteps take a migration apart, so that it can be interrupted after each.
var migrationSteps = []func(r *rig) error{
	func(r *rig) error { return r.committer.ring.Prepare(r.committer.next) },
	func(r *rig) error { return r.committer.prepareLocked() },
	func(r *rig) error { return r.committer.commit(&Batch{}) },
	func(r *rig) error { return r.Commit(r.withSnapshot(&Batch{})) },
	moveOneSegment,
	moveOneSegment,
	func(r *rig) error { return r.mover.sweepLocked() },
}

func moveOneSegment(r *rig) error {
	r.elapsed.Add(int64(moveAfter))
	_, err := r.mover.moveLocked()
	return err
}

func format1On(t *testing.T, disk *faults.Disk, name string) *rig {
	dir := copyOfSample(t, 1, filepath.Join(disk.Dir(), name))
	check(t, disk.Fill(1<<40)) // This only syncs.
	r := newRig(t, Options{Dir: dir, Config: Config{MaxSize: 2 << 20}})
	r.mustHoldSample()
	return r
}

func TestSystem_MigrationSurvivesAPowerCutAfterEachStep(t *testing.T) {
	t.Parallel()
	disk := servertest.Disk(t, 16<<20)
	for last := range migrationSteps {
		r := format1On(t, disk, fmt.Sprint(last))
		for _, step := range migrationSteps[:last+1] {
			check(t, step(r))
		}
		r.cutPower(disk)
		r.mustFinishMigration()
		check(t, r.Close())
	}
}

func TestSystem_MigrationSurvivesADiskThatFillsBeforeEachStep(t *testing.T) {
	t.Parallel()
	disk := servertest.Disk(t, 16<<20)
	for first := range migrationSteps {
		r := format1On(t, disk, fmt.Sprint(first))
		for _, step := range migrationSteps[:first] {
			check(t, step(r))
		}
		check(t, disk.Fill(0))
		for range 3 {
			_ = r.Commit(r.withSnapshot(&Batch{})) // It may fail.
			r.pass(5 * time.Second)
		}
		r.mustHoldSample()
		r.cutPower(disk)
		r.mustHoldSample()
		check(t, disk.Free())
		r.mustFinishMigration()
		check(t, r.Close())
	}
}

func TestSystem_MigrationOnAFullDiskUsesTheOldReserve(t *testing.T) {
	disk := servertest.Disk(t, 16<<20)
	r := format1On(t, disk, "buffer")
	check(t, r.folder.claimReserveFile(1<<20))
	check(t, disk.Fill(0))
	r.settle()
	if left := r.glob(journalPrefix + "*"); len(left) > 0 {
		t.Fatalf("left: %v", left)
	}
	r.cutPower(disk)
	r.mustHoldSample()
}

func TestLookingAtFormat1ChangesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{Dir: copyOfSample(t, 1, t.TempDir())})
	before := r.glob("*")
	r.mustHoldSample()
	check(t, r.Close())
	if after := r.glob("*"); !slices.Equal(before, after) {
		t.Fatalf("%v became %v", before, after)
	}
}

func TestDamageToFormat1IsReported(t *testing.T) {
	t.Parallel()
	for pattern, h := range map[string]harm{"journal-*/*.vlog": halved, lastName: zeroed} {
		r := &rig{t: t, options: Options{Dir: copyOfSample(t, 1, t.TempDir()), Config: Config{MaxSize: 2 << 20}}}
		r.inflict(pattern, h)
		r.open()
		r.settle()
		if !r.recovered.StateDamaged || len(r.Losses()) == 0 || len(r.glob(damagedPrefix+"*")) != 1 {
			t.Errorf("%s: losses %+v, in %v", pattern, r.Losses(), r.glob("*"))
		}
		check(t, r.Close())
	}
}

var writeSample = flag.Bool("write-sample", false, "add a sample of the current format to testdata")

// Every later version must open these samples, so none is ever written again.
func TestSamplesOfEveryFormatOpen(t *testing.T) {
	if *writeSample {
		writeFormatSample(t)
	}
	for version := 1; version <= FormatVersion; version++ {
		r := newRig(t, Options{Dir: copyOfSample(t, version, t.TempDir()), Config: Config{MaxSize: 2 << 20}})
		if version >= 2 {
			name := r.Stats().HeldName
			if count, err := r.DiscardHeld(); count != 1 || err != nil || name != "plant1/old" {
				t.Fatalf("%d were held for %q: %v", count, name, err)
			}
		}
		r.mustFinishMigration()
	}
}

func writeFormatSample(t *testing.T) {
	r := newRig(t, small())
	r.noise = 8
	r.commit(r.batch(1, forwarded))
	r.HoldBacklog("plant1/old")
	r.commit(r.put(r.batch(5, events), "scale", "12.340"))
	r.restart()
	r.settle()
	batch := r.batch(3, events)
	batch.Append("log", []byte("a"))
	batch.Append("log", []byte("b"))
	r.commit(batch)
	check(t, r.SetAside(eventsFlow, r.Take(eventsFlow, 2)[0], "refused"))
	r.Confirm(eventsFlow, 1)
	r.catalog.loseLocked(damageOf(live, 7))
	check(t, r.Close())
	check(t, os.Remove(filepath.Join(r.options.Dir, reserveFileName)))
	check(t, os.CopyFS(fmt.Sprint("testdata/format", FormatVersion), os.DirFS(r.options.Dir)))
}
