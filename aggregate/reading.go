package aggregate

import (
	"hash/crc32"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate/internal/stored"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

// maxTakenRuns bounds what is remembered of the readings already sent.
const maxTakenRuns = 64

// readingRule sends each sample as READING_TAKEN, once. It remembers the times that it sent as
// evenly spaced runs, so a meter with a steady interval needs one run, however long its history.
type readingRule struct {
	ruleDefaults
	runs []takenRun
	// receipt is the last time given to a reading that had none of its own.
	receipt message.Time
}

type takenRun struct {
	// fields tells apart the readings of a meter that sends its channels in separate messages.
	fields      uint32
	first, last message.Time
	step        time.Duration
}

func (r takenRun) holds(at message.Time) bool {
	if at <= r.first || at > r.last || r.step <= 0 {
		return at == r.first
	}
	return at.Sub(r.first)%r.step == 0
}

func (r *readingRule) add(s *message.Sample, c *call) {
	if !isOn(c.settings.Each) {
		return
	}
	at := c.at
	if !s.OwnTime {
		// Readings received together still get a time each.
		if behind := r.receipt.Sub(at.time); behind >= 0 && behind < jitter {
			at.time = r.receipt.Add(time.Microsecond)
		}
		r.receipt = at.time
	} else if !r.remember(fieldsOf(s), s.Time) {
		return
	}
	reading := message.LiveSample{Sample: *s}
	reading.Channels = slices.Clone(s.Channels)
	for i := range reading.Channels {
		reading.Channels[i].Missing = !hasNumber(s, &s.Channels[i])
	}
	c.report(at, message.ReadingTaken(reading.Value()))
}

func fieldsOf(s *message.Sample) (sum uint32) {
	for i := range s.Channels {
		sum += crc32.ChecksumIEEE([]byte(s.Channels[i].Name))
	}
	return sum
}

// remember notes a time, and reports whether it is new. When full, it forgets the run that grew
// longest ago: a reading is then repeated rather than lost.
func (r *readingRule) remember(fields uint32, at message.Time) bool {
	grown := -1
	for i, run := range r.runs {
		switch {
		case run.fields != fields:
		case run.holds(at):
			return false
		case at > run.last && (run.step == 0 || at.Sub(run.last) == run.step):
			grown = i
		}
	}
	run := takenRun{fields: fields, first: at, last: at}
	if grown >= 0 {
		run.first, run.step = r.runs[grown].first, at.Sub(r.runs[grown].last)
		r.runs = slices.Delete(r.runs, grown, grown+1)
	} else if len(r.runs) >= maxTakenRuns {
		r.runs = slices.Delete(r.runs, 0, 1)
	}
	r.runs = append(r.runs, run)
	return true
}

func (r *readingRule) isBlank() bool { return len(r.runs) == 0 && r.receipt == 0 }

func (r *readingRule) code(c *compact.Codec, present message.Time) {
	stored.Time(c, &r.receipt, 0)
	compact.List(c, &r.runs, func(c *compact.Codec, run *takenRun) {
		compact.Uint(c, &run.fields)
		stored.Time(c, &run.first, present)
		stored.Time(c, &run.last, run.first)
		stored.Spans(c, &run.step)
	})
}
