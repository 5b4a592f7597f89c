package metersim

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.golang/paho"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/truth"
)

// SparkplugDevice is the meter's id at the gateway, as group/node/device.
const SparkplugDevice = "plant/edge/meter"

// Field numbers and data types of Sparkplug B's schema.
const (
	payloadTime, payloadMetric, payloadSeq          = 1, 2, 3
	metricName, metricAlias, metricType, metricLong = 1, 2, 4, 11
	typeUInt64                                      = 8
)

// PublishSparkplug plays an edge node with the meter as its device, until ctx ends. The node sends
// its births on each connection and when it is asked to. Its data names the metric only by an
// alias, so the gateway can read it only if it remembers a birth.
func (m *Meter) PublishSparkplug(ctx context.Context, broker Broker) {
	var connections uint8
	keepConnected(ctx, func() error {
		node := &edgeNode{session: namedMetric("bdSeq", uint64(connections))}
		connections++
		death := &paho.WillMessage{Topic: "spBv1.0/plant/NDEATH/edge", QoS: 1, Payload: bytesField(payloadMetric, node.session)}
		return broker.session(ctx, &paho.Connect{ClientID: "edge", WillMessage: death}, func(ctx context.Context, client *paho.Client) error {
			node.client = client
			if err := node.hearRequests(ctx); err != nil {
				return err
			}
			return m.stream(ctx, func(reading truth.Reading, _ int) error { return node.send(ctx, reading) })
		})
	})
}

// edgeNode is the state of one connection.
type edgeNode struct {
	client *paho.Client
	// session is the metric bdSeq, which ties a death to its birth.
	session []byte
	isBorn  atomic.Bool
	seq     uint8
}

// hearRequests takes any command for a rebirth request, since the gateway sends no other.
func (n *edgeNode) hearRequests(ctx context.Context) error {
	n.client.AddOnPublishReceived(func(paho.PublishReceived) (bool, error) {
		n.isBorn.Store(false)
		return true, nil
	})
	_, err := n.client.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: "spBv1.0/plant/NCMD/edge"}}})
	return err
}

func (n *edgeNode) send(ctx context.Context, reading truth.Reading) error {
	alias, value := numberField(metricAlias, 1), uint64(reading.Value.Coef)
	if n.isBorn.Swap(true) {
		return n.publish(ctx, "DDATA/edge/meter", reading.Time, slices.Concat(alias, numberField(metricLong, value)))
	}
	n.seq = 0
	if err := n.publish(ctx, "NBIRTH/edge", reading.Time, n.session); err != nil {
		return err
	}
	return n.publish(ctx, "DBIRTH/edge/meter", reading.Time, slices.Concat(alias, namedMetric(truth.MeterChannel, value)))
}

func (n *edgeNode) publish(ctx context.Context, topicEnd string, at message.Time, metric []byte) error {
	payload := slices.Concat(
		numberField(payloadTime, uint64(at)/uint64(time.Millisecond)),
		bytesField(payloadMetric, metric),
		numberField(payloadSeq, uint64(n.seq)))
	n.seq++
	return publish(ctx, n.client, "spBv1.0/plant/"+topicEnd, payload)
}

func namedMetric(name string, value uint64) []byte {
	return slices.Concat(bytesField(metricName, []byte(name)), numberField(metricType, typeUInt64), numberField(metricLong, value))
}

func numberField(field protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), value)
}

func bytesField(field protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, field, protowire.BytesType), value)
}
