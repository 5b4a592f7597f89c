package message_test

import (
	"encoding/json"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

func TestEventHasItsDocumentedForm(t *testing.T) {
	const body = `{"specversion":"1.0","id":"a-1","source":"/plant1/gw1","subject":"floor1","type":"WEIGHT_MEASURED",` +
		`"time":"2027-01-02T04:38:00.120Z","dataschema":"urn:weighbridge:v1","seriesid":"s","seriesseq":"7",` +
		`"data":{"net":12.340,"gross":13.540,"tare":1.200,"unit":"kg"}}`
	var event message.Event[message.WeightMeasured]
	if err := json.Unmarshal([]byte(body), &event); err != nil {
		t.Fatal(err)
	}
	if again, err := json.Marshal(event); err != nil || string(again) != body {
		t.Errorf("got %s, %v", again, err)
	}
}

func TestTimePrintsAllItsPlacesInUTC(t *testing.T) {
	for text, want := range map[string]string{
		"2027-01-02T05:38:00+01:00":      "2027-01-02T04:38:00.000Z",
		"2027-01-02T04:38:00.0001Z":      "2027-01-02T04:38:00.000100Z",
		"2027-01-02T04:38:00.000000001Z": "2027-01-02T04:38:00.000000001Z",
	} {
		var parsed message.Time
		if err := parsed.UnmarshalText([]byte(text)); err != nil || parsed.String() != want {
			t.Errorf("%s: got %s, %v", text, parsed, err)
		}
	}
	if new(message.Time).UnmarshalText([]byte("9999-01-01T00:00:00Z")) == nil {
		t.Error("a year that does not fit was accepted")
	}
}

func TestRoutingKeysKeepTextAsText(t *testing.T) {
	key := message.Gateway{Site: "plant.1", Name: "gw#"}.Key("a*b%2E")
	if key != "plant%2E1.gw%23.a%2Ab%252E" || message.UnescapeLevel("a%2Ab%252E") != "a*b%2E" {
		t.Errorf("got %s", key)
	}
	// FNV-1a of "a" is 0xe40c292c.
	if got := message.PartitionOf("a"); got != 0x2c {
		t.Errorf("partition %d", got)
	}
}
