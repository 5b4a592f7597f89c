package source

import (
	"context"
	"log/slog"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/util/exposition"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/opcua"
	"github.com/weighbridge-io/weighbridge/scales"
)

var opcuaKind = kind{name: config.SourceOPCUA, space: "o/", open: openOPCUA, try: tryOPCUA}

// opcuaSource subscribes to OPC UA servers.
type opcuaSource struct {
	optional
	clients *opcua.Clients
}

// openOPCUA opens the source even for no devices, since a reload may add some.
func openOPCUA(cfg *config.Config, sink input.Sink, log *slog.Logger) (Source, error) {
	s := &opcuaSource{clients: opcua.NewClients(&opcua.OwnCertificate{DataDir: string(cfg.DataDir)}, &polled{sink: sink}, log)}
	s.clients.Apply(cfg.OPCUALinks())
	return s, nil
}

func (s *opcuaSource) Run(ctx context.Context) error { return s.clients.Run(ctx) }

func (s *opcuaSource) Prepare(next *config.Config) (func(), error) {
	return func() { s.clients.Apply(next.OPCUALinks()) }, nil
}

func (s *opcuaSource) Command(_ context.Context, device string, _ message.Command) (*message.CommandResult, bool) {
	if !s.clients.Has(device) {
		return nil, false
	}
	return new(message.Rejected("an OPC UA device is only read, and takes no commands")), true
}

func (s *opcuaSource) Watch(device string, on bool) { s.clients.Watch(device, on) }

func (s *opcuaSource) Report(status *Status) { status.addLinks(s.clients.Status()) }

var opcuaMetrics = []linkMetric{
	{"opcua_connected", "1 while the OPC UA subscription is alive.", isConnected},
	{"opcua_changes_total", "Changes received.", func(s scales.Status) uint64 { return s.Frames }},
	{"opcua_overflows_total", "Times that the server dropped changes of a node.", func(s scales.Status) uint64 { return s.Overflows }},
	{"opcua_disconnects_total", "Times that the subscription was lost.", func(s scales.Status) uint64 { return s.Disconnects }},
}

func (s *opcuaSource) WriteMetrics(out *exposition.Writer) {
	if links := s.clients.Status(); len(links) > 0 {
		writeLinkMetrics(out, opcuaMetrics, links)
	}
}

func tryOPCUA(ctx context.Context, cfg *config.Config, running *Status) []Trial {
	own := &opcua.OwnCertificate{DataDir: string(cfg.DataDir)}
	var links []linkTrial
	for _, link := range cfg.OPCUALinks() {
		open := func(ctx context.Context) (string, *message.Problem) { return opcua.Try(ctx, link, own) }
		links = append(links, linkTrial{"device " + link.ID, link.ID, link.Server.Endpoint, open})
	}
	return tryLinks(ctx, links, running)
}
