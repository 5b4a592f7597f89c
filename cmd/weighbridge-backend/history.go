package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/weighbridge-io/weighbridge/bridge/backend"
	"github.com/weighbridge-io/weighbridge/bridge/backend/history"
	"github.com/weighbridge-io/weighbridge/bridge/backend/monitor"
	"github.com/weighbridge-io/weighbridge/bridge/consumer"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/bridge/util/exposition"
	"github.com/weighbridge-io/weighbridge/bridge/util/printable"
)

func newHistoryCommand(o *options) *cobra.Command {
	command := &cobra.Command{
		Use:   "history",
		Short: "Store events, weighings and aggregates in SQLite or PostgreSQL, each once",
		Example: `  weighbridge-backend history --url amqp://user:password@rabbit1/
  weighbridge-backend history --database postgres://user@db1/plant --live --listen 127.0.0.1:9464
  weighbridge-backend history report --by order
  weighbridge-backend history export weighings --order A-1001 > weighings.csv
  weighbridge-backend history verify`,
		Args: cobra.NoArgs,
	}
	o.databaseFlag(command)
	command.Flags().StringVar(&o.listen, "listen", "", "serve this process's and the monitor's metrics at this `address`")
	live := command.Flags().Bool("live", false, "store live values too")
	command.RunE = func(command *cobra.Command, _ []string) error {
		config, err := o.loadWithBroker()
		if err != nil {
			return err
		}
		consuming, group := config.WithHistory()
		if *live && len(group.Bind.Live) == 0 {
			group.Bind = group.Selection()
			group.Bind.Live = []string{"#"}
		}
		config.Consumer = consuming
		return withHistoryKit(command, config, *group, func(kit *consumer.Kit, store *history.Store) error {
			return runHistory(command, config, kit, store)
		})
	}
	command.AddCommand(newReportCommand(o), newExportCommand(o), newVerifyCommand(o), newSummaryCommand(o), newPruneCommand(o), newMigrateCommand(o))
	return command
}

func withHistoryKit(command *cobra.Command, config backend.Config, group topology.Group, use func(*consumer.Kit, *history.Store) error) (err error) {
	kit, err := consumer.New(config.Consumer, logger(command))
	if err != nil {
		return err
	}
	store, err := history.Open(command.Context(), config.History.Location)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	if err := store.Attach(kit, group); err != nil {
		return err
	}
	return use(kit, store)
}

func runHistory(command *cobra.Command, config backend.Config, kit *consumer.Kit, store *history.Store) error {
	log := logger(command)
	log.Info("storing the history", "database", config.History.Location.String())
	all, ctx := errgroup.WithContext(command.Context())
	all.Go(func() error { return kit.Run(ctx) })
	all.Go(func() error {
		store.KeepPruning(ctx, config.History.Keep, func() bool { return kit.Status().Channels[history.Channel].Consuming }, log)
		return nil
	})
	if config.HTTP.Listen != "" {
		all.Go(func() error {
			return monitor.New(config.Consumer.AMQP, config.Consumer.Topology, log).Serve(ctx, config.HTTP.Listen,
				func(out *exposition.Writer) { monitor.WriteKitMetrics(out, kit.Status()) })
		})
	}
	return all.Wait()
}

// reading makes the body of a command that only reads the history.
func reading(o *options, read func(context.Context, *history.Store, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		config, err := o.load()
		if err != nil {
			return err
		}
		store, err := history.OpenExisting(command.Context(), config.History.Location)
		if err != nil {
			return err
		}
		return errors.Join(read(command.Context(), store, args), store.Close())
	}
}

func newSummaryCommand(o *options) *cobra.Command {
	command := &cobra.Command{Use: "summary", Short: "Count what is stored for each device", Args: cobra.NoArgs}
	asJSON := jsonFlag(command)
	command.RunE = reading(o, func(ctx context.Context, store *history.Store, _ []string) error {
		devices, err := store.Summary(ctx)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(command, devices)
		}
		out := printable.NewTable(command.OutOrStdout())
		out.Row("DEVICE", "WEIGHINGS", "EVENTS", "WINDOWS", "SAMPLES", "NEWEST")
		for _, one := range devices {
			out.Row(one.Site+"/"+one.Gateway+"/"+one.Device, one.Weighings, one.Events, one.Windows, one.Samples, one.Newest)
		}
		return out.Flush()
	})
	return command
}
