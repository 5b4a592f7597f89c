package edge

import (
	"context"
	"fmt"

	"github.com/weighbridge-io/weighbridge/bridge/util/website"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/edge/status"
	"github.com/weighbridge-io/weighbridge/edge/status/control"
	"github.com/weighbridge-io/weighbridge/edge/status/web"
)

// Healthy reports whether the agent makes progress. It stays true through an outage and on a full
// disk, where a restart would not help. It never blocks.
func (a *Agent) Healthy() bool { return a.board.Healthy() }

// bindViewers binds the socket for the terminal commands, and the status page's address.
func (a *Agent) bindViewers(ctx context.Context, cfg *config.Config) (err error) {
	log := a.options.Log
	a.control = control.Listen(ctx, string(cfg.DataDir), log)
	if cfg.HTTP.Address() == "" {
		return nil
	}
	a.web, err = website.Listen(ctx, cfg.HTTP.Address(), func() website.Access { return a.config.Load().HTTP.Access() }, log)
	switch {
	case err == nil:
		log.Info("serving the status page", "url", a.web.URL())
	case cfg.HTTP.Listen == "":
		log.Warn("there is no status page, as its default address cannot be used; set http.listen to another", "error", err)
	default:
		return fmt.Errorf("http.listen: %w", err)
	}
	return nil
}

func (a *Agent) newBoard(cfg *config.Config) *status.Board {
	return status.NewBoard(status.Parts{
		Gateway: cfg.Name(), Version: a.options.Version, Feed: a.feed, Pipeline: a.pipeline, Buffer: a.buffer, Uplink: a.uplink,
		Receiver: a.receiver, Runner: a.runner, Sources: a.sources, Pushes: a.pushStatus,
	})
}

// viewers are the parts that show the agent to people and monitors.
func (a *Agent) viewers() stage {
	parts := stage{a.board.Run, func(ctx context.Context) error {
		return a.control.Run(ctx, control.Agent{Board: a.board, Buffer: a.buffer, ConfigPath: a.options.ConfigPath, Reload: a.Reload})
	}}
	if a.web != nil {
		parts = append(parts, func(ctx context.Context) error { return a.web.Run(ctx, web.Site(a.board, a.options.Log)) })
	}
	return parts
}
