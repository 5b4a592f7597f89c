package payload_test

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/edge/input"
)

func header(name, value string) message.Header { return message.Header{Name: name, Value: value} }

func TestForwardKeepsBytesAndProperties(t *testing.T) {
	parcel := parcelOf(decoder(t, "").Decode(&mqtt.Publish{
		Topic: "a/b", Payload: []byte("\x00\xff "), ContentType: "image/png", CorrelationData: []byte("c1"), ResponseTopic: "a/r",
		UserProperties: []message.Header{header("CC", "1"), header("CC", "2"), header("CC#2", "3"), header("topic", "4")},
	}, now))
	want := []message.Header{
		header("topic", "a/b"), header("response-topic", "a/r"),
		header("mqtt-CC", "1"), header("mqtt-CC#2", "2"), header("mqtt-CC#2#2", "3"), header("mqtt-topic", "4"),
	}
	if string(parcel.Body) != "\x00\xff " || parcel.ContentType != "image/png" || parcel.CorrelationID != "c1" || !slices.Equal(parcel.Headers, want) {
		t.Errorf("got %+v", parcel)
	}
}

func TestForwardFitsAMQP(t *testing.T) {
	d, long := decoder(t, ""), strings.Repeat("ü", 150)
	publish := &mqtt.Publish{
		Topic: long + "/1", ContentType: long, CorrelationData: []byte{0xff, 0}, UserProperties: []message.Header{header(long, "v")},
	}
	parcel := *parcelOf(d.Decode(publish, now))
	want := []message.Header{header("topic", long+"/1"), header("content-type", long), header("correlation-data-base64", "/wA=")}
	if parcel.ContentType != "" || parcel.CorrelationID != "" || !slices.Equal(parcel.Headers[:3], want) {
		t.Errorf("got %+v", parcel)
	}
	for _, short := range []string{parcel.Key, parcel.Headers[3].Name} {
		if len(short) > message.MaxShortString || !utf8.ValidString(short) {
			t.Errorf("%q is no short string", short)
		}
	}
	if other := parcelOf(decode(d, long+"/2", "")).Key; other == parcel.Key || !strings.HasPrefix(other, "plant1.gw1.üü") {
		t.Errorf("the keys are %q and %q", parcel.Key, other)
	}

	publish.UserProperties = slices.Repeat([]message.Header{header("a", long)}, 400)
	if result := d.Decode(publish, now); only(result).Kind != input.KindInvalid || parcelOf(result) != nil {
		t.Errorf("too many header bytes gave %.80s", summary(result))
	}
}

func TestForwardKeyFromPayload(t *testing.T) {
	checkOn(t, "routes: [{topic: 'a/{x}', forward: {exchange: mes, key: 'v1.{x}.{payload.kind}'}}]", "a/b.c", [][2]string{
		{`{"kind":"#.x"}`, "none -> mes plant1.gw1.v1.b%2Ec.%23%2Ex"},
		{`{}`, `invalid: "kind"`},
		{`{`, "invalid: forward.key"},
	})
}

func TestInvalidSamplesAreStillForwarded(t *testing.T) {
	result := decode(decoder(t, route("as: samples, forward: true")), "p/a", "heavy")
	if len(result.Inputs) != 2 || only(result).Kind != input.KindInvalid || only(result).Device != "a" || string(parcelOf(result).Body) != "heavy" {
		t.Errorf("got %+v", result)
	}
}
