package aggregate

import (
	"iter"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate/internal/stored"
	"github.com/weighbridge-io/weighbridge/aggregate/weighing"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

const (
	// holdbackGap is the gap above which readings are held back. It must also be three times the usual one.
	holdbackGap = 250 * time.Millisecond
	// holdbackPatience is how long current readings wait for the next of the older ones.
	holdbackPatience = time.Second
	// maxHoldback is in bytes. It holds about ten seconds of a scale at 100 Hz.
	maxHoldback = 24 << 10
)

// holdback keeps the readings that follow a gap in a scale's times from the weigher. A device
// that is back from an outage may send its current readings first and its stored ones after them,
// and the loads at both ends of the gap come out right only if all are weighed in order.
type holdback struct {
	// encoded has the held readings. It is empty while there is no gap.
	encoded []byte
	// The readings between from and to are missing. from moves on as they come.
	from, to message.Time
	// last is the time of the last reading that is held.
	last message.Time
	// since is when the gap began or last shrank, by the gateway's clock.
	since     message.Time
	hasShrunk bool
}

// weigherInput is a sample as the weigher takes it: interval after the one before, and at stamp by the gateway's clock.
type weigherInput struct {
	*message.Sample
	interval time.Duration
	stamp    message.Time
}

func (h *holdback) isHolding() bool { return len(h.encoded) > 0 }

func (h *holdback) isFull() bool { return len(h.encoded) >= maxHoldback }

func (h *holdback) isOverdue(wall message.Time) bool {
	return wall.Sub(h.since).Abs() >= holdbackPatience
}

// hold keeps a copy of a reading. The first one ends the gap.
func (h *holdback) hold(next weigherInput, wall message.Time) {
	if !h.isHolding() {
		*h = holdback{from: next.Time.Add(-next.interval), to: next.Time, since: wall}
	}
	if isReading(next.Sample) {
		h.last = next.Time
	}
	kept := *next.Sample
	kept.Channels = slices.DeleteFunc(slices.Clone(kept.Channels), func(channel message.Channel) bool { return !weighing.Reads(channel.Name) })
	next.Sample = &kept
	codec := compact.Writer(h.encoded)
	next.code(&codec, h.to)
	h.encoded = codec.Data()
}

// lacks reports whether a reading at t is one of the missing.
func (h *holdback) lacks(t message.Time) bool { return h.isHolding() && t >= h.from && t < h.to }

// fill notes that the missing readings have come up to t, and reports whether that was the last.
func (h *holdback) fill(t, wall message.Time) (isClosed bool) {
	isClosed = h.to.Sub(t) <= t.Sub(h.from)*3/2
	h.from = t
	h.since, h.hasShrunk = wall, true
	return isClosed
}

// release yields the held readings, and holds no more.
func (h *holdback) release() iter.Seq[weigherInput] {
	held := *h
	*h = holdback{}
	return func(yield func(weigherInput) bool) {
		codec := compact.Reader(held.encoded)
		for isFirst := true; len(codec.Data()) > 0; isFirst = false {
			next := weigherInput{Sample: new(message.Sample)}
			next.code(&codec, held.to)
			if isFirst {
				next.interval = held.to.Sub(held.from)
			}
			if codec.Err() != nil || !yield(next) {
				return
			}
		}
	}
}

func (r *weigherInput) code(c *compact.Codec, base message.Time) {
	stored.Flags(c, &r.OwnTime, &r.OnChange, &r.Printed)
	stored.Time(c, &r.Time, base)
	stored.Time(c, &r.stamp, r.Time)
	stored.Spans(c, &r.interval)
	compact.Uint(c, &r.Stability)
	compact.Text(c, &r.Condition)
	compact.List(c, &r.Labels, stored.Label)
	compact.List(c, &r.Channels, func(c *compact.Codec, channel *message.Channel) {
		c.Bool(&channel.Missing)
		stored.Name(c, &channel.Name)
		stored.Name(c, &channel.Unit)
		c.Decimal(&channel.Value)
	})
}

func (h *holdback) code(c *compact.Codec) {
	c.Bytes(&h.encoded)
	if c.Reading() {
		h.encoded = slices.Clone(h.encoded) // It shares the caller's bytes.
	}
	compact.Int(c, &h.to)
	stored.Time(c, &h.from, h.to)
	stored.Time(c, &h.last, h.to)
	stored.Time(c, &h.since, h.to)
	c.Bool(&h.hasShrunk)
}
