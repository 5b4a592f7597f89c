package torture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

const (
	faultsPerRound = 40
	// faultsPerDamagedRound is low because each has one damage: the report of a second could hide
	// that the first went unreported.
	faultsPerDamagedRound = 10
	// roundsAtOnce can be above the number of cores, since a round mostly waits.
	roundsAtOnce = 3
)

// weights says how often each fault that leaves the judge strict is drawn. Slow ones are rare.
var weights = map[Fault]int{
	Kill: 36, KillAtStart: 12, Restart: 10, PowerCut: 30, Reload: 16, HistoryKill: 12, HistoryPowerCut: 6,
	FullDisk: 14, SlowDisk: 10, Shedding: 4, DamagedIndex: 12,
	UplinkCut: 14, UplinkDown: 10, UplinkSlow: 8, UplinkSilent: 6, DevicesCut: 12, DevicesSilent: 8, SerialUnplugged: 6,
	BrokerAlarm: 2, BrokerRestart: 1, BrokerKill: 1,
}

// bufferSizes go from one whose ring goes round every few seconds to the default.
var bufferSizes = []string{"1MiB", "8MiB", "1GiB"}

// Trial is what every kind of run needs.
type Trial struct {
	Programs Programs
	// Dir takes the logs of what fails.
	Dir  string
	Seed uint64
	Out  io.Writer
}

// withBroker starts a private RabbitMQ, and keeps its log if work fails.
func (t Trial) withBroker(ctx context.Context, work func(*Broker) error) error {
	fmt.Fprintf(t.Out, "Seed %d. Starting a private RabbitMQ...\n", t.Seed)
	node, err := servers.StartRabbit(ctx, servers.RabbitOptions{})
	if err != nil {
		return err
	}
	if err = work(&Broker{Broker: node.Broker, Node: node}); err != nil && ctx.Err() == nil {
		err = errors.Join(err, os.WriteFile(filepath.Join(t.dir(), "rabbitmq.log"), []byte(node.Process().Log()), 0o644),
			fmt.Errorf("the seed was %d, and the logs are in %s", t.Seed, t.dir()))
	}
	_ = os.Remove(t.dir()) // fails if it holds logs
	return errors.Join(err, node.Close())
}

func (t Trial) dir() string { return filepath.Join(t.Dir, fmt.Sprint("seed-", t.Seed)) }

func (t Trial) round(broker *Broker, name string) Round {
	return Round{Programs: t.Programs, Broker: broker, Dir: filepath.Join(t.dir(), name), Seed: t.Seed}
}

// plan shares that many faults out among rounds. Of every four, one is strict, one has a refusing
// queue, and two short ones have damaged data.
func (t Trial) plan(broker *Broker, faults int) (rounds []Round) {
	var deck []Fault
	for _, fault := range slices.Sorted(maps.Keys(weights)) {
		deck = append(deck, slices.Repeat([]Fault{fault}, weights[fault])...)
	}
	chance := rand.New(rand.NewPCG(t.Seed, 0))
	for faults > 0 {
		round := t.round(broker, fmt.Sprint("round-", len(rounds)+1))
		round.Seed, round.BufferSize = chance.Uint64(), pick(chance, bufferSizes)
		count := faultsPerRound
		switch len(rounds) % 4 {
		case 1, 3:
			round.Faults, count = []Fault{DamagedData}, faultsPerDamagedRound
		case 2:
			round.Faults = slices.Repeat([]Fault{RefusingQueue}, faultsPerRound/8)
		}
		for len(round.Faults) < count {
			round.Faults = append(round.Faults, pick(chance, deck))
		}
		chance.Shuffle(count, func(i, j int) { round.Faults[i], round.Faults[j] = round.Faults[j], round.Faults[i] })
		round.Faults = round.Faults[:min(count, faults)]
		rounds, faults = append(rounds, round), faults-len(round.Faults)
	}
	return rounds
}

// Torture plays rounds with that many faults in all, or only the one with that number. A round that
// fails stops no other.
func (t Trial) Torture(ctx context.Context, faults, only int) error {
	return t.withBroker(ctx, func(broker *Broker) error {
		rounds := t.plan(broker, faults)
		if only < 0 || only > len(rounds) {
			return fmt.Errorf("%d faults make the rounds 1 to %d", faults, len(rounds))
		}
		total := summary{out: t.Out, began: time.Now(), faults: map[Fault]int{}, Tally: newTally()}
		var playing errgroup.Group
		playing.SetLimit(roundsAtOnce)
		for i, round := range rounds {
			if ctx.Err() == nil && (only == 0 || only == i+1) {
				playing.Go(func() error {
					tally, err := round.Play(ctx)
					if ctx.Err() != nil {
						return errors.Join(ctx.Err(), os.RemoveAll(round.Dir))
					}
					total.add(i+1, round, tally, err)
					return nil
				})
			}
		}
		err := playing.Wait()
		total.print()
		slices.Sort(total.failed)
		if len(total.failed) > 0 {
			return fmt.Errorf("the rounds %v failed. To play one again: make torture SEED=%d FAULTS=%d ROUND=%d", total.failed, t.Seed, faults, total.failed[0])
		}
		return err
	})
}

// summary adds up the rounds that passed.
type summary struct {
	out   io.Writer
	began time.Time

	mu sync.Mutex
	Tally
	faults map[Fault]int
	passed int
	failed []int
}

func newTally() Tally {
	return Tally{Results: map[message.Status]uint64{}, Losses: map[message.DropReason]uint64{}}
}

func (s *summary) add(number int, round Round, tally Tally, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.failed = append(s.failed, number)
		fmt.Fprintf(s.out, "Round %d FAILED; its logs are in %s\n%v\n", number, round.Dir, err)
		return
	}
	fmt.Fprintf(s.out, "Round %d passed %d faults: %v\n", number, len(round.Faults), tally)
	s.passed++
	for _, fault := range round.Faults {
		s.faults[fault]++
	}
	s.Samples, s.Messages, s.Copies = s.Samples+tally.Samples, s.Messages+tally.Messages, s.Copies+tally.Copies
	addCounts(s.Results, tally.Results)
	addCounts(s.Losses, tally.Losses)
}

func addCounts[Key comparable](total, more map[Key]uint64) {
	for key, count := range more {
		total[key] += count
	}
}

func (s *summary) print() {
	fmt.Fprintln(s.out)
	all := 0
	for _, fault := range slices.Sorted(maps.Keys(s.faults)) {
		fmt.Fprintf(s.out, "%6d  %s\n", s.faults[fault], fault)
		all += s.faults[fault]
	}
	fmt.Fprintf(s.out, "%6d  faults in the %d rounds that passed, in %v\n%v\n", all, s.passed, time.Since(s.began).Round(time.Second), s.Tally)
}

func (t Tally) String() string {
	return fmt.Sprintf("%d samples acknowledged, %d messages and %d copies; commands: %s; losses reported: %s",
		t.Samples, t.Messages, t.Copies, listCounts(t.Results), listCounts(t.Losses))
}

func listCounts[Key ~string](counts map[Key]uint64) string {
	var items []string
	for _, key := range slices.Sorted(maps.Keys(counts)) {
		items = append(items, fmt.Sprint(counts[key], " ", key))
	}
	return cmp.Or(strings.Join(items, ", "), "none")
}
