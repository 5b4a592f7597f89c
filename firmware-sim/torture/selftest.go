package torture

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

// selfTestPatience is short, since a flawed build uses all of it. The sound one gets no more.
const selfTestPatience = 30 * time.Second

// selfTestFaults are the same for every build.
var selfTestFaults = slices.Repeat([]Fault{UplinkSilent, Reload, UplinkCut, Kill, PowerCut}, 5)

// flaw is a patch that breaks the promise. It exists only in a build made with an overlay.
type flaw struct {
	name string
	// In file, sound is replaced by flawed.
	file, sound, flawed string
}

var flaws = []flaw{
	{
		name: "acknowledges-early", file: "edge/pipeline/pipeline.go",
		sound:  "return input.Ticket(p.durable.Load())",
		flawed: "return input.Ticket(p.durable.Load()) + 1",
	},
	{
		name: "deletes-before-the-confirm", file: "bridge/uplink/send.go",
		sound:  "s.counts.sent.Add(1)",
		flawed: "s.counts.sent.Add(1); s.store.Confirm(lane.flow, parcel.Position)",
	},
}

// patched gives the flawed text of the file in the checkout at root.
func (f flaw) patched(root string) (string, error) {
	source, err := os.ReadFile(filepath.Join(root, f.file))
	if count := strings.Count(string(source), f.sound); count != 1 {
		return "", errors.Join(err, fmt.Errorf("the patch %s no longer applies: %s has %q %d times, not once. Update it in firmware-sim/torture/selftest.go",
			f.name, f.file, f.sound, count))
	}
	return strings.Replace(string(source), f.sound, f.flawed, 1), nil
}

// build returns the path of an agent with the flaw.
func (f flaw) build(ctx context.Context, scratch *servers.Scratch) (string, error) {
	root, err := servers.ModuleRoot()
	if err != nil {
		return "", err
	}
	source, err := f.patched(root)
	if err != nil {
		return "", err
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {filepath.Join(root, f.file): scratch.Path("flawed.go")}})
	if err := errors.Join(err, scratch.Write("flawed.go", source), scratch.Write("overlay.json", string(overlay))); err != nil {
		return "", err
	}
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-trimpath",
		"-overlay", scratch.Path("overlay.json"), "-o", scratch.Path(f.name), "./cmd/weighbridge")
	build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if _, err := servers.Output(build); err != nil {
		return "", fmt.Errorf("the patch %s no longer compiles: %w", f.name, err)
	}
	return scratch.Path(f.name), nil
}

// SelfTest plays one round on the agent, which must pass, and on each flawed build, which the judge
// must catch. It needs the checkout and Go.
func (t Trial) SelfTest(ctx context.Context) (err error) {
	scratch, err := servers.NewScratch("flaws")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, scratch.Close()) }()
	agents := make([]string, len(flaws))
	for i, flaw := range flaws {
		fmt.Fprintf(t.Out, "Building %s...\n", flaw.name)
		if agents[i], err = flaw.build(ctx, scratch); err != nil {
			return err
		}
	}
	return t.withBrokers(ctx, t.Setup, func(brokers *Brokers) error {
		play := func(name, agent string) (Round, error) {
			round := t.round(name)
			round.Programs.Agent = agent
			round.Faults, round.Patience = selfTestFaults, selfTestPatience
			_, err := round.Play(ctx, brokers)
			return round, err
		}
		var playing errgroup.Group
		playing.Go(func() error {
			if _, err := play("sound", t.Programs.Agent); err != nil {
				return fmt.Errorf("the sound build failed: %w", err)
			}
			fmt.Fprintln(t.Out, "The sound build passed.")
			return nil
		})
		for i, flaw := range flaws {
			playing.Go(func() error {
				round, err := play(flaw.name, agents[i])
				if !errors.Is(err, ErrBroken) {
					return errors.Join(fmt.Errorf("the judge did not catch %s", flaw.name), err)
				}
				findings := strings.Split(err.Error(), "\n")
				fmt.Fprintf(t.Out, "Caught %s: %s\n", flaw.name, strings.Join(findings[:min(len(findings), 4)], "\n  "))
				return os.RemoveAll(round.Dir)
			})
		}
		return playing.Wait()
	})
}
