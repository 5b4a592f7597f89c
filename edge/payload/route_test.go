package payload_test

import (
	"strings"
	"testing"
)

func route(settings string) string { return "routes: [{topic: 'p/{device}', " + settings + "}]" }

func TestPickedFields(t *testing.T) {
	checkOn(t, route("fields: {weight: {from: m.raw, scale: 0.01, offset: -1.5, missing: [32767]}, unit: m.uom, seq: n, t: list.1}"), "p/a", [][2]string{
		{`{"m":{"raw":1234,"uom":"kg"},"unit":"x","other":"1,5","list":[4,5]}`, "a: weight=10.84[kg] t=5"},
		{`{"m":{"raw":32767}}`, "a: weight=missing"},
		{`{"m":{"raw":"over"}}`, "invalid: not a number"},
		{`{"weight":1}`, "invalid: allow_empty"},
	})
	checkOn(t, route("fields: {weight: {unit: kg}}"), "p/a", [][2]string{
		{`{"Weight":"12.5 kg"}`, "a: weight=12.5[kg]"},
		{`{"weight":"12.5 lb"}`, "invalid: the device says lb"},
	})
	checkOn(t, route("fields: {stable: st}, unit: g"), "p/a", [][2]string{
		{`{"weight":1,"st":"US"}`, "a: weight=1[g] stable=false"},
		{`{"weight":1,"unit":"kg"}`, "a: weight=1[kg]"},
	})
	checkOn(t, route("fields: {a: {scale: 1e20}}"), "p/a", [][2]string{{`{"a":1e299}`, "a: a=missing"}})
	checkOn(t, route("fields: {weight: value}"), "p/a", [][2]string{{"5.0 kg", "a: weight=5.0[kg]"}})
}

func TestPickedContext(t *testing.T) {
	d := decoder(t, route("time: meta.at, fields: {seq: meta.n, weight: r.net, unit: r.uom, stable: r.steady}"))
	result := decode(d, "p/a", `{"meta":{"at":1773065111,"n":47},"r":{"net":"12.340","uom":"kg","steady":true}}`)
	if got := summary(result); got != "a: weight=12.340[kg] stable=true @2026-03-09T14:05:11.000Z" || only(result).Seqs[0] != 47 {
		t.Errorf("got %s with %+v", got, only(result).Seqs)
	}
}

func TestBits(t *testing.T) {
	for _, c := range []struct{ field, data, want string }{
		{"bits: 4-11", `"0ABC"`, "a: x=171"},
		{"bits: 11..4", `"0x0a bc"`, "a: x=171"},
		{"bits: 0-15, little_endian: true, signed: true", `"FEFF"`, "a: x=-2"},
		{"bits: 0-31, float: true", `"41AC0000"`, "a: x=21.5"},
		{"bits: 0-31, float: true", `"7FC00000"`, "a: x=missing"},
		{"bits: 0-63, float: true", `"4035800000000000"`, "a: x=21.5"},
		{"bits: 0-63", `"FFFFFFFFFFFFFFFF"`, "a: x=18446744073709551620"},
		{"bits: 0-15, missing: [32764]", `"7FFC"`, "a: x=missing"},
		{"bits: 0-15", `[9,124]`, "a: x=2428"},
		{"bits: 0-15, little_endian: true, signed: true", `[-2,255]`, "a: x=-2"},
		{"bits: 0-15", `[]`, "a: x=missing"},
		{"bits: 0-15", `[9]`, "invalid: has 8 bits"},
		{"bits: 0-15", `[9,256]`, "invalid: item 2"},
		{"bits: 1-2", `6`, "a: x=3"},
		{"bits: 0-7", `-1`, "a: x=255"},
		{"bits: 0", `1.5`, "invalid: whole number"},
		{"bits: 0", `"ABC"`, "invalid: not hex"},
	} {
		checkOn(t, route("fields: {x: {"+c.field+"}}"), "p/a", [][2]string{{`{"x":` + c.data + `}`, c.want}})
	}
	checkOn(t, route("fields: {weight: {from: value, bits: 8-23}, stable: {from: value, bits: 1}}"), "p/a", [][2]string{
		{"010002", "a: weight=256 stable=true"},
	})
}

func TestUnfolding(t *testing.T) {
	checkOn(t, route("samples: records.vals, labels: [line]"), "p/a", [][2]string{
		{`{"line":3,"x":9,"unit":"kg","records":[{"ts":1773065111,"vals":[{"a":1},{"a":2,"time":1773065112,"line":4}]},{"vals":{"a":3}}]}`,
			"a: a=1[kg] line='3' @2026-03-09T14:05:11.000Z | a=2[kg] line='4' @2026-03-09T14:05:12.000Z | a=3[kg] line='3'"},
		{`{"line":3,"recordsX":[{"vals":1}]}`, "invalid: nothing at the paths"},
	})
	checkOn(t, route("columns: [ts, weight], separator: ','"), "p/a", [][2]string{
		{`[[1773065111,1],[1773065112,2]]`, "a: weight=1 @2026-03-09T14:05:11.000Z | weight=2 @2026-03-09T14:05:12.000Z"},
		{`[1773065111,1]`, "a: weight=1 @2026-03-09T14:05:11.000Z"},
		{"TS,Weight\n\"1773065111\", 1.50", "a: weight=1.50 @2026-03-09T14:05:11.000Z"},
		{" ts , weight ,\r \r,\r1773065111,1,", "a: weight=1 @2026-03-09T14:05:11.000Z"},
		{"1773065111,1,5", "invalid: a row has 3 values"},
	})
	checkOn(t, route("columns: [a, b, lot], labels: [lot]"), "p/a", [][2]string{
		{"1;2;007", "a: a=1 b=2 lot='007'"},
		{"b;a;lot\n1;2;x", "invalid: not a number"},
		{"3.5-;2;x", "invalid: not a number"},
	})
}

func TestNamesFromTopicAndPayload(t *testing.T) {
	check(t, decoder(t, `
routes:
  - {topic: "line/{line}/{cell}/{channel...}", device: "{line}-{cell}"}
  - {topic: all, device: "{payload.meta.id}", ignore: [meta]}
  - {topic: tags, device: "{payload.d}", samples: vals, channel: "{payload.n}", value: value}
  - {topic: pack, device: "{payload.bn}"}
  - {topic: "door/{device}", type: DOOR}
  - {topic: "any/{device}/{kind}", type: "{kind}"}
  - {topic: "ack/{device}", as: reply}
`), []example{
		{"line/1/b/oven/temp", "180", "1-b: oven.temp=180"},
		{"line/1/b/Weight", `{"value":2,"unit":"kg","rssi":-60,"ts":1773065111}`, "1-b: weight=2[kg] Weight.rssi=-60 @2026-03-09T14:05:11.000Z"},
		{"line/1/b/time", "5", "1-b: time=5"},
		{"line/1/b/weight", "heavy", "invalid: not a number"},
		{"line/1/b", "5", "invalid: field name"},
		{"all", `{"meta":{"id":17},"a":1}`, "17: a=1"},
		{"all", `[{"meta":{"id":"x"},"a":1},{"a":2}]`, "x: a=1 | a=2"},
		{"all", `[{"meta":{"id":"x"},"a":1},{"meta":{"id":"y"},"a":2},{"meta":{"id":"x"},"a":3}]`, "x: a=1 | a=3 y: a=2"},
		{"all", `[{"meta":{"id":"x"},"a":1},{"meta":{"id":"y"},"a":2},{"a":3}]`, "invalid: one sample names none"},
		{"tags", `{"vals":[{"d":"x","n":"a","value":1},{"d":"y","n":"b","value":2},{"d":"y","n":"c","value":3}]}`, "x: a=1 y: b=2 c=3"},
		{"tags", `{"d":"x","vals":[{"d":"y","n":"a","value":1}]}`, "invalid: names the device"},
		{"pack", `[{"bn":"x","n":"/a","v":1},{"n":"/b","v":2},{"bn":"y","n":"/a","v":3}]`, "x: x/a=1 x/b=2 y: y/a=3"},
		{"all", `{"a":1}`, `invalid: "meta.id"`},
		{"all", `{"meta":{"id":"_gateway"},"a":1}`, "invalid: gateway itself"},
		{"door/d", `open "wide"`, `d: DOOR {"value":"open \"wide\""}`},
		{"any/d/aggregate", `{}`, "invalid: the agent's own"},
		{"ack/d", `{"id":"c","status":"done"}`, `d: {"command":"c","status":"done"}`},
	})
}

func TestRoutesOnDeviceTopics(t *testing.T) {
	d := decoder(t, `
payload: {timezone: UTC, labels: [a]}
routes:
  - {topic: devices/s1/raw, profile: truck, timezone: "+02:00", labels: []}
  - {topic: devices/+/event, forward: audit}
  - {topic: "#", as: local}
`)
	const body = `{"a":1,"ts":"2026-03-09 14:05:11"}`
	check(t, d, []example{
		{"devices/s1/raw", body, "s1: a=1 @2026-03-09T12:05:11.000Z"},
		{"devices/s2/raw", body, "s2: a='1' @2026-03-09T14:05:11.000Z"},
		{"devices/s2/event", `{"type":"X"}`, `s2: X {"type":"X"} -> audit plant1.gw1.devices.s2.event`},
		{"other", "1", "none"},
	})
	if result := decode(d, "devices/s1/raw", "1"); only(result).Profile != "truck" || result.Route != "routes[0]: devices/s1/raw" {
		t.Errorf("got profile %q from route %q", only(result).Profile, result.Route)
	}
}

func TestMistakesNameTheirFix(t *testing.T) {
	for config, want := range map[string]string{
		"routes: [{as: local}]":                                      "topic: is missing",
		"routes: [{topic: a/+/b}]":                                   "write {device}",
		"routes: [{topic: 'a/x{device}'}]":                           "whole level",
		"routes: [{topic: 'a/*/{device}'}]":                          "write + for one level",
		"routes: [{topic: 'a/{device...}/b'}]":                       "must come last",
		"routes: [{topic: '{device}/{device}'}]":                     "is taken",
		"routes: [{topic: '$SYS/#', as: forward}]":                   "start with $",
		"routes: [{topic: 'devices/#', as: local}]":                  "devices/+/cmd",
		"routes: [{topic: devices/s1/cmd, as: forward}]":             "devices/+/cmd",
		"routes: [{topic: 'devices/{device}/{channel}'}]":            "devices/+/cmd",
		"routes: [{topic: 'a/#', as: local}, {topic: 'a/{device}'}]": "routes[1].topic: is never reached",

		route("as: sample"): "not one of samples, event",
		route("forward: x"): "add `as: samples`",
		route("as: forward, forward: weighbridge.commands"):      "agent's own",
		route("as: forward, forward: weighbridge.events"):        "agent's own",
		route("as: forward, forward: '{device}'"):                "fixed name",
		route("as: forward, forward: {key: 'a.#'}"):              "no wildcards",
		route("as: forward, forward: {key: '{line}'}"):           "no level named {line}",
		route("as: forward, profile: x"):                         "profile: applies only",
		route("as: local, forward: x"):                           "not forwarded",
		route("forward: false"):                                  "as: local",
		route("as: status, samples: x"):                          "samples: applies only to samples",
		route("as: samples, type: X"):                            "only to events",
		route("type: Live_Value"):                                "agent's own",
		route("device: _gateway"):                                "gateway itself",
		route("device: '{id}'"):                                  "{payload.id}",
		route("device: 'a{'"):                                    "brace",
		route("value: v"):                                        "needs `channel:`",
		route("quality: q"):                                      "needs `good:`",
		route("separator: ','"):                                  "needs `columns:`",
		route("columns: [a, a]"):                                 "twice",
		route("format: senml, samples: x"):                       "senml names its own",
		route("format: xml"):                                     "not one of json, senml, cbor",
		route("format: senml, as: event"):                        "only to samples",
		route("format: sparkplug, device: x"):                    "names its own devices",
		route("rebirth: false"):                                  "only to `format: sparkplug`",
		route("fields: {ts: t}"):                                 "write `time: t`",
		route("fields: {a: {scale: 0}}"):                         "scale of 0",
		route("fields: {a: {scale: '0,1'}}"):                     "not a number",
		route("fields: {a: {signed: true}}"):                     "need `bits:`",
		route("fields: {a: {bits: 0-64}}"):                       "wider than 64",
		route("fields: {a: {bits: 0-15, float: true}}"):          "32 or 64",
		route("fields: {a: {label: true, unit: kg}}"):            "a label has no",
		route("timezone: Berlin"):                                "Europe/Berlin",
		route("time_layout: DD.MM.YYYY HH:MM:ss"):                "minute (mm)",
		route("time_unit: min"):                                  "s, ms, us, ns",
		"payload: {decimal_comma: false, thousands_point: true}": "needs decimal_comma",
	} {
		if _, err := load(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", config, err, want)
		}
	}
}
