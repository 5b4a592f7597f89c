package aggregate

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate/internal/stored"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

const (
	defaultLabelBefore = time.Minute
	defaultLabelRepeat = 5 * time.Second
	// maxWaitingReads bounds the reads of one reader that wait for their loads.
	maxWaitingReads = 32
	// doubtSeveralLabels marks a weighing for which a reader gave more than one label.
	doubtSeveralLabels = "several labels"
)

// LabelSource is another device, such as a barcode reader, whose text goes on a scale's weighings.
type LabelSource struct {
	Device string `yaml:"device"`
	// Field is the one label or channel to take. By default, all labels are.
	Field string `yaml:"field"`
	// As renames Field on the weighing.
	As string `yaml:"as"`
	// Before is how long before a load begins its label may be read.
	Before time.Duration `yaml:"before"`
	// Repeat is the longest gap at which the same text again is still the same read.
	Repeat *time.Duration `yaml:"repeat"`
}

// UnmarshalText lets a device's id stand for a source with the defaults.
func (l *LabelSource) UnmarshalText(id []byte) error {
	l.Device = string(id)
	return l.Validate()
}

// Validate checks the source.
func (l *LabelSource) Validate() error {
	switch {
	case l.Device == "":
		return errors.New("device: give the id of the reader")
	case l.As != "" && l.Field == "":
		return errors.New("as: needs field, to say which label it renames")
	case l.Before < 0 || l.Before > day:
		return errors.New("before: must be at most 24h")
	case l.Repeat != nil && (*l.Repeat < 0 || *l.Repeat > time.Hour):
		return errors.New("repeat: must be from 0s to 1h")
	}
	return nil
}

// labelsOf gives a copy of what the source takes from a sample.
func (l *LabelSource) labelsOf(s *message.Sample) (labels []message.Label) {
	for _, label := range s.Labels {
		if label.Value != "" && (l.Field == "" || l.Field == label.Name) {
			labels = append(labels, message.Label{Name: cmp.Or(l.As, label.Name), Value: label.Value})
		}
	}
	if channel := numberOf(s, l.Field); channel != nil && len(labels) == 0 {
		labels = append(labels, message.Label{Name: cmp.Or(l.As, l.Field), Value: channel.Value.String()})
	}
	return labels
}

// LabelDevices lists the devices whose samples a device with these settings wants through OfferLabels.
func (s *Settings) LabelDevices() (ids []string) {
	for _, source := range s.Weighing.LabelsFrom {
		ids = append(ids, source.Device)
	}
	return ids
}

// OfferLabels shows a scale a sample that was just added to another device, reader, whose id is
// readerID. It reports whether the scale's state changed.
func (d *Device) OfferLabels(readerID string, reader *Device, s *message.Sample, now message.Instant) (changed bool) {
	sources := d.settings.Weighing.LabelsFrom
	at := slices.IndexFunc(sources, func(source LabelSource) bool { return source.Device == readerID })
	if at < 0 {
		return false
	}
	labels := sources[at].labelsOf(s)
	if len(labels) == 0 {
		return false
	}
	r := ruleOf[*labelRule](d)
	stamp := reader.clock.stamp(s, now.Wall)
	r.usedUntil = min(r.usedUntil, now.Wall) // The gateway's clock may have been set back.
	r.readers[at].add(read{labels: labels, first: stamp, last: stamp}, *cmp.Or(sources[at].Repeat, new(defaultLabelRepeat)))
	r.readers[at].dropUntil(r.usedUntil)
	return true
}

// labelRule puts what other devices read on the scale's weighings. Its times are the gateway's.
type labelRule struct {
	ruleDefaults
	// readers has the state of the source at the same index.
	readers []reader
	// usedUntil is the end of the last load. No read up to then may go to another.
	usedUntil message.Time
	// isLoadOn is set while a load that was already reported is still on the scale.
	isLoadOn bool
}

type reader struct {
	device string
	// waiting holds the reads that no load has used up, the oldest first.
	waiting []read
	newest  read
}

// read is one text, which the reader may have repeated from first to last.
type read struct {
	labels      []message.Label
	first, last message.Time
}

func (r *reader) add(next read, repeat time.Duration) {
	isRepeat := slices.Equal(next.labels, r.newest.labels) && next.first.Sub(r.newest.last).Abs() < repeat
	if !isRepeat {
		r.newest = next
		r.waiting = append(r.waiting[max(len(r.waiting)+1-maxWaitingReads, 0):], next)
		return
	}
	r.newest.last = max(r.newest.last, next.last)
	if last := len(r.waiting) - 1; last >= 0 && r.waiting[last].first == r.newest.first {
		r.waiting[last] = r.newest
	}
}

func (r *reader) dropUntil(end message.Time) {
	r.waiting = slices.DeleteFunc(r.waiting, func(waiting read) bool { return waiting.first <= end })
}

// choose gives the last read before a load settled, or else the first one after.
func (r *reader) choose(out *outcome, before time.Duration) (labels []message.Label, hasRival bool) {
	for _, waiting := range r.waiting {
		if waiting.first > out.ended || waiting.last < out.Began.Add(-before) {
			continue
		}
		hasRival = hasRival || (labels != nil && !slices.Equal(labels, waiting.labels))
		if labels == nil || waiting.first <= out.Settled {
			labels = waiting.labels
		}
	}
	return labels, hasRival
}

func (r *labelRule) configure(settings *Settings) {
	r.readers = carryOver(settings.Weighing.LabelsFrom, r.readers,
		func(source LabelSource, state reader) bool { return state.device == source.Device },
		func(source LabelSource) reader { return reader{device: source.Device} })
}

func (r *labelRule) weighed(out *outcome, c *call) {
	if !out.isLoad() {
		return
	}
	for i := range r.readers {
		labels, hasRival := r.readers[i].choose(out, cmp.Or(c.settings.Weighing.LabelsFrom[i].Before, defaultLabelBefore))
		out.labels = append(out.labels, labels...)
		if hasRival && !slices.Contains(out.doubts, doubtSeveralLabels) {
			out.doubts = append(out.doubts, doubtSeveralLabels)
		}
	}
	r.useUp(out.ended)
	r.isLoadOn = r.isLoadOn || (c.settings.Weighing.Rule == RuleFirst && !out.Late)
}

// add uses up what is read while a reported load is still on.
func (r *labelRule) add(s *message.Sample, c *call) {
	if r.isLoadOn && !c.at.isLate {
		r.isLoadOn = ruleOf[*scaleRule](c.Device).isLoaded()
		r.useUp(c.clock.stamp(s, c.now.Wall))
	}
}

// due lets tick see a load end that the weigher recognised only through silence.
func (r *labelRule) due(c *call) time.Duration {
	if r.isLoadOn && !ruleOf[*scaleRule](c.Device).isLoaded() {
		return 0
	}
	return never
}

func (r *labelRule) tick(*call) { r.isLoadOn = false }

func (r *labelRule) useUp(end message.Time) {
	r.usedUntil = max(r.usedUntil, end)
	for i := range r.readers {
		r.readers[i].dropUntil(end)
	}
}

func (r *labelRule) isBlank() bool { return len(r.readers) == 0 }

func (r *labelRule) code(c *compact.Codec, present message.Time) {
	codeRead := func(c *compact.Codec, one *read) {
		compact.List(c, &one.labels, stored.Label)
		stored.Time(c, &one.first, present)
		stored.Time(c, &one.last, one.first)
	}
	c.Bool(&r.isLoadOn)
	stored.Time(c, &r.usedUntil, present)
	compact.List(c, &r.readers, func(c *compact.Codec, state *reader) {
		compact.Text(c, &state.device)
		codeRead(c, &state.newest)
		compact.List(c, &state.waiting, codeRead)
	})
}
