// Command bench measures the agent beside its peers. `make bench` builds it, with the programs that it starts.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/firmware-sim/bench"
)

func main() {
	log.SetOutput(io.Discard) // The OPC UA server's library reports its every step there.
	options := bench.Options{Out: os.Stdout}
	root := &cobra.Command{
		Use: "bench", Short: "Measure the agent beside its peers", Long: bench.Usage(), Example: "  make bench ONLY=reduce,serial",
		Args: cobra.NoArgs, SilenceUsage: true, SilenceErrors: true,
		RunE: func(command *cobra.Command, _ []string) error { return bench.Run(command.Context(), options) },
	}
	flags := root.Flags()
	flags.StringSliceVar(&options.Only, "only", nil, "the scenarios or groups to run (default all)")
	flags.DurationVar(&options.Span, "span", 10*time.Second, "how long each steady load is measured")
	flags.BoolVar(&options.Alone, "alone", false, "leave out the peers")
	flags.StringVar(&options.Profiles, "profiles", "", "write a CPU profile of each measurement of the agent into this `folder`")
	flags.StringVar(&options.Programs, "programs", filepath.Dir(os.Args[0]), "the `folder` that holds the built programs")

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}
