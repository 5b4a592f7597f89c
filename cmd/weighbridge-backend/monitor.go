package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/backend"
	"github.com/weighbridge-io/weighbridge/bridge/backend/monitor"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

const defaultListen = "127.0.0.1:9464"

func newMonitorCommand(o *options) *cobra.Command {
	command := &cobra.Command{
		Use:     "monitor",
		Short:   "Serve metrics on dead letters, groups without a consumer, and silent or filling gateways",
		Example: "  weighbridge-backend monitor -c topology.yaml --listen 127.0.0.1:9464",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			config, err := o.loadWithBroker()
			if err != nil {
				return err
			}
			watcher := monitor.New(config.Consumer.AMQP, watchedTopology(config), logger(command))
			return watcher.Serve(command.Context(), cmp.Or(config.HTTP.Listen, defaultListen))
		},
	}
	command.Flags().StringVar(&o.listen, "listen", "", "serve /metrics at this `address` (default "+defaultListen+")")
	return command
}

// watchedTopology takes a file without groups to mean the history's alone. A site need have none.
func watchedTopology(config backend.Config) topology.Config {
	if _, atSite := config.Consumer.Topology.Here(); !atSite && len(config.Consumer.Topology.Groups) == 0 {
		config.Consumer, _ = config.WithHistory()
	}
	return config.Consumer.Topology
}
