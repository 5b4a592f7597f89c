package aggregate

import (
	"fmt"
	"slices"

	"github.com/weighbridge-io/weighbridge/aggregate/internal/stored"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

// maxLabels is how many labels are remembered from earlier samples.
const maxLabels = 64

// latestFields holds the newest value of each channel and label.
type latestFields struct {
	channels []latestChannel
	names    nameIndex
	labels   []latestLabel
}

type latestChannel struct {
	message.Channel
	latest
}

type latestLabel struct {
	message.Label
	latest
}

// latest says how new a remembered value is.
type latest struct {
	time message.Time
	// fresh is set until the value's interval is over.
	fresh bool
}

// renew reports whether a reading may replace the value, and notes its time if so.
func (l *latest) renew(t message.Time, isCurrent bool) bool {
	if !isCurrent && t <= l.time {
		return false
	}
	l.time, l.fresh = t, true
	return true
}

// channelIndex finds a channel, or gives -1. A steady device has it at hint.
func (f *latestFields) channelIndex(name string, hint int) int {
	if hint < len(f.channels) && f.channels[hint].Name == name {
		return hint
	}
	return f.names.find(name, len(f.channels), func(at int) string { return f.channels[at].Name })
}

// forgetChannels forgets all channels but those to keep.
func (f *latestFields) forgetChannels(keep map[string]bool) {
	f.channels = slices.DeleteFunc(f.channels, func(channel latestChannel) bool { return !keep[channel.Name] })
	f.names = nameIndex{}
}

// makeRoom checks that a message's channels fit the limit. If need be, it forgets those that the
// device has not sent in the message's window.
func (f *latestFields) makeRoom(samples []message.Sample, settings *Settings) error {
	sent := 0
	for i := range samples {
		if count := len(samples[i].Labels); count > max(settings.MaxChannels, maxLabels) {
			return fmt.Errorf("a sample has %d text fields: pick fields with a route, or raise max_channels", count)
		}
		sent += len(samples[i].Channels)
	}
	room := max(settings.MaxChannels-len(f.channels), 0)
	if sent <= room || f.countUnknown(samples) <= room {
		return nil
	}

	inUse := map[string]bool{}
	windowStart := floor(samples[len(samples)-1].Time, settings.Window)
	for i := range f.channels {
		if t := f.channels[i].time; t >= windowStart && t < windowStart.Add(settings.Window) {
			inUse[f.channels[i].Name] = true
		}
	}
	for i := range samples {
		for _, channel := range samples[i].Channels {
			inUse[channel.Name] = true
			if len(inUse) > settings.MaxChannels {
				return fmt.Errorf("channel %.60q is one more than the %d that a device may have in one window: "+
					"pick fields with a route, or raise max_channels", channel.Name, settings.MaxChannels)
			}
		}
	}
	idle := 0
	for i := range f.channels {
		if !inUse[f.channels[i].Name] {
			idle++
		}
	}
	if len(inUse)+idle > settings.MaxChannels {
		f.forgetChannels(inUse)
	}
	return nil
}

// countUnknown counts a channel once for each sample that has it.
func (f *latestFields) countUnknown(samples []message.Sample) (unknown int) {
	for i := range samples {
		at := -1
		for j := range samples[i].Channels {
			at = f.channelIndex(samples[i].Channels[j].Name, at+1)
			if at < 0 {
				unknown++
			}
		}
	}
	return unknown
}

// take remembers a sample's values as of t. One that is not current replaces only older values.
// It reports whether the sample repeats a field, as opposed to bringing only new ones.
func (f *latestFields) take(s *message.Sample, t message.Time, isCurrent bool) (changed, repeats bool) {
	at := -1
	for i := range s.Channels {
		channel := &s.Channels[i]
		at = f.channelIndex(channel.Name, at+1)
		isNew := at < 0
		if isNew {
			at = len(f.channels)
			f.channels = append(f.channels, latestChannel{})
		}
		repeats = repeats || !isNew
		known := &f.channels[at]
		if known.renew(t, isCurrent || isNew) {
			known.Channel, changed = *channel, true
			known.Missing = !hasNumber(s, channel)
		}
	}
	if len(f.labels) > maxLabels && isCurrent {
		f.labels = f.labels[:0]
	}
	for _, label := range s.Labels {
		at := slices.IndexFunc(f.labels, func(known latestLabel) bool { return known.Name == label.Name })
		repeats = repeats || at >= 0
		if at < 0 && (isCurrent || len(f.labels) < maxLabels) {
			f.labels, changed = append(f.labels, latestLabel{label, latest{t, true}}), true
		} else if at >= 0 && f.labels[at].renew(t, isCurrent) {
			f.labels[at].Label, changed = label, true
		}
	}
	return changed || isCurrent, repeats
}

// takeFresh appends the fresh fields to a sample's. They are then no longer fresh.
func (f *latestFields) takeFresh(s *message.Sample) {
	for i := range f.channels {
		if channel := &f.channels[i]; channel.fresh {
			s.Channels, channel.fresh = append(s.Channels, channel.Channel), false
		}
	}
	for i := range f.labels {
		if label := &f.labels[i]; label.fresh {
			s.Labels, label.fresh = append(s.Labels, label.Label), false
		}
	}
}

func (f *latestFields) code(c *compact.Codec, present message.Time, hasLabels bool) {
	compact.List(c, &f.channels, func(c *compact.Codec, channel *latestChannel) {
		stored.Flags(c, &channel.fresh, &channel.Missing)
		stored.Name(c, &channel.Name)
		stored.Name(c, &channel.Unit)
		c.Decimal(&channel.Value)
		stored.Time(c, &channel.time, present)
	})
	if hasLabels {
		compact.List(c, &f.labels, func(c *compact.Codec, label *latestLabel) {
			c.Bool(&label.fresh)
			stored.Label(c, &label.Label)
			stored.Time(c, &label.time, present)
		})
	}
}
