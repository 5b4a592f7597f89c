// Command torture holds the built programs to their promise under random faults, all on loopback.
// See docs/torture.md.
package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/firmware-sim/torture"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends us at once, and our children with us
	if err := newRootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "torture:", err)
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	var trial torture.Trial
	root := &cobra.Command{
		Use:           "torture",
		Short:         "Run the programs under random faults, and judge what arrives",
		Example:       "  make torture SEED=7 FAULTS=1000",
		Args:          cobra.NoArgs,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	shared := root.PersistentFlags()
	programs := shared.String("programs", filepath.Dir(os.Args[0]), "folder that holds the built programs")
	logs := shared.String("logs", filepath.Join(filepath.Dir(os.Args[0]), "torture-logs"), "folder for the logs of what fails")
	shared.Uint64Var(&trial.Seed, "seed", 0, "picks the setups, the faults and the loads (default: a random one)")
	features := shared.StringSlice("setup", nil, "the features of every round, such as tls,mosquitto (default: the seed picks them)")
	root.PersistentPreRunE = func(command *cobra.Command, _ []string) (err error) {
		if !shared.Changed("seed") {
			trial.Seed = rand.Uint64N(1_000_000)
		}
		if len(*features) > 0 {
			if trial.Setup, err = torture.ParseSetup(*features); err != nil {
				return err
			}
		}
		trial.Programs, trial.Out = torture.ProgramsIn(*programs), command.OutOrStdout()
		trial.Dir, err = filepath.Abs(*logs)
		return err
	}
	faults := root.Flags().Int("faults", 200, "how many faults in all")
	only := root.Flags().Int("round", 0, "play only the round with this number")
	root.RunE = func(command *cobra.Command, _ []string) error {
		return trial.Torture(command.Context(), *faults, *only)
	}

	soak := &cobra.Command{Use: "soak", Short: "Check that a long-running agent's use of memory, descriptors and disk stays flat", Args: cobra.NoArgs}
	duration := soak.Flags().Duration("duration", 30*time.Minute, "how long the agent runs")
	soak.RunE = func(command *cobra.Command, _ []string) error { return trial.Soak(command.Context(), *duration) }

	root.AddCommand(soak, &cobra.Command{
		Use: "selftest", Short: "Check that the judge catches builds that break the promise", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return trial.SelfTest(command.Context()) },
	})
	return root
}
