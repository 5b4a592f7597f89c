package payload

import (
	"bytes"
	"strconv"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/payload/format"
	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
	"github.com/weighbridge-io/weighbridge/edge/payload/timestamp"
)

// readTime gives a sample the time in field, which may be None.
func (s *scope) readTime(field tape.Value, sample *message.Sample) (stamp timestamp.Stamp, err error) {
	if field == tape.None {
		s.takeReceiptTime(sample, "")
		return stamp, nil
	}
	text := s.shortText(field)
	if len(text) <= maxNumberBytes && isTrue(s.DecimalComma) {
		if number, err := s.readNumber(text); err == nil && !number.isText && !number.missing {
			text, _ = number.value.AppendText(nil) // It cannot fail.
		}
	}
	if !tape.IsNonFinite(text) {
		times := timestamp.Reader{Zone: s.Timezone, Layout: s.TimeLayout, Unit: s.TimeUnit}
		stamp, err = times.Read(text)
	}
	if err == nil && !s.place(sample, stamp) {
		sample.OriginalTime = string(text)
	}
	return stamp, err
}

// groupTime gives a sample the time that its format says.
func (s *scope) groupTime(group *format.Group, sample *message.Sample) (stamp timestamp.Stamp) {
	if group.Seconds.IsZero() || s.Time == noTime {
		s.takeReceiptTime(sample, "")
		return stamp
	}
	stamp = timestamp.FromEpoch(group.Seconds, timestamp.Seconds)
	placed := stamp
	if group.Relative {
		// A relative time differs with each resend, and so marks nothing.
		distance := time.Duration(timestamp.FromEpoch(group.Seconds.Abs(), timestamp.Seconds).Time)
		placed.Time = s.now.Add(distance * time.Duration(group.Seconds.Sign()))
		stamp = timestamp.Stamp{}
	}
	if group.Relative && !s.now.Believable() {
		sample.Time, sample.TimeQuality = max(placed.Time, 0), message.TimeUnset
	} else if !s.place(sample, placed) {
		sample.OriginalTime = group.Seconds.String()
	}
	return stamp
}

// place gives a sample the device's time, and reports whether that is believable.
func (s *scope) place(sample *message.Sample, stamp timestamp.Stamp) bool {
	sample.Time, sample.OwnTime = stamp.Resolve(s.now)
	if !sample.OwnTime {
		s.takeReceiptTime(sample, message.TimeReplaced)
	}
	return sample.OwnTime
}

func (s *scope) takeReceiptTime(sample *message.Sample, quality message.TimeQuality) {
	if !s.now.Believable() {
		quality = message.TimeUnset
	}
	sample.Time, sample.TimeQuality = s.now, quality
}

func (s *scope) mark(stamp timestamp.Stamp, seq tape.Value) (mark Mark) {
	if stamp.Runs() {
		mark = Mark{HasTime: true, SubSecond: stamp.SubSecond, Time: stamp.Time}
	}
	if seq == tape.None {
		return mark
	}
	whole, fraction, _ := bytes.Cut(s.shortText(seq), []byte("."))
	if number, err := strconv.ParseUint(string(whole), 10, 64); err == nil && len(bytes.TrimRight(fraction, "0")) == 0 {
		mark.HasSeq, mark.Seq = true, number
	}
	return mark
}
