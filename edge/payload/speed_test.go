package payload_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/edge/input"
)

const (
	usualSample = `{"ts":1798761600120,"weight":12.340,"unit":"kg","stable":true}`
	speedConfig = `
routes:
  - topic: plant/{device}/data
    time: t
    fields: {weight: {from: m.net, scale: 0.001, unit: kg}, stable: m.still}
  - topic: local/{device}
    timezone: Europe/Berlin
  - topic: hex/{device}
    fields: {level: {from: pdin, bits: 16-31, scale: 0.1}}
  - {topic: "cbor/{device}", format: cbor}
  - {topic: "list/{device}", samples: vals, channel: "{payload.id}", value: val}
`
)

var hotShapes = []struct{ name, topic, body string }{
	{"default", rawTopic, usualSample},
	{"main load", rawTopic, `{"ts":1798761600120,"seq":4711,"weight":12.340,"unit":"kg","stable":true}`},
	{"untimed", rawTopic, `{"weight":12.340,"unit":"kg","stable":true}`},
	{"mapped", "plant/d1/data", `{"t":1798761600120,"m":{"net":12340,"still":true}}`},
	{"bare", rawTopic, "12.340"},
	{"labels", rawTopic, `{"seq":12345,"ts":"2027-01-01T00:00:00.120Z","weight":"12.340","product":"bolts M8"}`},
	{"local time", "local/d1", `{"Time":"2027-01-01T01:00:00","weight":12.340}`},
	{"hex", "hex/d1", `{"pdin":"02EEFF01"}`},
	{"list", "list/d1", `{"ts":1798761600120,"vals":[{"id":"a","val":1},{"id":"b","val":2}]}`},
	{"ten channels", rawTopic, `{"ts":1798761600120,` + list(`"ch#":12.340`, 10) + "}"},
	{"cbor", "cbor/d1", "\xa4\x62ts\x1b\x00\x00\x01\xa2\xce\x8b\xd4\x78\x66weight\xfb\x40\x28\xae\x14\x7a\xe1\x47\xae\x64unit\x62kg\x66stable\xf5"},
	{"forward", "other/topic", usualSample},
}

func TestHotShapesDoNotAllocate(t *testing.T) {
	d := decoder(t, speedConfig)
	for _, shape := range hotShapes {
		publish := &mqtt.Publish{Topic: shape.topic, Payload: []byte(shape.body)}
		if result := d.Decode(publish, now); only(result).Kind == input.KindInvalid {
			t.Fatalf("%s: %s", shape.name, summary(result))
		}
		if allocations := testing.AllocsPerRun(100, func() { d.Decode(publish, now) }); allocations > 0 {
			t.Errorf("%s: %v allocations", shape.name, allocations)
		}
	}
}

// A decoder keeps what it worked out for a message, for the next one of that layout.
func TestAnEarlierMessageChangesNoLaterOne(t *testing.T) {
	topics := []string{rawTopic, "plant/d1/data", "local/d1", "list/d1", "devices/d1/event"}
	bodies := []string{
		usualSample, `{"ts":1798761600130,"weight":-1,"unit":"g","stable":false}`, `{"ts":1798761600130,"weight":null,"unit":"g","stable":false}`,
		`{"ts":null,"weight":"0012","unit":"","stable":true}`, `{"ts":null,"weight":"heavy","unit":"","stable":true}`,
		`{"t":1798761600120,"m.net":12340,"m.still":true}`, `{"vals":7,"id":"a","type":"X"}`, `{"vals":8,"id":"0042","type":"Y"}`, "12.340",
	}
	var messages []example
	for _, topic := range topics {
		for _, body := range bodies {
			messages = append(messages, example{topic, body, summary(decode(decoder(t, speedConfig), topic, body))})
		}
	}
	d, random := decoder(t, speedConfig), rand.New(rand.NewPCG(1, 1))
	for i, body := 0, 0; i < 5000; i++ {
		body = (body + max(random.IntN(4)-2, 0)) % len(bodies)
		next := messages[random.IntN(len(topics))*len(bodies)+body]
		if got := summary(decode(d, next.topic, next.body)); got != next.want {
			t.Fatalf("message %d, %s on %s:\n got %s\nwant %s", i, next.body, next.topic, got, next.want)
		}
	}
}

// BenchmarkMixed changes the layout with each message, as a plant of different slow sensors does.
func BenchmarkMixed(b *testing.B) {
	d := decoder(b, "")
	publishes := []*mqtt.Publish{
		{Topic: rawTopic, Payload: []byte(usualSample)},
		{Topic: rawTopic, Payload: []byte(`{"ts":1798761600120,"temperature":21.5,"humidity":40.1}`)},
	}
	for i := 0; b.Loop(); i++ {
		d.Decode(publishes[i%2], now)
	}
}

func benchmark(b *testing.B, topic, body string) {
	d, publish := decoder(b, speedConfig), &mqtt.Publish{Topic: topic, Payload: []byte(body)}
	b.ReportAllocs()
	b.SetBytes(int64(len(body)))
	for b.Loop() {
		if result := d.Decode(publish, now); result.Inputs[0].Kind == input.KindInvalid {
			b.Fatal(summary(result))
		}
	}
}

func BenchmarkDecode(b *testing.B) {
	for _, shape := range hotShapes {
		b.Run(shape.name, func(b *testing.B) { benchmark(b, shape.topic, shape.body) })
	}
}

func BenchmarkLarge(b *testing.B) {
	for _, size := range []int{100, 1000} {
		b.Run(fmt.Sprint("channels=", size), func(b *testing.B) { benchmark(b, rawTopic, "{"+list(`"ch#":12.340`, size)+"}") })
	}
	for _, size := range []int{400, 4000, 40_000} {
		b.Run(fmt.Sprint("samples=", size), func(b *testing.B) { benchmark(b, rawTopic, "["+list(usualSample, size)+"]") })
	}
}
