package payload_test

import (
	"strings"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
)

func TestEvents(t *testing.T) {
	checkOn(t, "", "devices/d1/event", [][2]string{
		{`{"type":"DOOR_OPENED","kg":1.50}`, `d1: DOOR_OPENED {"type":"DOOR_OPENED","kg":1.50}`},
		{`{"Type":"a.b","ts":1773065111}`, `d1: a.b {"Type":"a.b","ts":1773065111} @2026-03-09T14:05:11.000Z`},
		{`{"type":"X","ts":0}`, `d1: X {"type":"X","ts":0} !replaced`},
		{`{"type":"X","a":[nan,1],"b":007,"c":1,5}`, `d1: X {"type":"X","a":[null,1],"b":7,"c":"1,5"}`},
		{`{"type":" weight_measured"}`, "invalid: the agent's own"},
		{`{"type":""}`, "invalid: empty"},
		{`{"type":"a\tb"}`, "invalid: control character"},
		{`{"type":"` + strings.Repeat(".", 22) + `"}`, "invalid: limit of 64 bytes"},
		{`{"door":1}`, `invalid: with a "type"`},
		{`[{"type":"X"}]`, `invalid: with a "type"`},
	})
}

func TestStatus(t *testing.T) {
	checkOn(t, "", "devices/d1/status", [][2]string{
		{"online", "d1: online=true"},
		{"Offline\r\n", "d1: online=false"},
		{`"online"`, "d1: online=true"},
		{`{"state":"offline"}`, "d1: online=false"},
		{"sleeping", "invalid: neither online nor offline"},
	})
}

func TestReplies(t *testing.T) {
	checkOn(t, "", "devices/d1/reply", [][2]string{
		{`{"id":"c1","status":"done","data":{"net":1.50,"t":nan}}`, `d1: {"command":"c1","status":"done","data":{"net":1.50,"t":null}}`},
		{`{"ID":7,"Status":"OK","data":"a\"b"}`, `d1: {"command":"7","status":"done","data":"a\"b"}`},
		{`{"id":"c1","status":"error","reason":"in motion"}`, `d1: {"command":"c1","status":"rejected","reason":"in motion"}`},
		{`{"id":"c1","status":"accepted"}`, "invalid: done or rejected"},
		{`{"status":"done"}`, `invalid: "id"`},
	})
}

func TestTopics(t *testing.T) {
	check(t, decoder(t, ""), []example{
		{"devices/a.b c/raw", "1", "a.b c: value=1"},
		{"devices//raw", "1", "invalid: empty"},
		{"devices/_gateway/raw", "1", "invalid: gateway itself"},
		{"devices/a\tb/raw", "1", "invalid: control character"},
		{"devices/" + strings.Repeat(".", 34) + "/raw", "1", "invalid: limit of 100 bytes"},
		{"devices/d1/cmd", "{}", "none"},
		{mqtt.LiveTopicPrefix + "d1", "{}", "none"},
		{"devices/d1/raw/more", "1", "none -> weighbridge.mqtt plant1.gw1.devices.d1.raw.more"},
		{"spBv1.0/plant/NDATA/edge1", "\x08\xff", "none -> weighbridge.mqtt plant1.gw1.spBv1%2E0.plant.NDATA.edge1"},
		{"/a\t*%/", "", "none -> weighbridge.mqtt plant1.gw1..a\t%2A%25."},
	})
}

func TestRetainedDeletionMeansNothing(t *testing.T) {
	for _, level := range []string{"raw", "event", "status", "reply"} {
		result := decoder(t, "").Decode(&mqtt.Publish{Topic: "devices/d1/" + level, Retain: true}, now)
		if len(result.Inputs) > 0 {
			t.Errorf("%s: got %s", level, summary(result))
		}
	}
}
