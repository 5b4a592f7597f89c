package timestamp

import (
	"fmt"
	"strings"
	"time"
)

// Zone is where a clock that writes no zone stands. Its zero value is nowhere.
type Zone struct{ location *time.Location }

// UnmarshalText reads a name such as Europe/Berlin or UTC, or a fixed offset such as +01:00.
func (z *Zone) UnmarshalText(text []byte) error {
	in := cursor{rest: text}
	if offset, zoned := in.zone(); zoned && !in.failed && len(in.rest) == 0 {
		z.location = time.FixedZone(string(text), int(offset/time.Second))
		return nil
	}
	location, err := time.LoadLocation(string(text))
	if err != nil || len(text) == 0 {
		return fmt.Errorf("%q is not a time zone: write a name such as Europe/Berlin or UTC, with its capitals, or an offset such as +01:00", text)
	}
	z.location = location
	return nil
}

func (z Zone) offsetAt(t time.Time) time.Duration {
	_, seconds := t.In(z.location).Zone()
	return time.Duration(seconds) * time.Second
}

// Unit is what an epoch counts. Its zero value lets the size of the number tell.
type Unit uint8

// The units, each a thousandth of the one before.
const (
	Seconds Unit = iota + 1
	Milliseconds
	Microseconds
	Nanoseconds
)

// UnmarshalText reads s, ms, us or ns.
func (u *Unit) UnmarshalText(text []byte) error {
	units := map[string]Unit{"s": Seconds, "ms": Milliseconds, "us": Microseconds, "µs": Microseconds, "ns": Nanoseconds}
	unit, ok := units[strings.ToLower(string(text))]
	if !ok {
		return fmt.Errorf("%q is not one of s, ms, us, ns", text)
	}
	*u = unit
	return nil
}

// Layout is a spelling of times other than ISO 8601. Its zero value is none.
type Layout struct {
	// layout is in the form of the time package.
	layout string
	zoned  bool
}

var (
	internetLayouts = []Layout{{"Mon, 2 Jan 2006 15:04:05 GMT", true}, {"Mon, 2 Jan 2006 15:04:05 -0700", true}}

	layoutWords = strings.NewReplacer(
		"YYYY", "2006", "yyyy", "2006", "YY", "06", "yy", "06", "MMM", "Jan", "MM", "1", "DD", "2", "dd", "2",
		"+hh:mm", "Z07:00", "+hhmm", "Z0700", "hh", "15", "HH", "15", "mm", "04", "ss", "05", "AM", "PM",
		".fff", ".999", ".SSS", ".999")
)

// UnmarshalText reads a pattern such as DD.MM.YYYY hh:mm:ss.
func (l *Layout) UnmarshalText(text []byte) error {
	layout := layoutWords.Replace(string(text))
	if strings.Contains(layout, "PM") {
		layout = strings.Replace(layout, "15", "3", 1)
	}
	example := time.Date(2027, 11, 23, 19, 48, 0, 0, time.UTC)
	if parsed, err := time.Parse(layout, example.Format(layout)); err != nil || !parsed.Equal(example) {
		return fmt.Errorf("%q must place the year (YYYY), month (MM), day (DD), hour (hh) and minute (mm), as in \"DD.MM.YYYY hh:mm:ss\"", text)
	}
	*l = Layout{layout: layout, zoned: strings.Contains(layout, "Z07") || strings.HasSuffix(layout, "Z")}
	return nil
}

func (l Layout) parse(text string) (written, bool) {
	clock, err := time.Parse(l.layout, text)
	if err != nil {
		return written{}, false
	}
	return written{clock: clock, zoned: l.zoned}, true
}
