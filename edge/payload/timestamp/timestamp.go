// Package timestamp reads the times that devices write, and judges whether to believe them.
package timestamp

import (
	"fmt"
	"math"
	"math/bits"
	"strings"
	"time"
	_ "time/tzdata" // Gateways often have no zone files.

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

const (
	// MaxAhead is how far a device's clock may run ahead of a believable gateway clock.
	MaxAhead = 5 * time.Minute
	// maxTextBytes is well above the longest spelling of a time.
	maxTextBytes = 100
	// maxExp is the largest power of ten that a Time holds.
	maxExp = 18
)

// Stamp is what a device's text says about the time.
type Stamp struct {
	// Time is 0 if the text is empty, or is far outside what a clock can mean.
	Time message.Time
	// Later is the second instant that a local time names, in the hour that autumn repeats.
	Later message.Time
	// Unplaced is set for a local time that spring skips.
	Unplaced bool
}

// Resolve gives the instant of a stamp received at now. It is not ok if that is unbelievable, or
// could be either of two.
func (s Stamp) Resolve(now message.Time) (instant message.Time, ok bool) {
	ahead := func(t message.Time) bool { return now.Believable() && t.Sub(now) > MaxAhead }
	switch {
	case s.Unplaced || !s.Time.Believable() || ahead(s.Time):
		return 0, false
	case s.Later == 0 || ahead(s.Later):
		return s.Time, true
	}
	return s.Later, now.Believable() && now.Sub(s.Later) <= MaxAhead
}

// Reader reads times. Its zero value reads those that are unambiguous by themselves.
type Reader struct {
	Zone   Zone
	Layout Layout
	Unit   Unit
}

// Read reads one time. Its error names the setting that would make text readable.
func (r *Reader) Read(text []byte) (Stamp, error) {
	if len(text) == 0 {
		return Stamp{}, nil
	}
	if len(text) > maxTextBytes {
		return Stamp{}, unreadable(text)
	}
	if r.Layout.layout != "" {
		if parsed, ok := r.Layout.parse(string(text)); ok {
			return r.place(parsed, text)
		}
	}
	if epoch, err := message.ParseDecimal(text); err == nil {
		return FromEpoch(epoch, r.Unit), nil
	}
	if parsed, ok := parseISO(text); ok {
		return r.place(parsed, text)
	}
	for _, layout := range internetLayouts {
		if parsed, ok := layout.parse(string(text)); ok {
			return r.place(parsed, text)
		}
	}
	if strings.Trim(string(text), "0-:./TZ ") == "" {
		return Stamp{}, nil
	}
	return Stamp{}, unreadable(text)
}

func unreadable(text []byte) error {
	return fmt.Errorf("the time %.40q is neither ISO 8601 nor an epoch: set time_layout to its form, "+
		"such as \"DD.MM.YYYY hh:mm:ss\", or time: none to use the time of receipt", text)
}

// written is a date and a time of day. Without a zone, clock holds them as if they were UTC.
type written struct {
	clock time.Time
	zoned bool
}

func (r *Reader) place(w written, text []byte) (Stamp, error) {
	stamp := Stamp{Time: message.TimeOf(w.clock)}
	const lastYear = 2261
	switch year := w.clock.Year(); {
	case year < 1970 || year > lastYear:
		return Stamp{}, nil
	case w.zoned, !stamp.Time.Believable():
		return stamp, nil
	case r.Zone.location == nil:
		return Stamp{}, fmt.Errorf("the time %q has no zone: set timezone to that of the device's clock, such as Europe/Berlin or UTC", text)
	}
	// Clocks change at most once in two days, so the offsets a day either side are all that can apply.
	stamp.Unplaced = true
	for _, side := range [...]time.Duration{-24 * time.Hour, 24 * time.Hour} {
		offset := r.Zone.offsetAt(w.clock.Add(side))
		instant := w.clock.Add(-offset)
		switch {
		case r.Zone.offsetAt(instant) != offset:
		case stamp.Unplaced:
			stamp.Time, stamp.Unplaced = message.TimeOf(instant), false
		case message.TimeOf(instant) != stamp.Time:
			stamp.Later = message.TimeOf(instant)
		}
	}
	return stamp, nil
}

// FromEpoch reads a count since 1970. With no unit, its size tells: the believable times of one
// unit are a thousand times those of the next.
func FromEpoch(count message.Decimal, unit Unit) Stamp {
	if count.Sign() <= 0 {
		return Stamp{}
	}
	if unit == 0 {
		size, least := count.Float(), 1e11
		for unit = Seconds; unit < Nanoseconds && size >= least; unit++ {
			least *= 1000
		}
	}
	count.Exp += 3 * int32(Nanoseconds-unit)
	count = count.Round(0)
	if count.Exp > maxExp {
		return Stamp{}
	}
	overflow, nanos := bits.Mul64(uint64(count.Coef), uint64(math.Pow10(int(count.Exp))))
	if overflow != 0 || nanos > math.MaxInt64 {
		return Stamp{}
	}
	return Stamp{Time: message.Time(nanos)}
}
