package consumer

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/relay"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

const pushRecordSuffix = "." + message.GatewaySubject + "." + string(message.TypeConfigPushed)

// Message is one delivery with its data as D. A handler may keep it.
type Message[D message.Data] struct {
	message.Envelope
	Gateway message.Gateway
	Data    D
	// RawData is the JSON of the data as it was sent, with any fields that D lacks.
	RawData    json.RawMessage
	RoutingKey string
	// Reused is set, for an SQL handler, if another message has had this one's series number. Its gateway
	// went on from an older image of its data, so it may report again what it had reported before.
	Reused bool
}

// Any is a message of whatever type. Its Data is a value such as message.WeightMeasured, a
// message.DeviceEvent for a device's own type, or Forwarded.
type Any = Message[message.Data]

// Forwarded is an MQTT message that a gateway passed on byte for byte. Of its envelope, only ID
// and Source are set.
type Forwarded struct {
	Topic   string
	Payload []byte
}

// Type implements message.Data. A forwarded message has none.
func (Forwarded) Type() message.Type { return "" }

// Decode reads a delivery, and holds its source against its routing key. An error means that no
// consumer could use it, now or later.
func Decode(delivery *amqp.Delivery) (Any, error) {
	// A pusher may write under this key of any gateway, but is trusted with no other type.
	fromPusher := strings.HasSuffix(delivery.RoutingKey, pushRecordSuffix)
	if topic, forwarded := delivery.Headers[message.HeaderTopic].(string); forwarded {
		if fromPusher {
			return Any{}, errors.New("a forwarded message has the routing key of a push's record")
		}
		if delivery.MessageId == "" {
			return Any{}, errors.New("a forwarded message has no message_id")
		}
		gateway, _ := relay.SplitKey(delivery.RoutingKey)
		return Any{
			Envelope: message.Envelope{ID: delivery.MessageId, Source: gateway.Source()},
			Gateway:  gateway, Data: Forwarded{topic, delivery.Body}, RoutingKey: delivery.RoutingKey,
		}, nil
	}
	decoded, err := DecodeBody(delivery.Body)
	if err != nil {
		return Any{}, err
	}
	// RabbitMQ holds a gateway's user to its own routing keys, but never looks into a body.
	sender, _ := relay.SplitKey(delivery.RoutingKey)
	own := decoded.Gateway == sender || decoded.Source == "/"+sender.String()
	// A consumer's report on a message keeps that message's key. No group is bound for those.
	report := delivery.Exchange == message.ExchangeInvalid && decoded.Type == message.TypeInvalidMessage
	if !own && !report {
		return Any{}, fmt.Errorf("source: %.100q is not the gateway of its routing key, %.100q", decoded.Source, sender)
	}
	if fromPusher && !report && decoded.Type != message.TypeConfigPushed {
		return Any{}, fmt.Errorf("type: %.80q is not that of its routing key, %s", decoded.Type, message.TypeConfigPushed)
	}
	decoded.Gateway, decoded.RoutingKey = sender, delivery.RoutingKey
	return decoded, nil
}

// DecodeBody reads a CloudEvent. It refuses one in which a missing field would pass for zero.
func DecodeBody(body []byte) (Any, error) {
	if !utf8.Valid(body) {
		return Any{}, errors.New("the body is not UTF-8")
	}
	var event message.RawEvent
	if err := json.Unmarshal(body, &event); err != nil {
		return Any{}, fmt.Errorf("the body is not a CloudEvent in JSON: %w", err)
	}
	if err := checkEnvelope(&event); err != nil {
		return Any{}, err
	}
	gateway, ok := message.GatewayOf(event.Source)
	if !ok {
		return Any{}, fmt.Errorf("source: %.80q is not /SITE/GATEWAY", event.Source)
	}
	decoded := Any{Envelope: event.Envelope, Gateway: gateway, RawData: event.Data}
	var err error
	if decoded.Data, err = message.DecodeData(event.Type, event.Data); err != nil {
		return Any{}, fmt.Errorf("data of %s: %w", event.Type, err)
	}
	return decoded, nil
}

func checkEnvelope(event *message.RawEvent) error {
	for _, field := range [...]struct{ name, value string }{
		{"id", event.ID}, {"type", string(event.Type)}, {"source", event.Source}, {"subject", event.Subject},
	} {
		if field.value == "" {
			return fmt.Errorf("the body has no %s, so it is no Weighbridge message", field.name)
		}
		if len(field.value) > message.MaxShortString {
			return fmt.Errorf("%s: longer than %d bytes", field.name, message.MaxShortString)
		}
	}
	switch {
	case event.DataSchema != "" && event.DataSchema != message.DataSchema:
		return fmt.Errorf("dataschema: %.80q is not %s; upgrade this consumer", event.DataSchema, message.DataSchema)
	case event.Time == 0:
		return errors.New("the body has no time")
	case int64(event.SeriesSeq) < 0 || len(event.SeriesID) > message.MaxShortString:
		return errors.New("seriesid or seriesseq is out of range")
	case len(event.Data) == 0 || event.Data[0] != '{':
		return errors.New("data: not an object")
	}
	return nil
}

// narrow reports whether a handler of D takes the message, and then makes its Data a D.
func narrow[D message.Data](decoded *Any) (wanted bool, err error) {
	if _, isD := decoded.Data.(D); isD {
		return true, nil
	}
	var own D
	if decoded.Type == "" || own.Type() != decoded.Type {
		return false, nil
	}
	err = json.Unmarshal(decoded.RawData, &own)
	decoded.Data = own
	return true, err
}
