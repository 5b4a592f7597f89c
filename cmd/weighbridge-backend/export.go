package main

import (
	"cmp"
	"context"
	"fmt"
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
		query.Table, query.Type, err = exportedTable(cmp.Or(args...), eventType(query.Type))
		if err != nil {
			return err
		}
		return store.Export(ctx, query, formats.writer(format))
	})
	return command
}

// exportedTable gives the table that was named, or else the one that holds the type, and the type to filter it by.
func exportedTable(named string, kind message.Type) (table, filter string, err error) {
	switch {
	case kind == "":
		return cmp.Or(named, "weighings"), "", nil
	case kind == message.TypeAggregate || kind == message.TypeLiveValue:
		return "", "", fmt.Errorf("--type: %s is no event; export the table aggregates or live", kind)
	case kind != message.TypeWeightMeasured:
		return cmp.Or(named, "events"), string(kind), nil
	case named == "" || strings.EqualFold(named, "events") || strings.EqualFold(named, "weighings"):
		return "weighings", "", nil
	default:
		return "", "", fmt.Errorf("%s have no type to filter by", named)
	}
}

// eventType takes the agent's types in any letter case, and a device's own as it is.
func eventType(text string) message.Type {
	if known := message.Type(strings.ToUpper(text)); known.IsAgents() {
		return known
	}
	return message.Type(text)
}
