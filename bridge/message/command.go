package message

import (
	"encoding/json"
	"time"
)

// The commands that the agent knows. An MQTT device may be sent any other type too.
const (
	CommandTare          Type = "TARE_SCALE"
	CommandPresetTare    Type = "PRESET_TARE"
	CommandClearTare     Type = "CLEAR_TARE"
	CommandZero          Type = "ZERO_SCALE"
	CommandReadWeight    Type = "READ_WEIGHT"
	CommandReset         Type = "RESET_DEVICE"
	CommandStartOrder    Type = "START_ORDER"
	CommandCompleteOrder Type = "COMPLETE_ORDER"
	CommandReadState     Type = "READ_STATE"
)

// DefaultCommandLife is how long after its time a command without an expirytime goes stale.
const DefaultCommandLife = 10 * time.Second

// Command is the CloudEvent that asks something of a device.
type Command struct {
	SpecVersion string          `json:"specversion,omitempty"`
	ID          string          `json:"id"`
	Source      string          `json:"source,omitempty"`
	Type        Type            `json:"type"`
	Time        Time            `json:"time,omitempty"`
	ExpiryTime  Time            `json:"expirytime,omitempty"`
	Data        json.RawMessage `json:"data,omitempty"`
}

// PresetTare is the data of CommandPresetTare. An empty Unit means the one that the scale shows.
type PresetTare struct {
	Tare Decimal `json:"tare"`
	Unit string  `json:"unit,omitempty"`
}

// Status is how a command ended.
type Status string

const (
	// StatusDone means that the device confirmed the command, or showed its effect.
	StatusDone Status = "done"
	// StatusRejected means that the agent or the device refused it.
	StatusRejected Status = "rejected"
	// StatusExpired means that it went stale and was never sent.
	StatusExpired Status = "expired"
	// StatusUnknown means that it was sent, with no answer.
	StatusUnknown Status = "unknown"
)

// CommandResult is the one answer to a command.
type CommandResult struct {
	// Command is the command's id.
	Command string       `json:"command"`
	Status  Status       `json:"status"`
	Reason  string       `json:"reason,omitempty"`
	Reading *Reading     `json:"reading,omitempty"`
	State   *DeviceState `json:"state,omitempty"`
	// Data is what an MQTT device added to its reply.
	Data json.RawMessage `json:"data,omitempty"`
}

// Rejected is the result of a command that was refused.
func Rejected(reason string) CommandResult {
	return CommandResult{Status: StatusRejected, Reason: reason}
}

// Expired is the result of a command that was never sent.
func Expired(reason string) CommandResult {
	return CommandResult{Status: StatusExpired, Reason: reason}
}

// Unknown is the result of a command that may or may not have run.
func Unknown(reason string) CommandResult {
	return CommandResult{Status: StatusUnknown, Reason: reason}
}

// Type implements Data.
func (CommandResult) Type() Type { return TypeCommandResult }

// Reading is what a scale showed in answer to a command. What it did not tell is nil.
type Reading struct {
	Net       *Decimal  `json:"net,omitempty"`
	Gross     *Decimal  `json:"gross,omitempty"`
	Tare      *Decimal  `json:"tare,omitempty"`
	Unit      string    `json:"unit,omitempty"`
	Stable    *bool     `json:"stable,omitempty"`
	Condition Condition `json:"condition,omitempty"`
}

// DeviceState is what the agent knows of a device without asking it.
type DeviceState struct {
	LiveValue
	Connected bool `json:"connected"`
	// Time and AgeSeconds describe the last sample. They are unset if there was none.
	Time       Time     `json:"time,omitempty"`
	AgeSeconds *float64 `json:"ageseconds,omitempty"`
	Alarms     []Alarm  `json:"alarms,omitempty"`
	Order      string   `json:"order,omitempty"`
}
