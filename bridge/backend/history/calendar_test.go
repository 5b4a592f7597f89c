package history

import (
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Some of these zones change their clocks at midnight, or by half an hour.
func TestPeriodsFollowEachOtherThroughAYear(t *testing.T) {
	var shifts Shifts
	if err := shifts.UnmarshalText([]byte("14:00, a = 2:30,b=00:00")); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"Europe/Berlin", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Asia/Kolkata", "Pacific/Kiritimati"} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		calendar := Calendar{Zone: zone, Shifts: shifts}
		for step, want := range map[Step]int{Shift: 3 * 365, Day: 365, Month: 12} {
			at, end := message.TimeOf(time.Date(2025, 1, 1, 0, 0, 0, 0, zone)), message.TimeOf(time.Date(2026, 1, 1, 0, 0, 0, 0, zone))
			names := map[string]bool{}
			for at < end {
				period := calendar.period(step, at)
				if period.Start != at || period.End <= at || calendar.period(step, period.End-1) != period {
					t.Fatalf("%s, %s: after %s comes %+v", name, step, at, period)
				}
				names[period.Name+period.Shift] = true
				at = period.End
			}
			if len(names) != want {
				t.Errorf("%s has %d periods by %s", name, len(names), step)
			}
		}
	}
}
