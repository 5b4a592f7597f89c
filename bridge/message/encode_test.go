package message

import (
	"reflect"
	"testing"
	"time"
)

func FuzzAppendEventAgreesWithTheLibrary(f *testing.F) {
	f.Add("floor1", "kg", int64(1798864680120000000), int64(12340), uint8(0))
	f.Add("a\"<b>\\\n", "°C\xff\u2028", int64(-1), int64(-5), uint8(255))
	f.Add("", "", int64(1000), int64(0), uint8(6))
	f.Fuzz(func(t *testing.T, text, unit string, at, coef int64, flags uint8) {
		envelope := Envelope{
			SpecVersion: SpecVersion, ID: text, Source: unit, Subject: text, Type: TypeLiveValue, Time: Time(at),
			DataSchema: DataSchema, SeriesID: unit, SeriesSeq: uint64(flags), TimeQuality: TimeQuality(unit),
		}
		channels := []Channel{
			{Name: "a" + text, Unit: unit, Value: Decimal{coef / 2, -3}}, {Name: "b", Unit: text, Missing: true}, {Name: ChannelWeight, Unit: unit},
		}
		live := &LiveSample{HeartbeatSeconds: float64(flags) / 4, Sample: Sample{
			Channels: channels[:flags%4], Labels: []Label{{text, unit}, {text + "2", ""}}[:flags%3],
			Stability: Stability(flags % 3), Condition: Condition(unit), OriginalTime: text,
		}}
		want, _ := appendEncoded(nil, Event[LiveValue]{envelope, live.Value()})
		for _, data := range []Data{live, live.Value()} {
			if got, err := AppendEvent(nil, &envelope, data); err != nil || string(got) != string(want) {
				t.Errorf("got  %s (%v)\nwant %s", got, err, want)
			}
		}
		if parsed, err := time.Parse(time.RFC3339Nano, envelope.Time.String()); err != nil || parsed.UnixNano() != at {
			t.Errorf("%d prints as %s", at, envelope.Time)
		}
	})
}

func TestHandWrittenEncodersKnowEveryField(t *testing.T) {
	if reflect.TypeFor[Envelope]().NumField() != 10 || reflect.TypeFor[LiveValue]().NumField() != 8 {
		t.Error("add the new field to AppendEvent or LiveSample, and to the fuzz target above")
	}
}
