package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/backend/history"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

func newExportCommand(o *options) *cobra.Command {
	command := &cobra.Command{
		Use:   "export [" + strings.Join(history.Tables, "|") + "]",
		Short: "Write CSV or JSON lines, oldest first; weighings unless you name a table",
		Example: `  weighbridge-backend history export --order A-1001 --locale de > weighings.csv
  weighbridge-backend history export aggregates --device floor1 --from 2027-01-02 --to 2027-01-03
  weighbridge-backend history export events --type ALARM_RAISED --format jsonl`,
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: history.Tables,
	}
	var query history.Query
	filter := newFilterFlags(command, "of --from and --to")
	command.Flags().StringVar(&query.Order, "order", "", "only this `order`")
	command.Flags().StringVar(&query.Type, "type", "", "only events of this `type`")
	formats := newFormatFlags(command, formatCSV, "csv, jsonl or table")
	command.RunE = reading(o, func(ctx context.Context, store *history.Store, args []string) error {
		format, err := formats.chosen()
		if err != nil {
			return err
		}
		if query.Filter, _, err = filter.parse(); err != nil {
			return err
		}
		query.Type = string(eventType(query.Type))
		if query.Type == string(message.TypeWeightMeasured) {
			query.Type, args = "", nil
		}
		if query.Type != "" {
			args = append(args, "events")
		}
		query.Table = cmp.Or(append(args, "weighings")...)
		return store.Export(ctx, query, formats.writer(format))
	})
	return command
}

// eventType takes the agent's types in any letter case, and a device's own as it is.
func eventType(text string) message.Type {
	if known := message.Type(strings.ToUpper(text)); known.IsAgents() {
		return known
	}
	return message.Type(text)
}
