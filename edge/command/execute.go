package command

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/pipeline"
)

// runInTurn waits for the device to be free, and carries the job out. It leaves the job finished.
func (r *Runner) runInTurn(ctx context.Context, next *job, turn <-chan struct{}) {
	fresh, cancel := context.WithDeadline(ctx, next.request.Deadline)
	defer cancel()
	select {
	case <-turn:
	default:
		_ = r.acknowledge(fresh, next) // fresh has ended if this fails
		select {
		case <-turn:
		case <-fresh.Done():
		}
	}

	var toSend, isPolled, known bool
	r.options.Pipeline.Update(func(tx *pipeline.Tx) {
		isPolled, known = tx.IsPolled(next.device), tx.Knows(next.device)
		if fresh.Err() != nil {
			r.finish(tx, next, unsent(fresh, "it went stale behind the device's earlier commands"))
			return
		}
		next.acted = !readsOnly(next.request.Command.Type)
		if result, handled := runOnGateway(tx, next.device, next.request.Command); handled {
			r.finish(tx, next, result)
			return
		}
		next.stage, toSend = stageSent, true
		r.ledger.save(tx, &next.record)
	})
	if !toSend {
		return
	}

	var result message.CommandResult
	switch {
	case r.acknowledge(fresh, next) != nil:
		result = unsent(fresh, "it went stale while the gateway waited for its disk")
	case isPolled:
		result = r.askPolled(ctx, fresh, next)
	default:
		result = r.askDevice(ctx, fresh, next, known)
	}
	r.options.Pipeline.Update(func(tx *pipeline.Tx) { r.conclude(tx, next, result) })
}

// askPolled leaves it to the driver to tell meanwhile whether the device is busy or gone.
func (r *Runner) askPolled(ctx, fresh context.Context, next *job) message.CommandResult {
	r.steer(next.device, func(device *aggregate.Device, _ message.Instant) { device.Occupy() })
	defer r.steer(next.device, (*aggregate.Device).Release)
	return r.askDevice(ctx, fresh, next, true)
}

func (r *Runner) steer(id string, change func(*aggregate.Device, message.Instant)) {
	r.options.Pipeline.Update(func(tx *pipeline.Tx) {
		tx.Steer(id, func(device *aggregate.Device, _ aggregate.Emit) { change(device, tx.Now()) })
	})
}

// unsent is the result of a command whose time ran out, or whose gateway is stopping.
func unsent(fresh context.Context, staleReason string) message.CommandResult {
	if errors.Is(fresh.Err(), context.Canceled) {
		return stoppedResult(stageWaiting)
	}
	return message.Expired(staleReason)
}

func readsOnly(kind message.Type) bool {
	return kind == message.CommandReadState || kind == message.CommandReadWeight
}

// adjusts reports whether the command makes the weight jump with no load coming or going.
func adjusts(kind message.Type) bool {
	return kind == message.CommandTare || kind == message.CommandPresetTare ||
		kind == message.CommandClearTare || kind == message.CommandZero
}

// adjusting warns the reducer, since the weight may jump before the device confirms the command.
func (r *Runner) adjusting(next *job) {
	if adjusts(next.request.Command.Type) {
		r.steer(next.device, func(device *aggregate.Device, _ message.Instant) { device.Adjusting() })
	}
}

// conclude finishes a job that was meant for a device, and tells the reducer what it did.
func (r *Runner) conclude(tx *pipeline.Tx, done *job, result message.CommandResult) {
	if command := done.request.Command; done.stage != stageFinished && adjusts(command.Type) {
		tx.Steer(done.device, func(device *aggregate.Device, emit aggregate.Emit) {
			switch {
			case result.Status != message.StatusDone:
				device.AdjustmentFailed(tx.Now(), emit)
			case command.Type == message.CommandZero:
				device.Zeroed(message.ScaleZeroed{Command: command.ID}, tx.Now(), emit)
			default:
				device.Tared(newTare(command, result), tx.Now(), emit)
			}
		})
	}
	r.finish(tx, done, result)
}

// newTare takes the tare from the device's answer, or else from what the command asked for.
func newTare(command message.Command, result message.CommandResult) message.ScaleTared {
	tared := message.ScaleTared{Command: command.ID}
	var preset message.PresetTare
	switch {
	case result.Reading != nil && result.Reading.Tare != nil:
		tared.Tare, tared.Unit = result.Reading.Tare, result.Reading.Unit
	case command.Type == message.CommandClearTare:
		tared.Tare = &message.Decimal{}
	case command.Type == message.CommandPresetTare && json.Unmarshal(command.Data, &preset) == nil:
		tared.Tare, tared.Unit = &preset.Tare, preset.Unit
	}
	return tared
}

func unknownDevice(id string) message.CommandResult {
	return message.Rejected(fmt.Sprintf("the gateway knows no device %.100q", id))
}
