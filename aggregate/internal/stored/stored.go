// Package stored has the short forms of the fields in a device's saved state, which is written many
// times a second. Like compact.Codec, each function both writes and reads.
package stored

import (
	"math"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

// Flags stores up to 32 flags as one number, with the first in its lowest bit.
func Flags(c *compact.Codec, flags ...*bool) {
	var bits uint32
	for i := len(flags) - 1; i >= 0; i-- {
		bits <<= 1
		if *flags[i] {
			bits |= 1
		}
	}
	compact.Uint(c, &bits)
	if !c.Reading() {
		return
	}
	for i, flag := range flags {
		*flag = bits&(1<<i) != 0
	}
}

// commonNames are stored as their index. The list is part of the format: only append to it.
var commonNames = []string{"", "weight", "kg", "g", "lb", "value", "gross", "tare", "above", "below"}

// Name stores a text that is likely a usual channel, unit or side of a limit.
func Name(c *compact.Codec, name *string) {
	number := uint(slices.Index(commonNames, *name) + 1)
	compact.Uint(c, &number)
	if number == 0 || number > uint(len(commonNames)) {
		compact.Text(c, name)
	} else if c.Reading() {
		*name = commonNames[number-1]
	}
}

// Label stores a name and its text.
func Label(c *compact.Codec, label *message.Label) {
	compact.Text(c, &label.Name)
	compact.Text(c, &label.Value)
}

// Decimals stores each value exactly.
func Decimals(c *compact.Codec, values ...*message.Decimal) {
	for _, value := range values {
		c.Decimal(value)
	}
}

// Quantity stores a unit and a value.
func Quantity(c *compact.Codec, quantity *message.Quantity) {
	Name(c, &quantity.Unit)
	c.Decimal(&quantity.Value)
}

// Float32 stores a value exactly.
func Float32(c *compact.Codec, value *float32) {
	bits := math.Float32bits(*value)
	compact.Uint(c, &bits)
	*value = math.Float32frombits(bits)
}

// Optional stores whether the field is set, and if so what it points to.
func Optional[T any](c *compact.Codec, field **T, content func(*compact.Codec, *T)) {
	isSet := *field != nil
	c.Bool(&isSet)
	if !isSet {
		return
	}
	if *field == nil {
		*field = new(T)
	}
	content(c, *field)
}

// Spans stores each duration exactly.
func Spans(c *compact.Codec, spans ...*time.Duration) {
	for _, each := range spans {
		*each = span(c, *each)
	}
}

// Time stores a time as its distance from base.
func Time(c *compact.Codec, t *message.Time, base message.Time) {
	*t = base.Add(span(c, t.Sub(base)))
}

// Moment stores a reading of the monotonic clock as its distance from base.
func Moment(c *compact.Codec, mono *time.Duration, base time.Duration) {
	*mono = base + span(c, *mono-base)
}

// span stores whole milliseconds as an even number, and other durations as an odd one. The number 1
// is followed by a duration too long for that. It returns the duration that it wrote or read.
func span(c *compact.Codec, length time.Duration) time.Duration {
	number := int64(1)
	if millis := length / time.Millisecond; millis*time.Millisecond == length {
		number = int64(millis) << 1
	} else if length.Abs() < 1<<61 {
		number = int64(length)<<1 | 1
	}
	compact.Int(c, &number)
	switch {
	case number == 1:
		compact.Int(c, &length)
		return length
	case number&1 == 0:
		return time.Duration(number>>1) * time.Millisecond
	}
	return time.Duration(number >> 1)
}
