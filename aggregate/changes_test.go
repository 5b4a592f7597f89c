package aggregate

import (
	"fmt"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

func (r *rig) expectLive(channel string, want string) {
	r.Helper()
	var got []string
	for i, fact := range r.facts {
		if value, is := fact.Data.(message.LiveValue); is && value.Values[channel] != nil {
			got = append(got, fmt.Sprint(r.sent[i].Round(time.Second), " ", value.Values[channel]))
		}
	}
	if fmt.Sprint(got) != want {
		r.Errorf("live values %v, want %s", got, want)
	}
}

func TestAnUnchangedValueIsSentOnlyAsAHeartbeat(t *testing.T) {
	r := newRig(t, parse(t, "live_heartbeat: 60s"))
	r.repeat("weight=0.00", 100*ms, 150*time.Second)
	r.repeat("weight=0.01", 100*ms, 70*time.Second)
	r.wait(5 * time.Minute)
	r.repeat("weight=0.01", 100*ms, 2*time.Second)
	r.expectLive("weight", "[1s 0.00 1m1s 0.00 2m1s 0.00 2m31s 0.01 3m31s 0.01 8m41s 0.01]")
	r.expectPresence("connected", "gone", "connected")
	expectJSON(t, all[message.LiveValue](r)[0], `{"values":{"weight":0.00},"stable":true,"heartbeatseconds":60}`)
}

func TestWhatCountsAsAChange(t *testing.T) {
	const before = "weight=1.000kg t=20.0c rh=50 door:shut"
	for after, isChange := range map[string]bool{
		"weight=1.010kg t=20.2c rh=50.0 door:shut": false,
		"weight=0.989kg":        true,
		"weight=1.000lb":        true,
		"weight=1.000kg moving": true,
		"weight=0 overload":     true,
		"t=20.3c":               true,
		"t=null":                true,
		"rh=50.1":               true,
		"door:open":             true,
		"new=1":                 true,
	} {
		r := newRig(t, parse(t, "live_deadband: [10 g, {channel: t, band: 0.2}]"))
		r.repeat(before, time.Second, 5*time.Second)
		r.repeat(after, time.Second, 5*time.Second)
		if sent := len(r.liveTimes()); (sent == 2) != isChange || sent > 2 {
			t.Errorf("%s: %d live values", after, sent)
		}
	}
}

func TestSlowDriftIsMeasuredFromTheLastValueSent(t *testing.T) {
	r := newRig(t, parse(t, "live_deadband: 2"))
	for i := range 8 {
		r.repeat(fmt.Sprint("v=", i), time.Second, time.Second)
	}
	r.expectLive("v", "[1s 0 4s 3 7s 6]")
}

func TestEachFieldHasItsOwnHeartbeat(t *testing.T) {
	r := newRig(t, parse(t, "live_heartbeat: 10s"))
	for i := range 11 {
		r.repeat("steady=1", time.Second, time.Second)
		r.repeat(fmt.Sprint("busy=", i), time.Second, time.Second)
	}
	r.expectLive("steady", "[1s 1 11s 1 21s 1]")
}
