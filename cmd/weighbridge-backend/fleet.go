package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/backend"
	"github.com/weighbridge-io/weighbridge/bridge/backend/fleet"
	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/bridge/util/printable"
)

// defaultWait is long enough to hear each gateway, and to blame one that is not heard.
const defaultWait = 50 * time.Second

func newFleetCommand(o *options) *cobra.Command {
	command := &cobra.Command{
		Use:   "fleet",
		Short: "List every gateway as the page of serve does, those in trouble first",
		Example: `  weighbridge-backend fleet
  weighbridge-backend fleet --json
  weighbridge-backend fleet forget plant1/gw7`,
		Args: cobra.NoArgs,
	}
	o.databaseFlag(command)
	wait := command.Flags().Duration("wait", defaultWait, "if no serve runs on the database, listen to the gateways for this `long`")
	asJSON := jsonFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		config, err := o.loadWithAnyBroker()
		if err != nil {
			return err
		}
		list, err := listFleet(command, config, *wait)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(command, list)
		}
		return printFleet(command, list)
	}
	command.AddCommand(newForgetCommand(o))
	return command
}

// listFleet takes what a running serve has saved. If there is none, it listens by itself.
func listFleet(command *cobra.Command, config backend.Config, wait time.Duration) (list fleet.List, err error) {
	database := &fleet.Database{Location: config.History.Location}
	defer func() { err = errors.Join(err, database.Close()) }()
	ctx := command.Context()
	amqp := config.Consumer.AMQP
	planned := config.Consumer.Topology
	saved := fleet.NewWatcher(link.Config{}, planned, database, logger(command))
	loadErr := saved.Load(ctx)
	list = saved.List()
	if list.Listening || len(amqp.URLs) == 0 || wait <= 0 {
		return list, loadErr
	}

	// A broker that cannot be reached is worth an error at once.
	conn, err := link.Dial(ctx, amqp, "weighbridge fleet")
	if err != nil {
		return list, err
	}
	_ = conn.Close()
	live := fleet.NewWatcher(amqp, planned, database, logger(command))
	if err := live.Load(ctx); err != nil {
		fmt.Fprintf(command.ErrOrStderr(), "note: gateways that are down may be left out: %v\n", err)
	}
	fmt.Fprintf(command.ErrOrStderr(), "note: no `serve` runs on this database, so this listens to the gateways for %v\n", wait)
	listening, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- live.Listen(listening) }()
	select {
	case <-time.After(wait):
	case <-ctx.Done():
	}
	list = live.List()
	stop()
	return list, errors.Join(<-ended, ctx.Err())
}

func printFleet(command *cobra.Command, list fleet.List) error {
	out := printable.NewTable(command.OutOrStdout())
	out.Row("GATEWAY", "STATE", "HEARD", "VERSION", "BACKLOG", "DEVICES", "CONFIG", "REASON")
	for _, one := range list.Gateways {
		name := one.Site + "/" + one.Gateway
		if one.Health == nil {
			out.Row(name, one.State, "never", "-", "-", "-", one.Config, one.Reason)
			continue
		}
		heard := max(list.Time.Sub(one.LastHeard), 0).Round(time.Second).String() + " ago"
		devices := fmt.Sprintf("%d/%d", one.Health.Connected, one.Health.Devices)
		out.Row(name, one.State, heard, one.Health.Version, one.Health.Backlog, devices, one.Config, one.Reason)
	}
	if err := out.Flush(); err != nil {
		return err
	}
	if !list.Listening {
		say(command, "Nobody listens to the gateways now, so this may be out of date. Run `weighbridge-backend serve`, or give --url.")
	}
	return nil
}

func newForgetCommand(o *options) *cobra.Command {
	return &cobra.Command{
		Use:   "forget SITE/GATEWAY",
		Short: "Take a gateway off the list until it is heard again; its history stays",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) (err error) {
			config, err := o.load()
			if err != nil {
				return err
			}
			var gateway message.Gateway
			gateway.Site, gateway.Name, _ = strings.Cut(strings.TrimPrefix(args[0], "/"), "/")
			if slices.ContainsFunc(config.Consumer.Topology.Gateways, func(name topology.GatewayName) bool { return message.Gateway(name) == gateway }) {
				return fmt.Errorf("%s is in the topology file; take it out of `gateways` first", gateway)
			}
			database := &fleet.Database{Location: config.History.Location}
			defer func() { err = errors.Join(err, database.Close()) }()
			store, err := database.Open(command.Context())
			if err != nil {
				return err
			}
			if err := store.Forget(command.Context(), gateway, message.TimeOf(time.Now())); err != nil {
				return err
			}
			say(command, "%s is off the list until it is heard again", gateway)
			return nil
		},
	}
}
