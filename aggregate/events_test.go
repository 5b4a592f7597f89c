package aggregate

import (
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

func alarmed(alarm Alarm) Settings {
	alarm.Channel = "v"
	return Settings{Alarms: []Alarm{alarm}}
}

// each sends the values of v, one every 10 ms.
func (r *rig) each(values string) {
	for value := range strings.FieldsSeq(values) {
		r.hold("v="+value, 10*ms)
	}
}

func TestAlarms(t *testing.T) {
	ten, two := quantity("10"), quantity("2")
	for name, test := range map[string]struct {
		alarm        Alarm
		values, want string
	}{
		"30 ms spike":      {Alarm{Above: ten}, "1 10 11 15 12 1", "raised above 11|cleared, peak 15"},
		"hysteresis":       {Alarm{Above: ten, Hysteresis: *two}, "11 9 11 8.1 8 10 11", "raised above 11|cleared, peak 11|raised above 11"},
		"below":            {Alarm{Below: two, Hysteresis: *quantity("1")}, "5 1 -4 2.5 3", "raised below 1|cleared, peak -4"},
		"across the range": {Alarm{Above: ten, Below: two}, "11 1", "raised above 11|cleared, peak 11|raised below 1"},
		"hold":             {Alarm{Above: ten, Hold: 30 * ms}, "11 11 11 1 11 12 13 14 15", "raised above 14"},
		"missing":          {Alarm{Below: two}, "5 null 5 1 null 1", "raised below 1"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, alarmed(test.alarm))
			r.each(test.values)
			r.expect(strings.Split(test.want, "|")...)
		})
	}
}

func TestOldSamplesLeaveThePresentsAlarmsAndStatesAlone(t *testing.T) {
	settings := alarmed(Alarm{Above: quantity("10")})
	settings.States = []string{"door"}
	r := newRig(t, settings)
	for i := range time.Duration(50) {
		r.hold("v=11 door:open", 10*ms)
		r.send(sample(noon.Add(-time.Hour+i*time.Second), "v=1 door:shut"))
	}
	r.expect("raised above 11")
	r.each("1")
	for i, value := range []string{"v=20", "v=21", "v=1"} {
		r.send(sample(noon.Add(-time.Minute+time.Duration(i)*time.Second), value))
		r.each("1")
	}
	r.expect("cleared, peak 11", "raised above 20", "cleared, peak 21")
}

func TestReloadKeepsOrClearsAStandingAlarm(t *testing.T) {
	r := newRig(t, alarmed(Alarm{Name: "high", Above: quantity("10")}))
	r.each("11")
	r.settings = alarmed(Alarm{Name: "high", Above: quantity("9")})
	r.restart(time.Second)
	r.each("12")
	r.expect("raised above 11")
	r.device.Configure(Settings{})
	r.wait(time.Second)
	r.expect("cleared, peak 12")
}

func TestWatchedFieldsReportTheirChanges(t *testing.T) {
	r := newRig(t, Settings{States: []string{"door", "di1"}})
	for _, fields := range []string{"door:shut di1=0 mode:a", "door:open di1=0.0 mode:b", "di1=null", "door:open di1=1"} {
		r.hold(fields, 10*ms)
		r.restart(0)
	}
	r.expect("door shut to open", "di1 0 to 1")
}

func TestEachReadingIsTakenOnce(t *testing.T) {
	r := newRig(t, Settings{Each: new(true)})
	// Every hour the meter sends its last eight quarters, so each of them twice.
	for range 200 {
		for quarter := range time.Duration(8) {
			at := floor(r.now.Wall, time.Hour).Add((quarter - 7) * 15 * time.Minute)
			r.send(sample(at, "energy=1"), sample(at, "volume=2"))
		}
		r.restart(time.Hour)
	}
	r.send(sample(noon, "energy=1"), sample(noon.Add(time.Second), "energy=1"))
	if got := len(all[message.ReadingTaken](r)); got != 2*(200*4+4)+1 {
		t.Errorf("%d readings", got)
	}

	r = newRig(t, Settings{Each: new(true)})
	timeless := sample(noon, "value=1")
	timeless.OwnTime = false
	if r.send(timeless, timeless); len(r.facts) != 3 || r.facts[1].Time == r.facts[2].Time {
		t.Errorf("readings received together gave %+v", r.facts)
	}
}

func curved(after time.Duration) Settings {
	settings := alarmed(Alarm{Above: quantity("10")})
	settings.Curve = Curve{Alarms: new(true), Weighings: new(true), Before: 20 * ms, After: &after}
	return settings
}

func TestAnEventCarriesItsCurveAndKeepsItsPlace(t *testing.T) {
	r := newRig(t, curved(20*ms))
	r.hold("v=0", time.Minute)
	r.each("1 2 11 4 5 6")
	expectJSON(t, all[message.AlarmRaised](r)[0].Curve,
		`{"channel":"v","start":"2027-01-02T12:01:00.000Z","offsets":[0,10,20,30,40],"values":[1,2,11,4,5]}`)
	r.expect("raised above 11", "cleared, peak 11")
	if kept := cap(r.device.events.traces[1].points); kept > 32 {
		t.Errorf("%d points are kept", kept)
	}

}

func TestALoadThatLeavesSlowlyKeepsItsCurve(t *testing.T) {
	r := newRig(t, parse(t, "curve: {weighings: true, before: 1s, after: 1s}"))
	r.weigh("0.00")
	r.hold("weight=20.00", time.Minute)
	for hundredths := int64(1999); hundredths >= 0; hundredths-- {
		r.hold("moving weight="+message.Decimal{Coef: hundredths, Exp: -2}.String(), 10*ms)
	}
	r.hold("weight=0.00", 2*time.Second)
	values := all[message.WeightMeasured](r)[0].Curve.Values
	if len(values) != 201 || values[0] != dec("20.00") || values[200].Cmp(dec("19.20")) > 0 {
		t.Errorf("curve %v", values)
	}
}

func TestAnEventWaitingForItsCurveSurvivesARestart(t *testing.T) {
	r := newRig(t, curved(5*time.Second))
	r.weigh("0.00kg 5.00kg 0.00kg")
	r.each("11 1")
	r.expect()
	r.restart(time.Second)
	r.restart(time.Second)
	r.wait(time.Second)
	r.expect("5.00kg", "raised above 11", "cleared, peak 11")
}

func TestStoredSamplesAtUnevenIntervalsKeepTheirTiming(t *testing.T) {
	r := newRig(t, alarmed(Alarm{Above: quantity("10"), Hold: 5 * time.Second}))
	at := noon.Add(-time.Hour)
	for _, step := range []struct {
		after  time.Duration
		fields string
	}{{0, "v=11 weight=0.00"}, {6 * time.Second, "v=12"}, {10 * ms, "weight=5.00"}, {20 * time.Second, "weight=0.00"}, {time.Hour - time.Minute/2, "v=1"}} {
		at = at.Add(step.after)
		s := sample(at, step.fields)
		s.Stability = message.Stable
		r.send(s)
	}
	r.expect("raised above 11", "5.00", "cleared, peak 12")
}
