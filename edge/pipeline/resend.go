package pipeline

import (
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/edge/payload"
)

const (
	// A generation of fingerprints ends with the commit that brings it to both generationSize and
	// generationAge, or at maxGeneration. Two are kept, which covers all that is unacknowledged,
	// and the acknowledgements that a fast sender had no time to read.
	generationSize = 320
	generationAge  = 3 * time.Second
	maxGeneration  = 16384

	// restartReach is how far back a seq of 0 or 1 may match without DUP. Further back, the device
	// has more likely rebooted.
	restartReach = 64
)

// resendMemory recognises the messages that one device sends again because it missed their
// acknowledgement. When in doubt it says no: a repeat is better than a loss.
type resendMemory struct {
	// prints holds the older generation, then from split on the current one.
	prints []fingerprint
	split  int
	begun  time.Duration
	// unsaved counts the newest prints that are in no commit yet.
	unsaved int

	// newest is the latest time in each generation. A later one cannot be a resend.
	newest [2]message.Time
	// highestSeq and wrapped describe a device that has a seq but no time.
	lastSeq, highestSeq uint64
	wrapped             bool
	// connection carried the last message that counted.
	connection uint64
}

// repeats reports whether the publish is a resend. If it is not, it is remembered.
func (m *resendMemory) repeats(publish *mqtt.Publish, mark payload.Mark, now time.Duration) bool {
	if publish.QoS == 0 || !mark.HasSeq && !mark.HasTime {
		return false
	}
	sum := fingerprintOf(publish, mark)
	if sum.isIn(m.newestPrints(m.reach(publish, mark))) {
		return true
	}
	m.remember(sum, mark, now)
	m.connection = publish.Connection
	return false
}

func (m *resendMemory) newestPrints(count int) []fingerprint {
	return m.prints[max(len(m.prints)-count, 0):]
}

// reach is how many of the newest messages this one could be a resend of.
func (m *resendMemory) reach(publish *mqtt.Publish, mark payload.Mark) int {
	if mark.HasTime {
		if mark.Time > max(m.newest[0], m.newest[1]) || !mark.HasSeq && !mark.SubSecond && !publish.Dup {
			return 0
		}
		return len(m.prints)
	}
	// With no time, a counter that wrapped or restarted gives the same bytes for a new sample.
	reach := len(m.prints)
	if m.wrapped {
		reach = int(min(uint64(reach), m.highestSeq/2+1))
	}
	switch {
	case mark.Seq > m.highestSeq:
		return 0
	case publish.Dup:
		return reach
	case publish.Connection == m.connection:
		return 1
	case mark.Seq <= 1:
		return min(reach, restartReach)
	}
	return reach
}

func (m *resendMemory) remember(sum fingerprint, mark payload.Mark, now time.Duration) {
	size := len(m.prints) - m.split
	if size >= maxGeneration || size >= generationSize && now-m.begun >= generationAge && m.unsaved == 0 {
		m.prints = slices.Delete(m.prints, 0, m.split)
		if cap(m.prints) > 4*size {
			m.prints = slices.Clone(m.prints)
		}
		m.split, m.begun, m.newest = size, now, [2]message.Time{m.newest[1]}
	}
	if count := len(m.prints); count == cap(m.prints) {
		// These are half of a fast device's memory, so they grow in smaller steps than append's.
		m.prints = append(make([]fingerprint, 0, count+count/8+8), m.prints...)
	}
	m.prints = append(m.prints, sum)
	m.unsaved = min(m.unsaved+1, len(m.prints))
	if mark.HasTime {
		m.newest[1] = max(m.newest[1], mark.Time)
	} else {
		m.wrapped = m.wrapped || mark.Seq < m.lastSeq
		m.lastSeq, m.highestSeq = mark.Seq, max(m.highestSeq, mark.Seq)
	}
}

// code moves all but the fingerprints. When reading, it takes those from the end of stored.
func (m *resendMemory) code(codec *compact.Codec, stored []byte) {
	count := uint(len(m.prints))
	// Rounded up to the second, the bound changes in fewer commits, and so compresses better.
	newestSecond := max(m.newest[0], m.newest[1])/message.Time(time.Second) + 1
	compact.Uint(codec, &count)
	compact.Int(codec, &newestSecond)
	compact.Uint(codec, &m.lastSeq)
	compact.Uint(codec, &m.highestSeq)
	codec.Bool(&m.wrapped)
	if !codec.Reading() {
		return
	}
	m.newest[1] = newestSecond * message.Time(time.Second)
	m.prints = readChunks(stored)
	m.prints = slices.Clone(m.newestPrints(int(count)))
}
