// Package source holds every way in behind one contract. Each has a file here, which joins the package
// that speaks its protocol to the config and the pipeline, and a line in kinds.
package source

import (
	"context"
	"log/slog"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/listener"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/subscriber"
	"github.com/weighbridge-io/weighbridge/bridge/util/exposition"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/pipeline"
	"github.com/weighbridge-io/weighbridge/scales"
)

// kinds lists the sources. A command is offered to them in this order.
var kinds = []kind{scalesKind, opcuaKind, listenerKind, subscriberKind}

// Source is one way in. Its methods are safe for concurrent use.
type Source interface {
	// Run delivers to the source's sink until ctx ends. Either Run or Close must be called.
	Run(ctx context.Context) error
	// Close frees what a source holds that will not be run.
	Close()
	// Prepare checks a new config and changes nothing. apply then takes it on, and cannot fail.
	Prepare(next *config.Config) (apply func(), err error)

	// Command carries a command to a device. sent is false if it certainly went nowhere. The result
	// is nil if the device's answer will come in as an input.
	Command(ctx context.Context, device string, command message.Command) (result *message.CommandResult, sent bool)
	// Watch says whether people are looking at a device's raw frames.
	Watch(device string, on bool)
	// Show offers a message to local displays. It is called under the pipeline's lock, so it must
	// not block or call the sink, and must copy what it keeps.
	Show(envelope *message.Envelope, body []byte, commit input.Ticket)

	// Report adds the source's state to status.
	Report(status *Status)
	// WriteMetrics writes the metrics that only this source has.
	WriteMetrics(out *exposition.Writer)
}

// Status is the state of all sources.
type Status struct {
	Problems []message.Problem `json:"-"`
	// Dropped counts what was given up, by source and reason.
	Dropped map[string]map[string]uint64 `json:"-"`
	// Links has the state of each device that the gateway reads itself.
	Links []scales.Status `json:"scales"`

	Listener   *listener.Stats    `json:"listener,omitempty"`
	Subscriber *subscriber.Status `json:"subscriber,omitempty"`
}

func (s *Status) addLinks(links []scales.Status) {
	for _, link := range links {
		s.Links = append(s.Links, link)
		for _, problem := range link.Problems {
			problem.Text = strings.ToUpper(link.Kind[:1]) + link.Kind[1:] + " " + link.ID + ": " + problem.Text
			s.Problems = append(s.Problems, problem)
		}
	}
}

// kind describes a source before it is opened.
type kind struct {
	// name is what config.Roster's Owners call it.
	name string
	// space is where it stores values of its own.
	space pipeline.Space
	// open starts nothing. It returns nil if the config leaves the source out.
	open func(cfg *config.Config, sink input.Sink, log *slog.Logger) (Source, error)
	// needRestart names the changed settings that it cannot take on while it runs. It may be nil.
	needRestart func(old, next *config.Config) (keys []string)
	// try is for `check --connect`. It may be nil.
	try tryFunc
}

// optional does nothing, for a source to embed in place of the methods that it has no use for.
type optional struct{}

func (optional) Close()                                       {}
func (optional) Watch(string, bool)                           {}
func (optional) Show(*message.Envelope, []byte, input.Ticket) {}
