package torture

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"
)

// roundsAtOnce can be above the number of cores, since a round mostly waits.
const roundsAtOnce = 4

// Trial is what every kind of run needs.
type Trial struct {
	Programs Programs
	// Dir takes the logs of what fails.
	Dir  string
	Seed uint64
	// Setup, if set, is that of every round.
	Setup Setup
	Out   io.Writer
}

// withBrokers starts the private RabbitMQ nodes that those features need, and keeps their logs if work fails.
func (t Trial) withBrokers(ctx context.Context, needed Setup, work func(*Brokers) error) error {
	fmt.Fprintf(t.Out, "Seed %d. Starting a private RabbitMQ...\n", t.Seed)
	brokers, err := StartBrokers(ctx, needed)
	if err != nil {
		return err
	}
	err = work(brokers)
	if err != nil && ctx.Err() == nil {
		err = errors.Join(err, brokers.keepLogs(t.dir()), fmt.Errorf("the seed was %d, and the logs are in %s", t.Seed, t.dir()))
	}
	_ = os.Remove(t.dir()) // fails if it holds logs
	return errors.Join(err, brokers.Close())
}

func (t Trial) dir() string { return filepath.Join(t.Dir, fmt.Sprint("seed-", t.Seed)) }

func (t Trial) round(name string) Round {
	return Round{Programs: t.Programs, Dir: filepath.Join(t.dir(), name), Seed: t.Seed, Setup: t.Setup}
}

// Torture plays rounds with that many faults in all, or only the one with that number. A round that
// fails stops no other.
func (t Trial) Torture(ctx context.Context, faults, only int) error {
	if faults < 1 {
		return errors.New("a run needs at least one fault")
	}
	rounds, firstNumber := t.plan(faults), 1
	if only < 0 || only > len(rounds) {
		return fmt.Errorf("%d faults make the rounds 1 to %d", faults, len(rounds))
	}
	if only > 0 {
		rounds, firstNumber = rounds[only-1:only], only
	}
	var needed Setup
	for _, round := range rounds {
		needed = append(needed, round.Setup...)
	}
	return t.withBrokers(ctx, needed, func(brokers *Brokers) error {
		total := newSummary(t.Out)
		var playing errgroup.Group
		playing.SetLimit(roundsAtOnce)
		for i, round := range rounds {
			if ctx.Err() != nil {
				break
			}
			playing.Go(func() error {
				tally, err := round.Play(ctx, brokers)
				if ctx.Err() != nil {
					return errors.Join(ctx.Err(), os.RemoveAll(round.Dir))
				}
				total.add(firstNumber+i, round, tally, err)
				return nil
			})
		}
		err := playing.Wait()
		total.print()
		if len(total.failed) == 0 {
			return err
		}
		slices.Sort(total.failed)
		again := fmt.Sprintf("make torture SEED=%d FAULTS=%d ROUND=%d", t.Seed, faults, total.failed[0])
		if t.Setup != nil {
			again += fmt.Sprint(" SETUP=", t.Setup)
		}
		return fmt.Errorf("the rounds %v failed. To play one again: %s", total.failed, again)
	})
}
