package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/backend/push"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/util/printable"
)

func newConfigCommand(o *options) *cobra.Command {
	command := &cobra.Command{
		Use:   "config",
		Short: "Roll out routes, profiles, reducing and device settings to gateways",
		Long: `A gateway takes part if its own file has push.accept. One that is offline gets the push when it returns.
A pattern such as 'plant1/*' is held against the gateways of the topology file.`,
		Example: `  weighbridge-backend config push line.yaml plant1/gw1 --dry-run
  weighbridge-backend config push line.yaml 'plant1/*' --config topology.yaml
  weighbridge-backend config rollback 'plant1/*' --config topology.yaml`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(
		newPushCommand(o, message.ConfigSet, "push FILE", "Lay a file's settings over the gateways' own, in place of those pushed before"),
		newPushCommand(o, message.ConfigRollback, "rollback", "Undo the newest push"),
		newPushCommand(o, message.ConfigClear, "clear", "Drop the pushed settings, which leaves each gateway with its own file"),
	)
	return command
}

func newPushCommand(o *options, action message.ConfigAction, use, short string) *cobra.Command {
	command := &cobra.Command{Use: use + " SITE/GATEWAY...", Short: short, Args: cobra.MinimumNArgs(len(strings.Fields(use)))}
	dryRun := command.Flags().Bool("dry-run", false, "have each gateway check it and say what would change")
	wait := command.Flags().Duration("timeout", 10*time.Second, "how long to wait for the gateways' answers")
	asJSON := jsonFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		if *wait < time.Millisecond || *wait > time.Hour {
			return errors.New("--timeout must be from 1ms to 1h")
		}
		config, err := o.loadWithBroker()
		if err != nil {
			return err
		}
		request := push.Request{Wait: *wait}
		if action == message.ConfigSet {
			request.Push, err = push.ReadFile(args[0])
			if err != nil {
				return err
			}
			args = args[1:]
		}
		request.Push.Action, request.Push.DryRun = action, *dryRun
		var skipped []message.Gateway
		request.Gateways, skipped, err = push.Targets(config.Consumer.Topology, args)
		if err != nil {
			return err
		}
		outcomes, failure := push.Send(command.Context(), config.Consumer.AMQP, request)
		if outcomes == nil {
			return failure
		}
		for _, gateway := range skipped {
			outcomes = append(outcomes, push.Outcome{Gateway: gateway.String(), Status: push.StatusSkipped, Reason: "it is not under push_to"})
		}
		if *asJSON {
			err = printJSON(command, outcomes)
		} else {
			err = printOutcomes(command, outcomes)
		}
		return cmp.Or(failure, err, countFailed(outcomes))
	}
	return command
}

func printOutcomes(command *cobra.Command, outcomes []push.Outcome) error {
	table := printable.NewTable(command.OutOrStdout())
	table.Row("GATEWAY", "RESULT", "IN EFFECT", "DETAIL")
	for _, outcome := range outcomes {
		table.Row(outcome.Gateway, outcome.Status, inEffect(outcome.Config), cmp.Or(outcome.Reason, strings.Join(outcome.Changes, ", "), "no change"))
	}
	return table.Flush()
}

func inEffect(state *message.ConfigState) string {
	switch {
	case state == nil:
		return "-"
	case state.Digest == "":
		return "its own file"
	default:
		return state.Name + " " + state.Digest
	}
}

func countFailed(outcomes []push.Outcome) error {
	failed := slices.DeleteFunc(slices.Clone(outcomes), func(outcome push.Outcome) bool { return !outcome.Failed() })
	if len(failed) == 0 {
		return nil
	}
	return fmt.Errorf("it failed for %d of %d gateways", len(failed), len(outcomes))
}
