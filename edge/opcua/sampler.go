package opcua

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales"
)

const (
	// maxAhead is how far a server's clock may run ahead of a gateway clock that is set.
	maxAhead = 5 * time.Minute
	// sourceLag is how long a change may take from its source to the server.
	sourceLag = 5 * time.Second
)

// sampler turns one session's changes into samples: one for each source time. It does no I/O.
type sampler struct {
	items []item
	// weight and stable are the items of those names, or nil.
	weight, stable *item
	repeat         time.Duration
	emit           func(*message.Sample)

	// sample is being filled with changes of the time at, and number counts the samples.
	sample message.Sample
	at     time.Time
	number uint64
	timed  []timedChange

	// overflows counts the times that the server dropped changes of a node, the last of them overflowed.
	overflows  uint64
	overflowed string
}

type timedChange struct {
	at time.Time
	// place is that in the message, which orders changes of one time.
	place int
	item  *item
	data  *ua.DataValue
}

func newSampler(config *Config, emit func(*message.Sample)) *sampler {
	s := &sampler{repeat: config.repeating(), emit: emit, number: 1}
	for _, name := range slices.Sorted(maps.Keys(config.Channels)) {
		s.items = append(s.items, item{name: name, Channel: config.Channels[name]})
	}
	for i := range s.items {
		switch s.items[i].name {
		case message.ChannelWeight:
			s.weight = &s.items[i]
		case scales.StableChannel:
			s.stable = &s.items[i]
		}
	}
	return s
}

// take handles one message, which the server sent at that time by its own clock.
func (s *sampler) take(changes []*ua.MonitoredItemNotification, sent time.Time, now message.Time) {
	s.timed = s.timed[:0]
	for place, change := range changes {
		if change.ClientHandle < uint32(len(s.items)) {
			changed := &s.items[change.ClientHandle]
			s.timed = append(s.timed, timedChange{timeOf(changed, change.Value, sent), place, changed, change.Value})
		}
	}
	slices.SortFunc(s.timed, func(a, b timedChange) int { return cmp.Or(a.at.Compare(b.at), a.place-b.place) })
	for _, change := range s.timed {
		if !change.at.Equal(s.at) || change.item.inSample == s.number {
			s.flush(now)
		}
		if change.data.Status&overflowBits == overflowBits {
			s.overflows, s.overflowed = s.overflows+1, change.item.name
		}
		s.at = change.at
		change.item.take(change.data)
		s.add(change.item, sent)
	}
	s.flush(now)
	clear(s.timed)
	s.repeatUnchanged(sent, now)
}

// timeOf prefers the source's time. A node's first value may date from long ago, and counts from when we asked.
// So does a change that was still on its way then, or it would seem older than the value that it replaces.
func timeOf(changed *item, data *ua.DataValue, sent time.Time) time.Time {
	at := sent
	switch {
	case !data.SourceTimestamp.IsZero():
		at = data.SourceTimestamp
	case !data.ServerTimestamp.IsZero():
		at = data.ServerTimestamp
	}
	age := changed.since.Sub(at)
	wasOnItsWay := age <= sourceLag
	if age > 0 && (!changed.notified || wasOnItsWay) {
		at = changed.since
	}
	changed.notified = true
	return at
}

// repeatUnchanged gives the values that have stood for the repeat interval, as the server has just vouched for
// them. A node that it refused is given as missing.
func (s *sampler) repeatUnchanged(sent time.Time, now message.Time) {
	s.at = sent
	for i := range s.items {
		standing := &s.items[i]
		isNew := standing.given.IsZero()
		isDue := s.repeat > 0 && sent.Sub(standing.given).Abs() >= s.repeat
		if (isNew && standing.trouble != "") || (!isNew && isDue) {
			s.add(standing, sent)
		}
	}
	s.flush(now)
}

func (s *sampler) add(added *item, sent time.Time) {
	added.given, added.inSample = sent, s.number
	switch {
	case added == s.stable:
	case added.value.isText:
		s.sample.Labels = append(s.sample.Labels, message.Label{Name: added.name, Value: added.value.text})
	default:
		s.sample.Channels = append(s.sample.Channels,
			message.Channel{Name: added.name, Unit: added.Unit, Value: added.value.number, Missing: !added.value.isNumber})
	}
}

// flush emits the sample, if it holds anything.
func (s *sampler) flush(now message.Time) {
	s.addStability()
	if len(s.sample.Channels)+len(s.sample.Labels) > 0 {
		s.stamp(now)
		s.sample.OnChange = true
		s.emit(&s.sample)
	}
	s.sample = message.Sample{Channels: s.sample.Channels[:0], Labels: s.sample.Labels[:0]}
	s.number++
}

// addStability makes a weight and its flag travel together, whichever of them changed.
func (s *sampler) addStability() {
	if s.weight == nil || s.stable == nil || s.weight.given.IsZero() {
		return
	}
	if s.stable.inSample == s.number && s.weight.inSample != s.number {
		s.add(s.weight, s.stable.given)
	}
	if s.weight.inSample == s.number && s.stable.value.isNumber {
		s.sample.Stability = message.Stable
		if s.stable.value.number.IsZero() {
			s.sample.Stability = message.Moving
		}
	}
}

// stamp gives the sample its source's time, or the time of receipt if that cannot be right.
func (s *sampler) stamp(now message.Time) {
	const lastYear = 2200
	isSet := !s.at.Before(message.EarliestBelievable.Std()) && s.at.Year() < lastYear
	isAhead := now.Believable() && s.at.Sub(now.Std()) > maxAhead
	if isSet && !isAhead {
		s.sample.Time, s.sample.OwnTime = message.TimeOf(s.at), true
		return
	}
	s.sample.TimeQuality, s.sample.OriginalTime = message.TimeReplaced, s.at.UTC().Format(time.RFC3339Nano)
}
