// Package bench measures the agent beside its peers, on the same simulated load, all on loopback.
package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"time"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

// scenarioLimit bounds every load loop.
const scenarioLimit = 12 * time.Minute

// Options say what to measure.
type Options struct {
	// Only names scenarios and groups. None means all.
	Only []string
	// Span is how long each steady load is measured.
	Span time.Duration
	// Alone leaves out the peers.
	Alone bool
	// Profiles, if set, is the folder for a CPU profile of each measurement of the agent.
	Profiles string
	// Programs is the folder that holds the built agent.
	Programs string
	Out      io.Writer
}

// bench is what all scenarios share.
type bench struct {
	Options
	broker servers.Broker
	// rabbit is nil on a node that was already running.
	rabbit *servers.Rabbit
	// profiled counts the profiles written.
	profiled int
}

// Run prints each figure as it comes. It starts a private RabbitMQ, unless servers.EnvSharedRabbit names one.
func Run(ctx context.Context, options Options) (err error) {
	chosen, err := choose(options.Only)
	if err != nil {
		return err
	}
	b := &bench{Options: options}
	if handle := os.Getenv(servers.EnvSharedRabbit); handle != "" {
		if b.broker, err = servers.ParseHandle(handle); err != nil {
			return err
		}
	} else {
		if b.rabbit, err = servers.StartRabbit(ctx, servers.RabbitOptions{MQTT: true}); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, b.rabbit.Close()) }()
		b.broker = b.rabbit.Broker
	}
	version, err := b.broker.Version(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(b.Out, "%d %s cores, RabbitMQ %s. All devices are simulated.\n", runtime.NumCPU(), runtime.GOARCH, version)

	var faults []error
	for _, s := range chosen {
		if ctx.Err() != nil {
			break
		}
		if err := b.play(ctx, s); err != nil {
			fmt.Fprintln(b.Out, "  failed:", err)
			faults = append(faults, fmt.Errorf("%s: %w", s.name, err))
		}
	}
	return errors.Join(append(faults, ctx.Err())...)
}

func (b *bench) play(ctx context.Context, s scenario) error {
	fmt.Fprintf(b.Out, "\n%s (%s)\n", s.title, s.name)
	if s.mounts && os.Geteuid() != 0 {
		fmt.Fprintln(b.Out, "  not run: mounting a loop device needs root")
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, scenarioLimit)
	defer cancel()
	return (&trial{bench: b, ctx: ctx, scenario: s.name}).nested(s.run)
}
