package aggregate

import (
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

func TestAHoldRunsByTheClock(t *testing.T) {
	for name, between := range map[string]func(*rig){
		"silence":       func(*rig) {},
		"restart":       func(r *rig) { r.restart(0) },
		"disconnect":    func(r *rig) { r.device.Disconnected("asleep", r.now, r.emit) },
		"other channel": func(r *rig) { r.say("battery=3") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, parse(t, "alarms: [{channel: v, above: 8, hold: 10s}]"))
			r.say("v=12")
			r.wait(time.Second)
			between(r)
			r.wait(8900 * ms)
			r.expect()
			r.wait(600 * ms)
			if len(r.facts) == 0 || r.facts[0].Time != noon.Add(10*time.Second) {
				t.Errorf("facts %+v", r.facts)
			}
			r.expect("raised above 12")
		})
	}
}

func TestAHoldEndsWithTheValueOrWaitsWithoutOne(t *testing.T) {
	r := newRig(t, parse(t, "alarms: [{channel: v, above: 8, hold: 10s}]"))
	r.repeat("v=12", 9*time.Second, 9*time.Second)
	r.repeat("v=5", time.Minute, time.Minute)
	r.say("v=12")
	r.repeat("v=null", time.Minute, time.Minute)
	r.expect()
	r.say("v=13")
	r.expect("raised above 13")
}

func TestAHoldWaitsForSamplesThatTheGatewayHeldUp(t *testing.T) {
	r := newRig(t, parse(t, "alarms: [{channel: v, above: 8, hold: 10s}]"))
	r.say("v=12")
	r.restart(time.Minute)
	r.wait(2 * time.Second)
	r.send(sample(noon.Add(time.Second), "v=5"))
	r.wait(time.Minute)
	r.expect()
}

func TestAnAlarmThatCannotSeeIsAProblem(t *testing.T) {
	r := newRig(t, parse(t, "alarms: [{name: warm, channel: temperature, above: 8}]"))
	r.expectProblems("alarm_blind: no sample yet")
	r.say("rssi=-60 DS18B20.Temperature=4")
	r.expectProblems(`alarm_blind: "warm" cannot see: it watches the channel "temperature", and the device sends "DS18B20.Temperature", "rssi"`)
	r.say("temperature=4")
	r.expectProblems()
	r.say("temperature=null")
	r.restart(0)
	r.expectProblems(`alarm_blind: "temperature" has no value`)
	r.say("temperature=4")
	r.device.Disconnected("lost", r.now, r.emit)
	r.expectProblems("alarm_blind: disconnected")
}

func TestWeightsInTheConfigFollowTheScalesUnit(t *testing.T) {
	r := newRig(t, parse(t, `{weighing: {min_load: 500 g, limits: {under: 9.9 kg, over: 10100 g}},
alarms: [{channel: weight, above: 15 kg, hysteresis: 1 kg}]}`))
	r.weigh("0.00kg 10.00kg 0.00kg 0.40kg 0.00kg 0.00lb 22.05lb 0.00lb 1.00lb 0.00lb 21.80lb 0.00lb")
	r.expect("10.00kg in", "22.05lb in", "21.80lb under")
	r.hold("weight=33.10lb", 10*ms)
	r.hold("weight=14.50kg", 10*ms)
	r.hold("weight=13.90kg", 10*ms)
	if cleared := all[message.AlarmCleared](r); len(cleared) != 1 || cleared[0].Peak.Round(-2) != dec("15.01") || cleared[0].Unit != "kg" {
		t.Errorf("cleared %+v", cleared)
	}
	r.expectProblems()
	r.hold("weight=100pcs", 10*ms)
	r.expectProblems("unit_unknown: 15 kg is not applied", "unit_unknown: 500 g is not applied")

	r = newRig(t, parse(t, "weighing: {limits: {under: 9.9 kg}}"))
	r.weigh("0.00 9.00 0.00")
	r.expect("9.00 under")
	r.expectProblems("unit_unknown: is taken as 9.9")
}
