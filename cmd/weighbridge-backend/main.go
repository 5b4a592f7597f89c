// Weighbridge-backend holds the tools for the side that consumes: topology, history, replay, dead
// letters, tail, commands, monitoring and the fleet's page.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// version is set when the binary is linked.
var version = "development"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal then ends the process at once.
	err := newRootCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, explain(err))
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "weighbridge-backend",
		Short: "Store, watch and command what Weighbridge gateways send to RabbitMQ",
		Example: `  export WEIGHBRIDGE_AMQP_URL=amqp://user:password@rabbit1/
  weighbridge-backend tail
  weighbridge-backend history
  weighbridge-backend send plant1/gw1/floor1 tare`,
		Version:       version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	shared := newOptions(root)
	root.AddCommand(
		newTopologyCommand(shared),
		newHistoryCommand(shared),
		newReplayCommand(shared),
		newDeadCommand(shared),
		newTailCommand(shared),
		newSendCommand(shared),
		newConfigCommand(shared),
		newMonitorCommand(shared),
		newServeCommand(shared),
		newFleetCommand(shared),
	)
	return root
}
