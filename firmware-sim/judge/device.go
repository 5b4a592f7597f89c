package judge

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/physics"
	"github.com/weighbridge-io/weighbridge/firmware-sim/truth"
)

type cell struct {
	start   message.Time
	channel string
}

// totals adds up the aggregates among one device's messages.
func (v *verdict) totals(id string, messages []Message) map[cell]truth.Tally {
	arrived := map[cell]truth.Tally{}
	each(v, messages, func(m Message, part message.Aggregate) {
		for channel, stats := range part.Channels {
			if stats.Count == 0 {
				continue
			}
			if stats.Min == nil || stats.Max == nil || stats.Mean == nil || !isMean(*stats.Mean, stats) {
				v.failf("%s: %s contradicts itself: %s", id, channel, m.Data)
				continue
			}
			total := arrived[cell{part.Start, channel}]
			total.Merge(truth.Tally{Count: stats.Count, Sum: stats.Sum, Min: *stats.Min, Max: *stats.Max})
			arrived[cell{part.Start, channel}] = total
		}
	})
	return arrived
}

func (v *verdict) checkWindows(id string, windows []truth.Window, messages []Message) {
	arrived := v.totals(id, messages)
	for _, window := range windows {
		for _, channel := range slices.Sorted(maps.Keys(window.Sent)) {
			key := cell{window.Start, cmp.Or(v.ChannelNames[channel], channel)}
			got := arrived[key]
			sent := window.Sent[channel]
			acked := window.Acked[channel]
			delete(arrived, key)
			const format = "%s, %s from %v: arrived %v; acknowledged %v; sent %d"
			if got.Count < acked.Count {
				v.lostf(loss{"windows of " + key.channel, message.ExchangeAggregates}, 1, key.start, format, id, key.channel, key.start, got, acked, sent.Count)
			} else if !between(got, acked, sent) {
				v.doubtf(key.start, format, id, key.channel, key.start, got, acked, sent.Count)
			}
		}
	}
	for key, got := range arrived {
		v.failf("%s, %s from %v: arrived %v; nothing was sent", id, key.channel, key.start, got)
	}
}

// checkTotals is for a device whose samples may count in any window. None may be missing, and only
// its unprovable resends may count twice.
func (v *verdict) checkTotals(id string, device truth.Device, messages []Message) {
	var got, sent, acked truth.Tally
	for _, tally := range v.totals(id, messages) {
		got.Merge(tally)
	}
	for _, window := range device.Windows {
		for channel := range window.Sent {
			sent.Merge(window.Sent[channel])
			acked.Merge(window.Acked[channel])
		}
	}
	hasRepeats := got.Count > acked.Count && got.Count <= sent.Count+device.MayRepeat && device.MayRepeat > 0
	if !hasRepeats && !between(got, acked, sent) && !v.damage.reported() {
		v.failf("%s in all: arrived %v; acknowledged %v; sent %d, and %d resends without proof", id, got, acked, sent.Count, device.MayRepeat)
	}
}

// isMean allows for a mean that is rounded to six significant digits.
func isMean(mean float64, stats message.ChannelStats) bool {
	size := max(stats.Min.Abs().Float(), stats.Max.Abs().Float())
	return math.Abs(mean-stats.Sum.Float()/float64(stats.Count)) <= 1e-5*size
}

// between reports whether got can be all that was acknowledged plus some of the rest that was sent.
func between(got, acked, sent truth.Tally) bool {
	switch got.Count {
	case acked.Count:
		return got.Equal(acked)
	case sent.Count:
		return got.Equal(sent)
	}
	withAcked, withGot := got, sent
	withAcked.Merge(acked)
	withGot.Merge(got)
	return acked.Count < got.Count && got.Count < sent.Count && sameRange(withAcked, got) && sameRange(withGot, sent)
}

func sameRange(a, b truth.Tally) bool { return a.Min.Cmp(b.Min) == 0 && a.Max.Cmp(b.Max) == 0 }

type weighing struct {
	time message.Time
	// weight is nil for a missed weighing.
	weight *message.Decimal
}

func (v *verdict) checkWeighings(id string, device truth.Device, messages []Message) {
	var found []weighing
	each(v, messages, func(m Message, data message.WeightMeasured) { found = append(found, weighing{m.Time, &data.Net}) })
	each(v, messages, func(m Message, data message.WeightChanged) { found = append(found, weighing{m.Time, &data.After}) })
	each(v, messages, func(m Message, _ message.WeighingMissed) { found = append(found, weighing{m.Time, nil}) })
	slices.SortStableFunc(found, func(a, b weighing) int { return cmp.Compare(a.time, b.time) })

	scale := device.Weighing
	if device.Serial || v.damage.reported() {
		v.checkSomeWeighings(id, device, found)
		return
	}
	if len(found) < len(scale.Loads) || (len(found) > len(scale.Loads) && !scale.Open) {
		v.failf("%s: %d weighings for %d loads", id, len(found), len(scale.Loads))
	}
	for i, load := range scale.Loads[:min(len(found), len(scale.Loads))] {
		if got := found[i]; !got.fits(load, scale) {
			v.failf("%s: load %d, of %v from %v, was weighed as %v at %v", id, i+1, load.Weight, scale.Start.Add(load.Start), got.weight, got.time)
			return // one weighing too many or too few would make all later ones look wrong
		}
	}
}

func (w weighing) fits(load physics.Load, scale *truth.Weighing) bool {
	return w.weight != nil && w.weight.Sub(load.Weight).Abs().Cmp(scale.Tolerance) <= 0
}

// checkSomeWeighings is for a scale that may lack weighings. Each that it has must be of a load of its own.
func (v *verdict) checkSomeWeighings(id string, device truth.Device, found []weighing) {
	scale := device.Weighing
	for _, load := range scale.Loads {
		began := scale.Start.Add(load.Start)
		if at := slices.IndexFunc(found, func(w weighing) bool { return w.time >= began && w.fits(load, scale) }); at >= 0 {
			found = slices.Delete(found, at, at+1)
		} else if !device.Serial {
			v.lostf(loss{"weighings", message.ExchangeEvents}, 1, began, "%s: the load of %v from %v was not weighed", id, load.Weight, began)
		}
	}
	known := scale.Start
	if last := len(scale.Loads) - 1; last >= 0 {
		known = known.Add(scale.Loads[last].End)
	}
	for _, extra := range found {
		if extra.weight != nil && (extra.time < known || !scale.Open) {
			v.doubtf(extra.time, "%s: the weighing of %v at %v is of no load, or of one that has another", id, extra.weight, extra.time)
		}
	}
}
