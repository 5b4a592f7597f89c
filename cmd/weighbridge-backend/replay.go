package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/backend"
	"github.com/weighbridge-io/weighbridge/bridge/backend/feed"
	"github.com/weighbridge-io/weighbridge/bridge/backend/history"
	"github.com/weighbridge-io/weighbridge/bridge/consumer"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/archive"
)

func newReplayCommand(o *options) *cobra.Command {
	command := &cobra.Command{
		Use:   "replay --from OFFSET|TIME",
		Short: "Rebuild a history database, or feed one group, from the archive",
		Long: `Replay reads the archive from a start up to its present end. If it is interrupted,
the same command goes on where it stopped.`,
		Example: `  weighbridge-backend replay --from first --database rebuilt.db
  weighbridge-backend replay --from 2027-01-02T06:00+01:00 --group quality -c topology.yaml`,
		Args: cobra.NoArgs,
	}
	o.databaseFlag(command)
	var from archive.Start
	command.Flags().Func("from", "the `start`: first, an offset, or a time (UTC unless it has a zone)",
		func(text string) error { return from.UnmarshalText([]byte(text)) })
	group := command.Flags().String("group", "", "feed this `group` of the topology file instead of a database")
	bookmarks := command.Flags().String("bookmark-file", "weighbridge-replay.json", "the `file` in which a feed notes how far it has come")
	cobra.CheckErr(command.MarkFlagRequired("from"))
	command.MarkFlagsMutuallyExclusive("group", "database")
	command.RunE = func(command *cobra.Command, _ []string) error {
		config, err := o.loadWithBroker()
		if err != nil {
			return err
		}
		if *group == "" {
			return replayToHistory(command, config, from)
		}
		consuming, _ := config.WithHistory()
		fed, known := consuming.Topology.Group(*group)
		if !known {
			return fmt.Errorf("group %q is not in the topology; name its file with --config", *group)
		}
		progress, err := feed.Feed{
			AMQP: consuming.AMQP, Group: fed, From: from, Bookmarks: &archive.BookmarkFile{Path: *bookmarks}, Report: progressPrinter(command),
		}.Run(command.Context())
		return finishReplay(command, from, progress, err)
	}
	return command
}

func replayToHistory(command *cobra.Command, config backend.Config, from archive.Start) error {
	consuming, group := config.WithHistory()
	config.Consumer = consuming
	return withHistoryKit(command, config, *group, func(kit *consumer.Kit, _ *history.Store) error {
		progress, err := kit.Replay(command.Context(), history.Channel, from, progressPrinter(command))
		if err := finishReplay(command, from, progress, err); err != nil {
			return err
		}
		counts := kit.Status().Channels[history.Channel]
		say(command, "%s: %d stored, %d there already, %d unreadable", config.History.Location, counts.Handled-counts.Repeats, counts.Repeats, counts.Invalid)
		if counts.Skipped > 0 {
			return fmt.Errorf("%d messages could not be stored; the log above names them", counts.Skipped)
		}
		return nil
	})
}

// progressPrinter prints at most a line a second.
func progressPrinter(command *cobra.Command) func(archive.Progress) {
	var printed time.Time
	return func(progress archive.Progress) {
		if printed.IsZero() && progress.Resumed {
			command.PrintErrf("resuming at offset %d\n", progress.Next)
		}
		if time.Since(printed) >= time.Second {
			printed = time.Now()
			command.PrintErrf("%3d%%  %d of %d messages, at offset %d\n", 100*progress.Read/progress.Total, progress.Read, progress.Total, progress.Next)
		}
	}
}

func finishReplay(command *cobra.Command, from archive.Start, progress archive.Progress, err error) error {
	if progress.Expired > 0 {
		say(command, "warning: the first %d messages asked for are no longer in the archive", progress.Expired)
	}
	switch {
	case err != nil && progress.Total > 0:
		return fmt.Errorf("stopped at offset %d, where the same command will go on: %w", progress.Next, err)
	case err != nil:
		return err
	case from.Offset > progress.Next:
		return fmt.Errorf("--from: the archive ends at offset %d, before %d; write a date as 2027-01-02", progress.Next, from.Offset)
	}
	say(command, "replayed %d of the %d messages read; the archive ends at offset %d", progress.Selected, progress.Read, progress.Next)
	return nil
}
