// Package edge is the agent: it builds the gateway's parts from a config, and runs and stops them
// in the order that keeps what was acknowledged.
package edge

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/weighbridge-io/weighbridge/bridge/commands"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/uplink"
	"github.com/weighbridge-io/weighbridge/bridge/util/website"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
	"github.com/weighbridge-io/weighbridge/edge/command"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/pipeline"
	"github.com/weighbridge-io/weighbridge/edge/pushed"
	"github.com/weighbridge-io/weighbridge/edge/source"
	"github.com/weighbridge-io/weighbridge/edge/status"
	"github.com/weighbridge-io/weighbridge/edge/status/control"
)

// Options are fixed for the life of an Agent.
type Options struct {
	// ConfigPath is where Config came from, and where Reload reads it again.
	ConfigPath string
	Config     *config.Config
	Version    string
	Log        *slog.Logger
	// UnsafeNoSync breaks the promise, so that a test can show that it would notice.
	UnsafeNoSync bool
}

// Agent is one gateway.
type Agent struct {
	options Options

	buffer   *buffer.Buffer
	pipeline *pipeline.Pipeline
	uplink   *uplink.Uplink
	sources  source.List
	runner   *command.Runner
	receiver *commands.Receiver
	// pushes is nil when the gateway takes none.
	pushes *pushed.Receiver

	feed    *status.Feed
	board   *status.Board
	control *control.Server
	// web is nil when there is no status page.
	web *website.Server

	reloading sync.Mutex
	config    atomic.Pointer[config.Config]
}

// New opens the buffer, restores its state and binds the addresses. The caller must then call Run.
func New(ctx context.Context, options Options) (*Agent, error) {
	cfg := options.Config
	if err := cfg.CheckLoop(ctx); err != nil {
		return nil, err
	}
	store, recovered, err := buffer.Open(buffer.Options{Dir: cfg.BufferDir(), UnsafeNoSync: options.UnsafeNoSync, Config: cfg.Buffer, Log: options.Log})
	if err != nil {
		return nil, err
	}
	agent := &Agent{options: options, buffer: store, feed: status.NewFeed()}
	agent.config.Store(cfg)
	err = agent.bindViewers(ctx, cfg)
	if err == nil {
		err = agent.assemble(cfg, recovered)
	}
	if err != nil {
		agent.control.Close()
		if agent.web != nil {
			agent.web.Close()
		}
		agent.sources.Close()
		return nil, errors.Join(err, store.Close())
	}
	return agent, nil
}

func (a *Agent) assemble(cfg *config.Config, recovered buffer.Recovered) error {
	log := a.options.Log
	plan, err := cfg.Plan()
	if err != nil {
		return err
	}
	a.uplink = uplink.New(uplink.Options{Config: cfg.AMQP, Gateway: cfg.Name(), Store: a.buffer, Log: log})
	a.pipeline, err = pipeline.New(pipeline.Options{
		Gateway: cfg.Name(), Buffer: a.buffer, Recovered: recovered, Folder: folderIdentity(cfg.BufferDir()),
		Plan: plan, Observer: a.feed, Display: a.show, UplinkUp: a.uplink.Up, Log: log,
	})
	if err != nil {
		return err
	}
	a.sources, err = source.Open(cfg, a.pipeline, log)
	if err != nil {
		return err
	}
	a.runner, err = command.New(command.Options{Pipeline: a.pipeline, Sources: a.sources, SendNow: a.uplink.SendNow})
	if err != nil {
		return err
	}
	a.receiver = commands.NewReceiver(commands.Options{Config: cfg.AMQP, Gateway: cfg.Name(), Log: log, Handle: a.runner.Submit})
	a.pushes = a.newPushReceiver(cfg)
	a.board = a.newBoard(cfg)
	return nil
}

// Run works until ctx ends or a part fails. It then commits what has come in, and closes the buffer.
func (a *Agent) Run(ctx context.Context) error {
	inputs := append(a.viewers(), a.runner.Run, a.receiver.Run)
	if a.pushes != nil {
		inputs = append(inputs, a.pushes.Run)
	}
	for _, each := range a.sources {
		inputs = append(inputs, each.Run)
	}
	err := runStages(ctx, inputs, stage{a.pipeline.Run}, stage{a.uplink.Run, a.buffer.Run})
	return errors.Join(err, a.buffer.Close())
}

// show offers what the pipeline makes to local displays.
func (a *Agent) show(envelope *message.Envelope, body []byte, commit input.Ticket) {
	a.sources.Show(envelope, body, commit)
}
