package source

import (
	"context"
	"log/slog"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/util/exposition"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/pipeline"
	"github.com/weighbridge-io/weighbridge/scales"
)

// List is a gateway's sources. Each method does for all what Source's does for one.
type List []Source

// Open opens the sources that the config has. It starts nothing.
func Open(cfg *config.Config, into *pipeline.Pipeline, log *slog.Logger) (List, error) {
	var list List
	for _, each := range kinds {
		opened, err := each.open(cfg, into.Sink(each.name, each.space), log)
		if err != nil {
			list.Close()
			return nil, err
		}
		if opened != nil {
			list = append(list, opened)
		}
	}
	return list, nil
}

// NeedRestart names the changed settings that running sources cannot take on.
func NeedRestart(old, next *config.Config) (keys []string) {
	for _, each := range kinds {
		if each.needRestart != nil {
			keys = append(keys, each.needRestart(old, next)...)
		}
	}
	return keys
}

// Close frees sources that will not be run.
func (l List) Close() {
	for _, each := range l {
		each.Close()
	}
}

// Prepare fails if any source refuses the config.
func (l List) Prepare(next *config.Config) (apply func(), err error) {
	steps := make([]func(), len(l))
	for i, each := range l {
		steps[i], err = each.Prepare(next)
		if err != nil {
			return nil, err
		}
	}
	return func() {
		for _, step := range steps {
			step()
		}
	}, nil
}

// Command stops at the first source through which the command may have left.
func (l List) Command(ctx context.Context, device string, command message.Command) (result *message.CommandResult, sent bool) {
	for _, each := range l {
		if ctx.Err() != nil {
			break
		}
		result, sent = each.Command(ctx, device, command)
		if sent {
			return result, true
		}
	}
	return nil, false
}

// Watch says whether people are looking at a device's raw frames.
func (l List) Watch(device string, on bool) {
	for _, each := range l {
		each.Watch(device, on)
	}
}

// Show offers a message to local displays.
func (l List) Show(envelope *message.Envelope, body []byte, commit input.Ticket) {
	for _, each := range l {
		each.Show(envelope, body, commit)
	}
}

// Status is a snapshot.
func (l List) Status() Status {
	status := Status{Dropped: map[string]map[string]uint64{}, Links: []scales.Status{}}
	for _, each := range l {
		each.Report(&status)
	}
	return status
}

// WriteMetrics writes each source's own metrics.
func (l List) WriteMetrics(out *exposition.Writer) {
	for _, each := range l {
		each.WriteMetrics(out)
	}
}
