package relay

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// The headers of a message that a consumer has set aside.
const (
	// HeaderGroup is the group that failed.
	HeaderGroup = "weighbridge-group"
	// HeaderAttempts is how often its handler has failed. The broker's own counts differ between versions.
	HeaderAttempts = "weighbridge-attempts"
	// HeaderReason is the last error.
	HeaderReason = "weighbridge-reason"
	// HeaderFailedAt is the time of that error.
	HeaderFailedAt = "weighbridge-failed-at"
	// HeaderUser keeps the first publisher's user_id, which only that user may set.
	HeaderUser = "weighbridge-user"

	// An INVALID_MESSAGE has properties of its own, so it keeps those of its payload in these.
	headerID          = "weighbridge-message-id"
	headerType        = "weighbridge-type"
	headerContentType = "weighbridge-content-type"

	maxReasonLength = 1000
)

// Copy addresses a delivery to another exchange, under its own routing key. It leaves out the
// broker's headers, and the note of any earlier failure.
func Copy(delivery *amqp.Delivery, exchange string) Letter {
	headers := amqp.Table{}
	maps.Copy(headers, delivery.Headers)
	// CC would route further copies.
	for _, name := range []string{HeaderGroup, HeaderAttempts, HeaderReason, HeaderFailedAt, "CC"} {
		delete(headers, name)
	}
	for name := range headers {
		if strings.HasPrefix(name, "x-") {
			delete(headers, name)
		}
	}
	if delivery.UserId != "" {
		headers[HeaderUser] = delivery.UserId
	}
	return Letter{Exchange: exchange, Key: delivery.RoutingKey, Publishing: amqp.Publishing{
		Headers: headers, DeliveryMode: amqp.Persistent, Body: delivery.Body,
		ContentType: delivery.ContentType, ContentEncoding: delivery.ContentEncoding,
		MessageId: delivery.MessageId, Type: delivery.Type, Timestamp: delivery.Timestamp,
		CorrelationId: delivery.CorrelationId, ReplyTo: delivery.ReplyTo, AppId: delivery.AppId,
	}}
}

// Failure is a consumer's note on a message that it could not handle.
type Failure struct {
	Group    string
	Attempts int64
	Reason   string
	At       time.Time
}

// Note adds the failure to the letter's headers.
func (l Letter) Note(failure Failure) Letter {
	l.Headers[HeaderGroup] = failure.Group
	l.Headers[HeaderAttempts] = failure.Attempts
	l.Headers[HeaderReason] = fmt.Sprintf("%.*s", maxReasonLength, failure.Reason)
	l.Headers[HeaderFailedAt] = failure.At.UTC().Format(time.RFC3339)
	return l
}

// FailureOf reads what Note wrote, or else what the broker noted when it dead-lettered the message.
func FailureOf(delivery *amqp.Delivery) Failure {
	failure := Failure{Group: Text(delivery, HeaderGroup), Attempts: Integer(delivery, HeaderAttempts), Reason: Text(delivery, HeaderReason)}
	failure.At, _ = time.Parse(time.RFC3339, Text(delivery, HeaderFailedAt))
	if deaths, _ := delivery.Headers["x-death"].([]any); len(deaths) > 0 {
		if latest, _ := deaths[0].(amqp.Table); latest["reason"] != "expired" || failure.Reason == "" {
			failure.Reason = fmt.Sprintf("RabbitMQ took it out of %v: %v", latest["queue"], latest["reason"])
			failure.At, _ = latest["time"].(time.Time)
		}
	}
	return failure
}

// Text reads a text header, or gives "".
func Text(delivery *amqp.Delivery, header string) string {
	text, _ := delivery.Headers[header].(string)
	return text
}

// Integer reads a whole-number header of any width, or gives 0.
func Integer(delivery *amqp.Delivery, header string) int64 {
	switch number := delivery.Headers[header].(type) {
	case int64:
		return number
	case int32:
		return int64(number)
	case int16:
		return int64(number)
	case int8:
		return int64(number)
	default:
		return 0
	}
}

// SplitKey reads the gateway and the device from a routing key, as far as it has them.
func SplitKey(key string) (gateway message.Gateway, device string) {
	var levels [3]string
	for i := range levels {
		levels[i], key, _ = strings.Cut(key, ".")
		levels[i] = message.UnescapeLevel(levels[i])
	}
	return message.Gateway{Site: levels[0], Name: levels[1]}, levels[2]
}

// Invalid wraps an unreadable delivery in an INVALID_MESSAGE, the form that gateways use too.
func Invalid(delivery *amqp.Delivery, failure Failure) (Letter, error) {
	letter := Copy(delivery, message.ExchangeInvalid).Note(failure)
	report := message.InvalidMessage{Topic: delivery.RoutingKey, Reason: failure.Reason}
	report.Payload, report.Encoding = message.PayloadText(delivery.Body)
	_, device := SplitKey(delivery.RoutingKey)
	event := message.Event[message.InvalidMessage]{Data: report, Envelope: message.Envelope{
		SpecVersion: message.SpecVersion, DataSchema: message.DataSchema, ID: rand.Text(), Type: report.Type(),
		Source: "/_consumer/" + failure.Group, Subject: cmp.Or(device, message.GatewaySubject), Time: message.TimeOf(failure.At),
	}}
	letter.Headers[headerID], letter.MessageId = letter.MessageId, event.ID
	letter.Headers[headerType], letter.Type = letter.Type, string(event.Type)
	letter.Headers[headerContentType], letter.ContentType = letter.ContentType, message.ContentType
	var err error
	letter.Body, err = json.Marshal(event)
	return letter, err
}

// Unwrap undoes Invalid, and addresses the original message to exchange.
func Unwrap(delivery *amqp.Delivery, exchange string) (Letter, error) {
	var event message.Event[message.InvalidMessage]
	err := json.Unmarshal(delivery.Body, &event)
	letter := Copy(delivery, exchange)
	letter.MessageId = Text(delivery, headerID)
	letter.Type = Text(delivery, headerType)
	letter.ContentType = Text(delivery, headerContentType)
	for _, name := range []string{headerID, headerType, headerContentType} {
		delete(letter.Headers, name)
	}
	letter.Body = []byte(event.Data.Payload)
	if err == nil && event.Data.Encoding == message.EncodingBase64 {
		letter.Body, err = base64.StdEncoding.DecodeString(event.Data.Payload)
	}
	return letter, err
}
