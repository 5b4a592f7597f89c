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
	for i, flag := range flags {
		*flag = bits&(1<<i) != 0
	}
}

func moveName(c *compact.Codec, name *string) {
	code := uint(slices.Index(commonNames, *name) + 1)
	if compact.Uint(c, &code); code == 0 || code > uint(len(commonNames)) {
		compact.Text(c, name)
	} else {
		*name = commonNames[code-1]
	}
}

func moveDecimals(c *compact.Codec, values ...*message.Decimal) {
	for _, value := range values {
		c.Decimal(value)
	}
}

func moveFloat32(c *compact.Codec, value *float32) {
	bits := math.Float32bits(*value)
	compact.Uint(c, &bits)
	*value = math.Float32frombits(bits)
}

// moveSpans moves durations: whole milliseconds as an even number, others as an odd one. The
// number 1 is followed by a duration too long for that.
func moveSpans(c *compact.Codec, spans ...*time.Duration) {
	for _, span := range spans {
		code := int64(1)
		if *span%time.Millisecond == 0 {
			code = span.Milliseconds() << 1
		} else if span.Abs() < 1<<61 {
			code = int64(*span)<<1 | 1
		}
		switch compact.Int(c, &code); {
		case code == 1:
			compact.Int(c, span)
		case code&1 == 0:
			*span = time.Duration(code>>1) * time.Millisecond
		default:
			*span = time.Duration(code >> 1)
		}
	}
}

func moveTime(c *compact.Codec, t *message.Time, base message.Time) {
	span := t.Sub(base)
	moveSpans(c, &span)
	*t = base.Add(span)
}

func moveArrival(c *compact.Codec, mono *time.Duration, base time.Duration) {
	span := *mono - base
	moveSpans(c, &span)
	*mono = base + span
}
