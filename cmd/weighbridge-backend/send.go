package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/consumer"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/util/commandwords"
)

func newSendCommand(o *options) *cobra.Command {
	command := &cobra.Command{
		Use:   "send SITE/GATEWAY/DEVICE COMMAND [ARGUMENT...]",
		Short: "Send a command to a device, and print its result",
		Long:  "Send waits for the result, and fails unless that is done. The commands:\n\n" + commandwords.Usage,
		Example: `  weighbridge-backend send plant1/gw1/floor1 tare
  weighbridge-backend send plant1/gw1/floor1 preset-tare 1.200 kg
  weighbridge-backend send plant1/gw1/floor1 start-order A-1001 --id start-A-1001`,
		Args: cobra.MinimumNArgs(2),
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 1 {
				return commandwords.Names, cobra.ShellCompDirectiveNoFileComp
			}
			return nil, cobra.ShellCompDirectiveNoFileComp
		},
	}
	var request consumer.Command
	command.Flags().StringVar(&request.ID, "id", "", "the command's `id`; the same id again gets the stored result (default a new one)")
	command.Flags().DurationVar(&request.Life, "timeout", message.DefaultCommandLife, "how long the command may wait before it is stale")
	asJSON := jsonFlag(command)
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		request.Gateway, request.Device, err = parseDevice(args[0])
		if err != nil || request.Gateway.Site == "" || request.Gateway.Name == "" || request.Device == "" {
			return fmt.Errorf("%q is not SITE/GATEWAY/DEVICE, such as plant1/gw1/floor1", args[0])
		}
		if request.Type, request.Data, err = commandwords.Parse(args[1], args[2:]...); err != nil {
			return err
		}
		config, err := o.loadWithBroker()
		if err != nil {
			return err
		}
		sender := consumer.NewSender(config.Consumer.AMQP)
		defer sender.Close()
		result, err := sender.Send(command.Context(), request)
		switch {
		case errors.Is(err, consumer.ErrNoResult):
			return fmt.Errorf("%w. Repeat it with --id %s to learn how it ended; that will not run it twice", err, result.Command)
		case err != nil:
			return err
		case *asJSON:
			err = printJSON(command, result)
		default:
			say(command, "%s", result)
		}
		if result.Status != message.StatusDone {
			return fmt.Errorf("command %s was not done", result.Command)
		}
		return err
	}
	return command
}
