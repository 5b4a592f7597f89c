package tail

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/consumer"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/relay"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/util/printable"
)

const (
	// typeUnrouted stands in for the type of a forwarded message.
	typeUnrouted = "UNROUTED"
	clock        = "15:04:05.000"
	// maxDetail keeps a line readable. JSON shows everything.
	maxDetail = 240
)

// JSON gives a CloudEvent as it was sent, on one line. Any other body is wrapped in an object.
func JSON(delivery *amqp.Delivery) string {
	var compact bytes.Buffer
	topic := relay.Text(delivery, message.HeaderTopic)
	if _, err := consumer.Decode(delivery); err == nil && topic == "" && json.Compact(&compact, delivery.Body) == nil {
		return compact.String()
	}
	payload, encoding := message.PayloadText(delivery.Body)
	text, _ := json.Marshal(struct { // Strings cannot fail.
		ID         string `json:"id,omitempty"`
		RoutingKey string `json:"routing_key"`
		Topic      string `json:"topic,omitempty"`
		Payload    string `json:"payload"`
		Encoding   string `json:"encoding,omitempty"`
	}{delivery.MessageId, delivery.RoutingKey, topic, payload, encoding})
	return string(text)
}

// Readable is Line for any delivery.
func Readable(delivery *amqp.Delivery) string {
	one, err := consumer.Decode(delivery)
	if err != nil {
		return line(time.Now(), delivery.RoutingKey, "UNREADABLE", err.Error())
	}
	return Line(one)
}

// Line gives the time in UTC, the device, the type and what matters most of the data.
func Line(one consumer.Any) string {
	if forwarded, ok := one.Data.(consumer.Forwarded); ok {
		return line(time.Now(), one.Gateway.String()+" "+forwarded.Topic, typeUnrouted, string(forwarded.Payload))
	}
	return line(one.Time.Std(), one.Gateway.String()+"/"+one.Subject, string(one.Type), detail(one))
}

func line(at time.Time, who, kind, what string) string {
	if utf8.RuneCountInString(what) > maxDetail {
		what = fmt.Sprintf("%.*s…", maxDetail, what)
	}
	return printable.Text(fmt.Sprintf("%s  %-24s %-20s %s", at.UTC().Format(clock), who, kind, what))
}

func detail(one consumer.Any) string {
	switch data := one.Data.(type) {
	case message.WeightMeasured:
		text := strings.TrimSpace(data.Net.String() + " " + data.Unit)
		if data.Tare != nil && !data.Tare.IsZero() {
			text += ", tare " + data.Tare.String()
		}
		if data.Order != "" {
			text += ", order " + data.Order
		}
		return text
	case message.LiveValue:
		return describeLive(data)
	case message.Aggregate:
		parts := []string{data.Start.Std().Format(time.TimeOnly) + " to " + data.End.Std().Format(time.TimeOnly)}
		for _, name := range slices.Sorted(maps.Keys(data.Channels)) {
			if stats := data.Channels[name]; stats.Count > 0 {
				parts = append(parts, strings.TrimSpace(fmt.Sprintf("%s: %d samples from %s to %s %s", name, stats.Count, stats.Min, stats.Max, stats.Unit)))
			}
		}
		return strings.Join(parts, "; ")
	case message.CommandResult:
		return data.String()
	default:
		return string(one.RawData)
	}
}

func describeLive(live message.LiveValue) string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(live.Values)) {
		value := "missing"
		if live.Values[name] != nil {
			value = strings.TrimSpace(live.Values[name].String() + " " + live.UnitOf(name))
		}
		words = append(words, name+" "+value)
	}
	if live.Stable != nil && !*live.Stable {
		words = append(words, "moving")
	}
	if live.Condition != "" {
		words = append(words, string(live.Condition))
	}
	return strings.Join(words, ", ")
}
