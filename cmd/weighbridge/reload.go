package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/util/printable"
	"github.com/weighbridge-io/weighbridge/edge/commission"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/edge/status"
	"github.com/weighbridge-io/weighbridge/edge/status/control"
)

func newReloadCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "reload",
		Short: "Have the running agent read its config again",
		Long: "Apply changed scales, routes, rules, users and certificates without disturbing the other devices.\n" +
			"If the agent refuses the config, it keeps the old one, and this fails with the reason.",
		Example: "  sudo weighbridge reload",
		Args:    cobra.NoArgs,
	}
	path := configFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		agent, err := agentOf(*path)
		if err != nil {
			return err
		}
		loaded, err := agent.Reload(command.Context())
		if err != nil {
			return fmt.Errorf("not reloaded: %w", err)
		}
		_, err = fmt.Fprintln(command.OutOrStdout(), "Reloaded", loaded)
		if err != nil {
			return err
		}
		report, err := control.Report[status.Report](command.Context(), agent, status.Query{})
		if err != nil {
			return err
		}
		return printPushes(command.OutOrStdout(), report.Pushes.Config, report.Problems)
	}
	return command
}

// printPushes says what became of the pushed settings, which an edit may have put out of effect.
func printPushes(to io.Writer, state *message.ConfigState, problems []message.Problem) error {
	out := printable.NewTable(to)
	if pushed := commission.DescribePush(state); pushed != "" {
		out.Row("Config: " + pushed)
	}
	for _, problem := range problems {
		if problem.Code == config.ProblemPushUnfit {
			out.Row("Warning: " + problem.Text)
		}
	}
	return out.Flush()
}
