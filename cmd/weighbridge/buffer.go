package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/bridge/util/printable"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/edge/status/control"
)

func newBufferCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "buffer",
		Short: "List, export and retry what is stored, set aside or held",
		Long: "Show what waits for RabbitMQ, what was set aside because RabbitMQ refused it, and what is\n" +
			"held because the gateway had another name when it was made.\n" +
			"All of this works whether or not the agent runs.",
		Example: `  weighbridge buffer
  weighbridge buffer list --exchange events
  weighbridge buffer export > backlog.jsonl
  weighbridge buffer retry --all`,
		Args: cobra.NoArgs,
	}
	path := configFlag(command)
	asJSON := command.Flags().Bool("json", false, "print the figures as JSON")
	command.RunE = func(command *cobra.Command, _ []string) error {
		return withBuffer(*path, func(store control.Store) error {
			stats, err := store.Stats(command.Context())
			if err != nil {
				return err
			} else if *asJSON {
				return writeJSONLine(command.OutOrStdout(), stats)
			}
			if err := printBufferStats(command.OutOrStdout(), &stats); err != nil || stats.SetAside == 0 {
				return err
			}
			fmt.Fprintln(command.OutOrStdout())
			return listStored(command, store, control.Selection{SetAside: true, Limit: storedShown})
		})
	}
	command.AddCommand(newBufferListCommand(), newBufferExportCommand(), newRetryCommand(), newSendHeldCommand(), newDiscardCommand())
	return command
}

const storedShown = 50

// withBuffer reaches the buffer through the agent, or opens it if there is none.
func withBuffer(configPath string, use func(control.Store) error) error {
	agent, err := agentOf(configPath)
	if err == nil {
		err = use(agent)
	}
	if !errors.Is(err, control.ErrNoAgent) {
		return err
	}
	options, err := config.LoadBuffer(configPath)
	if err != nil {
		return err
	}
	return control.WithoutAgent(options, use)
}

func printBufferStats(to io.Writer, stats *buffer.Stats) error {
	out := printable.NewTable(to)
	out.Row(fmt.Sprintf("%d messages wait, in %s of %s. %d are set aside. The folder takes %s.",
		stats.Count, settings.Size(stats.MessageBytes), settings.Size(stats.Capacity), stats.SetAside, settings.Size(stats.Bytes)))
	if stats.Held > 0 && stats.HeldReleased {
		out.Row(fmt.Sprintf("%d more, from when this gateway was %s, are being sent.", stats.Held, stats.HeldName))
	} else if stats.Held > 0 {
		out.Row(fmt.Sprintf("%d more are held, from when this gateway was %s: use `weighbridge buffer send --held`, or `discard --held`.", stats.Held, stats.HeldName))
	}
	if stats.Count > 0 {
		out.Row()
		out.Row("EXCHANGE", "MESSAGES", "SIZE", "OLDEST")
	}
	for _, flow := range stats.Flows {
		if flow.Count > 0 {
			out.Row(cmp.Or(flow.Exchange, "(replies)"), flow.Count, settings.Size(flow.Bytes), flow.Oldest.Local().Format(time.DateTime))
		}
	}
	for _, folder := range stats.DamagedFolders {
		out.Row("Damaged, and kept: " + folder)
	}
	return out.Flush()
}

// storedFlags adds the flags that choose messages, and returns what reads them.
func storedFlags(command *cobra.Command, defaultLimit int) func() control.Selection {
	var selection control.Selection
	command.Flags().StringVar(&selection.Exchange, "exchange", "", "only messages for this `exchange`, such as events")
	command.Flags().BoolVar(&selection.SetAside, "set-aside", false, "those that were set aside, in place of those that wait")
	command.Flags().BoolVar(&selection.Held, "held", false, "those that were made under a former name of the gateway")
	command.MarkFlagsMutuallyExclusive("set-aside", "held")
	command.Flags().IntVar(&selection.Limit, "limit", defaultLimit, "the most messages, or 0 for all")
	return func() control.Selection {
		if ours := "weighbridge." + strings.ToLower(selection.Exchange); slices.Contains(topology.GatewayExchanges, ours) {
			selection.Exchange = ours
		}
		return selection
	}
}

func newBufferListCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "list",
		Short:   "List stored messages, each exchange's oldest first",
		Example: "  weighbridge buffer list --exchange events --limit 10\n  weighbridge buffer list --set-aside",
		Args:    cobra.NoArgs,
	}
	path, selection := configFlag(command), storedFlags(command, storedShown)
	asJSON := command.Flags().Bool("json", false, "print JSON lines, as export does")
	command.RunE = func(command *cobra.Command, _ []string) error {
		show := listStored
		if *asJSON {
			show = exportStored
		}
		return withBuffer(*path, func(store control.Store) error { return show(command, store, selection()) })
	}
	return command
}

func listStored(command *cobra.Command, store control.Store, selection control.Selection) error {
	const rowsAtOnce = 1000
	out, count := printable.NewTable(command.OutOrStdout()), 0
	err := store.Each(command.Context(), selection, func(stored *control.Stored) error {
		if count == 0 && selection.SetAside {
			out.Row("NUMBER", "SET ASIDE", "EXCHANGE", "KEY", "ID", "BYTES", "REASON")
		} else if count == 0 {
			out.Row("EXCHANGE", "KEY", "ID", "BYTES")
		}
		if selection.SetAside {
			out.Row(stored.Number, stored.Time.Local().Format(time.DateTime), stored.Exchange, stored.Key, stored.ID, stored.Size, stored.Reason)
		} else {
			out.Row(stored.Exchange, stored.Key, stored.ID, stored.Size)
		}
		count++
		if count%rowsAtOnce == 0 {
			return out.Flush()
		}
		return nil
	})
	if err == nil && count == 0 {
		out.Row("There are no such messages.")
	} else if err == nil && count == selection.Limit {
		out.Row(fmt.Sprintf("These are the first %d; `weighbridge buffer list --limit 0` has no limit.", count))
	}
	return errors.Join(err, out.Flush())
}

func newBufferExportCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "export",
		Short:   "Print stored messages as JSON lines, and leave them stored",
		Example: "  weighbridge buffer export > backlog.jsonl\n  weighbridge buffer export --exchange events | jq '.body | fromjson'",
		Args:    cobra.NoArgs,
	}
	path, selection := configFlag(command), storedFlags(command, 0)
	command.RunE = func(command *cobra.Command, _ []string) error {
		return withBuffer(*path, func(store control.Store) error { return exportStored(command, store, selection()) })
	}
	return command
}

func exportStored(command *cobra.Command, store control.Store, selection control.Selection) error {
	out := bufio.NewWriter(command.OutOrStdout())
	err := store.Each(command.Context(), selection, func(stored *control.Stored) error { return writeJSONLine(out, stored) })
	return errors.Join(err, out.Flush())
}
