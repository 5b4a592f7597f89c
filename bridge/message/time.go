package message

import (
	"fmt"
	"strconv"
	"time"
)

// Time is a wall-clock time in nanoseconds since 1970. It prints as RFC 3339 in UTC.
type Time int64

// EarliestBelievable is the start of 2020. A clock that shows less was never set.
const EarliestBelievable = Time(1577836800 * time.Second)

// TimeOf converts from the standard library's time.
func TimeOf(t time.Time) Time { return Time(t.UnixNano()) }

// Std converts to the standard library's time, in UTC.
func (t Time) Std() time.Time { return time.Unix(0, int64(t)).UTC() }

// Add is t + d.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub is t - earlier.
func (t Time) Sub(earlier Time) time.Duration { return time.Duration(t - earlier) }

// Believable reports whether t can come from a clock that was set.
func (t Time) Believable() bool { return t >= EarliestBelievable }

// AppendText appends t with milliseconds, or with more places if it has them.
func (t Time) AppendText(text []byte) ([]byte, error) {
	// RFC3339 is the one layout that the standard library formats quickly.
	moment := t.Std()
	text = moment.AppendFormat(text, time.RFC3339)
	fraction, scale := moment.Nanosecond(), 1_000_000_000
	for scale > 1000 && fraction%1000 == 0 {
		fraction, scale = fraction/1000, scale/1000
	}
	// Adding the scale keeps the leading zeros. Its 1 takes the place of the Z, and becomes the point.
	point := len(text) - 1
	text = strconv.AppendInt(text[:point], int64(scale+fraction), 10)
	text[point] = '.'
	return append(text, 'Z'), nil
}

// MarshalText implements encoding.TextMarshaler.
func (t Time) MarshalText() ([]byte, error) { return t.AppendText(make([]byte, 0, 30)) }

func (t Time) String() string {
	text, _ := t.MarshalText()
	return string(text)
}

// UnmarshalText reads RFC 3339.
func (t *Time) UnmarshalText(text []byte) error {
	parsed, err := time.Parse(time.RFC3339Nano, string(text))
	if err != nil {
		return fmt.Errorf("%.40q is not an RFC 3339 time such as 2027-01-02T04:38:00Z", text)
	}
	if !TimeOf(parsed).Std().Equal(parsed) {
		return fmt.Errorf("%.40q is outside the years 1678 to 2262", text)
	}
	*t = TimeOf(parsed)
	return nil
}

// Instant is one moment by both of the gateway's clocks. Wall may be wrong, and may be stepped by
// years either way. Mono never steps, but starts again from zero with each process.
type Instant struct {
	Wall Time
	Mono time.Duration
}

// TimeQuality says why a time deserves less trust. It is empty for a sound one.
type TimeQuality string

const (
	// TimeReplaced marks the time of receipt standing in for a device's unbelievable time.
	TimeReplaced TimeQuality = "replaced"
	// TimeUnset marks a time from a gateway clock that was never set.
	TimeUnset TimeQuality = "unset"
)
