package aggregate

import (
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate/internal/stored"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

const (
	// longestShortGap is the longest gap whose readings can be done without. A longer one may hide a whole load.
	longestShortGap = time.Second
	// gapMemory is how long the readings of short gaps are expected.
	gapMemory = 10 * time.Second
)

// gaps counts the readings that a steady stream has left out. A broker can deliver those after
// newer ones, and weighed in that order they would look like another load. Old times also come from a
// clock that was set back, but then no readings are missing.
type gaps struct {
	// missing is the time that the readings left out after since would take, at pace. It is 0 if none are.
	missing, pace time.Duration
	since         message.Time
}

// note takes the times of two current readings that came one after the other, and the stream's usual
// pace, which is 0 if it has none.
func (g *gaps) note(last, next message.Time, pace time.Duration) {
	gap := next.Sub(last)
	if gap < 0 || gap > longestShortGap || next.Sub(g.since) > gapMemory {
		*g = gaps{}
	}
	if g.missing == 0 {
		leavesOut := pace > 0 && gap > pace*3/2 && gap <= longestShortGap
		if !leavesOut {
			return
		}
		*g = gaps{pace: pace, since: last}
	}
	g.add(gap - g.pace)
}

// fill reports whether a reading at t is one of those left out before last, and counts it as come.
func (g *gaps) fill(t, last message.Time) bool {
	if g.missing == 0 || t <= g.since || t >= last {
		return false
	}
	g.add(-g.pace)
	return true
}

func (g *gaps) add(missing time.Duration) {
	g.missing += missing
	if g.missing < g.pace/2 {
		*g = gaps{}
	}
}

func (g *gaps) code(c *compact.Codec) {
	stored.Spans(c, &g.missing, &g.pace)
	compact.Int(c, &g.since)
}
