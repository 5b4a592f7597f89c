package commands

import (
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// arrival is a command on its way from the broker to Handle.
type arrival struct {
	request    Request
	expiration *time.Duration
	// at and wall are when it first came.
	at   time.Time
	wall message.Time
	// fingerprint recognises the same message when it comes back.
	fingerprint uint64
	// away is set while it is back at the broker.
	away bool
	delivery
}

// delivery is the newest one of a command, through which it is acknowledged.
type delivery struct {
	broker amqp.Acknowledger
	tag    uint64
	// again is set if the broker has delivered it before.
	again bool
	// dead is set if it came from the dead queue. death and diedAt say why and when it went there.
	dead   bool
	death  string
	diedAt message.Time
}

func (r *Receiver) read(came amqp.Delivery, dead bool) *arrival {
	now := time.Now()
	body := structuredBody(&came)
	a := &arrival{
		request: Request{ReplyTo: came.ReplyTo, CorrelationID: came.CorrelationId},
		at:      now, wall: r.wall(now),
		fingerprint: xxhash.Sum64(body) ^ xxhash.Sum64String(
			strings.Join([]string{came.RoutingKey, came.MessageId, came.ReplyTo, came.CorrelationId}, "\x00")),
		delivery: delivery{broker: came.Acknowledger, tag: came.DeliveryTag, again: came.Redelivered || dead, dead: dead},
	}
	a.death, a.diedAt = lastDeath(&came)
	if milliseconds, err := strconv.ParseInt(came.Expiration, 10, 64); err == nil {
		a.expiration = new(time.Duration(min(milliseconds, LongestLife.Milliseconds())) * time.Millisecond)
	}

	request := &a.request
	request.Command, request.Malformed = Parse(body)
	level, ours := strings.CutPrefix(came.RoutingKey, r.options.Gateway.Key()+".")
	request.Device = message.UnescapeLevel(level)
	if !ours || checkName("device", message.EscapeLevel(request.Device), message.MaxDeviceBytes) != "" {
		request.Device, request.Command = message.GatewaySubject, message.Command{ID: request.Command.ID}
		request.Malformed = "its routing key must be " + r.options.Gateway.Key() + ".<device>"
	}
	for _, id := range []string{came.MessageId, came.CorrelationId} {
		if request.Command.ID == "" && checkName("id", id, MaxIDBytes) == "" {
			request.Command.ID = id
		}
	}
	return a
}

// runnable reports whether only its age can still keep the command from running.
func (a *arrival) runnable() bool { return a.request.Malformed == "" && !a.request.Expired }

// expireIfDead applies the broker's verdict.
func (a *arrival) expireIfDead() {
	if !a.dead {
		return
	}
	a.request.Expired = true
	switch a.death {
	case "expired":
		a.request.Reason = "its AMQP expiration passed while it waited at the broker"
	case "delivery_limit":
		a.request.Reason = "the broker gave up on it after too many deliveries"
	default:
		a.request.Reason = "the broker gave up on it"
	}
}
