package source

import (
	"context"
	"log/slog"
	"sync"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/util/exposition"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/scales"
)

var scalesKind = kind{name: config.SourceScales, space: "w/", open: openScales, try: tryScales}

// scalesSource reads the scales, readers and Modbus devices on serial lines and device servers.
type scalesSource struct {
	optional
	fleet *scales.Fleet

	mu sync.Mutex
	// owners is as in config.Roster.
	owners map[string]string
}

// openScales opens the source even for no scales, since a reload may add some.
func openScales(cfg *config.Config, sink input.Sink, log *slog.Logger) (Source, error) {
	s := &scalesSource{fleet: scales.NewFleet(&polled{sink: sink}, log)}
	s.apply(cfg)
	return s, nil
}

func (s *scalesSource) Run(ctx context.Context) error { return s.fleet.Run(ctx) }

func (s *scalesSource) Prepare(next *config.Config) (func(), error) {
	return func() { s.apply(next) }, nil
}

func (s *scalesSource) apply(cfg *config.Config) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.owners = cfg.Roster().Owners
	s.fleet.Apply(cfg.ScaleLinks())
}

func (s *scalesSource) owns(device string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.owners[device] == config.SourceScales
}

func (s *scalesSource) Command(ctx context.Context, device string, command message.Command) (*message.CommandResult, bool) {
	if !s.owns(device) {
		return nil, false
	}
	return new(s.fleet.Execute(ctx, device, command)), true
}

func (s *scalesSource) Watch(device string, on bool) { s.fleet.Watch(device, on) }

func (s *scalesSource) Report(status *Status) { status.addLinks(s.fleet.Status()) }

var scaleMetrics = []linkMetric{
	{"scale_connected", "1 while the scale, reader or Modbus device answers.", isConnected},
	{"scale_frames_total", "Frames read, or polls of a Modbus device.", func(s scales.Status) uint64 { return s.Frames }},
	{"scale_invalid_frames_total", "Frames dropped as noise, cut or damaged.", func(s scales.Status) uint64 { return s.InvalidFrames }},
	{"scale_disconnects_total", "Times that it was lost.", func(s scales.Status) uint64 { return s.Disconnects }},
}

func (s *scalesSource) WriteMetrics(out *exposition.Writer) {
	writeLinkMetrics(out, scaleMetrics, s.fleet.Status())
}

// linkMetric has a series for each device that a source reads.
type linkMetric struct {
	name, help string
	value      func(scales.Status) uint64
}

func isConnected(link scales.Status) uint64 {
	if link.Connected {
		return 1
	}
	return 0
}

func writeLinkMetrics(out *exposition.Writer, metrics []linkMetric, links []scales.Status) {
	for _, metric := range metrics {
		out.Family(metric.name, metric.help)
		for _, link := range links {
			out.Count(metric.value(link), "device", link.ID)
		}
	}
}

func tryScales(ctx context.Context, cfg *config.Config, running *Status) []Trial {
	configs := cfg.ScaleLinks()
	// All are tried together, so that the units of a Modbus line share one connection.
	trials := sync.OnceValue(func() []scales.Trial { return scales.Try(ctx, configs...) })
	var links []linkTrial
	for i, link := range configs {
		open := func(context.Context) (string, *message.Problem) { return trials()[i].Reading, trials()[i].Problem }
		links = append(links, linkTrial{link.Kind() + " " + link.ID, link.ID, link.Port, open})
	}
	return tryLinks(ctx, links, running)
}
