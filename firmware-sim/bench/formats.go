package bench

import (
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
)

// format is a payload format with the route that reads it. Its devices have a shape, or a topic and an encoder.
type format struct {
	name, route string
	qos         mqttsim.QoS
	shape       mqttsim.Shape
	topic       string
	encode      func([]byte, mqttsim.Reading) []byte
}

var (
	cborFormat = format{name: "CBOR", route: `{topic: "cbor/{device}/data", format: cbor}`, qos: mqttsim.QoS1, shape: mqttsim.CBOR}
	// Sparkplug's data goes at QoS 0. The simulated nodes send no births, so their metrics have names and no aliases.
	sparkplugFormat = format{
		name: "Sparkplug", route: `{topic: "spBv1.0/#", format: sparkplug, rebirth: false, unit: kg}`, qos: mqttsim.QoS0,
		topic: "spBv1.0/plant/NDATA/{id}", encode: appendSparkplug,
	}
)

// besideJSON plays the main load in JSON, and then in the format.
func (f format) besideJSON(t *trial) error {
	load := mainLoad
	load.QoS = f.qos
	plain, err := t.reduced((*trial).agent, setup{}, load)
	if err != nil {
		return err
	}
	t.printCost("JSON", plain, goal{})
	load.Shape = f.shape
	load.Topic, load.Encode = f.topic, f.encode
	ours, err := t.reduced((*trial).agent, setup{Keys: "routes: [" + f.route + "]"}, load)
	if err != nil {
		return err
	}
	t.printCost(f.name, ours, goal{})
	t.figure(f.name+" takes", ours.micros/plain.micros, "x JSON", atMost(1.5))
	return nil
}

// Field numbers and data types of Sparkplug B's schema.
const (
	payloadTime, payloadMetrics, payloadSeq             = 1, 2, 3
	metricName, metricType, metricDouble, metricBoolean = 1, 4, 13, 14
	typeDouble, typeBoolean                             = 10, 11
)

func appendSparkplug(out []byte, reading mqttsim.Reading) []byte {
	weight := protowire.AppendTag(newMetric("weight", typeDouble), metricDouble, protowire.Fixed64Type)
	weight = protowire.AppendFixed64(weight, math.Float64bits(reading.Value.Float()))
	stable := appendNumber(newMetric("stable", typeBoolean), metricBoolean, protowire.EncodeBool(reading.Stable))

	out = appendNumber(out, payloadTime, uint64(reading.Time.Std().UnixMilli()))
	out = appendBytes(out, payloadMetrics, weight)
	out = appendBytes(out, payloadMetrics, stable)
	return appendNumber(out, payloadSeq, reading.Seq%256)
}

func newMetric(name string, dataType uint64) []byte {
	return appendNumber(appendBytes(make([]byte, 0, 32), metricName, []byte(name)), metricType, dataType)
}

func appendNumber(out []byte, field protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(out, field, protowire.VarintType), value)
}

func appendBytes(out []byte, field protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(out, field, protowire.BytesType), value)
}
