package aggregate

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

func (r *rig) expectPresence(want ...string) {
	r.Helper()
	var got []string
	for _, fact := range r.facts {
		switch fact.Data.(type) {
		case message.DeviceConnected:
			got = append(got, "connected")
		case message.DeviceDisconnected:
			got = append(got, "gone")
		}
	}
	if !slices.Equal(got, want) {
		r.Errorf("presence %q, want %q", got, want)
	}
}

// expectGoneAfter checks that a silence of about that length, from now, disconnects the device.
func (r *rig) expectGoneAfter(silence time.Duration) {
	r.Helper()
	if r.wait(silence - tickRate); !r.device.IsConnected() {
		r.Errorf("gone before %s", silence)
	}
	if r.wait(2 * tickRate); r.device.IsConnected() {
		r.Errorf("still connected after %s", silence)
	}
}

func TestSilenceOfThreeIntervalsDisconnects(t *testing.T) {
	for _, interval := range []time.Duration{10 * ms, time.Second, 4 * time.Second, 5 * time.Minute, time.Hour} {
		t.Run(interval.String(), func(t *testing.T) {
			r := newRig(t, Settings{})
			r.repeat("v=1", interval, 6*interval)
			r.say("v=1")
			if rate := r.device.Rate(); math.Abs(rate*interval.Seconds()-1) > 1e-9 {
				t.Errorf("rate %g", rate)
			}
			r.expectGoneAfter(max(3*interval, 5*time.Second))
			r.say("v=1")
			r.expectPresence("connected", "gone", "connected")
		})
	}
}

func TestAFewMessagesAreEnoughToJudgeSilence(t *testing.T) {
	for interval, gaps := range map[time.Duration]time.Duration{ms: 5, 100 * ms: 5, time.Second: 5, 10 * time.Second: 1, time.Minute: 1} {
		r := newRig(t, Settings{})
		r.repeat("v=1", interval, gaps*interval)
		r.say("v=1")
		r.expectGoneAfter(max(3*interval, 5*time.Second))
	}
}

func TestAFewQuickMessagesAtTheStartAreNoRhythm(t *testing.T) {
	for _, interval := range []time.Duration{30 * time.Second, 15 * time.Minute} {
		r := newRig(t, Settings{})
		r.repeat("v=1", time.Second, 2*time.Second)
		r.repeat("v=1", interval, 10*interval)
		r.say("v=1")
		r.expectGoneAfter(3 * interval)
		r.expectPresence("connected", "gone")
	}
}

func TestADeviceThatLeavesIsGoneUntilItsIntervalIsKnown(t *testing.T) {
	r := newRig(t, Settings{})
	r.say("v=1")
	r.device.Left()
	r.expectGoneAfter(5 * time.Second)
	for range 5 {
		r.wait(5 * time.Minute)
		r.say("v=1")
		r.device.Left()
	}
	r.expectPresence("connected", "gone", "connected")
}

func TestSilenceDuringACommandDisconnectsNothing(t *testing.T) {
	r := newRig(t, Settings{})
	r.hold("v=1", time.Second)
	r.device.Occupy()
	r.wait(30 * time.Second)
	r.device.Release(r.now)
	r.expectGoneAfter(5 * time.Second)
}

func TestASlowSensorIsNeverDisconnectedForItsHabits(t *testing.T) {
	for name, report := range map[string]func(*rig){
		"one sample": func(r *rig) { r.say("v=1") },
		"greeting":   func(r *rig) { r.device.Heard(r.now, r.emit); r.repeat("v=1", 20*ms, 40*ms) },
		"a topic for each value": func(r *rig) {
			for _, name := range "abcdefgh" {
				r.hold(string(name)+"=1", 10*ms)
			}
		},
		"array": func(r *rig) {
			var samples []message.Sample
			for i := range time.Duration(100) {
				samples = append(samples, sample(r.now.Wall.Add((i-100)*10*ms), "v=1"))
			}
			r.send(samples...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Settings{})
			for round := range 20 {
				report(r)
				if r.wait(5 * time.Minute); round%7 == 0 {
					r.restart(time.Second)
				}
			}
			r.expectPresence("connected")
			r.wait(11 * time.Minute)
			r.expectPresence("connected", "gone")
		})
	}
}

func TestBurstsAreLearntFromTwoLikeGaps(t *testing.T) {
	r := newRig(t, Settings{})
	for range 10 {
		r.hold("v=1", time.Second)
		r.wait(time.Minute)
	}
	r.expectPresence("connected", "gone", "connected", "gone", "connected")
}

func TestAnOutageDoesNotBecomeTheUsualInterval(t *testing.T) {
	r := newRig(t, Settings{})
	for range 3 {
		r.hold("v=1", 15*time.Second)
		r.expectGoneAfter(5 * time.Second)
		r.wait(15 * time.Second)
	}
}

func TestDisconnectAfterOverridesTheUsualInterval(t *testing.T) {
	r := newRig(t, Settings{DisconnectAfter: Silence(time.Minute)})
	r.hold("v=1", time.Second)
	r.expectGoneAfter(time.Minute)
	r.device.Configure(Settings{DisconnectAfter: Never})
	r.hold("v=1", time.Second)
	r.wait(time.Hour)
	r.expectPresence("connected", "gone", "connected")
	if due, ok := r.device.Due(); ok {
		t.Errorf("an idle device is due at %s", due)
	}
}

func TestAnotherSerialNumberIsReportedAcrossARestart(t *testing.T) {
	r := newRig(t, Settings{})
	for _, serial := range []string{"A1", "A1", ""} {
		r.device.Connected(serial, "M", r.now, r.emit)
	}
	r.device.Disconnected("unplugged", r.now, r.emit)
	r.device.Disconnected("unplugged", r.now, r.emit)
	r.restart(time.Hour)
	r.device.Connected("", "", r.now, r.emit)
	r.device.Connected("B2", "", r.now, r.emit)
	r.expectPresence("connected", "gone", "connected", "connected")
	expectJSON(t, all[message.DeviceConnected](r), `[{"serial":"A1","model":"M"},{},{"serial":"B2","previousserial":"A1"}]`)
}

func TestSilenceMeansNothingForADeviceThatSendsOnChange(t *testing.T) {
	r := newRig(t, Settings{})
	for range 20 {
		s := sample(r.now.Wall, "v=1")
		s.OnChange = true
		r.send(s)
		r.wait(100 * ms)
	}
	r.restart(0)
	r.wait(time.Hour)
	r.expectPresence("connected")
}
