package subscriber

import (
	"errors"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
)

// requeueTime is how long overtakers wait for the next repeat.
const requeueTime = 3 * time.Second

var errOvertaken = errors.New("it sent new messages in place of its resends, so we connect anew to get them in order")

// overtakers are new messages that came before the repeats of older ones.
//
// RabbitMQ starts to deliver on a new connection before it has got back what the old one held. So the
// overtakers wait, and the repeats go first. If no repeat comes, the overtakers may fill the broker's
// window. We then connect once more, which puts them behind the repeats in its queue.
//
// Unless the newest is expected, we cannot know that repeats are due. Then only what comes in the first
// requeueTime of a resumed session waits, and is taken at the end of that time.
type overtakers struct {
	waiting []inbound
	// due is when they have waited enough. It is zero on a session's first connection.
	due time.Time
	// sawRepeat is set from the connection's first message with DUP.
	sawRepeat bool
}

// setAsideLocked reports whether the message is an overtaker, and keeps it if so.
func (in *intake) setAsideLocked(tx mqtt.Tx, m *inbound) bool {
	o := &in.overtakers
	mayOvertake := in.expectsNewest || (in.renumbers() && in.lastHeard.Before(o.due))
	switch {
	case m.Dup:
		o.sawRepeat = true
		o.due = in.lastHeard.Add(requeueTime)
		return false
	case o.sawRepeat || !mayOvertake:
		in.admitOvertakersLocked() // The repeats come in one row, so they are over.
		return false
	case !in.doubt.overtaken:
		// After another break the broker may keep this order, in which the newest proves nothing.
		in.newest = newest{}
		in.newest.save(tx)
		in.doubt.overtake(in.lastHeard)
		if in.expectsNewest {
			o.due = in.lastHeard.Add(requeueTime)
		}
		in.nudge()
	}
	o.waiting = append(o.waiting, m.cloned())
	in.heldSize += m.size()
	return true
}

func (in *intake) admitOvertakersLocked() {
	if len(in.overtakers.waiting) == 0 {
		return
	}
	if !in.overtakers.sawRepeat && !in.sought.exists() {
		in.doubt.overtookNothing()
	}
	in.held = append(in.held, in.overtakers.waiting...)
	in.overtakers.waiting = nil
	in.expectsNewest = false
	in.nudge()
}

// tendOvertakers ends their wait when it is due, and until then sets the timer for that.
func (in *intake) tendOvertakers(timer *time.Timer) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	o := &in.overtakers
	switch left := time.Until(o.due); {
	case len(o.waiting) == 0:
	case left > 0:
		timer.Reset(left)
	case o.sawRepeat || !in.expectsNewest:
		in.admitOvertakersLocked()
	default:
		return errOvertaken
	}
	return nil
}
