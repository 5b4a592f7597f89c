package message

// LiveValue is the newest reading of one live interval.
type LiveValue struct {
	// Values has nil for a missing value.
	Values map[string]*Decimal `json:"values"`
	Labels map[string]string   `json:"labels,omitempty"`
	// Unit belongs to weight or value, or to the only channel. Units has those of other channels.
	Unit         string            `json:"unit,omitempty"`
	Units        map[string]string `json:"units,omitempty"`
	Stable       *bool             `json:"stable,omitempty"`
	Condition    Condition         `json:"condition,omitempty"`
	OriginalTime string            `json:"originaltime,omitempty"`
	// HeartbeatSeconds is set when unchanged values are sent only that often.
	HeartbeatSeconds float64 `json:"heartbeatseconds,omitempty"`
}

// ReadingTaken is one reading of a meter that reports every reading.
type ReadingTaken LiveValue

// ReadingIgnored reports readings of a meter that those around them did not bear out. They booked
// no consumption.
type ReadingIgnored struct {
	Channel string `json:"channel"`
	// Reason is "spike", "dip" or "zero".
	Reason string `json:"reason"`
	// Value is the first of Count such readings in a row.
	Value Decimal `json:"value"`
	Count uint32  `json:"count"`
	// Total is the reading that was believed instead.
	Total Decimal `json:"total"`
	Unit  string  `json:"unit,omitempty"`
}

// Aggregate sums up samples of one window. Late samples make a further one with the same Start,
// and consumers add them up.
type Aggregate struct {
	Start    Time                    `json:"start"`
	End      Time                    `json:"end"`
	Channels map[string]ChannelStats `json:"channels"`
	// Weighings sums up a scale's weighings under the name WeighingsNet. Missing counts the misses.
	Weighings map[string]ChannelStats `json:"weighings,omitempty"`
}

// WeighingsNet is the key of Aggregate.Weighings. A second unit has the key net@<unit>.
const WeighingsNet = "net"

// ChannelStats sums up one channel.
type ChannelStats struct {
	Count   uint64  `json:"count"`
	Missing uint64  `json:"missing,omitempty"`
	Sum     Decimal `json:"sum"`
	// Min, Max, Mean, StdDev, First and Last are nil when Count is 0.
	Min  *Decimal `json:"min"`
	Max  *Decimal `json:"max"`
	Mean *float64 `json:"mean"`
	// StdDev is that of the population, so parts can be merged.
	StdDev *float64    `json:"stddev"`
	First  *TimedValue `json:"first"`
	Last   *TimedValue `json:"last"`
	Unit   string      `json:"unit,omitempty"`
	// Consumption is what a counter channel counted in this part, across resets and rollover.
	Consumption *Decimal `json:"consumption,omitempty"`
	// Inflow and Outflow are how much a silo's weight rose and fell in this part.
	Inflow  *Decimal `json:"inflow,omitempty"`
	Outflow *Decimal `json:"outflow,omitempty"`
}

// TimedValue is a value with its sample's time.
type TimedValue struct {
	Value Decimal `json:"value"`
	Time  Time    `json:"time"`
}

// Type implements Data.
func (LiveValue) Type() Type { return TypeLiveValue }

// Type implements Data.
func (ReadingTaken) Type() Type { return TypeReadingTaken }

// Type implements Data.
func (ReadingIgnored) Type() Type { return TypeReadingIgnored }

// Type implements Data.
func (Aggregate) Type() Type { return TypeAggregate }
