package buffer

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/uplink"
)

type place struct {
	exchange string
	position uint64
}

// model is what a buffer should hold, kept in the plainest way.
type model struct {
	*rig
	random *rand.Rand
	// waiting holds when each unconfirmed parcel was committed; zero is before the last start.
	waiting map[place]time.Time
	lent    map[place]uplink.Flow
	// unsaved was confirmed since the last commit, so a crash may bring it back.
	unsaved  map[place]bool
	failSync bool
}

var (
	modelExchanges = []string{live, events, "", "user.exchange"}
	modelFlows     = []uplink.Flow{{Exchange: live}, {Exchange: live, Backfill: true}, {Exchange: events}, {}, {Exchange: "user.exchange"}}
)

var seeds = flag.Int("seeds", 3, "how many random histories to try")

func TestRandomHistoriesMatchTheModel(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			m := &model{
				rig: newRig(t, Options{Config: Config{MaxSize: 1 << 20}}), random: rand.New(rand.NewPCG(seed, 0)),
				waiting: map[place]time.Time{}, lent: map[place]uplink.Flow{}, unsaved: map[place]bool{},
			}
			m.noise = 700
			m.started()
			steps := slices.Concat(
				slices.Repeat([]func(){m.commitSome}, 20), slices.Repeat([]func(){m.takeSome, m.confirmSome, m.wait}, 10),
				[]func(){m.release, m.release, m.crashNow, m.restartNow},
			)
			for range 300 {
				steps[m.random.IntN(len(steps))]()
			}
			m.restartNow()
			for _, exchange := range modelExchanges {
				if got, want := m.drain(exchange), m.positions(exchange); !slices.Equal(got, want) {
					t.Fatalf("%q drained %v, want %v", exchange, got, want)
				}
			}
			m.settle()
			if left := m.glob(segmentPrefix + "*"); len(left) > 0 {
				t.Fatalf("after the drain the folder holds %v", m.glob("*"))
			}
		})
	}
}

// started keeps the small ring of a small buffer, lifts its limit, and lets syncs fail.
func (m *model) started() {
	m.sizes.limit, m.sizes.messages = 1<<30, 1<<30
	m.space.measure()
	m.committer.ring.Sync = func(*os.File) error {
		if m.failSync {
			return syscall.EIO
		}
		return nil
	}
}

func (m *model) positions(exchange string) (all []uint64) {
	for p := range m.waiting {
		if p.exchange == exchange {
			all = append(all, p.position)
		}
	}
	slices.Sort(all)
	return all
}

func (m *model) commitSome() {
	exchange := modelExchanges[m.random.IntN(len(modelExchanges))]
	first := m.made[exchange]
	batch := m.batch([]int{0, 1, 2, 5, 5, 15, 15, 120}[m.random.IntN(8)], exchange)
	switch key, value := fmt.Sprint("key", m.random.IntN(5)), fmt.Sprint(m.random.Uint32()); m.random.IntN(4) {
	case 0:
		m.put(batch, key, value)
	case 1:
		delete(m.state, key)
		batch.Delete(key)
	default:
		m.state[key] = append(m.state[key], value...)
		batch.Append(key, []byte(value))
	}
	m.withSnapshot(batch)
	for m.random.IntN(20) == 0 {
		m.failSync = true
		if err := m.Commit(batch); !errors.Is(err, syscall.EIO) {
			m.t.Fatalf("a commit whose sync failed returned %v", err)
		}
		m.failSync = false
		m.confirmSome()
		m.wait()
	}
	check(m.t, m.Commit(batch))
	clear(m.unsaved)
	for _, position := range sequence(first, m.made[exchange]) {
		m.waiting[place{exchange, position}] = m.now()
	}
}

func (m *model) takeSome() {
	from, limit := modelFlows[m.random.IntN(len(modelFlows))], 1+m.random.IntN(140)
	want := slices.DeleteFunc(m.positions(from.Exchange), func(position uint64) bool {
		p := place{from.Exchange, position}
		_, lent := m.lent[p]
		return lent || from.Backfill != (from.Exchange == live && m.now().Sub(m.waiting[p]) >= freshFor)
	})
	if listed := slices.Contains(m.Waiting(), from); listed != (len(want) > 0) {
		m.t.Fatalf("%+v is listed as waiting: %v, with %d parcels to take", from, listed, len(want))
	}
	got := m.take(from, limit)
	if want = want[:min(limit, len(want))]; !slices.Equal(got, want) {
		m.t.Fatalf("took %v from %+v, want %v", got, from, want)
	}
	for _, position := range got {
		m.lent[place{from.Exchange, position}] = from
	}
}

func (m *model) confirmSome() {
	exchange, skipOneIn := modelExchanges[m.random.IntN(len(modelExchanges))], []int{3, 100, 1 << 20}[m.random.IntN(3)]
	for _, position := range m.positions(exchange) {
		p := place{exchange, position}
		if from, lent := m.lent[p]; lent && m.random.IntN(skipOneIn) > 0 {
			m.Confirm(from, position)
			delete(m.lent, p)
			delete(m.waiting, p)
			m.unsaved[p] = true
		}
	}
	if got := m.Stats().Count; got != uint64(len(m.waiting)) {
		m.t.Fatalf("Stats counts %d parcels, want %d", got, len(m.waiting))
	}
}

func (m *model) release() {
	released := modelFlows[m.random.IntN(len(modelFlows))]
	m.Release(released)
	for p, from := range m.lent {
		if from == released {
			delete(m.lent, p)
		}
	}
}

func (m *model) wait() { m.pass(time.Duration(m.random.IntN(2500)) * time.Millisecond) }

func (m *model) restartNow() {
	clear(m.unsaved)
	m.restart()
	m.checkRecovery()
}

func (m *model) crashNow() {
	m.crash()
	m.checkRecovery()
}

func (m *model) checkRecovery() {
	m.started()
	m.mustBeWhole()
	found := map[place]time.Time{}
	for _, exchange := range modelExchanges {
		for stored, err := range m.Parcels(exchange) {
			check(m.t, err)
			p := place{exchange, stored.Position}
			if _, waiting := m.waiting[p]; !waiting && !m.unsaved[p] {
				m.t.Fatalf("%v came back after its confirm was saved", p)
			}
			found[p] = time.Time{}
			delete(m.waiting, p)
		}
	}
	if len(m.waiting) > 0 {
		m.t.Fatalf("lost %d parcels", len(m.waiting))
	}
	m.waiting = found
	clear(m.lent)
	clear(m.unsaved)
}

func TestSpansMatchAPlainSet(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		var sets [2]spans
		var plain [2][64]bool
		for range 20 {
			which, first := random.IntN(2), random.Uint64N(58)
			part := span{first, first + random.Uint64N(6)}
			sets[which].add(part)
			for _, position := range sequence(part.first, part.end) {
				plain[which][position] = true
			}
			position := random.Uint64N(64)
			if sets[which].remove(position) != plain[which][position] {
				t.Fatalf("removing %d from %v", position, plain[which])
			}
			plain[which][position] = false
		}
		window := span{random.Uint64N(32), 32 + random.Uint64N(32)}
		var want spans
		for _, position := range sequence(window.first, window.end) {
			if !plain[0][position] && !plain[1][position] {
				want.add(one(position))
			}
		}
		if got := gaps(window, sets[:]...); !slices.Equal(got, want) {
			t.Fatalf("gaps of %v in %v: got %v, want %v", sets, window, got, want)
		}
	}
}
