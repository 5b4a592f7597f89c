package payload_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/edge/payload"
)

func shippedDecoder(t *testing.T, name string) *payload.Decoder {
	t.Helper()
	loaded, err := config.Load("../../configs/routes/" + name)
	if err != nil {
		t.Fatal(err)
	}
	d, err := loaded.Decoder()
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// send gives each way for the command c1 as "topic payload", or why it is rejected. It awaits the last way's answer.
func send(d *payload.Decoder, device string, kind message.Type, data string) string {
	ways, err := d.Publications(device, message.Command{ID: "c1", Type: kind, Time: now, Data: json.RawMessage(data)})
	if err != nil {
		return "rejected: " + err.Error()
	}
	var lines []string
	for _, way := range ways {
		d.Await(device, way, now)
		lines = append(lines, way.Topic+" "+string(way.Payload))
	}
	return strings.Join(lines, "\n")
}

func take(d *payload.Decoder, stored store, topic, body string) string {
	got := summary(decode(d, topic, body))
	d.Taken(stored)
	return got
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	kind, part, _ := strings.Cut(want, ": ")
	isRefusal := kind == "invalid" || kind == "rejected"
	if got != want && (!isRefusal || !strings.HasPrefix(got, kind) || !strings.Contains(got, part)) {
		t.Errorf("\n got %.600s\nwant %s", got, want)
	}
}

func TestTasmotaRelay(t *testing.T) {
	d, stored := shippedDecoder(t, "tasmota.yaml"), store{}
	const forwarded = " -> weighbridge.mqtt plant1.gw1.stat.pump.RESULT"
	// Before the device has been heard, the usual topic comes first.
	expect(t, send(d, "pump", "SWITCH_OFF", ""),
		`devices/pump/cmd {"id":"c1","type":"SWITCH_OFF","data":{},"expirytime":"2027-01-01T00:00:40.000Z"}`+"\ncmnd/pump/POWER OFF")
	take(d, stored, "tele/pump/LWT", "Online")
	d = shippedDecoder(t, "tasmota.yaml")
	d.Restore(stored)

	expect(t, send(d, "pump", "SWITCH_ON", ""), "cmnd/pump/POWER ON")
	expect(t, take(d, stored, "stat/pump/RESULT", `{"POWER":"OFF"}`), "none"+forwarded)
	expect(t, take(d, stored, "stat/fan/RESULT", `{"POWER":"ON"}`), "none -> weighbridge.mqtt plant1.gw1.stat.fan.RESULT")
	const done = `pump: {"command":"c1","status":"done","data":{"POWER":"ON"}}` + forwarded
	expect(t, summary(decode(d, "stat/pump/RESULT", `{"POWER":"ON"}`)), done) // As if there were no room.
	expect(t, take(d, stored, "stat/pump/RESULT", `{"POWER":"ON"}`), done)
	expect(t, take(d, stored, "stat/pump/RESULT", `{"POWER":"ON"}`), "none"+forwarded)

	expect(t, send(d, "pump", "SWITCH", `{"relay":2,"state":"ON"}`), "cmnd/pump/POWER2 ON")
	expect(t, take(d, stored, "stat/pump/RESULT", `{"Command":"Error"}`),
		`pump: {"command":"c1","status":"rejected","reason":"Error","data":{"Command":"Error"}}`+forwarded)
	expect(t, send(d, "pump", "SWITCH", `{"state":"ON"}`), "rejected: needs data.relay")
	expect(t, send(d, "pump", "TARE_SCALE", ""), "rejected: only SWITCH, SWITCH_OFF, SWITCH_ON")

	send(d, "pump", "SWITCH_ON", "")
	late := d.Decode(&mqtt.Publish{Topic: "stat/pump/RESULT", Payload: []byte(`{"POWER":"ON"}`)}, now.Add(2*time.Minute))
	expect(t, summary(late), "none"+forwarded)
}

func TestShellyRelays(t *testing.T) {
	d, stored := shippedDecoder(t, "shelly.yaml"), store{}
	take(d, stored, "shellies/old/online", "true")
	take(d, stored, "new/online", "true")
	expect(t, send(d, "old", "SWITCH_ON", ""), "shellies/old/relay/0/command on")
	expect(t, take(d, stored, "shellies/old/relay/0", "on"), `old: relay.0='on' old: {"command":"c1","status":"done","data":"on"}`)

	expect(t, send(d, "new", "SWITCH_OFF", ""), `new/rpc {"id":"c1","src":"weighbridge/new","method":"Switch.Set","params":{"id":0,"on":false}}`)
	expect(t, take(d, stored, "weighbridge/new/rpc", `{"id":"C1","result":{}}`), "none")
	expect(t, take(d, stored, "weighbridge/new/rpc", `{"id":"c1","result":{}}`), `new: {"command":"c1","status":"done","data":{"id":"c1","result":{}}}`)
	send(d, "new", "SWITCH_ON", "")
	expect(t, take(d, stored, "weighbridge/new/rpc", `{"id":"c1","error":{"message":"overpower"}}`),
		`new: {"command":"c1","status":"rejected","reason":"overpower","data":{"id":"c1","error":{"message":"overpower"}}}`)
}

const textCommands = `
routes:
  - topic: "{line}/{device}/{channel}/up"
    commands:
      TOPIC: {topic: "{line}/{device}/{data.x}"}
      LINE:  {topic: t, payload: "Power {data.x}; Delay 5"}
      WHOLE: {topic: t, payload: "{data.x}"}
      JSON:  {topic: t, payload: '{"a\"":"<{data.x}>","b":{data.x}}'}
`

func TestCommandTextStaysText(t *testing.T) {
	d, stored := decoder(t, textCommands), store{}
	take(d, stored, "hall 1/d/temp/up", "1")
	for _, c := range []struct{ kind, x, want string }{
		{"TOPIC", `"a-1"`, "hall 1/d/a-1 "},
		{"TOPIC", `"a/b"`, "rejected: only letters"},
		{"TOPIC", `"#"`, "rejected: only letters"},
		{"TOPIC", `""`, "rejected: only letters"},
		{"LINE", `-1.50`, "t Power -1.50; Delay 5"},
		{"LINE", `"1; Reset 1"`, "rejected: only letters"},
		{"LINE", `"1\n"`, "rejected: only letters"},
		{"WHOLE", `"a b;{id}"`, "t a b;{id}"},
		{"JSON", `"\",\"c\":\"{id}"`, `t {"a\"":"<\",\"c\":\"{id}>","b":"\",\"c\":\"{id}"}`},
		{"JSON", `1.50`, `t {"a\"":"<1.50>","b":1.50}`},
		{"JSON", `{"y":[true]}`, `t {"a\"":"<{\"y\":[true]}>","b":{"y":[true]}}`},
	} {
		expect(t, send(d, "d", message.Type(c.kind), `{"x":`+c.x+`}`), c.want)
	}
	if got := send(d, "x/y", "TOPIC", `{"x":1}`); strings.Contains(got, "\n") {
		t.Errorf("a device that was never heard got %s", got)
	}

	// Another channel stores nothing, and another line does.
	clear(stored)
	take(d, stored, "hall 1/d/level/up", "1")
	if len(stored) > 0 {
		t.Errorf("stored %q", stored)
	}
	take(d, stored, "hall2/d/level/up", "1")
	expect(t, send(d, "d", "TOPIC", `{"x":1}`), "hall2/d/1 ")
}

func FuzzCommandTextStaysText(f *testing.F) {
	f.Add(`a"\{id}/#`)
	d := decoder(f, textCommands)
	take(d, store{}, "l/d/temp/up", "1")
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "")
		data, _ := json.Marshal(map[string]string{"x": text})
		var got map[string]string
		body := strings.TrimPrefix(send(d, "d", "JSON", string(data)), "t ")
		if err := json.Unmarshal([]byte(body), &got); err != nil || len(got) != 2 || got[`a"`] != "<"+text+">" || got["b"] != text {
			t.Fatalf("got %s, %v", body, err)
		}
		if topic := send(d, "d", "TOPIC", string(data)); !strings.HasPrefix(topic, "rejected") && strings.Count(topic, "/") != 2 {
			t.Fatalf("got %s", topic)
		}
	})
}

func TestMistakesInCommandsNameTheirLine(t *testing.T) {
	for command, want := range map[string]string{
		"ON: {payload: x}":                                   "ON.topic: is missing",
		"ON: {topic: a/+}":                                   "no wildcard",
		"ON: {topic: 'a/{relay}'}":                           "{data.relay}",
		`ON: {topic: a, payload: '{"a":{id},}'}`:             "like JSON",
		"ON: {topic: a, answer: {topic: b}}":                 "needs `done:`",
		"ON: {topic: a, answer: {topic: '#', done: {a: b}}}": "answer.topic",
		"on: {topic: a}":                                     "in capitals",
		"READ_STATE: {topic: a}":                             "never reaches",
	} {
		_, err := load("routes:\n  - topic: p/{device}\n    commands:\n      " + command)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "line 4") {
			t.Errorf("%s: got %v, want %q", command, err, want)
		}
	}
}
