package payload

import (
	"bytes"
	"cmp"
	"math"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/payload/format"
	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
	"github.com/weighbridge-io/weighbridge/edge/payload/timestamp"
)

// firstOfCentury is where many clocks start that were never set.
const firstOfCentury = message.Time(946_684_800-24*60*60) * message.Time(time.Second)

// readTime gives a sample the time in field, which may be None. clock is as in origin.
func (s *scope) readTime(field tape.Value, sample *message.Sample) (clock message.Time, err error) {
	if field == tape.None {
		s.takeReceiptTime(sample, "")
		return 0, nil
	}
	var stamp timestamp.Stamp
	text := s.shortText(field)
	if len(text) <= maxNumberBytes && isTrue(s.DecimalComma) {
		if number, err := s.readNumber(text); err == nil && !number.isText && !number.missing {
			text, _ = number.value.AppendText(nil) // It cannot fail.
		}
	}
	if !tape.IsNonFinite(text) {
		stamp, err = s.times.Read(text)
	}
	if err != nil || s.place(sample, stamp) {
		return sample.Time, err
	}
	sample.OriginalTime = string(text)
	// A small whole number is an uptime, whose unit its size does not tell.
	if s.TimeUnit == 0 && stamp.Time < firstOfCentury && len(trimDigits(text)) == 0 {
		return 0, nil
	}
	return stamp.Time, nil
}

// groupTime gives a sample the time that its format says. clock is as in origin.
func (s *scope) groupTime(group *format.Group, sample *message.Sample) (clock message.Time) {
	if group.Seconds.IsZero() || s.Time == noTime {
		s.takeReceiptTime(sample, "")
		return 0
	}
	stamp := timestamp.FromEpoch(group.Seconds, timestamp.Seconds)
	if group.Relative {
		distance := time.Duration(timestamp.FromEpoch(group.Seconds.Abs(), timestamp.Seconds).Time)
		stamp.Time = s.now.Add(distance * time.Duration(group.Seconds.Sign()))
	} else {
		clock = stamp.Time
	}
	if group.Relative && !s.now.Believable() {
		sample.Time, sample.TimeQuality = max(stamp.Time, 0), message.TimeUnset
	} else if !s.place(sample, stamp) {
		sample.OriginalTime = group.Seconds.String()
	}
	return clock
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

// appendSeq appends the number in field, if that is a whole one.
func (s *scope) appendSeq(seqs []uint64, field tape.Value) []uint64 {
	text := s.shortText(field)
	var number uint64
	digits := 0
	for ; digits < len(text) && text[digits]-'0' <= 9; digits++ {
		digit := uint64(text[digits] - '0')
		if number >= math.MaxUint64/10 && number > (math.MaxUint64-digit)/10 {
			return seqs
		}
		number = number*10 + digit
	}
	isWhole := digits == len(text) || string(bytes.TrimRight(text[digits:], "0")) == "."
	if digits == 0 || !isWhole {
		return seqs
	}
	return append(seqs, number)
}

// outerSeqs gives the numbers of a message that gives no sample, or of its array's items, so that they are not taken for lost.
func (s *scope) outerSeqs() (seqs []uint64) {
	if s.doc.Grouped || (s.fixedDevice == "" && s.doc.Kind(tape.Root) == tape.Array) {
		return nil
	}
	path := s.pathOf("seq")
	seqIn := func(v tape.Value) tape.Value { return cmp.Or(s.doc.Find(v, path), s.doc.Member(v, path)) }
	if s.doc.Kind(tape.Root) != tape.Array {
		return s.appendSeq(nil, seqIn(tape.Root))
	}
	for i, item := range s.doc.Children(tape.Root) {
		if i == MaxSamples {
			break
		}
		seqs = s.appendSeq(seqs, seqIn(item))
	}
	return seqs
}
