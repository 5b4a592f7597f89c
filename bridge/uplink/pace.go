package uplink

import "time"

const (
	// queueDelay is how long a backlog may make a fresh message wait in the network's buffers.
	queueDelay = 250 * time.Millisecond

	smallestWindow = 4 << 10
	firstWindow    = 8 << 10
	largestWindow  = 2 << 20
)

// pace limits the bytes on their way to what the link carries in one round trip plus queueDelay.
// That fills any link, and still lets a current value through soon.
//
// All flows share one TCP stream, so a confirm proves that every earlier byte has arrived. A flow
// whose own confirms are late thus takes no room from the others.
type pace struct {
	window int64
	// sent and arrived are offsets in the stream.
	sent, arrived int64
}

// departure is what pace needs to know of a message when it is confirmed.
type departure struct {
	at time.Time
	// end is the offset after it, and load the bytes then on their way, its own included.
	end, load int64
}

// room is the bytes that may be sent now. It may be negative.
func (p *pace) room() int64 { return p.window - (p.sent - p.arrived) }

func (p *pace) depart(size int64, now time.Time) departure {
	p.sent += size
	return departure{at: now, end: p.sent, load: p.sent - p.arrived}
}

// reached records that the broker has read this far, without telling anything of the link's speed.
func (p *pace) reached(end int64) { p.arrived = max(p.arrived, end) }

// confirmed adjusts the window. quickest is the flow's shortest time to a confirm, which it updates.
func (p *pace) confirmed(d departure, now time.Time, quickest *time.Duration) {
	took := max(now.Sub(d.at), time.Microsecond)
	// If even the smallest window is slow, the round trip itself has grown.
	tripHasGrown := p.window == smallestWindow && d.load <= 2*smallestWindow
	if *quickest == 0 || took < *quickest || tripHasGrown {
		*quickest = took
	}
	gained := d.end - p.arrived
	if gained <= 0 {
		return
	}
	p.arrived = d.end
	allowed := *quickest + queueDelay
	fitting := int64(min(float64(d.load)*allowed.Seconds()/took.Seconds(), largestWindow))
	if took > allowed {
		p.window = max(min(p.window, fitting), smallestWindow)
	} else if fitting > p.window {
		p.window = min(fitting, p.window+2*gained)
	}
}
