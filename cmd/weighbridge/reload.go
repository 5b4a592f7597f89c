package main

import (
	"fmt"

	"github.com/spf13/cobra"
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
		return err
	}
	return command
}
