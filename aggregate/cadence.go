package aggregate

import (
	"cmp"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate/internal/stored"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

const (
	// togetherGap is the gap below which two readings without times of their own came in a burst.
	togetherGap = 5 * time.Millisecond
	// assumedPace stands in until the pace is known: most indicators send ten readings a second.
	assumedPace = 100 * time.Millisecond
	minPace     = time.Millisecond
	maxPace     = 250 * time.Millisecond
	// The pace is measured over pacePeriod. A gap of over twice that is a pause, and says nothing.
	pacePeriod = time.Second
)

// cadence estimates the real time between a scale's readings where their times do not tell it:
// when they share a whole second, were set back, or have none and arrive in a burst. Each such reading gets
// the scale's usual pace, which is then taken off the next long gap.
type cadence struct {
	// pace is 0 while it is not known.
	pace time.Duration
	lent time.Duration
	// skipped is the time that passed in samples without a weight.
	skipped time.Duration

	// counted readings took countingFor in this period. One that began amid a second is not whole.
	counted     uint32
	countingFor time.Duration
	isWhole     bool
}

// interval gives the time since the reading before.
func (c *cadence) interval(at place) time.Duration {
	elapsed := at.elapsed + c.skipped
	c.skipped = 0
	c.learn(elapsed)
	pace := cmp.Or(c.pace, assumedPace)
	if elapsed < togetherGap && !at.isTimed {
		interval := max(elapsed, pace)
		c.lent = min(c.lent+interval-elapsed, time.Minute)
		return interval
	}
	interval := max(elapsed-c.lent, min(elapsed, pace))
	c.lent = 0
	return interval
}

// steadyPace is the time between readings, or 0 if that is not known or the scale is a slow one.
func (c *cadence) steadyPace() time.Duration {
	if c.pace >= maxPace {
		return 0
	}
	return c.pace
}

// skip takes a sample without a weight.
func (c *cadence) skip(at place) { c.skipped = min(c.skipped+at.elapsed, day) }

func (c *cadence) learn(elapsed time.Duration) {
	c.counted++
	c.countingFor += elapsed
	if c.countingFor < pacePeriod {
		return
	}
	pace := (c.countingFor / time.Duration(c.counted)).Round(minPace)
	isWhole := c.isWhole || elapsed < pacePeriod/2
	if isWhole && elapsed <= 2*pacePeriod && pace >= minPace {
		c.pace = min(pace, maxPace)
	}
	c.counted, c.countingFor = 0, 0
	c.isWhole = true
}

func (c *cadence) code(codec *compact.Codec) {
	hasDebts := c.lent > 0 || c.skipped > 0
	stored.Flags(codec, &c.isWhole, &hasDebts)
	compact.Uint(codec, &c.counted)
	stored.Spans(codec, &c.pace, &c.countingFor)
	if hasDebts {
		stored.Spans(codec, &c.lent, &c.skipped)
	}
}
