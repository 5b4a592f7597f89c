package scales

import (
	"cmp"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/port"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// Status is a snapshot of one scale.
type Status struct {
	ID       string `json:"id"`
	Port     string `json:"port"`
	Protocol string `json:"protocol"`
	// Kind is scale, reader or device.
	Kind      string `json:"kind"`
	Connected bool   `json:"connected"`
	Serial    string `json:"serial,omitempty"`
	Model     string `json:"model,omitempty"`
	// Frames counts those that were read, and InvalidFrames those dropped as noise, cut or damaged.
	Frames        uint64 `json:"frames"`
	InvalidFrames uint64 `json:"invalidframes"`
	// LastInvalid says why the newest of those was dropped, and InvalidAt when.
	InvalidAt   message.Time      `json:"invalidat,omitempty"`
	LastInvalid string            `json:"lastinvalid,omitempty"`
	Disconnects uint64            `json:"disconnects"`
	Problems    []message.Problem `json:"problems,omitempty"`
}

// scale is the part of a scale that outlives a connection: what the rest of the agent sees of it.
type scale struct {
	config  Config
	line    *line
	handler Handler
	log     *slog.Logger

	watched               atomic.Bool
	frames, invalidFrames atomic.Uint64
	// turn is held by the one command in progress. Whoever takes its request out of pending, the
	// line to send it or the caller to give it up, decides its fate.
	turn    chan struct{}
	pending atomic.Pointer[request]

	// These belong to the line's goroutine, which alone writes status too.
	sample message.Sample
	// unit is the last one shown, as some scales leave it out while the load moves.
	unit string
	// configuredUnit is the one that the frames should name, or empty.
	configuredUnit string
	// toldTare is set once a sample has had a tare, after which an unknown one is sent as missing.
	toldTare bool

	mu     sync.Mutex
	status Status
	// ignoredSettings is what the open port has in place of the configured settings, or nil.
	ignoredSettings *port.Mismatch
}

func newScale(config Config, l *line, handler Handler, log *slog.Logger) *scale {
	s := &scale{
		config: config, line: l, handler: handler, log: log.With(config.Kind(), config.ID),
		turn:   make(chan struct{}, 1),
		status: Status{ID: config.ID, Port: config.Port, Protocol: config.Protocol, Kind: config.Kind()},
	}
	s.configuredUnit, _ = wire.Unit([]byte(config.Unit))
	s.unit = s.configuredUnit
	return s
}

func (s *scale) snapshot() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := s.status
	status.Frames, status.InvalidFrames = s.frames.Load(), s.invalidFrames.Load()
	if s.ignoredSettings != nil && !s.ignoredSettings.Pseudo {
		status.Problems = append([]message.Problem{settingsIgnored(s.ignoredSettings)}, status.Problems...)
	}
	return status
}

func (s *scale) update(change func(*Status)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.status)
}

// opened takes note of how the port was set up.
func (s *scale) opened(ignored *port.Mismatch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ignored != nil && s.ignoredSettings == nil {
		s.log.Warn(ignored.String(), "port", s.config.Port)
	}
	s.ignoredSettings = ignored
}

// silenceLimit is how long a scale that usually speaks at that interval may say nothing.
func (s *scale) silenceLimit(usual time.Duration) time.Duration {
	return cmp.Or(s.config.Silence, max(leastSilence, 3*usual))
}

// connect announces the scale, unless it is connected and still the same one.
func (s *scale) connect(serial, model string) {
	if s.status.Connected && (serial == "" || serial == s.status.Serial) {
		return
	}
	if previous := s.status.Serial; previous != "" && serial != "" && serial != previous {
		s.log.Warn("another scale now answers on the port", "serial", serial, "previous", previous)
	} else {
		s.log.Info(s.config.Kind()+" connected", "port", s.config.Port, "serial", serial, "model", model)
	}
	s.update(func(status *Status) {
		status.Connected, status.Problems = true, nil
		status.Serial, status.Model = serial, model
	})
	s.handler.Connected(s.config.ID, serial, model)
}

func (s *scale) disconnect(reason string) {
	if s.status.Connected {
		s.update(func(status *Status) { status.Connected, status.Disconnects = false, status.Disconnects+1 })
		s.handler.Disconnected(s.config.ID, reason)
	}
}

func (s *scale) lost(err error) {
	problem := explain(&s.config, err)
	if s.ignoredSettings != nil {
		problem.NextStep += " Note that " + s.ignoredSettings.String() + "."
	}
	// The agent's last run may have left a quiet device connected, and no silence would ever end that.
	if s.config.isQuiet() && !s.status.Connected && len(s.status.Problems) == 0 {
		s.handler.Disconnected(s.config.ID, problem.Text)
	}
	s.report(problem)
	s.disconnect(problem.Text)
}

func (s *scale) hasProblem(code string) bool {
	return len(s.status.Problems) > 0 && s.status.Problems[0].Code == code
}

func (s *scale) clearProblem() {
	if len(s.status.Problems) > 0 {
		s.update(func(status *Status) { status.Problems = nil })
	}
}

// report logs a problem once, however often it recurs.
func (s *scale) report(problem message.Problem) {
	if !s.hasProblem(problem.Code) {
		s.log.Warn(problem.Text, "port", s.config.Port, "next_step", problem.NextStep)
	}
	s.update(func(status *Status) { status.Problems = []message.Problem{problem} })
}

// heard counts a frame, and shows it to a watcher.
func (s *scale) heard(raw []byte, frame *wire.Frame) {
	if frame.Kind == wire.Invalid {
		s.dropped(frame.Text)
	} else {
		s.frames.Add(1)
	}
	if s.watched.Load() {
		s.handler.Frame(s.config.ID, raw, frame.String())
	}
}

// dropped counts an invalid frame. One that comes before the first good frame is most likely just cut.
func (s *scale) dropped(cause string) {
	s.invalidFrames.Add(1)
	if s.status.Connected || len(s.status.Problems) > 0 {
		s.update(func(status *Status) { status.LastInvalid, status.InvalidAt = cause, message.TimeOf(time.Now()) })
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
			s.report(missingSetting(frame.Text))
		}
	case frame.Kind != wire.Weight:
	case s.configuredUnit == "" || strings.EqualFold(frame.Unit, s.configuredUnit):
		s.clearProblem()
	case !s.hasProblem(codeUnitConflict):
		s.report(unitConflict(s.configuredUnit, frame.Unit))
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
