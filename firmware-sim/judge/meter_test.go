package judge_test

import (
	"slices"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/judge"
	"github.com/weighbridge-io/weighbridge/firmware-sim/truth"
)

// meterReading is taken that many times two seconds into the minute.
func meterReading(number int) truth.Reading {
	return truth.Reading{Time: minute.Add(2 * time.Second * time.Duration(number)), Value: truth.MeterValue(int64(number), number)}
}

// meterPart is a sound aggregate of those readings, whose consumption is their rise.
func meterPart(numbers []int) message.Aggregate {
	var total truth.Tally
	for _, number := range numbers {
		total.Add(meterReading(number).Value)
	}
	return message.Aggregate{Start: minute, End: minute.Add(time.Minute), Channels: map[string]message.ChannelStats{truth.MeterChannel: {
		Count: total.Count, Sum: total.Sum, Min: &total.Min, Max: &total.Max, Consumption: new(total.Max.Sub(total.Min)),
	}}}
}

func TestAMeterLosesReadingsOnlyAtAnOutageAndCountsNoneTwice(t *testing.T) {
	const readings = 14
	without := func(first, last int) (numbers []int) {
		for number := range readings {
			if number < first || number > last {
				numbers = append(numbers, number)
			}
		}
		return numbers
	}
	all := without(-1, -1)
	// crashAfter is half a second after that reading.
	crashAfter := func(number int) []truth.Outage {
		at := meterReading(number).Time.Add(500 * time.Millisecond)
		return []truth.Outage{{From: at, Until: at}}
	}
	editStats := func(edit func(*message.ChannelStats)) func(*message.Aggregate) {
		return func(part *message.Aggregate) {
			stats := part.Channels[truth.MeterChannel]
			edit(&stats)
			part.Channels[truth.MeterChannel] = stats
		}
	}
	for name, c := range map[string]struct {
		counted   []int
		outages   []truth.Outage
		mayRepeat uint64
		edit      func(*message.Aggregate)
		report    message.DataDropped
		want      string
	}{
		"sound":                      {counted: all},
		"lost in a crash":            {counted: without(4, 6), outages: crashAfter(5)},
		"lost with no outage":        {counted: without(4, 6), want: "3 readings from"},
		"lost long before a crash":   {counted: without(1, 6), outages: crashAfter(5), want: "2 readings from"},
		"lost long after a crash":    {counted: without(2, 12), outages: crashAfter(2), want: "3 readings from"},
		"a later one was stored":     {counted: without(4, 4), outages: crashAfter(5), want: "no outage explains"},
		"lost after it flowed again": {counted: without(7, 7), outages: crashAfter(5), want: "no outage explains"},
		"it never flows again":       {counted: without(12, 13), outages: crashAfter(12), want: "2 readings from"},
		"reported to have no room":   {counted: without(4, 6), report: message.DataDropped{Reason: message.DropUnstorable, Count: 3}},
		"more than had no room":      {counted: without(4, 6), report: message.DataDropped{Reason: message.DropUnstorable, Count: 2}, want: "no outage explains"},
		"a false gap":                {counted: all, report: message.DataDropped{Reason: message.DropSequenceGap, Count: 1}, want: "reported missing"},
		"counted twice":              {counted: append(slices.Clone(all), 3), want: "counts 2 times"},
		"twice in place of a loss":   {counted: append(without(5, 5), 4), outages: crashAfter(5), want: "counts 2 times"},
		"given again by its server":  {counted: append(slices.Clone(all), 3), mayRepeat: 1},
		"invented":                   {counted: all, edit: editStats(func(s *message.ChannelStats) { s.Sum.Coef += 1 << 28 }), want: "none of its readings"},
		"a wrong total":              {counted: all, edit: editStats(func(s *message.ChannelStats) { s.Consumption.Coef++ }), want: "its consumption"},
		"in another window":          {counted: all, edit: func(part *message.Aggregate) { part.Start++ }, want: "counts in the window"},
	} {
		meter := &truth.Meter{OwnTime: true, Outages: c.outages}
		for number := range readings {
			meter.Readings = append(meter.Readings, meterReading(number))
		}
		part := meterPart(c.counted)
		if c.edit != nil {
			c.edit(&part)
		}
		plant := truth.Plant{"scale": {Meter: meter, MayRepeat: c.mayRepeat}}
		expect(t, name, judge.Check(plant, []judge.Message{event(1, part), event(1, c.report)}, judge.Options{}), c.want)
	}
}
