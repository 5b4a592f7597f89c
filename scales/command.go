package scales

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/modbus"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// request is a command on its way to a scale.
type request struct {
	kind   message.Type
	preset wire.Preset
	// write is set for a Device.
	write modbus.Write
	// expiry is zero if there is none.
	expiry    time.Time
	cancelled <-chan struct{}
	result    chan message.CommandResult
}

func newRequest(ctx context.Context, config *Config, cmd message.Command) (r *request, err error) {
	r = &request{kind: cmd.Type, cancelled: ctx.Done(), result: make(chan message.CommandResult, 1)}
	r.expiry, _ = ctx.Deadline()
	if config.Device != nil {
		r.write, err = config.Device.Command(cmd)
		return r, err
	}
	switch cmd.Type {
	case message.CommandTare, message.CommandClearTare, message.CommandZero, message.CommandReadWeight, message.CommandReset:
	case message.CommandPresetTare:
		r.preset, err = parsePreset(cmd.Data)
	default:
		err = fmt.Errorf("a %s has no %.60q command", config.Kind(), cmd.Type)
	}
	return r, err
}

// stale reports whether it is too late to write any of the command.
func (r *request) stale() bool {
	select {
	case <-r.cancelled:
		return true
	default:
		return !r.expiry.IsZero() && !time.Now().Before(r.expiry)
	}
}

func done(reading *message.Reading) message.CommandResult {
	return message.CommandResult{Status: message.StatusDone, Reading: reading}
}

func refusedBy(frame *wire.Frame) message.CommandResult {
	return message.Rejected("the scale refused: " + cmp.Or(frame.Text, frame.String()))
}

func lacks(config *Config, kind message.Type) error {
	if config.Kind() != kindScale {
		return fmt.Errorf("a %s has no %s command", config.Kind(), kind)
	}
	return fmt.Errorf("this %s scale has no %s command", strings.TrimSpace(config.Protocol+" "+config.Variant), kind)
}

// Execute carries out one command, and never repeats it. Nothing is written after ctx's deadline,
// and until then the command waits for a disconnected scale. Once sent, it has the protocol's own
// time to be answered, unless ctx is cancelled.
func (f *Fleet) Execute(ctx context.Context, id string, cmd message.Command) message.CommandResult {
	result := f.execute(ctx, id, cmd)
	result.Command = cmd.ID
	return result
}

func (f *Fleet) execute(ctx context.Context, id string, cmd message.Command) message.CommandResult {
	// A change of config may replace the scale while the command waits.
	var tried *scale
	for s := f.find(id); s != nil && s != tried; s = f.find(id) {
		tried = s
		r, err := newRequest(ctx, &s.config, cmd)
		if err != nil {
			return message.Rejected(err.Error())
		}
		result, settled := s.submit(ctx, r)
		if settled {
			return result
		}
	}
	if tried == nil {
		return message.Rejected(fmt.Sprintf("there is no scale %q", id))
	}
	return message.Expired("the device was stopped before the command could be sent")
}

// submit waits for the command's result. It is not settled if the line stopped first.
func (s *scale) submit(ctx context.Context, r *request) (result message.CommandResult, settled bool) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return message.Expired("an earlier command was still running"), true
	}
	s.pending.Store(r)
	s.line.wake()
	select {
	case result = <-r.result:
		return result, true
	case <-ctx.Done():
	case <-s.line.done:
	}
	if s.pending.CompareAndSwap(r, nil) {
		if problems := s.snapshot().Problems; len(problems) > 0 {
			return message.Expired("never sent: " + problems[0].Text), ctx.Err() != nil
		}
		return message.Expired("the " + s.config.Kind() + " was not ready in time"), ctx.Err() != nil
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return message.Unknown("stopped while waiting for the answer"), true
	}
	return <-r.result, true
}

// parsePreset lets only plain digits and a plain unit through, so that no text can carry a second command.
func parsePreset(data json.RawMessage) (wire.Preset, error) {
	const maxDigits = 10
	var fields struct {
		Tare *message.Decimal `json:"tare"`
		Unit string           `json:"unit"`
	}
	if err := json.Unmarshal(data, &fields); err != nil || fields.Tare == nil {
		return wire.Preset{}, errors.New(`data must be like {"tare":1.250,"unit":"kg"}`)
	}
	unit, goodUnit := wire.Unit([]byte(fields.Unit))
	switch text := fields.Tare.String(); {
	case fields.Tare.Sign() < 0:
		return wire.Preset{}, errors.New("a tare cannot be negative")
	case len(text) > maxDigits || strings.Contains(text, "e"):
		return wire.Preset{}, fmt.Errorf("the tare has more than %d characters", maxDigits)
	case !goodUnit:
		return wire.Preset{}, errors.New("the unit must be up to six letters, such as kg")
	}
	return wire.Preset{Tare: *fields.Tare, Unit: unit}, nil
}

// presetFor completes a preset from what the scale shows. A command that cannot name a unit must be
// in the scale's own.
func (r *request) presetFor(shown wire.Frame, unit string, anyUnit bool) (wire.Preset, error) {
	preset := r.preset
	preset.Shown, preset.Unit = shown, cmp.Or(preset.Unit, unit)
	if preset.Unit != unit && !anyUnit {
		return preset, fmt.Errorf("the tare is in %s, but the scale weighs in %s", preset.Unit, cmp.Or(unit, "a unit that it does not tell (set unit)"))
	}
	return preset, nil
}

func readingOf(frame *wire.Frame) *message.Reading {
	reading := &message.Reading{Unit: frame.Unit, Condition: conditionOf(frame)}
	if frame.Stability != message.StabilityUnknown {
		reading.Stable = new(frame.Stability == message.Stable)
	}
	if frame.Kind == wire.Weight {
		reading.Net = new(frame.Value)
	}
	if tare, known := tareOf(frame); known {
		reading.Tare, reading.Gross = &tare, new(frame.Value.Add(tare))
	}
	return reading
}
