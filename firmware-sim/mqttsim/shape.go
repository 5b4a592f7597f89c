package mqttsim

import (
	"strconv"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/physics"
)

// Shape is the form of a sample's payload. In each, a sensor has its temperature where a scale has
// its weight, and no stable flag.
type Shape string

const (
	// Plain is the default. It goes to devices/{id}/raw:
	//
	//	{"ts":1798761600120,"seq":4711,"weight":12.340,"unit":"kg","stable":true}
	Plain Shape = "plain"
	// Wide is Plain with nine more channels.
	Wide Shape = "wide"
	// Vendor needs a route. It goes to vendor/{id}/telemetry:
	//
	//	{"meta":{"sampledAt":"2027-01-01T00:00:00.120Z","counter":4711},"reading":{"net":"12.340","uom":"kg","steady":true}}
	Vendor Shape = "vendor"
	// Forward is Plain on factory/{id}/log, which the agent passes on unreduced.
	Forward Shape = "forward"
	// CBOR has the fields of Plain, with its values as floats. It goes to cbor/{id}/data, and needs a route.
	CBOR Shape = "cbor"
)

func (s Shape) topic() string {
	switch s {
	case Vendor:
		return "vendor/{id}/telemetry"
	case Forward:
		return "factory/{id}/log"
	case CBOR:
		return "cbor/{id}/data"
	default:
		return "devices/{id}/raw"
	}
}

// sample is one reading, with a value for each of its instrument's channels.
type sample struct {
	elapsed time.Duration
	time    message.Time
	seq     uint64
	values  []message.Decimal
	stable  bool
}

// instrument is the measuring part of a device.
type instrument struct {
	// scale is nil for a sensor. Otherwise it gives the first channel.
	scale    *physics.Indicator
	sensors  []physics.Sensor
	channels []string
	unit     string
}

func newInstrument(shape Shape, seed uint64, scale *physics.Indicator) instrument {
	channels := 1
	if shape == Wide {
		channels = 10
	}
	inst := instrument{scale: scale, sensors: physics.Sensors(seed)[:channels]}
	inst.unit = inst.sensors[0].Unit
	if scale != nil {
		inst.sensors = inst.sensors[:channels-1]
		inst.channels = []string{message.ChannelWeight}
		inst.unit = scale.Scale.Unit
	}
	for _, sensor := range inst.sensors {
		inst.channels = append(inst.channels, sensor.Name)
	}
	return inst
}

// measure fills in the values at s.elapsed.
func (i *instrument) measure(s *sample) {
	s.values, s.stable = s.values[:0], true
	if i.scale != nil {
		reading := i.scale.At(s.elapsed)
		s.values, s.stable = append(s.values, reading.Net), reading.Stable
	}
	for n := range i.sensors {
		s.values = append(s.values, i.sensors[n].At(s.elapsed))
	}
}

func (i *instrument) hasFlag() bool { return i.scale != nil && i.scale.Scale.HasFlag }

// appendPayload writes JSON by hand, because the plant is a load generator too. No text needs escaping.
func (i *instrument) appendPayload(out []byte, shape Shape, s *sample) []byte {
	if shape == Vendor {
		return i.appendVendor(out, s)
	}
	if shape == CBOR {
		return i.appendCBOR(out, s)
	}
	out = strconv.AppendInt(append(out, `{"ts":`...), int64(s.time)/int64(time.Millisecond), 10)
	out = strconv.AppendUint(append(out, `,"seq":`...), s.seq, 10)
	for n, name := range i.channels {
		out = append(append(append(out, `,"`...), name...), `":`...)
		out, _ = s.values[n].AppendText(out)
	}
	if i.scale != nil || len(i.channels) == 1 {
		out = append(append(append(out, `,"unit":"`...), i.unit...), '"')
	}
	if i.hasFlag() {
		out = strconv.AppendBool(append(out, `,"stable":`...), s.stable)
	}
	return append(out, '}')
}

func (i *instrument) appendCBOR(out []byte, s *sample) []byte {
	fields := struct {
		Time        int64    `cbor:"ts"`
		Seq         uint64   `cbor:"seq"`
		Weight      *float64 `cbor:"weight,omitempty"`
		Temperature *float64 `cbor:"temperature,omitempty"`
		Unit        string   `cbor:"unit"`
		Stable      *bool    `cbor:"stable,omitempty"`
	}{Time: s.time.Std().UnixMilli(), Seq: s.seq, Unit: i.unit}
	if i.scale != nil {
		fields.Weight = new(s.values[0].Float())
	} else {
		fields.Temperature = new(s.values[0].Float())
	}
	if i.hasFlag() {
		fields.Stable = &s.stable
	}
	encoded, _ := cbor.Marshal(fields) // These types always encode.
	return append(out, encoded...)
}

func (i *instrument) appendVendor(out []byte, s *sample) []byte {
	name := i.channels[0]
	if i.scale != nil {
		name = "net"
	}
	out, _ = s.time.AppendText(append(out, `{"meta":{"sampledAt":"`...))
	out = strconv.AppendUint(append(out, `","counter":`...), s.seq, 10)
	out = append(append(append(out, `},"reading":{"`...), name...), `":"`...)
	out, _ = s.values[0].AppendText(out)
	out = append(append(append(out, `","uom":"`...), i.unit...), '"')
	if i.hasFlag() {
		out = strconv.AppendBool(append(out, `,"steady":`...), s.stable)
	}
	return append(out, "}}"...)
}
