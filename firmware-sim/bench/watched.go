package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

func watched(t *trial) error {
	// Runs take turns, so that a drift in the machine's speed falls on both kinds.
	const rounds = 3
	var rises []float64
	var peak float64
	for range rounds {
		alone, err := t.reduced((*trial).agent, setup{Undisturbed: true}, mainLoad)
		if err != nil {
			return err
		}
		viewed, err := t.reduced((*trial).viewedAgent, setup{Undisturbed: true}, mainLoad)
		if err != nil {
			return err
		}
		t.printCost("Unwatched", alone, goal{})
		t.printCost("Watched", viewed, goal{})
		rises, peak = append(rises, 100*(viewed.micros/alone.micros-1)), max(peak, viewed.megabytes)
	}
	slices.Sort(rises)
	t.figure(fmt.Sprintf("Watching adds to the CPU, the median of %d", rounds), rises[rounds/2], "%", atMost(10))
	t.figure("The highest peak memory while watched", peak, "MB", atMost(32))
	return t.nested(statusOfALargeGateway)
}

// viewedAgent makes the requests of a page with one device's curve open, and scrapes the metrics every 5 s.
func (t *trial) viewedAgent(s setup) (*stack, error) {
	agent, err := t.agent(s)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(t.ctx)
	var viewers errgroup.Group
	var trace struct{ Next uint64 }
	every := func(interval time.Duration, path func() string, read func(io.Reader) error) {
		viewers.Go(func() error {
			// The device is unknown until the load has started.
			for wait := warmUp; ; wait = interval {
				select {
				case <-ctx.Done():
					return nil
				case <-time.After(wait):
				}
				if err := get(ctx, http.DefaultClient, "http://"+agent.setup.HTTPAddr+path(), read); err != nil && ctx.Err() == nil {
					return err
				}
			}
		})
	}
	discard := func(body io.Reader) error { _, err := io.Copy(io.Discard, body); return err }
	every(time.Second, func() string { return "/api/status?devices=50" }, discard)
	every(5*time.Second, func() string { return "/metrics" }, discard)
	every(500*time.Millisecond, func() string { return fmt.Sprint("/api/watch?device=scale-1&after=", trace.Next) },
		func(body io.Reader) error { return errors.Join(json.NewDecoder(body).Decode(&trace), discard(body)) })
	t.atEnd(func() error { stop(); return viewers.Wait() })
	return agent, nil
}

func statusOfALargeGateway(t *trial) error {
	const devices, runs = 2000, 20
	agent, err := t.agent(setup{Uplink: t.vhost.Via(servers.FreeAddr()).URL()})
	if err != nil {
		return err
	}
	stored, err := t.play(agent, flood(backlogCount))
	if err == nil {
		err = t.until("the backlog", func() bool { return stored.Progress().Acked == backlogCount })
	}
	if err != nil {
		return err
	}
	plant, err := t.play(agent, mqttsim.Config{Scales: devices, Rate: 1})
	if err == nil {
		err = t.until("the devices", func() bool { return plant.Progress().Acked >= 3*devices })
	}
	if err != nil {
		return err
	}
	for _, args := range [][]string{{"status"}, {"status", "--all"}, {"status", "--json"}} {
		var slowest float64
		for range runs {
			took, err := t.timeCommand(args...)
			if err != nil {
				return err
			}
			slowest = max(slowest, took)
		}
		t.figure(fmt.Sprintf("%s, 2,000 devices, 1M stored: slowest of %d", strings.Join(args, " "), runs), slowest, "ms", atMost(200))
	}
	return nil
}
