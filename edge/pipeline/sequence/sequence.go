// Package sequence finds the messages that a device has numbered and that never arrived.
package sequence

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

const (
	// replayGrace is how long a gap waits for a replay to fill it.
	replayGrace = 45 * time.Second
	// reportInterval is the least time between two reports of one device.
	reportInterval = time.Minute
	// widestGap is eleven days at 100 Hz. A longer jump is a counter that was set anew.
	widestGap = 100_000_000

	maxCounters = 16
	maxGaps     = 64
	namedGaps   = 5
)

// Tracker follows one device's seq. Its zero value is ready for use.
type Tracker struct {
	// counters has one for each topic. A device may count its topics apart or together.
	counters []counter
	gaps     []gap
	// unlisted counts what is missing in gaps beyond maxGaps.
	unlisted uint64
	// due is when to report the gaps, and quietUntil the earliest time for the next report.
	due, quietUntil time.Duration
}

type counter struct {
	topic uint32
	last  uint64
	// before is where it stood when it last went back. After a replay it goes on from there.
	before uint64
	// counts is set once it has been seen to rise by one.
	counts bool
}

// gap is the numbers first to last, both included.
type gap struct{ first, last uint64 }

func (g gap) size() uint64 { return g.last - g.first + 1 }

// Observe takes the numbers of one message.
func (t *Tracker) Observe(topic string, seqs []uint64, now time.Duration) {
	if len(seqs) == 0 {
		return
	}
	own := t.counterOf(uint32(xxhash.Sum64String(topic)), seqs[0])
	if own == nil {
		return
	}
	for _, seq := range seqs {
		switch {
		case seq == own.last+1:
			own.last, own.counts = seq, true
			t.fill(seq)
		case seq > own.last:
			t.jump(own, seq, now)
		case seq < own.last && !t.fill(seq):
			// A reboot, a wrap, or a replay of what we have.
			own.before, own.last = own.last, seq
		}
	}
}

func (t *Tracker) counterOf(topic uint32, first uint64) *counter {
	for i := range t.counters {
		if t.counters[i].topic == topic {
			return &t.counters[i]
		}
	}
	if len(t.counters) == maxCounters {
		return nil
	}
	t.fill(first)
	t.counters = append(t.counters, counter{topic: topic, last: first})
	return &t.counters[len(t.counters)-1]
}

// jump moves a counter on by more than one. What lies between is missing, unless it came before a
// replay, or on another topic.
func (t *Tracker) jump(own *counter, seq uint64, now time.Duration) {
	if t.fill(seq) {
		return
	}
	reached := own.last
	if own.before <= seq {
		reached = max(reached, own.before)
		own.before = 0
	}
	for _, other := range t.counters {
		if other.last < seq {
			reached = max(reached, other.last)
		}
	}
	own.last = seq
	switch {
	case seq-reached <= 1:
		own.counts = true
	case own.counts && seq-reached <= widestGap:
		t.open(gap{reached + 1, seq - 1}, now)
	}
}

func (t *Tracker) open(missing gap, now time.Duration) {
	if _, waiting := t.Due(); !waiting {
		t.due = max(now+replayGrace, t.quietUntil)
	}
	if len(t.gaps) < maxGaps {
		t.gaps = append(t.gaps, missing)
	} else {
		t.unlisted += missing.size()
	}
}

// fill takes a number out of its gap, and reports whether it was in one.
func (t *Tracker) fill(seq uint64) bool {
	for i := range t.gaps {
		found := &t.gaps[i]
		switch {
		case seq < found.first || seq > found.last:
			continue
		case found.size() == 1:
			t.gaps = slices.Delete(t.gaps, i, i+1)
		case seq == found.first:
			found.first++
		case seq == found.last:
			found.last--
		default:
			after := gap{seq + 1, found.last}
			found.last = seq - 1
			t.open(after, 0)
		}
		return true
	}
	return false
}

// Due is when Report next has something to say.
func (t *Tracker) Due() (mono time.Duration, waiting bool) {
	return t.due, len(t.gaps) > 0 || t.unlisted > 0
}

// Report gives the loss once it is due, and then forgets it.
func (t *Tracker) Report(now time.Duration) (loss message.DataDropped, found bool) {
	due, waiting := t.Due()
	if !waiting || now < due {
		return loss, false
	}
	loss = message.DataDropped{Reason: message.DropSequenceGap, Count: t.unlisted}
	var named []string
	for i, missing := range t.gaps {
		loss.Count += missing.size()
		if i < namedGaps {
			named = append(named, missing.String())
		}
	}
	if len(t.gaps) > namedGaps || t.unlisted > 0 {
		named = append(named, "and others")
	}
	loss.Detail = "seq " + strings.Join(named, ", ") + " never reached the gateway"
	t.gaps, t.unlisted = nil, 0
	t.quietUntil = now + reportInterval
	return loss, true
}

func (g gap) String() string {
	if g.first == g.last {
		return fmt.Sprint(g.first)
	}
	return fmt.Sprintf("%d to %d", g.first, g.last)
}

// Code writes or reads the tracker. Gaps that are read wait anew, from now.
func (t *Tracker) Code(codec *compact.Codec, now time.Duration) {
	compact.List(codec, &t.counters, func(codec *compact.Codec, c *counter) {
		compact.Uint(codec, &c.topic)
		compact.Uint(codec, &c.last)
		compact.Uint(codec, &c.before)
		codec.Bool(&c.counts)
	})
	compact.List(codec, &t.gaps, func(codec *compact.Codec, g *gap) {
		compact.Uint(codec, &g.first)
		compact.Uint(codec, &g.last)
	})
	compact.Uint(codec, &t.unlisted)
	if codec.Reading() {
		t.due = now + replayGrace
	}
}
