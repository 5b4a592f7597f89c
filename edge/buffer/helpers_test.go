package buffer

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/uplink"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(victimDir); dir != "" {
		if err := runVictim(dir); err != nil {
			log.Fatal(err)
		}
		return
	}
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/exec.(*Cmd).Wait"),
		goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"), goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"))
}

const (
	live      = message.ExchangeLive
	events    = message.ExchangeEvents
	forwarded = message.ExchangeMQTT
	invalid   = message.ExchangeInvalid
)

var eventsFlow = uplink.Flow{Exchange: events}

// rig drives a buffer step by step on a virtual clock, as the agent's pipeline would.
type rig struct {
	*Buffer
	t         testing.TB
	options   Options
	recovered Recovered
	elapsed   atomic.Int64
	// state and made are what has been committed.
	state map[string][]byte
	made  map[string]uint64
	// noise is the number of incompressible bytes in each body.
	noise int
}

func newRig(t testing.TB, options Options) *rig {
	t.Helper()
	if options.Dir == "" {
		// Only a test with a disk of its own can cut the power, and so tell whether a commit was synced.
		options.Dir, options.UnsafeNoSync = filepath.Join(t.TempDir(), "buffer"), true
	}
	r := &rig{t: t, options: options, state: map[string][]byte{}, made: map[string]uint64{}, noise: 200}
	r.open()
	t.Cleanup(func() { _ = r.Close() })
	return r
}

func small() Options { return Options{Config: Config{MaxSize: 2 << 20}} }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r *rig) open() {
	r.t.Helper()
	var err error
	r.Buffer, r.recovered, err = open(r.options, func() time.Time {
		return time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC).Add(time.Duration(r.elapsed.Load()))
	})
	check(r.t, err)
}

func (r *rig) restart() {
	r.t.Helper()
	check(r.t, r.Close())
	r.open()
}

// stop leaves a copy of the folder as a kill would, and closes the buffer in the old one.
func (r *rig) stop() {
	r.t.Helper()
	survivor := filepath.Join(r.t.TempDir(), "buffer")
	check(r.t, os.CopyFS(survivor, os.DirFS(r.options.Dir)))
	_ = r.Close()
	r.options.Dir = survivor
}

func (r *rig) crash() {
	r.t.Helper()
	r.stop()
	r.open()
}

// pass lets time go by and does the background work.
func (r *rig) pass(d time.Duration) {
	r.elapsed.Add(int64(d))
	r.tend()
	r.mover.run(context.Background())
}

// settle runs an idle agent until there is nothing left to do.
func (r *rig) settle() {
	r.t.Helper()
	for range 4 {
		r.pass(5 * time.Second)
		r.commit(&Batch{})
	}
}

// parcel is the one that belongs at a position, so that any can be checked without remembering it.
func (r *rig) parcel(exchange string, position uint64) *message.Parcel {
	random := rand.New(rand.NewPCG(position, uint64(len(exchange))))
	body := fmt.Appendf(nil, `{"seriesid":"s%d","seriesseq":"%d","data":"`, position%3, position/3+1)
	for range r.noise / 8 {
		body = strconv.AppendUint(body, random.Uint64(), 32)
	}
	parcel := &message.Parcel{
		Exchange: exchange, Key: fmt.Sprint("plant1.gw1.scale", position%3), ID: fmt.Sprint(exchange, "-", position),
		Type: "T", ContentType: message.ContentType, Partition: int32(position % 64), Body: append(body, `"}`...),
	}
	if position%5 == 0 {
		parcel.CorrelationID, parcel.Headers = "c", []message.Header{{Name: "topic", Value: "a/b"}, {Name: "empty"}}
	}
	return parcel
}

// batch holds the next parcels of each exchange, and counts them as made.
func (r *rig) batch(count int, exchanges ...string) *Batch {
	batch := &Batch{}
	for range count {
		for _, exchange := range exchanges {
			batch.Add(r.parcel(exchange, r.made[exchange]))
			r.made[exchange]++
		}
	}
	return batch
}

func (r *rig) put(batch *Batch, key, value string) *Batch {
	r.state[key] = []byte(value)
	batch.Put(key, []byte(value))
	return batch
}

func (r *rig) withSnapshot(batch *Batch) *Batch {
	if r.WantsSnapshot() {
		batch.MarkSnapshot()
		for key, value := range r.state {
			batch.Put(key, value)
		}
	}
	return batch
}

func (r *rig) commit(batch *Batch) {
	r.t.Helper()
	check(r.t, r.Commit(r.withSnapshot(batch)))
}

// feed makes commits a fifth of a second apart.
func (r *rig) feed(commits, each int, exchanges ...string) {
	r.t.Helper()
	for range commits {
		r.commit(r.batch(each, exchanges...))
		r.pass(200 * time.Millisecond)
	}
}

// take checks each parcel against what belongs at its position.
func (r *rig) take(from uplink.Flow, limit int) (positions []uint64) {
	r.t.Helper()
	for _, got := range r.Take(from, limit) {
		if want := r.parcel(from.Exchange, got.Position); !reflect.DeepEqual(got.Parcel, *want) {
			r.t.Fatalf("at %d of %s: got %+v, want %+v", got.Position, from.Exchange, got.Parcel, *want)
		}
		positions = append(positions, got.Position)
	}
	return positions
}

// drain confirms all that waits for an exchange, and returns the positions in order.
func (r *rig) drain(exchange string) (all []uint64) {
	r.t.Helper()
	for _, from := range []uplink.Flow{{Exchange: exchange, Backfill: true}, {Exchange: exchange}} {
		for positions := r.take(from, 500); len(positions) > 0; positions = r.take(from, 500) {
			r.Confirm(from, positions...)
			all = append(all, positions...)
		}
	}
	return all
}

func (r *rig) mustDrainWhole(exchanges ...string) {
	r.t.Helper()
	for _, exchange := range exchanges {
		if got := r.drain(exchange); !slices.Equal(got, sequence(0, r.made[exchange])) {
			r.t.Fatalf("%s gave %d parcels, want all %d in order", exchange, len(got), r.made[exchange])
		}
	}
}

func (r *rig) mustBeWhole() {
	r.t.Helper()
	if r.recovered.StateDamaged || len(r.Losses()) > 0 {
		r.t.Fatalf("state damaged: %v, losses: %+v", r.recovered.StateDamaged, r.Losses())
	}
	if !maps.EqualFunc(r.recovered.State, r.state, bytes.Equal) {
		r.t.Fatalf("recovered %q, want %q", r.recovered.State, r.state)
	}
}

func (r *rig) mustHaveProblems(want ...string) {
	r.t.Helper()
	var got []string
	for _, problem := range r.Stats().Problems {
		got = append(got, problem.Code)
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("problems: %+v, want %v", r.Stats().Problems, want)
	}
}

func (r *rig) glob(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(r.options.Dir, pattern))
	check(r.t, err)
	return paths
}

// diskUse is the larger of the folder's apparent size and its blocks.
func (r *rig) diskUse() int64 {
	var apparent, blocks int64
	check(r.t, filepath.WalkDir(r.options.Dir, func(path string, _ fs.DirEntry, err error) error {
		var stat syscall.Stat_t
		if err == nil {
			err = syscall.Stat(path, &stat)
		}
		apparent, blocks = apparent+stat.Size, blocks+stat.Blocks*512
		return err
	}))
	return max(apparent, blocks)
}

func sequence(first, end uint64) (all []uint64) {
	for ; first < end; first++ {
		all = append(all, first)
	}
	return all
}
