package commands

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

const (
	// RabbitMQ drops a silent connection within three heartbeats. A consumer that lasts for
	// staleHeartbeats is therefore alive.
	staleHeartbeats = 4
	claimProblem    = "claim"
)

// claim keeps two agents with one name from sharing its commands: whoever consumes the command
// queue first keeps it. It goes by the queue's number of consumers, which takes no further right.
// A quorum queue ignores the exclusive flag, and tells no consumer whether it is the active one.
//
// Only standingBy may be read while await or confirm runs.
type claim struct {
	gateway  message.Gateway
	problems *link.Problems

	// held is set while we are known to be the only consumer, and lostAt is when that last ended.
	held   bool
	lostAt time.Time
	// standingBy is set once the other consumer has proved to be alive.
	standingBy atomic.Bool
}

// await returns once we may consume. Until tolerated, another consumer may be our own lost connection.
func (c *claim) await(ctx context.Context, conn *link.Conn) (tolerated time.Time, err error) {
	heartbeat := conn.Config.Heartbeat
	began := time.Now()
	if began.Sub(c.lostAt) < heartbeat {
		return began.Add(staleHeartbeats * heartbeat), nil
	}
	lastTaken := began
	var backoff link.Backoff
	for {
		consumers, err := c.consumers(conn)
		switch {
		case err != nil:
			return time.Time{}, err
		case consumers > 0:
			lastTaken = time.Now()
			if lastTaken.Sub(began) >= staleHeartbeats*heartbeat {
				c.standBy()
			}
		case !c.standingBy.Load() || time.Since(lastTaken) >= heartbeat:
			// The wait of one heartbeat lets the other agent keep its place through a reconnect.
			return time.Time{}, nil
		}
		if !pause(ctx, min(backoff.Next(), heartbeat/3)) {
			return time.Time{}, ctx.Err()
		}
	}
}

// confirm waits until we are the queue's only consumer. It returns false if we must step back.
func (c *claim) confirm(ctx context.Context, conn *link.Conn, consuming func() bool, tolerated time.Time) bool {
	for wait := 10 * time.Millisecond; pause(ctx, wait); wait = min(2*wait, conn.Config.Heartbeat/3) {
		if !consuming() {
			continue
		}
		consumers, err := c.consumers(conn)
		switch {
		case err != nil:
			return false
		case consumers <= 1:
			c.held = true
			c.standingBy.Store(false)
			c.problems.Clear(claimProblem, "the other agent with this name is gone, so this one takes the commands")
			return true
		case time.Now().After(tolerated):
			c.lostAt = time.Time{}
			return false
		}
	}
	return false
}

// release notes that our consumer has ended.
func (c *claim) release() {
	if c.held {
		c.held, c.lostAt = false, time.Now()
	}
}

func (c *claim) standBy() {
	c.standingBy.Store(true)
	c.problems.Set(claimProblem, message.Problem{
		Code: message.ProblemNameInUse,
		Text: "Another agent is connected to RabbitMQ as " + c.gateway.String() + ", so this one takes no commands from there. " +
			"It still collects and sends its data",
		NextStep: "Stop one of the two, or give it another gateway name. RabbitMQ lists the other as the consumer of " +
			topology.CommandQueue(c.gateway) + ". This one takes over when the other is gone.",
	})
}

// consumers gives 0 if the broker refuses to tell, as for a missing queue: consuming then names the cause.
func (c *claim) consumers(conn *link.Conn) (int, error) {
	channel, err := conn.Channel()
	if err != nil {
		return 0, err
	}
	defer func() { _ = channel.Close() }()
	queue, err := channel.QueueDeclarePassive(topology.CommandQueue(c.gateway), true, false, false, false, nil)
	if link.Refusal(err) != nil && conn.Err() == nil {
		return 0, nil
	}
	return queue.Consumers, err
}

// pause returns false if ctx ends first.
func pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
