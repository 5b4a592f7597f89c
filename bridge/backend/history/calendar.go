package history

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Step is the length of a report's periods.
type Step string

// The steps, from the shortest.
const (
	Minute Step = "minute"
	Hour   Step = "hour"
	Shift  Step = "shift"
	Day    Step = "day"
	Month  Step = "month"
	// Whole makes one period of all time.
	Whole Step = "all"
)

var steps = []Step{Minute, Hour, Shift, Day, Month, Whole}

// ParseStep accepts any letter case.
func ParseStep(text string) (Step, error) {
	step := Step(strings.ToLower(strings.TrimSpace(text)))
	if !slices.Contains(steps, step) {
		return "", fmt.Errorf("%.40q is not one of minute, hour, shift, day, month, all", text)
	}
	return step, nil
}

// Calendar says where days and shifts begin. The zero value is UTC, with DefaultShifts.
type Calendar struct {
	Zone   *time.Location
	Shifts Shifts
}

// DefaultShifts are in the form that Shifts reads.
const DefaultShifts = "early=06:00,late=14:00,night=22:00"

// Shifts are a day's shifts in the order of their starts. Each lasts until the next begins.
type Shifts []ShiftStart

// ShiftStart is when a shift begins, by the clock on the wall.
type ShiftStart struct {
	Name         string
	Hour, Minute int
}

// UnmarshalText reads a list such as DefaultShifts. A shift without a name is named by its start.
func (s *Shifts) UnmarshalText(text []byte) error {
	var shifts Shifts
	for item := range strings.SplitSeq(string(text), ",") {
		name, clock, named := strings.Cut(item, "=")
		if !named {
			clock = name
		}
		start, err := time.Parse("15:04", strings.TrimSpace(clock))
		if err != nil {
			return fmt.Errorf("%.40q is not the start of a shift; write a list such as %s", item, DefaultShifts)
		}
		shifts = append(shifts, ShiftStart{strings.TrimSpace(name), start.Hour(), start.Minute()})
	}
	compare := func(a, b ShiftStart) int { return cmp.Or(a.Hour-b.Hour, a.Minute-b.Minute) }
	slices.SortFunc(shifts, compare)
	for i := 1; i < len(shifts); i++ {
		if compare(shifts[i-1], shifts[i]) == 0 {
			return errors.New("two shifts begin at the same time")
		}
	}
	*s = shifts
	return nil
}

// Period is a span of a report. All is empty for the step Whole.
type Period struct {
	// Name is the period as people say it, by the zone's clock. For a shift, it is the day on which that begins.
	Name  string       `json:"period,omitempty"`
	Shift string       `json:"shift,omitempty"`
	Start message.Time `json:"start,omitempty"`
	End   message.Time `json:"end,omitempty"`
}

// end is End, or the end of time.
func (p Period) end() message.Time { return cmp.Or(p.End, math.MaxInt64) }

func (p Period) includes(t message.Time) bool { return p.Name != "" && t >= p.Start && t < p.End }

// period finds the one that includes t.
func (c Calendar) period(step Step, t message.Time) Period {
	zone := cmp.Or(c.Zone, time.UTC)
	local := t.Std().In(zone)
	year, month, day := local.Date()
	span := func(layout string, start, end time.Time) Period {
		return Period{Name: start.Format(layout), Start: message.TimeOf(start), End: message.TimeOf(end)}
	}
	// The offset tells apart the two hours that a clock shows twice in autumn.
	const withClock = "2006-01-02T15:04Z07:00"
	switch step {
	case Minute:
		start := local.Truncate(time.Minute)
		return span(withClock, start, start.Add(time.Minute))
	case Hour:
		start := local.Truncate(time.Minute).Add(-time.Duration(local.Minute()) * time.Minute)
		return span(withClock, start, start.Add(time.Hour))
	case Shift:
		return c.shift(local)
	case Day:
		return span(time.DateOnly, wallTime(year, month, day, 0, 0, zone), wallTime(year, month, day+1, 0, 0, zone))
	case Month:
		return span("2006-01", wallTime(year, month, 1, 0, 0, zone), wallTime(year, month+1, 1, 0, 0, zone))
	default:
		return Period{}
	}
}

func (c Calendar) shift(local time.Time) (found Period) {
	shifts := c.Shifts
	if len(shifts) == 0 {
		_ = shifts.UnmarshalText([]byte(DefaultShifts)) // They are sound.
	}
	year, month, day := local.Date()
	for day--; ; day++ {
		for _, shift := range shifts {
			start := wallTime(year, month, day, shift.Hour, shift.Minute, local.Location())
			if start.After(local) {
				found.End = message.TimeOf(start)
				return found
			}
			found = Period{Name: start.Format(time.DateOnly), Shift: shift.Name, Start: message.TimeOf(start)}
		}
	}
}

// wallTime is the first moment at which the zone's clock shows that time or a later one. Where clocks
// change, time.Date leaves open which of two moments it gives.
func wallTime(year int, month time.Month, day, hour, minute int, zone *time.Location) time.Time {
	shown := time.Date(year, month, day, hour, minute, 0, 0, time.UTC)
	before := shown.Add(-24 * time.Hour).In(zone)
	_, offset := before.Zone()
	moment := shown.Add(-time.Duration(offset) * time.Second).In(zone)
	if _, change := before.ZoneBounds(); !change.IsZero() && !moment.Before(change) {
		_, offset = change.Zone()
		moment = shown.Add(-time.Duration(offset) * time.Second).In(zone)
		if moment.Before(change) {
			return change
		}
	}
	return moment
}
