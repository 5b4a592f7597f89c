package commands

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// attributePrefixes mark the headers that hold a CloudEvent's attributes in binary mode.
var attributePrefixes = []string{"cloudevents_", "cloudevents:"}

// structuredBody gives a delivery's command as one JSON object, in whichever form it was sent.
func structuredBody(delivery *amqp.Delivery) []byte {
	body := unwrapValue(delivery.Body)
	event := attributes(delivery.Headers)
	if event["type"] == nil || strings.HasPrefix(delivery.ContentType, "application/cloudevents") {
		return body
	}
	head, _ := json.Marshal(event) // Each value is JSON already.
	body = bytes.TrimSpace(body)
	if len(body) == 0 {
		return head
	}
	if !json.Valid(body) {
		return body // Parse says what is wrong with it.
	}
	return bytes.Join([][]byte{head[:len(head)-1], []byte(`,"data":`), body, []byte("}")}, nil)
}

func attributes(headers amqp.Table) map[string]json.RawMessage {
	found := map[string]json.RawMessage{}
	for header, value := range headers {
		if stamp, isTime := value.(time.Time); isTime {
			value = stamp.UTC().Format(time.RFC3339)
		}
		text, isText := value.(string)
		for _, prefix := range attributePrefixes {
			name, isAttribute := strings.CutPrefix(strings.ToLower(header), prefix)
			if isAttribute && isText {
				found[name], _ = json.Marshal(text) // A string cannot fail.
			}
		}
	}
	return found
}

// unwrapValue takes the text out of an AMQP 1.0 amqp-value section, which RabbitMQ passes on still
// encoded. No JSON starts like one. Any other body is returned as it is.
func unwrapValue(body []byte) []byte {
	const (
		null             = 0x40
		binary8, text8   = 0xa0, 0xa1
		binary32, text32 = 0xb0, 0xb1
	)
	value, isSection := bytes.CutPrefix(body, []byte{0x00, 0x53, 0x77})
	if !isSection || len(value) == 0 {
		return body
	}
	switch kind, rest := value[0], value[1:]; kind {
	case null:
		return nil
	case binary8, text8:
		if len(rest) >= 1 && int(rest[0]) <= len(rest)-1 {
			return rest[1:][:rest[0]]
		}
	case binary32, text32:
		if len(rest) >= 4 && int64(binary.BigEndian.Uint32(rest)) <= int64(len(rest)-4) {
			return rest[4:][:binary.BigEndian.Uint32(rest)]
		}
	}
	return body
}
