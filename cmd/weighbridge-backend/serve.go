package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/weighbridge-io/weighbridge/bridge/backend"
	"github.com/weighbridge-io/weighbridge/bridge/backend/fleet"
	"github.com/weighbridge-io/weighbridge/bridge/backend/fleet/web"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/bridge/util/website"
	"github.com/weighbridge-io/weighbridge/configs/openapi"
)

const (
	defaultServeListen = "127.0.0.1:8090"
	// serveHeapBytes is where Go starts to collect garbage early, unless GOMEMLIMIT says otherwise.
	serveHeapBytes = 56 << 20
)

func newServeCommand(o *options) *cobra.Command {
	command := &cobra.Command{
		Use:   "serve",
		Short: "Serve a page and a JSON API on the gateways, weighings, orders, tickets and channels",
		Example: `  weighbridge-backend serve
  weighbridge-backend serve --listen :8090 --password-file users.txt --database postgres://fleet@db1/plant`,
		Args: cobra.NoArgs,
	}
	o.databaseFlag(command)
	listen := command.Flags().String("listen", "", "the page's `address` (default "+defaultServeListen+")")
	passwordFile := command.Flags().String("password-file", "", "the `file` of users, which any address beyond loopback needs")
	command.RunE = func(command *cobra.Command, _ []string) error {
		config, err := o.loadWithAnyBroker()
		if err != nil {
			return err
		}
		config.Serve.Listen = cmp.Or(*listen, config.Serve.Listen, defaultServeListen)
		config.Serve.Site.PasswordFile = cmp.Or(settings.Path(*passwordFile), config.Serve.Site.PasswordFile)
		return serve(command, config)
	}
	return command
}

func serve(command *cobra.Command, config backend.Config) error {
	access, err := config.Serve.Site.Load(config.Serve.Listen)
	if errors.Is(err, website.ErrNeedsUsers) {
		return fmt.Errorf("%w; add a user with `weighbridge passwd FILE USER` or mosquitto_passwd and give --password-file, or listen on %s",
			err, defaultServeListen)
	}
	if err != nil {
		return fmt.Errorf("serve: %w", err)
	}
	log := logger(command)
	server, err := website.Listen(command.Context(), config.Serve.Listen, func() website.Access { return access }, log)
	if err != nil {
		return err
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		defer debug.SetMemoryLimit(debug.SetMemoryLimit(serveHeapBytes))
	}
	if len(config.Consumer.AMQP.URLs) == 0 {
		log.Warn("no gateway will be heard; name RabbitMQ with --url or $" + envURL)
	}
	database := &fleet.Database{Location: config.History.Location}
	watcher := fleet.NewWatcher(config.Consumer.AMQP, watchedTopology(config), database, log)
	log.Info("serving the fleet", "url", server.URL(), "database", database.Location.String())
	both, ctx := errgroup.WithContext(command.Context())
	both.Go(func() error { return watcher.Run(ctx) })
	both.Go(func() error { return server.Run(ctx, web.Site(watcher, database, openapi.Backend, log)) })
	return errors.Join(both.Wait(), database.Close())
}
