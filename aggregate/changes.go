package aggregate

import (
	"errors"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Deadband says how far a channel may be from the last value sent, and still be unchanged.
type Deadband struct {
	// Channel is empty for all channels that have no deadband of their own. With a unit, Band then
	// applies only to those that it can be converted to.
	Channel string           `yaml:"channel"`
	Band    message.Quantity `yaml:"band"`
}

// UnmarshalText lets a number or a weight stand for the deadband of all channels.
func (d *Deadband) UnmarshalText(text []byte) error {
	if err := d.Band.UnmarshalText(text); err != nil {
		return err
	}
	return d.Validate()
}

// Validate checks the deadband.
func (d *Deadband) Validate() error {
	if d.Band.Value.Sign() < 0 {
		return errors.New("band: must not be negative")
	}
	return nil
}

func deadbandOf(channel *message.Channel, deadbands []Deadband) (band message.Decimal) {
	for _, deadband := range deadbands {
		value, converts := deadband.Band.In(channel.Unit)
		isOtherKind := deadband.Band.Unit != "" && channel.Unit == "" && channel.Name != message.ChannelWeight
		switch {
		case deadband.Channel == channel.Name:
			return value
		case deadband.Channel == "" && converts && !isOtherKind:
			band = value
		}
	}
	return band
}

// changeFilter lets a live value pass only if it says something new, or if a heartbeat is due. It
// is not saved: the first value after a restart always passes.
type changeFilter struct {
	stability message.Stability
	condition message.Condition
	// A device may send its fields in separate messages, so each has its own heartbeat.
	channels map[string]sent[message.Channel]
	labels   map[string]sent[string]
}

// sent is a field's last value that went out, and when by the device's clock and the monotonic one.
type sent[T any] struct {
	value T
	time  message.Time
	mono  time.Duration
}

// isStale reports whether waiting for the next interval would leave the heartbeat overdue.
func (s sent[T]) isStale(t message.Time, c *call) bool {
	return max(t.Sub(s.time).Abs(), c.now.Mono-s.mono) > c.settings.LiveHeartbeat-c.settings.LiveInterval/2
}

// passes reports whether s is to be sent, and remembers it if so.
func (f *changeFilter) passes(s *message.Sample, c *call) bool {
	if !f.isNews(s, c) {
		return false
	}
	if f.channels == nil || len(f.channels) > c.settings.MaxChannels {
		f.channels = map[string]sent[message.Channel]{}
	}
	if f.labels == nil || len(f.labels) > max(c.settings.MaxChannels, maxLabels) {
		f.labels = map[string]sent[string]{}
	}
	f.stability, f.condition = s.Stability, s.Condition
	for _, channel := range s.Channels {
		f.channels[channel.Name] = sent[message.Channel]{channel, s.Time, c.now.Mono}
	}
	for _, label := range s.Labels {
		f.labels[label.Name] = sent[string]{label.Value, s.Time, c.now.Mono}
	}
	return true
}

func (f *changeFilter) isNews(s *message.Sample, c *call) bool {
	if f.channels == nil || s.Stability != f.stability || s.Condition != f.condition {
		return true
	}
	for i := range s.Channels {
		channel := &s.Channels[i]
		last, known := f.channels[channel.Name]
		if !known || last.isStale(s.Time, c) || channel.Missing != last.value.Missing || channel.Unit != last.value.Unit {
			return true
		}
		moved := channel.Value.Sub(last.value.Value).Abs()
		if !channel.Missing && !moved.IsZero() && moved.Cmp(deadbandOf(channel, c.settings.LiveDeadband)) > 0 {
			return true
		}
	}
	for _, label := range s.Labels {
		if last, known := f.labels[label.Name]; !known || last.isStale(s.Time, c) || label.Value != last.value {
			return true
		}
	}
	return false
}
