package payload_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/payload"
)

// list joins count copies of item, in which # stands for the position.
func list(item string, count int) string {
	items := make([]string, count)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", fmt.Sprint(i))
	}
	return strings.Join(items, ",")
}

func TestLimits(t *testing.T) {
	d := decoder(t, "")
	for _, limit := range []struct {
		size int
		body func(size int) string
	}{
		{payload.MaxSamples, func(n int) string { return "[" + list("0.5", n) + "]" }},
		{payload.MaxChannels, func(n int) string { return "{" + list(`"c#":1`, n) + "}" }},
		{payload.MaxLabels, func(n int) string { return "{" + list(`"c#":"x"`, n) + "}" }},
		{payload.MaxNameBytes, func(n int) string { return `{"` + strings.Repeat("n", n) + `":1}` }},
		{payload.MaxLabelBytes, func(n int) string { return `{"a":"` + strings.Repeat("n", n) + `"}` }},
		{payload.MaxUnitBytes, func(n int) string { return `{"a":1,"unit":"` + strings.Repeat("n", n) + `"}` }},
		{32, func(n int) string { return strings.Repeat(`{"a":`, n) + "1" + strings.Repeat("}", n) }},
	} {
		if result := only(decode(d, rawTopic, limit.body(limit.size))); result.Samples == nil {
			t.Errorf("at the limit of %d: %s", limit.size, result.Reason)
		}
		if reason := only(decode(d, rawTopic, limit.body(limit.size+1))).Reason; !strings.Contains(reason, fmt.Sprint(limit.size)) {
			t.Errorf("past the limit of %d: %q", limit.size, reason)
		}
	}
	if reason := only(decode(d, rawTopic, "{"+list(`"c#":1`, 20_000)+"}")).Reason; !strings.Contains(reason, "different field names") {
		t.Errorf("a flood of names gave %q", reason)
	}
}

func TestSmallMessagesAfterALargeOne(t *testing.T) {
	d := decoder(t, "")
	if samples := only(decode(d, rawTopic, "["+list(`{"a":#,"b":1}`, 5000)+"]")).Samples; len(samples) != 5000 || samples[17].Channels[0].Value.Coef != 17 {
		t.Fatalf("got %d samples", len(samples))
	}
	for range 300 {
		check(t, d, []example{{rawTopic, `{"b":2,"a":3}`, "d1: b=2 a=3"}})
	}
}

func TestValuesSurviveCacheTurnover(t *testing.T) {
	d, random := decoder(t, ""), rand.New(rand.NewPCG(1, 2))
	for i := range 20_000 {
		value := message.Decimal{Coef: random.Int64N(2e12) - 1e12, Exp: -random.Int32N(8)}
		name := random.IntN(10_000)
		got := summary(decode(d, fmt.Sprintf("devices/d%d/raw", i), fmt.Sprintf(`{"c%d":%s,"n":" %[2]s","l":"x%d"}`, name, value, i)))
		if want := fmt.Sprintf("d%d: c%d=%s n=%[3]s l='x%[1]d'", i, name, value); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}

const fuzzConfig = `
routes:
  - {topic: "0/{device}"}
  - {topic: "1/{device}", as: event, timezone: Europe/Berlin, decimal_comma: true}
  - {topic: "2/{device}", as: reply}
  - {topic: "3/{device}", as: status}
  - {topic: "4", device: "{payload.id}", samples: vals, channel: "{payload.id}", labels: [seq], quality: qc, good: 3}
  - {topic: "5/{device}", columns: [ts, weight, b], decimal_comma: true, time_layout: "DD.MM.YYYY hh:mm"}
  - {topic: "6/{device}", fields: {x: {from: a.b, bits: 3-34, float: true, scale: 3}, stable: {from: a.b, bits: 0}}, keep_others: true}
  - {topic: "8/{device}", format: cbor, fields: {x: {from: a, bits: 0-7}}, keep_others: true}
  - {topic: "9/{device}", format: cbor, as: event}
  - {topic: "7/{device}", as: samples, format: senml, forward: {key: "{payload.0.n}"}}
`

func FuzzDecode(f *testing.F) {
	for _, examples := range shipped {
		for _, e := range examples {
			f.Add(e.body)
		}
	}
	for _, seed := range []string{`{"type":"X","id":1,"status":"ok","data":[nan],"x":1,5}`, `{"a":{"b":"0102030405"}}`, "21,5 °C"} {
		f.Add(seed)
	}
	d := decoder(f, fuzzConfig)
	f.Fuzz(func(t *testing.T, body string) {
		for _, topic := range []string{"0/d", "1/d", "2/d", "3/d", "4", "5/d", "6/d", "7/d", "8/d", "9/d"} {
			if fault := faultIn(decode(d, topic, body)); fault != "" {
				t.Fatalf("%s: %s", topic, fault)
			}
		}
	})
}

// faultIn says which promise of Result is broken, if any.
func faultIn(result *payload.Result) string {
	if !utf8.ValidString(summary(result)) {
		return "not UTF-8"
	}
	for i := range result.Inputs {
		if fault := faultInInput(&result.Inputs[i]); fault != "" {
			return fault
		}
	}
	return ""
}

func faultInInput(result *input.Input) string {
	event, _ := result.Event.Data.(message.DeviceEvent)
	needsDevice := result.Kind != input.KindInvalid && result.Kind != input.KindForward
	switch {
	case needsDevice && result.Device == "", len(message.EscapeLevel(result.Device)) > message.MaxDeviceBytes:
		return "bad device"
	case (result.Kind == input.KindInvalid || result.Kind == input.KindOffline) != (result.Reason != ""),
		(result.Kind == input.KindSamples) != (len(result.Samples) > 0):
		return "wrong kind"
	case result.Kind == input.KindEvent && !json.Valid(event.Fields), result.Reply != nil && result.Reply.Data != nil && !json.Valid(result.Reply.Data):
		return "bad JSON"
	case result.Forward != nil && len(result.Forward.Key) > message.MaxShortString:
		return "long key"
	}
	for _, sample := range result.Samples {
		if !sample.Time.Believable() || sample.Time.Sub(now).Minutes() > 5 {
			return "unbelievable time"
		}
		seen := map[string]bool{}
		for _, channel := range sample.Channels {
			seen["channel "+channel.Name] = true
		}
		for _, label := range sample.Labels {
			seen["label "+label.Name] = true
		}
		if len(seen) == 0 || len(seen) != len(sample.Channels)+len(sample.Labels) {
			return "empty sample, or a name twice"
		}
	}
	return ""
}
