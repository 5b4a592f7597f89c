package aggregate

import (
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate/internal/stored"
	"github.com/weighbridge-io/weighbridge/aggregate/weighing"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

const (
	// flowBlock is how long a silo's weight must stay beyond its level to move it.
	flowBlock = 2 * time.Second
	// flowBands is how many of the weigher's bands the level must turn round by.
	flowBands = 5
)

// flowRule books what went into and out of a silo, also while its weight never rests.
//
// It takes the readings in blocks. The level rises only to a block's lowest reading and falls only
// to its highest, so spikes and sloshing book nothing. It turns round only by more than noise
// explains, and then in full.
type flowRule struct {
	ruleDefaults
	unit     string
	level    message.Decimal
	hasLevel bool
	// direction is 1 or -1 as the level last rose or fell.
	direction int8

	// These describe the open block, which has lasted for age.
	isOpen          bool
	lowest, highest message.Decimal
	last            message.TimedValue
	age             time.Duration
	// stood is how long the last reading has been the last.
	stood time.Duration
}

func (r *flowRule) configure(settings *Settings) {
	if settings.Weighing.Rule != RuleSilo {
		*r = flowRule{}
	}
}

// add skips late samples: the change across their gap was booked as a whole.
func (r *flowRule) add(s *message.Sample, c *call) {
	weight := weighing.Channel(s)
	if weight != nil && !hasNumber(s, weight) {
		weight = nil
	}
	if weight != nil {
		c.windows.statsAt(s.Time, weight, c).hasFlow = true
	}
	if c.at.isLate {
		return
	}
	if r.isOpen {
		r.age += c.place.elapsed
		r.stood += c.place.elapsed
	}
	if r.stood >= flowBlock {
		r.flush(c)
	} else if r.age >= flowBlock {
		r.closeBlock(c)
	}
	if weight == nil {
		return
	}
	if weight.Unit != r.unit {
		*r = flowRule{unit: weight.Unit}
	}
	if !r.isOpen || weight.Value.Cmp(r.lowest) < 0 {
		r.lowest = weight.Value
	}
	if !r.isOpen || weight.Value.Cmp(r.highest) > 0 {
		r.highest = weight.Value
	}
	r.last = message.TimedValue{Value: weight.Value, Time: s.Time}
	r.isOpen, r.stood = true, 0
}

func (r *flowRule) closeBlock(c *call) {
	r.isOpen = false
	r.age, r.stood = 0, 0
	if !r.hasLevel {
		r.level, r.hasLevel = r.last.Value, true
		return
	}
	level := r.level
	if level.Cmp(r.lowest) < 0 {
		level = r.lowest
	} else if level.Cmp(r.highest) > 0 {
		level = r.highest
	}
	change := level.Sub(r.level)
	direction := int8(change.Sign())
	if direction == 0 {
		return
	}
	if direction != r.direction {
		findings, _ := c.Weighing()
		if change.Abs().Float() <= min(findings.Threshold, flowBands*findings.Band) {
			return
		}
	}
	r.level, r.direction = level, direction
	sums := c.windows.statsAt(r.last.Time, &message.Channel{Name: weightName(&c.live.fields), Unit: r.unit}, c)
	sums.hasFlow = true
	if direction > 0 {
		sums.inflow = sums.inflow.Add(change)
	} else {
		sums.outflow = sums.outflow.Sub(change)
	}
}

// weightName is the name under which a scale sends its weight.
func weightName(fields *latestFields) string {
	if fields.channelIndex(message.ChannelWeight, 0) < 0 && fields.channelIndex(weighing.ChannelNet, 0) >= 0 {
		return weighing.ChannelNet
	}
	return message.ChannelWeight
}

// weighed starts afresh after a tare or zero, which moves the weight but no material.
func (r *flowRule) weighed(out *outcome, _ *call) {
	if !out.isLoad() {
		*r = flowRule{unit: r.unit}
	}
}

func (r *flowRule) due(c *call) time.Duration {
	if !r.isOpen {
		return never
	}
	return c.afterSilence(flowBlock)
}

func (r *flowRule) tick(c *call) { r.flush(c) }

// flush believes the last reading, which has stood for a whole block.
func (r *flowRule) flush(c *call) {
	if r.isOpen {
		r.lowest, r.highest = r.last.Value, r.last.Value
		r.closeBlock(c)
	}
}

func (r *flowRule) isBlank() bool { return !r.hasLevel && !r.isOpen }

func (r *flowRule) code(c *compact.Codec, present message.Time) {
	stored.Flags(c, &r.hasLevel, &r.isOpen)
	stored.Name(c, &r.unit)
	compact.Int(c, &r.direction)
	stored.Decimals(c, &r.level, &r.lowest, &r.highest, &r.last.Value)
	stored.Time(c, &r.last.Time, present)
	stored.Spans(c, &r.age, &r.stood)
}
