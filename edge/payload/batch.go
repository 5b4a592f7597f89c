package payload

import (
	"fmt"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
)

var (
	errTooManySamples  = fmt.Errorf("the message is over the limit of %d samples or %d values", MaxSamples, tape.MaxValues)
	errTooManyChannels = fmt.Errorf("a sample is over the limit of %d channels: unfold an array with a route's `samples:`, or pick with `fields:`", MaxChannels)
	errTooManyLabels   = fmt.Errorf("a sample is over the limit of %d labels: list those not needed in `ignore:`", MaxLabels)
)

// batch gathers the samples of one message. Their channels and labels lie one after another in two slices.
type batch struct {
	samples []message.Sample
	// origins has one for each sample.
	origins  []origin
	channels []message.Channel
	labels   []message.Label
	// serial numbers the sample being built, whose content starts at firstChannel and firstLabel.
	serial                   uint64
	firstChannel, firstLabel int
}

func (b *batch) reset() {
	b.samples, b.origins = b.samples[:0], b.origins[:0]
	b.channels, b.labels = b.channels[:0], b.labels[:0]
}

func (b *batch) begin() {
	b.serial++
	b.firstChannel, b.firstLabel = len(b.channels), len(b.labels)
}

// setChannel adds a channel to the sample, in place of an earlier one of that name.
func (b *batch) setChannel(s *slot, number reading, unit string) {
	if s.channel.serial != b.serial {
		s.channel = position{b.serial, len(b.channels)}
		b.channels = append(doubled(b.channels), message.Channel{})
	}
	if number.missing {
		number.value = message.Decimal{}
	}
	channel := &b.channels[s.channel.index]
	channel.Name, channel.Unit = s.name, unit
	channel.Value, channel.Missing = number.value, number.missing
}

// setLabel adds a label to the sample, in place of an earlier one of that name.
func (b *batch) setLabel(s *slot, text string) {
	if s.label.serial != b.serial {
		s.label = position{b.serial, len(b.labels)}
		b.labels = append(doubled(b.labels), message.Label{})
	}
	b.labels[s.label.index] = message.Label{Name: s.name, Value: text}
}

// doubled makes room in a full list. Left to append, a long one grows by quarters, and leaves four
// times its size as garbage.
func doubled[Item any](list []Item) []Item {
	if len(list) < cap(list) {
		return list
	}
	return slices.Grow(list, len(list))
}

func (b *batch) isEmpty() bool {
	return len(b.channels) == b.firstChannel && len(b.labels) == b.firstLabel
}

// finish adds the sample being built, for the caller to complete.
func (b *batch) finish() (*message.Sample, error) {
	channels, labels := slices.Clip(b.channels[b.firstChannel:]), slices.Clip(b.labels[b.firstLabel:])
	switch {
	case len(channels) > MaxChannels:
		return nil, errTooManyChannels
	case len(labels) > MaxLabels:
		return nil, errTooManyLabels
	case len(b.samples) == MaxSamples || len(b.channels)+len(b.labels) > tape.MaxValues:
		return nil, errTooManySamples
	}
	b.samples = append(doubled(b.samples), message.Sample{})
	sample := &b.samples[len(b.samples)-1]
	sample.Channels, sample.Labels = channels, labels
	return sample, nil
}

// usualUnitOwner is the index in b.channels of weight, of value or, if orOnly is set, of the
// sample's only channel. Failing those it is -1.
func (b *batch) usualUnitOwner(orOnly bool) int {
	channels := b.channels[b.firstChannel:]
	if len(channels) == 1 && orOnly {
		return b.firstChannel
	}
	for _, name := range [...]string{message.ChannelWeight, message.ChannelValue} {
		for i := range channels {
			if channels[i].Name == name {
				return b.firstChannel + i
			}
		}
	}
	return -1
}

// mergeSimultaneous joins neighbouring samples of the same time with different channels, as a list
// of names and values gives one for each item. It compacts the batch in place.
func (b *batch) mergeSimultaneous(names *rules) {
	items, origins := b.samples, b.origins
	b.reset()
	for i, item := range items {
		if i == 0 || origins[i] != b.origins[len(b.origins)-1] || !b.joinsLast(&item, names) {
			b.begin()
			b.samples, b.origins = append(b.samples, item), append(b.origins, origins[i])
		}
		for _, channel := range item.Channels {
			b.setChannel(names.slotFor(channel.Name), reading{value: channel.Value, missing: channel.Missing}, channel.Unit)
		}
		for _, label := range item.Labels {
			b.setLabel(names.slotFor(label.Name), label.Value)
		}
		last := &b.samples[len(b.samples)-1]
		last.Channels, last.Labels = slices.Clip(b.channels[b.firstChannel:]), slices.Clip(b.labels[b.firstLabel:])
	}
}

func (b *batch) joinsLast(item *message.Sample, names *rules) bool {
	last := &b.samples[len(b.samples)-1]
	if item.Time != last.Time || item.OriginalTime != last.OriginalTime || item.OwnTime != last.OwnTime || item.Stability != last.Stability ||
		len(item.Channels)+len(last.Channels) > MaxChannels || len(item.Labels)+len(last.Labels) > MaxLabels {
		return false
	}
	for _, label := range item.Labels {
		if at := names.slotFor(label.Name).label; at.serial == b.serial && b.labels[at.index].Value != label.Value {
			return false
		}
	}
	return !slices.ContainsFunc(item.Channels, func(channel message.Channel) bool {
		return names.slotFor(channel.Name).channel.serial == b.serial
	})
}
