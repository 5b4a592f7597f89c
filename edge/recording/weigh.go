package recording

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/aggregate/weighing"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Result is what the weigher made of a recording.
type Result struct {
	Rule     weighing.Rule
	Events   []message.Fact
	Findings weighing.Findings
	Problems []message.Problem

	source     source
	start, end message.Time
	samples    int
	// hasFlag is set if any sample had a stable flag.
	hasFlag bool
	curve   curve
}

// Weigh plays a recording through a device as the agent would, with its times for the gateway's clock.
func Weigh(file io.Reader, format Format, settings aggregate.Weighing) (*Result, error) {
	settings.LabelsFrom = nil
	result := &Result{Rule: cmp.Or(settings.Rule, weighing.Highest)}
	device := aggregate.NewDevice(aggregate.Settings{Weighing: settings, LiveInterval: time.Hour, Window: time.Hour, DisconnectAfter: aggregate.Never})
	emit := func(fact message.Fact) {
		switch fact.Data.(type) {
		case message.WeightMeasured, message.WeighingMissed, message.WeightChanged, message.ScaleTared:
			result.Events = append(result.Events, fact)
		}
	}
	var now message.Instant
	advance := func(to message.Time) {
		now = message.Instant{Wall: to, Mono: to.Sub(result.start)}
		device.Tick(now, emit)
	}
	var err error
	result.source, err = read(file, format, func(sample *message.Sample) {
		if result.samples == 0 {
			result.start = sample.Time
		}
		result.samples++
		result.end = max(result.end, sample.Time)
		result.hasFlag = result.hasFlag || sample.Stability != message.StabilityUnknown
		advance(result.end)
		device.Add(sample, now, emit)
		result.curve.add(now.Mono, &sample.Channels[0], device)
	})
	if err != nil {
		return nil, err
	}
	if result.samples == 0 {
		return nil, errors.New("it has no samples")
	}
	if len(result.curve.spans) == 0 {
		return nil, fmt.Errorf("none of its samples has a weight (%s)", result.source.description)
	}
	result.Problems = device.Problems(now)
	advance(result.end.Add(day)) // the last reading is still held back
	result.Findings, _ = device.Weighing()
	return result, nil
}

// tally sums up the events.
type tally struct {
	weighed, missed, doubted int
	// lightest is the smallest weight or change.
	lightest float64
}

func (r *Result) tally() (t tally) {
	for _, fact := range r.Events {
		event := describe(fact.Data)
		switch {
		case event.isMiss:
			t.missed++
		case event.weight != nil:
			size := event.weight.Abs().Float()
			t.weighed, t.lightest = t.weighed+1, min(cmp.Or(t.lightest, size), size)
		}
		if len(event.doubts) > 0 {
			t.doubted++
		}
	}
	return t
}
