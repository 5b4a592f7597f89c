package buffer

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/uplink"
	"github.com/weighbridge-io/weighbridge/edge/buffer/internal/disk"
)

// harm changes a file's content. Returning nil removes it.
type harm func(data []byte) []byte

func zeroed(data []byte) []byte  { return make([]byte, len(data)) }
func cutToNothing([]byte) []byte { return []byte{} }
func halved(data []byte) []byte  { return data[:used(data)/2] }
func removed([]byte) []byte      { return nil }

func flipped(data []byte) []byte {
	data[used(data)/2] ^= 0x10
	return data
}

func flippedAt(block int) harm {
	return func(data []byte) []byte {
		data[block*disk.BlockSize+40] ^= 0x10
		return data
	}
}

// The ring's files in the second lap.
const thisLap, previousLap = "RING0", "RING1"

// used leaves out the space that a file holds in advance.
func used(data []byte) int { return len(bytes.TrimRight(data, "\x00")) }

func (r *rig) inflict(pattern string, h harm) {
	r.t.Helper()
	paths := r.glob(pattern)
	if len(paths) == 0 {
		r.t.Fatalf("nothing matches %s", pattern)
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		check(r.t, err)
		if data = h(data); data == nil {
			check(r.t, os.Remove(path))
		} else {
			check(r.t, os.WriteFile(path, data, 0o600))
		}
	}
}

// killedWithBacklog leaves a folder with 300 events in a segment of three blocks, and 50 more in the
// ring, in a lap of a snapshot and five commits of two blocks each.
func killedWithBacklog(t *testing.T) *rig {
	r := newRig(t, Options{Config: Config{MaxSize: 16 << 20}})
	r.noise = 600
	r.feed(3, 100, events)
	r.restart()
	r.settle()
	for i := range 5 {
		r.commit(r.put(r.batch(10, events), "commit", fmt.Sprint(i)))
	}
	r.stop()
	return r
}

func (r *rig) clone(t *testing.T) *rig {
	clone := &rig{t: t, options: r.options, state: r.state, made: map[string]uint64{}, noise: r.noise}
	clone.options.Dir = t.TempDir()
	check(t, os.CopyFS(clone.options.Dir, os.DirFS(r.options.Dir)))
	t.Cleanup(func() { _ = clone.Close() })
	return clone
}

func TestDamageCostsOnlyWhatItTouches(t *testing.T) {
	t.Parallel()
	type outcome struct {
		survive int
		// counted is the loss that can be put in numbers.
		counted      uint64
		stateDamaged bool
		keptAside    bool
	}
	type corruption struct {
		name, pattern string
		harm          harm
		want          outcome
	}
	cases := []corruption{
		{"flipped", "backlog-*/*.vlog", flipped, outcome{250, 100, false, true}},
		{"halved", "backlog-*/*.vlog", halved, outcome{150, 200, false, true}},
		{"zeroed", "backlog-*/*.vlog", zeroed, outcome{50, 300, false, true}},
		{"removed", "backlog-*/*.vlog", removed, outcome{50, 300, false, true}},
		{"a commit flipped", thisLap, flippedAt(5), outcome{340, 10, true, false}},
		{"the snapshot flipped", thisLap, flippedAt(0), outcome{350, 0, true, false}},
		{"the last commit's first block flipped", thisLap, flippedAt(9), outcome{340, 0, true, false}},
		{"the last commit's last block flipped", thisLap, flippedAt(10), outcome{340, 0, true, false}},
		{"the last commit zeroed", thisLap, func(data []byte) []byte { clear(data[9*disk.BlockSize:]); return data }, outcome{340, 0, true, false}},
		{"cut after a commit", thisLap, func(data []byte) []byte { return data[:5*disk.BlockSize] }, outcome{320, 0, true, false}},
		{"zeroed", thisLap, zeroed, outcome{300, 0, true, false}},
		{"emptied", thisLap, cutToNothing, outcome{300, 0, true, false}},
		{"removed", thisLap, removed, outcome{300, 0, true, false}},
		{"flipped past its end", thisLap, flippedAt(20), outcome{survive: 350}},
		{"cut past its end", thisLap, halved, outcome{survive: 350}},
		{"flipped", previousLap, flippedAt(3), outcome{survive: 350}},
		// A newer lap could have been there.
		{"removed", previousLap, removed, outcome{350, 0, true, false}},
		{"both removed", "RING?", removed, outcome{300, 0, true, false}},
		{"zeroed", formatName, zeroed, outcome{survive: 350}},
		{"removed", reserveFileName, removed, outcome{survive: 350}},
		{"zeroed", "backlog-*/*.sst", zeroed, outcome{survive: 350, keptAside: true}},
		{"flipped", "backlog-*/*.sst", flipped, outcome{survive: 350, keptAside: true}},
		{"halved", "backlog-*/*.sst", halved, outcome{survive: 350, keptAside: true}},
		{"emptied", "backlog-*/MANIFEST", cutToNothing, outcome{survive: 350, keptAside: true}},
		{"flipped", "backlog-*/KEYREGISTRY", flipped, outcome{survive: 350, keptAside: true}},
	}
	original := killedWithBacklog(t)
	for _, c := range cases {
		t.Run(c.pattern+" "+c.name, func(t *testing.T) {
			t.Parallel()
			r := original.clone(t)
			r.inflict(c.pattern, c.harm)
			r.open()
			arrived := r.drain(events)
			got := outcome{survive: len(arrived), stateDamaged: r.recovered.StateDamaged}
			losses := r.Losses()
			for _, loss := range losses {
				got.counted += loss.Count
				if loss.Reason != message.DropDamaged {
					t.Errorf("loss: %+v", loss)
				}
			}
			if reported := len(losses) > 0; reported != (got.survive < 350 || got.stateDamaged) || !slices.IsSorted(arrived) {
				t.Errorf("%d arrived, with losses %+v", got.survive, losses)
			}
			if !got.stateDamaged && string(r.recovered.State["commit"]) != "4" {
				t.Errorf("state: %q", r.recovered.State)
			}
			r.settle()
			if got.keptAside = len(r.glob(damagedPrefix+"*")) == 1; got != c.want {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
			r.mustWorkOn(losses)
		})
	}
}

// mustWorkOn checks that reported damage is over and done with.
func (r *rig) mustWorkOn(losses []Loss) {
	r.t.Helper()
	batch := r.batch(3, forwarded)
	for _, loss := range losses {
		batch.Reported(loss)
	}
	r.commit(batch)
	r.restart()
	r.mustBeWhole()
	r.mustDrainWhole(forwarded)
	r.feed(3, 1, forwarded)
	r.crash()
	r.mustBeWhole()
	for _, path := range r.glob(damagedPrefix + "*") {
		r.mustHaveProblems("buffer_damaged")
		check(r.t, os.RemoveAll(path))
	}
	r.pass(0)
	r.mustHaveProblems()
}

func TestEveryFileZeroed(t *testing.T) {
	t.Parallel()
	r := killedWithBacklog(t)
	r.inflict("*/*", zeroed)
	r.inflict("[A-Z]*", zeroed)
	r.open()
	if losses := r.Losses(); !r.recovered.StateDamaged || len(losses) != 2 || losses[0].Count != 300 || len(r.Waiting()) > 0 {
		t.Fatalf("damaged: %v, losses: %+v", r.recovered.StateDamaged, losses)
	}
	r.commit(r.batch(1, forwarded))
	r.crash()
	r.mustDrainWhole(forwarded)
}

func TestDeletedSegmentIsReported(t *testing.T) {
	t.Parallel()
	r := killedWithBacklog(t)
	r.open()
	r.commit(&Batch{}) // Until its lap is written over, the ring has the segment's parcels too.
	r.stop()
	check(t, os.RemoveAll(r.glob(segmentPrefix + "*")[0]))
	r.open()
	if losses := r.Losses(); len(losses) != 1 || losses[0].Count != 300 || losses[0].Exchange != events || len(r.drain(events)) != 50 {
		t.Fatalf("losses: %+v", losses)
	}
}

// A power cut may leave any of a commit's blocks as they were.
func TestTornLastCommitIsNotDamage(t *testing.T) {
	t.Parallel()
	for _, snapshot := range []bool{false, true} {
		original := newRig(t, small())
		original.commit(original.put(original.batch(5, events), "key", "synced"))
		name, start := previousLap, 1
		if snapshot {
			name, start = thisLap, 0
		}
		original.pass(0)
		before, err := os.ReadFile(filepath.Join(original.options.Dir, name))
		check(t, err)
		torn := Batch{snapshot: snapshot}
		torn.Put("key", (&rig{noise: 9000}).parcel("", 0).Body)
		torn.Add(original.parcel(events, 5))
		check(t, original.Commit(&torn))
		original.stop()

		for unwritten := 1; unwritten < 8; unwritten++ {
			r := original.clone(t)
			r.inflict(name, func(data []byte) []byte {
				for block := range 3 {
					if at := (start + block) * disk.BlockSize; unwritten&(1<<block) != 0 {
						copy(data[at:], before[at:][:disk.BlockSize])
					}
				}
				return data
			})
			r.open()
			r.mustBeWhole()
			r.made[events] = 5
			r.commit(r.batch(5, events))
			r.crash()
			r.mustBeWhole()
			r.mustDrainWhole(events)
		}
	}
}

func TestMendingTheRingHidesNoLoss(t *testing.T) {
	t.Parallel()
	r := killedWithBacklog(t)
	r.inflict(thisLap, flippedAt(9))
	r.open()
	check(t, r.committer.prepareLocked())
	r.crash()
	if !r.recovered.StateDamaged || len(r.Losses()) != 1 {
		t.Fatalf("damaged: %v, losses: %+v", r.recovered.StateDamaged, r.Losses())
	}
}

func TestDamagedStateIsFlaggedUntilASnapshotAndReportedOnce(t *testing.T) {
	t.Parallel()
	r := killedWithBacklog(t)
	r.inflict(thisLap, flippedAt(10))
	r.open()
	r.pass(time.Minute)
	r.crash()
	if !r.recovered.StateDamaged || len(r.Losses()) != 1 {
		t.Fatalf("damaged: %v, losses: %+v", r.recovered.StateDamaged, r.Losses())
	}
	r.mustWorkOn(r.Losses())
}

func TestRingDamagedWhileRunningCostsOneCommit(t *testing.T) {
	t.Parallel()
	r := newRig(t, small())
	r.feed(3, 10, events)
	r.pass(freshFor)
	r.inflict(previousLap, flippedAt(1))
	if got := r.drain(events); len(got) != 20 || len(r.Losses()) != 1 || r.Losses()[0].Count != 10 {
		t.Fatalf("got %v, and losses %+v", got, r.Losses())
	}
	r.settle()
	r.mustWorkOn(r.Losses())
}

// A failure that may pass, such as too many open files, must not be taken for a loss.
func TestSegmentThatCannotBeOpenedJustNowIsKept(t *testing.T) {
	t.Parallel()
	r := killedWithBacklog(t)
	r.open()
	loop := filepath.Join(r.glob(segmentPrefix + "*")[0], "loop")
	check(t, os.Symlink("loop", loop))
	if got := r.Take(uplink.Flow{Exchange: events}, 9); len(got) > 0 {
		t.Fatalf("took %d", len(got))
	}
	r.mustHaveProblems("buffer_failing")
	check(t, os.Remove(loop))
	r.mustDrainWhole(events)
	r.mustHaveProblems()
}
