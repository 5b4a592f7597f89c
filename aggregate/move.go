package aggregate

import (
	"math"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

// The state is written many times a second, so its fields have short forms. Like compact.Codec,
// each function here both writes and reads.

// commonNames are stored as their index. The list is part of the format: only append to it.
var commonNames = []string{
	"", message.ChannelWeight, "kg", "g", "lb", message.ChannelValue, message.ChannelGross, message.ChannelTare,
	sideAbove, sideBelow,
}

// need returns what field points to, making it first if it is nil.
func need[T any](field **T) *T {
	if *field == nil {
		*field = new(T)
	}
	return *field
}

func moveFlags(c *compact.Codec, flags ...*bool) {
	var bits uint32
	for i, flag := range flags {
		if *flag {
			bits |= 1 << i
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

func moveName(c *compact.Codec, name *string) {
	code := uint(slices.Index(commonNames, *name) + 1)
	compact.Uint(c, &code)
	if code == 0 || code > uint(len(commonNames)) {
		compact.Text(c, name)
	} else if c.Reading() {
		*name = commonNames[code-1]
	}
}

func moveLabel(c *compact.Codec, label *message.Label) {
	compact.Text(c, &label.Name)
	compact.Text(c, &label.Value)
}

func moveDecimals(c *compact.Codec, values ...*message.Decimal) {
	for _, value := range values {
		c.Decimal(value)
	}
}

func moveOptional(c *compact.Codec, value **message.Decimal) {
	isSet := *value != nil
	c.Bool(&isSet)
	if isSet {
		c.Decimal(need(value))
	}
}

func moveQuantity(c *compact.Codec, quantity *message.Quantity) {
	moveName(c, &quantity.Unit)
	c.Decimal(&quantity.Value)
}

func moveFloat32(c *compact.Codec, value *float32) {
	bits := math.Float32bits(*value)
	compact.Uint(c, &bits)
	*value = math.Float32frombits(bits)
}

func moveSpans(c *compact.Codec, spans ...*time.Duration) {
	for _, span := range spans {
		*span = moveSpan(c, *span)
	}
}

// moveSpan stores whole milliseconds as an even number, and other durations as an odd one. The
// number 1 is followed by a duration too long for that.
func moveSpan(c *compact.Codec, span time.Duration) time.Duration {
	code := int64(1)
	if span%time.Millisecond == 0 {
		code = span.Milliseconds() << 1
	} else if span.Abs() < 1<<61 {
		code = int64(span)<<1 | 1
	}
	compact.Int(c, &code)
	switch {
	case code == 1:
		compact.Int(c, &span)
		return span
	case code&1 == 0:
		return time.Duration(code>>1) * time.Millisecond
	}
	return time.Duration(code >> 1)
}

func moveTime(c *compact.Codec, t *message.Time, base message.Time) {
	*t = base.Add(moveSpan(c, t.Sub(base)))
}

func moveArrival(c *compact.Codec, mono *time.Duration, base time.Duration) {
	*mono = base + moveSpan(c, *mono-base)
}
