package aggregate

import (
	"testing"
	"time"
)

const warmAlarm = "alarms: [{name: warm, channel: temperature, above: 8}]"

// sendBoth sends the power each second, and the temperature in a message of its own at its interval.
func (r *rig) sendBoth(interval, length time.Duration) {
	for range length / interval {
		r.say("temperature=4")
		for range interval / time.Second {
			r.repeat("power=1", time.Second, time.Second)
			r.expectProblems()
		}
	}
}

func TestAnAlarmWhoseChannelStopsIsBlind(t *testing.T) {
	for _, interval := range []time.Duration{2 * time.Second, time.Minute} {
		r := newRig(t, parse(t, warmAlarm))
		r.sendBoth(interval, 12*interval)
		r.repeat("power=1", time.Second, 2*interval)
		r.expectProblems()
		r.restart(0)
		r.repeat("power=1", time.Second, 2*time.Second)
		r.expectProblems(`alarm_blind: "temperature" last came at ` + noon.Add(11*interval).String())
		r.restart(time.Hour)
		r.say("power=1")
		r.expectProblems("alarm_blind: still sends others")
		r.say("temperature=4")
		r.expectProblems()
	}
}

func TestAnOutageOfTheDeviceIsNotItsChannels(t *testing.T) {
	r := newRig(t, parse(t, warmAlarm))
	r.sendBoth(2*time.Second, time.Minute)
	r.wait(time.Hour)
	r.say("power=1")
	r.expectProblems()
}

func TestAChannelThatComesOnChangeMayBeSilent(t *testing.T) {
	for setting, want := range map[string][]string{"never": nil, "30m": nil, "5m": {"alarm_blind: last came"}} {
		r := newRig(t, parse(t, "disconnect_after: "+setting+"\n"+warmAlarm))
		r.sendBoth(2*time.Second, time.Minute)
		r.repeat("power=1", time.Second, 10*time.Minute)
		r.expectProblems(want...)
	}

	r := newRig(t, parse(t, "disconnect_after: 1m\n"+warmAlarm))
	r.sendBoth(2*time.Second, time.Minute)
	for range 600 {
		changed := sample(r.now.Wall, "power=1")
		changed.OnChange = true
		r.send(changed)
		r.wait(time.Second)
	}
	r.expectProblems()
}
