package listener

import (
	"fmt"
	"math"
	"time"
)

// Times in this package are durations since the listener was made, on the monotonic clock.
const never = time.Duration(math.MaxInt64)

// common is what every part of the loop uses.
type common struct {
	clock
	setup  *setup
	store  store
	faults faultLog
	// queuedBytes is what is in use of Limits.QueuedSize, in sessions' queues and unsent output.
	queuedBytes int
	stopping    bool
}

// report counts a fault, and says whom it concerns.
func (c *common) report(f fault, who fmt.Stringer, detail string) {
	c.faults.record(f, c.now, func() string { return who.String() + ": " + detail })
	c.checkBy(c.now + problemLifetime)
}

// clock is the loop's time.
type clock struct {
	started time.Time
	// now is when this turn began.
	now time.Duration
	// timeoutsAt is when the loop next checks all timeouts.
	timeoutsAt time.Duration
}

func (c *clock) elapsed() time.Duration { return time.Since(c.started) }

// checkBy has the timeouts checked no later than due.
func (c *clock) checkBy(due time.Duration) { c.timeoutsAt = min(c.timeoutsAt, due) }
