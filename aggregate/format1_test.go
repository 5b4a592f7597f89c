package aggregate

import (
	"os"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// upgraded restores a state that the first release saved at noon + savedAt, and then saves and
// restores it in today's format.
func upgraded(t *testing.T, name, settings string, savedAt time.Duration) *rig {
	t.Helper()
	state, err := os.ReadFile("testdata/format1/" + name)
	if err != nil {
		t.Fatal(err)
	}
	r := newRig(t, parse(t, settings))
	r.now.Wall = noon.Add(savedAt)
	r.device, err = RestoreDevice(r.settings, state, r.now)
	if err != nil {
		t.Fatal(err)
	}
	for size := range state {
		if _, err := RestoreDevice(r.settings, state[:size], r.now); err == nil {
			t.Errorf("%d of %d bytes were accepted", size, len(state))
		}
	}
	r.restart(0)
	return r
}

// The sensor sent t=12.5c, door:open and energy from 5000.0 to 5000.4, once a second.
func TestFormat1KeepsAlarmsStatesMetersAndReadings(t *testing.T) {
	r := upgraded(t, "sensor", `{states: [door], counters: [energy], each: true, alarms: [{name: idle, channel: t, below: 0},
{name: hot, channel: t, above: 8}, {name: slow, channel: t, above: 9, hold: 10s}]}`, 5*time.Second)
	r.send(sample(noon.Add(time.Second), "t=12.5c energy=5000.1kwh door:open"))
	if taken := all[message.ReadingTaken](r); len(taken) > 0 {
		t.Errorf("taken again: %+v", taken)
	}
	r.repeat("t=13c energy=5000.5kwh door:shut", time.Second, 6*time.Second)
	r.say("t=1c")
	r.wait(2 * time.Minute)
	r.expectCounts("energy", "0s 12")
	r.expectPresence("gone")
	expectJSON(t, all[message.Aggregate](r)[0].Channels["energy"].Consumption, "0.5")
	r.expect("door open to shut", "raised above 13", "cleared, peak 13", "cleared, peak 13")
}

// The scale weighed 5.00 and 7.00 under order A-17, and 12.34 is on it.
func TestFormat1KeepsTheOrderAndTheLoad(t *testing.T) {
	r := upgraded(t, "scale", "{}", 3*time.Second)
	r.weigh("0.00kg")
	if err := r.device.CompleteOrder("A-17", "", r.now, r.emit); err != nil {
		t.Fatal(err)
	}
	expectJSON(t, all[message.ProductionCompleted](r),
		`[{"order":"A-17","started":"2027-01-02T12:00:00.000Z","count":3,"total":24.34,"unit":"kg"}]`)
	r.device.Connected("SN2", "", r.now, r.emit)
	expectJSON(t, all[message.DeviceConnected](r), `[{"serial":"SN2","previousserial":"SN1"}]`)
	r.wait(2 * time.Minute)
	r.expectCounts("weight", "0s 350")
	r.expect("12.34kg A-17", "completed A-17: 3 make 24.34kg")
}

// A weighing of 5.00 waits for its curve, and a replay has reached the middle of a load of 9.00.
func TestFormat1KeepsWaitingEventsAndAReplay(t *testing.T) {
	r := upgraded(t, "replay", "{curve: {weighings: true, after: 5s}}", 1500*ms)
	for i := range time.Duration(5) {
		r.send(pulse(noon.Add(-time.Hour+(20+i)*100*ms), "9.00kg"))
	}
	r.wait(2 * time.Minute)
	r.expectCounts("weight", "-1h0m0s 15", "0s 150") // The replay's zeros have no unit.
	r.expectCounts("weight@kg", "-1h0m0s 10", "0s 0")
	r.expect("5.00kg", "9.00kg")
}
