package commands

import (
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

const (
	// readingLife keeps the drift of a cheap crystal well under a second.
	readingLife = 30 * time.Minute
	// slowestReading is the longest that a reading may have taken, and still serve for later commands.
	slowestReading = 2 * time.Second
)

// brokerClock is one reading of the broker's clock. AMQP has no way to ask for the time, but the
// broker stamps what it dead-letters, in whole seconds.
type brokerClock struct {
	stamp message.Time
	// The stamp was made between asked and answered, by the monotonic clock.
	asked, answered time.Time
}

// known reports whether the reading serves for a command that arrived then.
func (c brokerClock) known(arrived time.Time) bool {
	return c.stamp.Believable() && arrived.Sub(c.asked) < readingLife &&
		(c.answered.Sub(c.asked) <= slowestReading || arrived.Before(c.answered))
}

// timing gives the best time for a command that arrived when the gateway's own clock showed wall.
func (c brokerClock) timing(command message.Command, arrived time.Time, wall message.Time) Timing {
	if !inDoubt(command, wall) || !c.known(arrived) {
		return Timing{Now: wall}
	}
	earliest, latest := c.stamp.Add(arrived.Sub(c.answered)), c.stamp.Add(arrived.Sub(c.asked)+time.Second)
	switch {
	case wall >= earliest && wall <= latest:
		return Timing{Now: wall, Trusted: true}
	case fromTheFuture(command, latest):
		// The broker agrees with neither the sender nor us.
		return Timing{Now: wall}
	default:
		return Timing{Now: latest, Trusted: true}
	}
}

// lastDeath tells why and when the broker last dead-lettered a message.
func lastDeath(delivery *amqp.Delivery) (reason string, at message.Time) {
	deaths, _ := delivery.Headers["x-death"].([]any)
	if len(deaths) == 0 {
		return "", 0
	}
	death, _ := deaths[0].(amqp.Table)
	reason, _ = death["reason"].(string)
	if stamp, ok := death["time"].(time.Time); ok {
		at = message.TimeOf(stamp)
	}
	return reason, at
}
