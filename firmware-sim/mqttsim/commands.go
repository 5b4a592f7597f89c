package mqttsim

import (
	"encoding/json"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/truth"
)

const maxWaitingCommands = 256

type pendingCommand struct {
	message.Command
	received message.Time
}

type reply struct {
	ID     string           `json:"id"`
	Status message.Status   `json:"status"`
	Reason string           `json:"reason,omitempty"`
	Data   *message.Reading `json:"data,omitempty"`
}

// receive queues a command. Like simple firmware, a device checks neither its id nor its expiry,
// so the truth shows whatever the agent let through.
func (d *device) receive(payload []byte) {
	command := pendingCommand{received: message.TimeOf(time.Now())}
	err := json.Unmarshal(payload, &command.Command)
	d.mu.Lock()
	defer d.mu.Unlock()
	if err != nil || len(d.commands) == maxWaitingCommands {
		d.progress.CommandsDropped++
		return
	}
	d.commands = append(d.commands, command)
	d.rouse()
}

// obeyLocked runs the oldest command, and gives the reply. A tare or zero waits for a still platform.
func (d *device) obeyLocked(elapsed time.Duration) (payload []byte, ok bool) {
	if len(d.commands) == 0 {
		return nil, false
	}
	command := d.commands[0]
	needsRest := command.Type == message.CommandTare || command.Type == message.CommandZero
	if needsRest && d.scale != nil && !d.scale.At(elapsed).Stable {
		return nil, false
	}
	d.commands = d.commands[1:]
	answer := reply{ID: command.ID, Status: message.StatusDone}
	answer.Reason = d.executeLocked(command.Command, elapsed)
	if answer.Reason != "" {
		answer.Status = message.StatusRejected
	} else if d.scale != nil {
		shown := d.scale.At(elapsed)
		answer.Data = &message.Reading{Net: &shown.Net, Gross: &shown.Gross, Tare: &shown.Tare, Unit: d.unit, Stable: &shown.Stable}
	}
	d.commandLog = append(d.commandLog, truth.Command{
		ID: command.ID, Type: command.Type, Received: command.received, ExpiryTime: command.ExpiryTime, Status: answer.Status,
	})
	payload, err := json.Marshal(answer)
	return payload, err == nil
}

func (d *device) executeLocked(command message.Command, elapsed time.Duration) (refusal string) {
	const unknown = "this device does not know that command"
	if command.Type == message.CommandReset {
		return ""
	}
	if d.scale == nil {
		return unknown
	}
	before := *d.scale
	switch command.Type {
	case message.CommandReadWeight:
	case message.CommandTare:
		d.scale.Tare(elapsed)
	case message.CommandZero:
		d.scale.Zero(elapsed)
	case message.CommandClearTare:
		d.scale.SetTare(message.Decimal{})
	case message.CommandPresetTare:
		var preset message.PresetTare
		if json.Unmarshal(command.Data, &preset) != nil || (preset.Unit != "" && preset.Unit != d.unit) {
			return "the tare must be a number in " + d.unit
		}
		d.scale.SetTare(preset.Tare)
	default:
		return unknown
	}
	if d.scale.At(elapsed).Net != before.At(elapsed).Net {
		d.untouchedUntil = min(d.untouchedUntil, elapsed)
	}
	return ""
}
