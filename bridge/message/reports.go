package message

import "encoding/json"

// DeviceEvent is a device's own event, passed on unreduced.
type DeviceEvent struct {
	Name Type
	// Fields is a JSON object.
	Fields json.RawMessage
}

// Type implements Data.
func (e DeviceEvent) Type() Type { return e.Name }

// MarshalJSON gives the device's fields.
func (e DeviceEvent) MarshalJSON() ([]byte, error) { return e.Fields, nil }

// InvalidMessage carries a payload that could not be read.
type InvalidMessage struct {
	Topic   string `json:"topic"`
	Reason  string `json:"reason"`
	Payload string `json:"payload"`
	// Encoding is "base64" for a payload that is not UTF-8.
	Encoding string `json:"encoding,omitempty"`
}

// DropReason says why data was lost.
type DropReason string

const (
	// DropShed is for old live values that made room in a full buffer.
	DropShed DropReason = "shed"
	// DropUnstorable is for serial or QoS 0 input that came while nothing could be stored.
	DropUnstorable DropReason = "unstorable"
	// DropDamaged is for the unreadable part of a damaged buffer file.
	DropDamaged DropReason = "damaged"
	// DropSessionLost is for whatever another broker discarded along with our session.
	DropSessionLost DropReason = "session_lost"
	// DropSequenceGap is for messages that a device numbered, and that never reached the gateway.
	DropSequenceGap DropReason = "sequence_gap"
)

// DataDropped reports a loss.
type DataDropped struct {
	Reason DropReason `json:"reason"`
	// Count is the number of messages or samples lost, or 0 if that cannot be known.
	Count  uint64 `json:"count"`
	Detail string `json:"detail,omitempty"`
	// Exchange is set when the lost messages were all bound for one.
	Exchange string `json:"exchange,omitempty"`
	// Series names the lost messages, where they are known.
	Series []SeriesRange `json:"series,omitempty"`
}

// SeriesRange is the messages First to Last, both included, of one series.
type SeriesRange struct {
	SeriesID string `json:"seriesid"`
	First    uint64 `json:"first,string"`
	Last     uint64 `json:"last,string"`
}

// MaxNamedTrouble is the most alarms, and the most devices in trouble, that a report names.
const MaxNamedTrouble = 1000

// GatewayHealth is a gateway's regular report on itself. It is never buffered.
type GatewayHealth struct {
	Version         string `json:"version"`
	UptimeSeconds   int64  `json:"uptimeseconds"`
	IntervalSeconds int64  `json:"intervalseconds"`
	Devices         int    `json:"devices"`
	Connected       int    `json:"connected"`
	Backlog         uint64 `json:"backlog"`
	BufferBytes     int64  `json:"bufferbytes"`
	BufferLimit     int64  `json:"bufferlimit"`
	// Problems is empty for a healthy gateway.
	Problems []Problem `json:"problems"`
	// Alarms counts those that stand, and Troubled the devices in trouble. Standing and Trouble name
	// them, the most urgent first, up to MaxNamedTrouble each. Older agents send no Standing.
	Alarms   int             `json:"alarms"`
	Standing []DeviceTrouble `json:"standing,omitempty"`
	Troubled int             `json:"troubled"`
	Trouble  []DeviceTrouble `json:"trouble,omitempty"`
	// Config is nil for a gateway that takes no pushes.
	Config *ConfigState `json:"config,omitempty"`
}

// DeviceTrouble is what is wrong with one device.
type DeviceTrouble struct {
	Device string `json:"device"`
	// State is one word, such as "disconnected" or "unreadable", or "alarm" and the alarm's name.
	State  string `json:"state"`
	Reason string `json:"reason"`
	// ReasonSeconds, if known, is how long ago the reason arose.
	ReasonSeconds *int64 `json:"reasonseconds,omitempty"`
}

// Problem is something wrong, in plain words, with what to do about it. It holds no secret.
type Problem struct {
	// Code is a stable snake_case name, for alerts.
	Code     string `json:"code"`
	Text     string `json:"text"`
	NextStep string `json:"nextstep"`
}

// Type implements Data.
func (InvalidMessage) Type() Type { return TypeInvalidMessage }

// Type implements Data.
func (DataDropped) Type() Type { return TypeDataDropped }

// Type implements Data.
func (GatewayHealth) Type() Type { return TypeGatewayHealth }
