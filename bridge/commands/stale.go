package commands

import (
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

const (
	// LongestLife bounds how long a command may wait on the gateway.
	LongestLife = 24 * time.Hour
	// clockSkew is how far two clocks may differ and still both count as right.
	clockSkew = time.Second
	// lastChance is for a command that the broker has just found alive, although its expiration has
	// passed if counted from its time. It was published later than that, but how much is unknown.
	lastChance = time.Second
)

// Timing is what is known of a command's arrival.
type Timing struct {
	// Now is the wall-clock time of arrival.
	Now message.Time
	// Trusted says that Now is by the sender's own clock, or by the broker's.
	Trusted bool
	// Expiration is the AMQP expiration, or nil. The broker must just have found it not passed.
	Expiration *time.Duration
}

// Remaining is how long after its arrival a command may still be sent to its device. For a stale
// command it is 0, with the reason. One whose age nothing can tell counts as stale.
func Remaining(command message.Command, timing Timing) (left time.Duration, stale string) {
	made, expiry := command.Time.Std(), expiryOf(command)
	now := timing.Now.Std()
	left = LongestLife
	if command.Time != 0 {
		left = min(left, expiry.Sub(made))
	}
	clockTells := timing.Trusted || (timing.Now.Believable() && !fromTheFuture(command, timing.Now))
	switch {
	case left <= 0:
		return 0, "its expirytime is not after its time"
	case clockTells && !expiry.After(now):
		return 0, "it went stale at " + expiry.Format(time.RFC3339) + ", and arrived at " + now.Format(time.RFC3339)
	case clockTells:
		left = min(left, expiry.Sub(now))
	case timing.Expiration == nil || *timing.Expiration > left+clockSkew:
		return 0, "the gateway's clock, at " + now.Format(time.RFC3339) +
			", cannot tell its age: set the clock, or send an AMQP expiration no longer than the command's life"
	}
	if timing.Expiration == nil {
		return left, ""
	}
	if *timing.Expiration <= 0 {
		return 0, "its AMQP expiration has passed"
	}
	if clockTells && command.Time != 0 {
		left = min(left, max(made.Add(*timing.Expiration).Sub(now), lastChance))
	}
	return min(left, *timing.Expiration), ""
}

func expiryOf(command message.Command) time.Time {
	if command.ExpiryTime != 0 {
		return command.ExpiryTime.Std()
	}
	return command.Time.Std().Add(message.DefaultCommandLife)
}

// fromTheFuture reports whether the sender's clock is ahead of the one that shows now.
func fromTheFuture(command message.Command, now message.Time) bool {
	if command.Time == 0 {
		return expiryOf(command).Sub(now.Std()) > LongestLife
	}
	return command.Time.Std().Sub(now.Std()) > clockSkew
}

// inDoubt reports whether the broker's clock must be read for a command. The gateway's own is enough
// only if, by that clock, the command was made in the past and has not yet expired.
func inDoubt(command message.Command, now message.Time) bool {
	return !now.Believable() || command.Time == 0 || fromTheFuture(command, now) || !expiryOf(command).After(now.Std())
}
