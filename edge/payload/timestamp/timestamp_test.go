package timestamp_test

import (
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/payload/timestamp"
)

func reader(tb testing.TB, zone, layout string) *timestamp.Reader {
	tb.Helper()
	var r timestamp.Reader
	if err := r.Zone.UnmarshalText([]byte(zone)); err != nil && zone != "" {
		tb.Fatal(err)
	}
	if err := r.Layout.UnmarshalText([]byte(layout)); err != nil && layout != "" {
		tb.Fatal(err)
	}
	return &r
}

func at(tb testing.TB, text string) (instant message.Time) {
	tb.Helper()
	if err := instant.UnmarshalText([]byte(text)); err != nil {
		tb.Fatal(err)
	}
	return instant
}

func TestSpellings(t *testing.T) {
	const whole, part = "2026-05-04T08:30:15Z", "2026-05-04T08:30:15.25Z"
	for _, c := range []struct {
		text, zone, layout, want string
	}{
		{text: whole, want: whole},
		{text: "2026-05-04T10:30:15.25+02:00", want: part},
		{text: "2026-05-04t08:30:15.2500000000z", want: part},
		{text: "2026-05-04T08:30:15.000Z", want: whole},
		{text: "2026-05-04T11:30:15+0300", want: whole},
		{text: "2026-05-04 03:30:15,25 -05", want: part},
		{text: "2026/05/04 08:30:15 UTC", want: whole},
		{text: "20260504T083015Z", want: whole},
		{text: "2026-05-04T08:30Z", want: "2026-05-04T08:30:00Z"},
		{text: "2026-05-03T24:00:00Z", want: "2026-05-04T00:00:00Z"},
		{text: "Mon, 04 May 2026 08:30:15 GMT", want: whole},
		{text: "1777883415", want: whole},
		{text: "1777883415.25", want: part},
		{text: "1777883415000", want: whole},
		{text: "1.77788341525E12", want: part},
		{text: "1777883415250000", want: part},
		{text: "1777883415250000001", want: "2026-05-04T08:30:15.250000001Z"},
		{text: "2026-05-04 10:30:15", zone: "Europe/Berlin", want: whole},
		{text: "2026-05-04T14:00:15", zone: "+05:30", want: whole},
		{text: whole, zone: "Asia/Tokyo", layout: "DD.MM.YYYY hh:mm", want: whole},
		{text: "04.05.2026 08:30:15", zone: "UTC", layout: "DD.MM.YYYY hh:mm:ss", want: whole},
		{text: "08:30:15 04.05.2026", zone: "UTC", layout: "hh:mm:ss DD.MM.YYYY", want: whole},
		{text: "DT#2026-05-04-08:30:15.000", zone: "UTC", layout: "DT#YYYY-MM-DD-hh:mm:ss", want: whole},
		{text: "5/4/26 5:30:15 PM", zone: "Asia/Tokyo", layout: "MM/DD/YY hh:mm:ss AM", want: whole},
		{text: "20260504083015", zone: "UTC", layout: "YYYYMMDDhhmmss", want: whole},
		{text: "04-May-2026 10:30:15 +0200", layout: "DD-MMM-YYYY hh:mm:ss +hhmm", want: whole},
	} {
		got, err := reader(t, c.zone, c.layout).Read([]byte(c.text))
		if want := (timestamp.Stamp{Time: at(t, c.want)}); err != nil || got != want {
			t.Errorf("%s: got %+v, %v, want %+v", c.text, got, err, want)
		}
	}
}

func TestWhatIsNotGuessed(t *testing.T) {
	for text, setting := range map[string]string{
		"2026-05-04T08:30:15": "timezone", "2026-05-04 08:30:15 CET": "time_layout", "04/05/2026 08:30": "time_layout",
		"2026-05-04": "time_layout", "2026-02-30T08:30:15Z": "time_layout", "2026-05-04T25:30:15Z": "time_layout",
	} {
		if _, err := reader(t, "", "").Read([]byte(text)); err == nil || !strings.Contains(err.Error(), setting) {
			t.Errorf("%s: got %v, want %s", text, err, setting)
		}
	}
}

func TestUnsetClocks(t *testing.T) {
	for _, text := range []string{
		"", "0", "-1", "1e30", "946684800000", "0000-00-00 00:00:00", "0001-01-01T00:00:00Z",
		"2000-01-01T00:00:00.000+01:00", "9999-12-31T23:59:59Z", "412", "1970-01-01T00:00:09",
	} {
		stamp, err := reader(t, "", "").Read([]byte(text))
		if _, believed := stamp.Resolve(at(t, "2027-01-01T00:00:00Z")); err != nil || believed {
			t.Errorf("%q: got %+v, %v", text, stamp, err)
		}
	}
}

func TestClockChanges(t *testing.T) {
	for _, c := range []struct{ local, now, want string }{
		{"2026-10-25T02:30:00", "2026-10-25T00:30:01Z", "2026-10-25T00:30:00Z"},
		{"2026-10-25T02:30:00", "2026-10-25T01:30:01Z", "2026-10-25T01:30:00Z"},
		{"2026-10-25T02:30:00", "2026-10-27T00:00:00Z", ""},
		{"2026-10-25T02:30:00", "1970-01-01T00:00:09Z", ""},
		{"2026-10-25T01:59:59", "2026-10-27T00:00:00Z", "2026-10-24T23:59:59Z"},
		{"2026-10-25T03:00:00", "2026-10-27T00:00:00Z", "2026-10-25T02:00:00Z"},
		{"2026-03-29T02:30:00", "2026-03-29T01:30:00Z", ""},
	} {
		stamp, err := reader(t, "Europe/Berlin", "").Read([]byte(c.local))
		got, ok := stamp.Resolve(at(t, c.now))
		if err != nil || ok != (c.want != "") || ok && got != at(t, c.want) {
			t.Errorf("%s at %s: got %s, %t, %v, want %q", c.local, c.now, got, ok, err, c.want)
		}
	}
}

func FuzzAgreesWithRFC3339(f *testing.F) {
	for _, seed := range []string{"2026-05-04T10:30:15.25+02:00", "2028-02-29T23:59:59-11:30", "20260504T083015Z", "1777883415.25"} {
		f.Add(seed)
	}
	r := reader(f, "America/Santiago", "DD.MM.YYYY hh:mm")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := r.Read([]byte(text))
		want, parseErr := time.Parse(time.RFC3339Nano, text)
		// The standard library reads offsets of a day and more, and writes them back.
		_, offset := want.Zone()
		if parseErr != nil || want.Format(time.RFC3339Nano) != text || want.Year() < 1971 || want.Year() > 2260 || max(offset, -offset) >= 24*60*60 {
			return
		}
		if err != nil || got.Time != message.TimeOf(want) {
			t.Fatalf("got %s, %v, want %s", got.Time, err, want)
		}
	})
}
