package scales

import (
	"cmp"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/port"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// scale is the part of a scale that outlives a connection: what the rest of the agent sees of it.
type scale struct {
	*Tracker
	config Config
	line   *line

	// ignoredSettings is what the open port has in place of the configured settings, or nil.
	ignoredSettings atomic.Pointer[port.Mismatch]
	// turn is held by the one command in progress. Whoever takes its request out of pending, the
	// line to send it or the caller to give it up, decides its fate.
	turn    chan struct{}
	pending atomic.Pointer[request]

	// These belong to the line's goroutine.
	sample message.Sample
	// unit is the last one shown, as some scales leave it out while the load moves.
	unit string
	// configuredUnit is the one that the frames should name, or empty.
	configuredUnit string
	// toldTare is set once a sample has had a tare, after which an unknown one is sent as missing.
	toldTare bool
}

func newScale(config Config, l *line, handler Handler, log *slog.Logger) *scale {
	device := Status{ID: config.ID, Port: config.Port, Protocol: config.Protocol, Kind: config.Kind()}
	s := &scale{Tracker: NewTracker(device, handler, log), config: config, line: l, turn: make(chan struct{}, 1)}
	s.configuredUnit, _ = wire.Unit([]byte(config.Unit))
	s.unit = s.configuredUnit
	return s
}

// snapshot is Snapshot with the port's own problem.
func (s *scale) snapshot() Status {
	status := s.Snapshot()
	if ignored := s.ignoredSettings.Load(); ignored != nil && !ignored.Pseudo {
		status.Problems = append([]message.Problem{settingsIgnored(ignored)}, status.Problems...)
	}
	return status
}

// opened takes note of how the port was set up.
func (s *scale) opened(ignored *port.Mismatch) {
	before := s.ignoredSettings.Swap(ignored)
	if ignored != nil && before == nil {
		s.log.Warn(ignored.String())
	}
}

// silenceLimit is how long a scale that usually speaks at that interval may say nothing.
func (s *scale) silenceLimit(usual time.Duration) time.Duration {
	return cmp.Or(s.config.Silence, max(leastSilence, 3*usual))
}

func (s *scale) lost(err error) {
	problem := explain(&s.config, err)
	if ignored := s.ignoredSettings.Load(); ignored != nil {
		problem.NextStep += " Note that " + ignored.String() + "."
	}
	if s.config.isQuiet() {
		s.LoseQuiet(problem)
	} else {
		s.Lose(problem)
	}
}

// heard counts a frame, and shows it to a watcher.
func (s *scale) heard(raw []byte, frame *wire.Frame) {
	if frame.Kind == wire.Invalid {
		s.dropped(frame.Text)
	} else {
		s.Frames.Add(1)
	}
	if s.Watched.Load() {
		s.handler.Frame(s.config.ID, raw, frame.String())
	}
}

// fillUnit gives a weight that names no unit the last one known.
func (s *scale) fillUnit(frame *wire.Frame) {
	if frame.Kind == wire.Weight {
		s.unit = cmp.Or(frame.Unit, s.unit)
		frame.Unit = s.unit
	}
}

// checkSettings reports a frame that lacks a setting or contradicts one, until a weight does neither.
func (s *scale) checkSettings(frame *wire.Frame) {
	switch {
	case frame.NeedsSetting:
		if !s.hasProblem(codeNeedsSetting) {
			s.Report(missingSetting(frame.Text))
		}
	case frame.Kind != wire.Weight:
	case s.configuredUnit == "" || strings.EqualFold(frame.Unit, s.configuredUnit):
		s.Report()
	case !s.hasProblem(codeUnitConflict):
		s.Report(unitConflict(s.configuredUnit, frame.Unit))
	}
}

// deliver hands a live frame on as a sample.
func (s *scale) deliver(frame *wire.Frame) {
	if frame.Kind == wire.Read {
		s.sample.Labels = append(s.sample.Labels[:0], message.Label{Name: s.config.Reader.LabelName(), Value: frame.Text})
		s.handler.Sample(s.config.ID, &s.sample)
		return
	}
	s.checkSettings(frame)
	weight := message.Channel{Name: message.ChannelWeight, Unit: s.unit, Missing: true}
	if frame.Kind == wire.Weight {
		weight = message.Channel{Name: message.ChannelWeight, Unit: frame.Unit, Value: frame.Value}
	}
	channels := s.sample.Channels[:0]
	channels = append(channels, weight)
	if tare, known := tareOf(frame); known || (s.toldTare && frame.Kind == wire.Weight) {
		s.toldTare = true
		channels = append(channels,
			message.Channel{Name: message.ChannelGross, Unit: frame.Unit, Value: frame.Value.Add(tare), Missing: !known},
			message.Channel{Name: message.ChannelTare, Unit: frame.Unit, Value: tare, Missing: !known})
	}
	s.sample = message.Sample{Channels: channels, Stability: frame.Stability, Condition: conditionOf(frame), Printed: frame.Printed}
	s.handler.Sample(s.config.ID, &s.sample)
}

// tareOf gives the tare that was taken off a weight.
func tareOf(frame *wire.Frame) (tare message.Decimal, known bool) {
	switch {
	case frame.Kind != wire.Weight:
		return tare, false
	case frame.Mode == wire.Gross:
		return message.Decimal{Exp: frame.Value.Exp}, true
	}
	return frame.Tare, frame.HasTare
}

func conditionOf(frame *wire.Frame) message.Condition {
	switch frame.Kind {
	case wire.Overload:
		return message.Overload
	case wire.Underload:
		return message.Underload
	case wire.Fault:
		return message.Fault
	}
	return ""
}
