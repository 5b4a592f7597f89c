package status

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate/weighing"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/pipeline"
	"github.com/weighbridge-io/weighbridge/scales"
)

var noon = message.TimeOf(time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC))

func ago(seconds int) message.Time { return noon.Add(-time.Duration(seconds) * time.Second) }

// change makes a stable scale at 10 Hz into something else.
type change func(*pipeline.DeviceStatus)

func silentFor(seconds float64) change {
	return func(d *pipeline.DeviceStatus) { d.AgeSeconds = &seconds }
}

func goneSince(seconds int) change {
	return func(d *pipeline.DeviceStatus) {
		d.Connected = false
		d.Gone, d.GoneAt = "silent for 5s", ago(seconds)
	}
}

func garbledAt(seconds int) change {
	return func(d *pipeline.DeviceStatus) { d.LastInvalid, d.InvalidAt = "not JSON", ago(seconds) }
}

func tooHot(d *pipeline.DeviceStatus) {
	d.Alarms = []message.Alarm{{
		Alarm: "hot", Channel: "temperature", Side: "above", Unit: "°C", Since: ago(30),
		Limit: message.MustDecimal("80"), Peak: message.MustDecimal("91"),
	}}
}

func judged(id string, link *scales.Status, changes ...change) judgedDevice {
	device := &pipeline.DeviceStatus{ID: id, Rate: 10, DeviceState: message.DeviceState{Connected: true, AgeSeconds: new(0.1)}}
	device.Stable = new(true)
	for _, apply := range changes {
		apply(device)
	}
	return judge(device, link, noon)
}

func TestADevicesStateHasItsReasonAndAge(t *testing.T) {
	slow := func(d *pipeline.DeviceStatus) { d.Rate = 1.0 / 60 }
	unheard := func(d *pipeline.DeviceStatus) { *d = pipeline.DeviceStatus{} }
	unplugged := &scales.Status{Problems: []message.Problem{{Text: "there is no /dev/ttyUSB0"}}}
	for _, c := range []struct {
		device judgedDevice
		want   string
	}{
		{judged("", nil), "stable good"},
		{judged("", nil, silentFor(45)), "quiet quiet no sample since the one shown 45"},
		{judged("", nil, silentFor(45), slow), "stable good"},
		{judged("", nil, goneSince(3600)), "disconnected bad silent for 5s 3600"},
		{judged("", nil, unheard), "disconnected bad not heard since the agent started"},
		{judged("", unplugged, goneSince(9)), "disconnected bad there is no /dev/ttyUSB0 9"},
		{judged("", &scales.Status{LastInvalid: "bad checksum", InvalidAt: ago(3)}), "errors warn bad checksum 3"},
		{judged("", nil, garbledAt(2)), "errors warn not JSON 2"},
		{judged("", nil, garbledAt(61)), "stable good"},
		{judged("", nil, garbledAt(2), silentFor(6)), "unreadable bad not JSON 2"},
		{judged("", nil, goneSince(900), garbledAt(300)), "unreadable bad not JSON 300"},
		{judged("", nil, garbledAt(20), goneSince(10)), "disconnected bad silent for 5s 10"},
		{judged("", nil, unheard, garbledAt(1)), "unreadable bad not JSON 1"},
		{judged("", nil, tooHot, garbledAt(2)), "alarm hot bad temperature went above 80 °C, and reached 91 30"},
	} {
		state := c.device.state
		got := strings.TrimSpace(fmt.Sprint(state.Summary, " ", state.Level, " ", state.Reason))
		if state.ReasonSeconds != nil {
			got += fmt.Sprint(" ", *state.ReasonSeconds)
		}
		if got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestFreshTroubleIsListedBeforeDevicesLongGone(t *testing.T) {
	devices := []judgedDevice{
		judged("well", nil), judged("long-gone", nil, goneSince(9000)), judged("gone", nil, goneSince(5), tooHot),
		judged("errors", nil, garbledAt(1)), judged("hot", nil, tooHot),
	}
	slices.SortStableFunc(devices, byUrgency)
	report := Report{Time: noon}
	for _, device := range devices {
		report.count(device)
	}
	var order []string
	for _, trouble := range report.Trouble {
		order = append(order, trouble.Device)
	}
	if fmt.Sprint(order) != "[hot errors gone long-gone]" || report.Troubled != 4 || report.Alarms != 2 || report.Connected != 3 {
		t.Errorf("got %v of %+v", order, report)
	}
}

func TestTheWeigherInWords(t *testing.T) {
	found := weighing.Findings{Unit: "kg", Step: 0.005, Noise: 0.0031, Zero: -0.0001, Threshold: 0.05, Band: 0.01}
	if view := weigherOf(&found, ""); !strings.Contains(view.Text, "Zero is at 0.000 kg, a load begins above 0.050 kg") {
		t.Errorf("got %q", view.Text)
	}
	if view := weigherOf(&found, weighing.Silo); view.Threshold != nil || !strings.Contains(view.Text, "A change of 0.050 kg") {
		t.Errorf("a silo gives %+v", view)
	}
	doubted := describeData(message.TypeWeightMeasured, fmt.Sprintf(`{"net":1.5,"doubts":[%q,%q]}`, weighing.DoubtZero, weighing.DoubtBrief))
	if !doubted.Doubted || doubted.Advice != weighing.Explain(weighing.DoubtZero)+"; "+weighing.Explain(weighing.DoubtBrief) {
		t.Errorf("got %+v", doubted)
	}
}
