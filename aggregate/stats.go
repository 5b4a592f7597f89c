package aggregate

import (
	"math"

	"github.com/weighbridge-io/weighbridge/aggregate/internal/stored"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

// distribution sums up some values.
type distribution struct {
	count         uint64
	sum, min, max message.Decimal
	// offsets and squares sum the distances from origin, which is one of the values. That keeps
	// the variance sound when it is tiny beside the mean.
	origin           message.Decimal
	offsets, squares float64
}

func (d *distribution) add(value message.Decimal) {
	if d.count == 0 {
		*d = distribution{count: 1, sum: value, min: value, max: value, origin: value}
		return
	}
	d.count++
	d.sum = d.sum.Add(value)
	if value == d.origin {
		return // An idle scale shows one value all the time.
	}
	if value.Cmp(d.min) < 0 {
		d.min = value
	} else if value.Cmp(d.max) > 0 {
		d.max = value
	}
	offset := value.Sub(d.origin).Float()
	d.offsets += offset
	d.squares += offset * offset
}

func (d *distribution) mean() float64 {
	return min(max(d.sum.Float()/float64(d.count), d.min.Float()), d.max.Float())
}

// variance is that of the population. ok is false if it overflows, as for values beyond 1e150.
func (d *distribution) variance() (variance float64, ok bool) {
	shift := d.offsets / float64(d.count)
	variance = d.squares/float64(d.count) - shift*shift
	return max(variance, 0), math.Abs(variance) < math.MaxFloat64/2
}

// stats sums up one channel in one unit.
type stats struct {
	name, unit string
	distribution
	missing     uint64
	first, last message.TimedValue

	isCounter, hasFlow           bool
	consumption, inflow, outflow message.Decimal
}

func (s *stats) add(reading message.TimedValue) {
	s.distribution.add(reading.Value)
	if s.count == 1 || reading.Time < s.first.Time {
		s.first = reading
	}
	if s.count == 1 || reading.Time >= s.last.Time {
		s.last = reading
	}
}

func (s *stats) summary() message.ChannelStats {
	summary := message.ChannelStats{Count: s.count, Missing: s.missing, Sum: s.sum, Unit: s.unit}
	if s.isCounter {
		summary.Consumption = &s.consumption
	}
	if s.hasFlow {
		summary.Inflow, summary.Outflow = &s.inflow, &s.outflow
	}
	if s.count == 0 {
		return summary
	}
	summary.Min, summary.Max = &s.min, &s.max
	summary.First, summary.Last = &s.first, &s.last
	summary.Mean = new(s.mean())
	if variance, ok := s.variance(); ok {
		summary.StdDev = new(math.Sqrt(variance))
	}
	return summary
}

// code leaves out the name and unit if they are those of likely, which may be nil.
func (s *stats) code(c *compact.Codec, start, present message.Time, likely *message.Channel) {
	isLikely := likely != nil && s.name == likely.Name && s.unit == likely.Unit
	hasMissing := s.missing > 0
	hasSpread := s.squares != 0 || s.offsets != 0
	hasOrigin := s.origin != s.first.Value
	stored.Flags(c, &isLikely, &hasMissing, &hasSpread, &hasOrigin, &s.isCounter, &s.hasFlow)
	if !isLikely {
		stored.Name(c, &s.name)
		stored.Name(c, &s.unit)
	} else if c.Reading() && likely != nil {
		s.name, s.unit = likely.Name, likely.Unit
	}
	compact.Uint(c, &s.count)
	stored.Decimals(c, &s.sum, &s.min, &s.max, &s.first.Value, &s.last.Value)
	stored.Time(c, &s.first.Time, start)
	stored.Time(c, &s.last.Time, present)
	if hasMissing {
		compact.Uint(c, &s.missing)
	}
	if hasSpread {
		c.Float(&s.offsets)
		c.Float(&s.squares)
	}
	if hasOrigin {
		c.Decimal(&s.origin)
	} else {
		s.origin = s.first.Value
	}
	if s.isCounter {
		c.Decimal(&s.consumption)
	}
	if s.hasFlow {
		stored.Decimals(c, &s.inflow, &s.outflow)
	}
}

// statsList holds the stats of several channels.
type statsList struct {
	all   []stats
	names nameIndex
}

// start fills an empty list without a search, since a sample has no name twice.
func (l *statsList) start(channels []message.Channel) {
	l.all = make([]stats, len(channels))
	for i := range channels {
		l.all[i].name, l.all[i].unit = channels[i].Name, channels[i].Unit
	}
}

// of finds or adds a channel's stats. A steady device has them at hint.
func (l *statsList) of(channel *message.Channel, hint int) (found *stats, next int) {
	if hint < len(l.all) && l.all[hint].name == channel.Name && l.all[hint].unit == channel.Unit {
		return &l.all[hint], hint + 1
	}
	first := l.names.find(channel.Name, len(l.all), func(at int) string { return l.all[at].name })
	for at := first; at >= 0 && at < len(l.all); at++ {
		found = &l.all[at]
		if found.name != channel.Name {
			continue
		}
		if found.count == 0 && found.unit == "" {
			found.unit = channel.Unit
		}
		// A missing value often comes without its unit, and must not claim the channel's name.
		if found.unit == channel.Unit || (channel.Missing && channel.Unit == "") {
			return found, at + 1
		}
	}
	l.all = append(l.all, stats{name: channel.Name, unit: channel.Unit})
	return &l.all[len(l.all)-1], len(l.all)
}

func (l *statsList) summary() map[string]message.ChannelStats {
	byName := make(map[string]message.ChannelStats, len(l.all))
	isTaken := func(name string) bool {
		_, taken := byName[name]
		return taken
	}
	for i := range l.all {
		name := l.all[i].name
		for isTaken(name) {
			name += "@" + l.all[i].unit
		}
		byName[name] = l.all[i].summary()
	}
	return byName
}
