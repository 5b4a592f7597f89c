// Command demo runs a simulated plant through the agent. `make demo` builds it, with the programs that it starts.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/firmware-sim/demo"
)

func main() {
	options := demo.Options{Programs: filepath.Dir(os.Args[0])}
	root := &cobra.Command{
		Use:           "demo",
		Short:         "Run a simulated plant through the agent and a private RabbitMQ",
		Example:       "  make demo DURATION=20s",
		Args:          cobra.NoArgs,
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE:          func(cmd *cobra.Command, _ []string) error { return demo.Run(cmd.Context(), options, cmd.OutOrStdout()) },
	}
	root.Flags().DurationVar(&options.Duration, "duration", 0, "how long the plant runs (default: until Ctrl-C)")
	root.Flags().StringVar(&options.Programs, "programs", options.Programs, "folder that holds the built programs")

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends us at once, and our children with us
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}
