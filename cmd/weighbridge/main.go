// Weighbridge is the gateway agent, with the tools to commission and watch it.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/edge/config"
)

// version is set when the binary is linked.
var version = "development"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newRootCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		if errors.Is(err, errNoConfig) {
			os.Exit(exitNoConfig)
		}
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "weighbridge",
		Short: "Bridge scales and MQTT devices to RabbitMQ",
		Example: `  sudo weighbridge init
  sudo weighbridge check --connect
  sudo systemctl start weighbridge
  sudo weighbridge status`,
		Version:       version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		newInitCommand(),
		newCheckCommand(),
		newRunCommand(),
		newStatusCommand(),
		newWatchCommand(),
		newSendCommand(),
		newBufferCommand(),
		newReloadCommand(),
		newPasswdCommand(),
		newTryCommand(),
		newWeighCommand(),
		newDecodeCommand(),
		newProbeCommand(),
	)
	return root
}

// inputOf gives standard input, to a command that has nothing to clean up while it reads. From then on
// Ctrl-C ends the program at once: it would otherwise only end the context, and leave the read waiting.
func inputOf(command *cobra.Command) io.Reader {
	signal.Reset(os.Interrupt, syscall.SIGTERM)
	return command.InOrStdin()
}

// configFlag adds --config to a command.
func configFlag(command *cobra.Command) *string {
	path := command.Flags().StringP("config", "c", config.DefaultPath, "the config `file`")
	cobra.CheckErr(command.MarkFlagFilename("config", "yaml", "yml"))
	return path
}
