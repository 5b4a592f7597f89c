package status

import (
	"iter"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Samples is one channel's every sample, with all else that a weigher goes by. Each list has an
// entry for each sample. Those after Values are left out if no sample has anything for them.
type Samples struct {
	// Times are in milliseconds since 1970.
	Times []int64 `json:"times"`
	// Values has nil for a missing value.
	Values     []*message.Decimal  `json:"values"`
	Stable     []*bool             `json:"stable,omitempty"`
	Tares      []*message.Decimal  `json:"tares,omitempty"`
	Conditions []message.Condition `json:"conditions,omitempty"`
	Printed    []bool              `json:"printed,omitempty"`
}

// point is one sample as a watch keeps it.
type point struct {
	time                       message.Time
	value, tare                message.Decimal
	condition                  message.Condition
	stability                  message.Stability
	hasValue, hasTare, printed bool
}

func pointOf(sample *message.Sample, channel *message.Channel) point {
	kept := point{
		time: sample.Time, value: channel.Value, hasValue: !channel.Missing,
		condition: sample.Condition, stability: sample.Stability, printed: sample.Printed,
	}
	if tare := sample.Find(message.ChannelTare); tare != nil {
		kept.tare, kept.hasTare = tare.Value, !tare.Missing
	}
	return kept
}

func samplesOf(points iter.Seq[*point]) Samples {
	samples := Samples{Times: []int64{}, Values: []*message.Decimal{}}
	for kept := range points {
		samples.Times = append(samples.Times, kept.time.Std().UnixMilli())
		samples.Values = append(samples.Values, nilUnless(kept.hasValue, kept.value))
		samples.Stable = append(samples.Stable, nilUnless(kept.stability != message.StabilityUnknown, kept.stability == message.Stable))
		samples.Tares = append(samples.Tares, nilUnless(kept.hasTare, kept.tare))
		samples.Conditions = append(samples.Conditions, kept.condition)
		samples.Printed = append(samples.Printed, kept.printed)
	}
	samples.Stable = nilIfBlank(samples.Stable)
	samples.Tares = nilIfBlank(samples.Tares)
	samples.Conditions = nilIfBlank(samples.Conditions)
	samples.Printed = nilIfBlank(samples.Printed)
	return samples
}

func nilUnless[T any](known bool, value T) *T {
	if !known {
		return nil
	}
	return new(value)
}

func nilIfBlank[T comparable](list []T) []T {
	var blank T
	if !slices.ContainsFunc(list, func(entry T) bool { return entry != blank }) {
		return nil
	}
	return list
}
