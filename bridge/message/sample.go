package message

import "strings"

// Channels with a meaning of their own.
const (
	// ChannelWeight is what a scale shows: the net weight when a tare is set.
	ChannelWeight = "weight"
	// ChannelGross is the weight before the tare is taken off.
	ChannelGross = "gross"
	// ChannelTare is the tare in force.
	ChannelTare = "tare"
	// ChannelValue holds a bare number.
	ChannelValue = "value"
)

// Sample is one reading of one device, whichever way it came in.
//
// Its maker reuses it: a receiver may keep the strings, but must copy the slices.
type Sample struct {
	// Time is the device's own if OwnTime is set, else the time of receipt.
	Time        Time
	OwnTime     bool
	TimeQuality TimeQuality
	// OriginalTime is the device's text when TimeQuality is TimeReplaced.
	OriginalTime string

	// Channels has no name twice.
	Channels []Channel
	// Labels holds text and on/off fields, with no name twice.
	Labels []Label

	Stability Stability
	Condition Condition
	// Printed is set when the scale says that its print key sent this reading.
	Printed bool
	// OnChange is set when the device sends only what changed, and its source says when it goes.
	// Silence then means nothing.
	OnChange bool
}

// Channel is one numeric field of a sample.
type Channel struct {
	Name  string
	Unit  string
	Value Decimal
	// Missing stands for null, nan, or a scale that shows no number. Value then means nothing.
	Missing bool
}

// Label is one text field of a sample.
type Label struct {
	Name, Value string
}

// Find returns the channel of that name, or nil.
func (s *Sample) Find(name string) *Channel {
	for i := range s.Channels {
		if s.Channels[i].Name == name {
			return &s.Channels[i]
		}
	}
	return nil
}

// String gives the sample's fields for people, without its time.
func (s *Sample) String() string {
	var fields []string
	for _, channel := range s.Channels {
		value := "missing"
		if !channel.Missing {
			value = strings.TrimSpace(channel.Value.String() + " " + channel.Unit)
		}
		fields = append(fields, channel.Name+" "+value)
	}
	for _, label := range s.Labels {
		fields = append(fields, label.Name+" "+label.Value)
	}
	for _, word := range []string{[...]string{Stable: "stable", Moving: "moving"}[s.Stability], string(s.Condition)} {
		if word != "" {
			fields = append(fields, word)
		}
	}
	return strings.Join(fields, ", ")
}

// Stability is the device's own motion flag.
type Stability uint8

// A device without a flag reports StabilityUnknown.
const (
	StabilityUnknown Stability = iota
	Stable
	Moving
)

// Condition says why a scale shows no weight. It is empty when it shows one.
type Condition string

// The conditions that a scale can report.
const (
	Overload  Condition = "overload"
	Underload Condition = "underload"
	Fault     Condition = "fault"
)
