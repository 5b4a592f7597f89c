package message

import (
	"encoding/json"
	"hash/fnv"
	"maps"
	"slices"
)

// Fixed parts of the envelope.
const (
	SpecVersion = "1.0"
	DataSchema  = "urn:weighbridge:v1"
	ContentType = "application/cloudevents+json"
)

// Type is the CloudEvents type of a message: one of those below, a command, or a device's own.
type Type string

// The types that the agent sends.
const (
	TypeLiveValue           Type = "LIVE_VALUE"
	TypeAggregate           Type = "AGGREGATE"
	TypeWeightMeasured      Type = "WEIGHT_MEASURED"
	TypeWeighingMissed      Type = "WEIGHING_MISSED"
	TypeWeightChanged       Type = "WEIGHT_CHANGED"
	TypeReadingTaken        Type = "READING_TAKEN"
	TypeReadingIgnored      Type = "READING_IGNORED"
	TypeScaleTared          Type = "SCALE_TARED"
	TypeScaleZeroed         Type = "SCALE_ZEROED"
	TypeAlarmRaised         Type = "ALARM_RAISED"
	TypeAlarmCleared        Type = "ALARM_CLEARED"
	TypeStateChanged        Type = "STATE_CHANGED"
	TypeDeviceConnected     Type = "DEVICE_CONNECTED"
	TypeDeviceDisconnected  Type = "DEVICE_DISCONNECTED"
	TypeOrderStarted        Type = "ORDER_STARTED"
	TypeProductionCompleted Type = "PRODUCTION_COMPLETED"
	TypeCommandResult       Type = "COMMAND_RESULT"
	TypeDataDropped         Type = "DATA_DROPPED"
	TypeInvalidMessage      Type = "INVALID_MESSAGE"
	TypeGatewayHealth       Type = "GATEWAY_HEALTH"
)

// AgentTypes lists the types above, and the two events of a push. A device may not send them.
var AgentTypes = slices.Sorted(maps.Keys(decoders))

// IsAgents reports whether only the agent may send this type.
func (t Type) IsAgents() bool { return slices.Contains(AgentTypes, t) }

// Exchange names where messages of this type are published.
func (t Type) Exchange() string {
	switch t {
	case TypeLiveValue:
		return ExchangeLive
	case TypeAggregate:
		return ExchangeAggregates
	case TypeInvalidMessage:
		return ExchangeInvalid
	case TypeGatewayHealth:
		return ExchangeHealth
	default:
		return ExchangeEvents
	}
}

// Data is the `data` of a message.
type Data interface {
	Type() Type
}

// Fact is something that a device did, before the gateway gives it an id and a place in a series.
type Fact struct {
	Time        Time
	TimeQuality TimeQuality
	Data        Data
}

// Envelope holds the CloudEvents attributes of a message.
type Envelope struct {
	SpecVersion string `json:"specversion"`
	ID          string `json:"id"`
	// Source is /<site>/<gateway>.
	Source string `json:"source"`
	// Subject is the device, or GatewaySubject.
	Subject    string `json:"subject"`
	Type       Type   `json:"type"`
	Time       Time   `json:"time"`
	DataSchema string `json:"dataschema"`
	// SeriesID names one device's series on one exchange. It changes when a gateway loses its state.
	SeriesID string `json:"seriesid,omitempty"`
	// SeriesSeq counts up from 1 within the series.
	SeriesSeq   uint64      `json:"seriesseq,string,omitempty"`
	TimeQuality TimeQuality `json:"timequality,omitempty"`
}

// GatewaySubject stands in for the device in messages about the gateway itself.
const GatewaySubject = "_gateway"

// Event is a whole message body with its data as D.
type Event[D any] struct {
	Envelope
	Data D `json:"data"`
}

// RawEvent is a body whose data is not yet decoded.
type RawEvent = Event[json.RawMessage]

// Partitions is the number of values that the partition header takes.
const Partitions = 64

// PartitionOf gives a device's partition header.
func PartitionOf(device string) int32 {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(device))
	return int32(hash.Sum32() % Partitions)
}
