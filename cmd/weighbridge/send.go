package main

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/util/commandwords"
	"github.com/weighbridge-io/weighbridge/bridge/util/printable"
	"github.com/weighbridge-io/weighbridge/edge/status"
	"github.com/weighbridge-io/weighbridge/edge/status/control"
)

func newSendCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "send DEVICE COMMAND [ARGUMENT...]",
		Short: "Give a device a command from the gateway itself, with no uplink",
		Long:  "Send waits for the result, which the backend gets too, and fails unless that is done. The commands:\n\n" + commandwords.Usage,
		Example: `  weighbridge send floor1 tare
  weighbridge send floor1 preset-tare 1.200 kg
  weighbridge send floor1 start-order A-1001 --id start-A-1001`,
		Args: cobra.MinimumNArgs(2),
	}
	path := configFlag(command)
	id := command.Flags().String("id", "", "the command's `id`; the same id again gets the stored result (default a new one)")
	life := command.Flags().Duration("timeout", message.DefaultCommandLife, "how long the command may wait before it is stale")
	asJSON := command.Flags().Bool("json", false, "print the result as JSON")
	command.ValidArgsFunction = func(command *cobra.Command, args []string, typed string) (words []string, _ cobra.ShellCompDirective) {
		switch len(args) {
		case 0:
			words = completeDevice(command, *path, typed)
		case 1:
			words = commandwords.Names
		}
		return words, cobra.ShellCompDirectiveNoFileComp
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		if _, _, err := commandwords.Parse(args[1], args[2:]...); err != nil {
			return err
		}
		if *life <= 0 {
			return errors.New("--timeout must be above 0, such as 10s")
		}
		agent, err := agentOf(*path)
		if err != nil {
			return err
		}
		instruction := status.Instruction{Device: args[0], Words: args[1:], ID: cmp.Or(*id, rand.Text()), Life: *life}
		result, err := agent.Send(command.Context(), instruction)
		switch {
		case errors.Is(err, control.ErrNoAgent), errors.Is(err, control.ErrForbidden):
			return err
		case err != nil:
			return fmt.Errorf("%w. Repeat it with --id %s to learn how it ended; that will not run it twice", err, instruction.ID)
		case *asJSON:
			err = writeJSONLine(command.OutOrStdout(), result)
		default:
			_, err = fmt.Fprintln(command.OutOrStdout(), printable.Text(result.String()))
		}
		if result.Status != message.StatusDone {
			return fmt.Errorf("command %s was not done", instruction.ID)
		}
		return err
	}
	return command
}
