package judge

import (
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/truth"
)

const (
	// unsyncedFor is how long before an outage a reading may be lost by it. The promise is a second,
	// and the rest allows for a slow disk and a loaded machine.
	unsyncedFor = 5 * time.Second
	// reconnectsIn is how long after an outage the gateway may take to read the meter again.
	reconnectsIn = 15 * time.Second
)

// checkMeter holds a device whose readings nothing acknowledges to what is promised for it.
func (v *verdict) checkMeter(id string, device truth.Device, messages []Message) {
	meter := device.Meter
	counted, consumption := v.countReadings(id, meter, messages)
	var arrived truth.Tally
	var repeats, missing uint64
	for i, reading := range meter.Readings {
		if counted[i] == 0 {
			missing++
			continue
		}
		arrived.Add(reading.Value)
		if counted[i] == 1 || v.damage.inDoubt(reading.Time) {
			continue
		}
		repeats += counted[i] - 1
		if repeats > device.MayRepeat {
			v.failf("%s: the reading %v of %v counts %d times", id, reading.Value, reading.Time, counted[i])
		}
	}
	v.checkMissingReadings(id, meter, counted)
	v.checkGapReports(id, missing, messages)
	rise := arrived.Max.Sub(arrived.Min)
	if consumption.Cmp(rise) != 0 && !v.damage.reported() {
		v.failf("%s: its consumption adds up to %v, and its readings rose by %v", id, consumption, rise)
	}
}

// countReadings finds how often each reading counts in the aggregates, and adds up their consumption.
func (v *verdict) countReadings(id string, meter *truth.Meter, messages []Message) (counted []uint64, consumption message.Decimal) {
	counted = make([]uint64, len(meter.Readings))
	each(v, messages, func(m Message, part message.Aggregate) {
		stats := part.Channels[truth.MeterChannel]
		if stats.Consumption != nil {
			consumption = consumption.Add(*stats.Consumption)
		}
		if stats.Count == 0 {
			return
		}
		held := readingsIn(stats, meter.Readings)
		if held == nil {
			v.failf("%s: none of its readings add up to %s", id, m.Data)
		}
		for _, i := range held {
			counted[i]++
			reading := meter.Readings[i]
			isTooLate := meter.OwnTime && reading.Time < part.Start
			if isTooLate || reading.Time >= part.End {
				v.failf("%s: the reading %v of %v counts in the window from %v", id, reading.Value, reading.Time, part.Start)
			}
		}
	})
	return counted, consumption
}

// readingsIn gives the indexes of the readings that make up stats, or nil if none do.
func readingsIn(stats message.ChannelStats, readings []truth.Reading) []int {
	if stats.Min == nil || stats.Max == nil {
		return nil
	}
	byValue := func(reading truth.Reading, value message.Decimal) int { return reading.Value.Cmp(value) }
	first, hasFirst := slices.BinarySearchFunc(readings, *stats.Min, byValue)
	last, hasLast := slices.BinarySearchFunc(readings, *stats.Max, byValue)
	if !hasFirst || !hasLast {
		return nil
	}
	var held []int
	var total truth.Tally
	for i := first; i <= last; i++ {
		for range truth.TimesIn(stats.Sum, i) {
			held = append(held, i)
			total.Add(readings[i].Value)
		}
	}
	if !total.Equal(truth.Tally{Count: stats.Count, Sum: stats.Sum, Min: *stats.Min, Max: *stats.Max}) {
		return nil
	}
	return held
}

// checkMissingReadings demands an outage or a report for each reading that is missing. No outage
// explains the last ones, since the meter must be heard again after it.
func (v *verdict) checkMissingReadings(id string, meter *truth.Meter, counted []uint64) {
	for first := 0; first < len(counted); first++ {
		if counted[first] > 0 {
			continue
		}
		end := first
		for end < len(counted) && counted[end] == 0 {
			end++
		}
		unexplained := meter.Readings[first:end]
		if end < len(counted) {
			unexplained = outsideOutages(meter, first, end)
		}
		first = end
		if count := uint64(len(unexplained)); count <= v.unstorable {
			v.unstorable -= count
			continue
		}
		since := unexplained[0].Time
		v.lostf(loss{"readings", message.ExchangeAggregates}, 1, since, "%s: %d readings from %v are missing, and no outage explains that", id, len(unexplained), since)
	}
}

// outsideOutages gives those of the missing readings from first up to end that no outage explains.
// An outage must fall between the readings on both sides of the gap: what a connection delivers is
// stored in order, so a crash can take only the end of it.
func outsideOutages(meter *truth.Meter, first, end int) (unexplained []truth.Reading) {
	var before message.Time
	if first > 0 {
		before = meter.Readings[first-1].Time
	}
	after := meter.Readings[end].Time
	for _, reading := range meter.Readings[first:end] {
		explains := func(outage truth.Outage) bool {
			isInGap := before <= outage.Until && outage.From <= after
			return isInGap && outage.From.Add(-unsyncedFor) <= reading.Time && reading.Time <= outage.Until.Add(reconnectsIn)
		}
		if !slices.ContainsFunc(meter.Outages, explains) {
			unexplained = append(unexplained, reading)
		}
	}
	return unexplained
}

// checkGapReports finds a false alarm about a device of which at most that many samples are missing.
func (v *verdict) checkGapReports(id string, missing uint64, messages []Message) {
	var reported uint64
	each(v, messages, func(_ Message, report message.DataDropped) {
		if report.Reason == message.DropSequenceGap {
			reported += report.Count
		}
	})
	if reported > missing && !v.damage.reported() {
		v.failf("%s: %d samples are reported missing, and at most %d are", id, reported, missing)
	}
}
