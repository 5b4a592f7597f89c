package consumer_test

import (
	"strings"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/consumer"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

const soundBody = `{"specversion":"1.0","id":"a-1","source":"/plant1/gw1","subject":"floor1","type":"WEIGHT_MEASURED",` +
	`"time":"2027-01-02T04:38:00.120Z","dataschema":"urn:weighbridge:v1","seriesid":"s","seriesseq":"7","data":{"net":12.340,"later":1}}`

func TestDecodeKeepsDigitsAndIgnoresLaterFields(t *testing.T) {
	one, err := consumer.DecodeBody([]byte(soundBody))
	if data, _ := one.Data.(message.WeightMeasured); err != nil || data.Net.String() != "12.340" || one.SeriesSeq != 7 || one.Gateway.Name != "gw1" {
		t.Errorf("%+v, %v", one, err)
	}
}

func TestDecodeNamesWhatIsWrong(t *testing.T) {
	for _, change := range [][3]string{
		{`"net":12.340`, `"weight":"Kartoffel"`, "net is missing"},
		{`12.340`, `null`, "net is missing"},
		{`12.340`, `"Kartoffel"`, "not a number"},
		{`"a-1"`, `""`, "has no id"},
		{`"a-1"`, `"` + strings.Repeat("a", 256) + `"`, "id: longer"},
		{`/plant1/gw1`, `gw1`, "source:"},
		{`:v1`, `:v2`, "upgrade"},
		{`"time"`, `"tim"`, "no time"},
		{`"7"`, `"18446744073709551615"`, "out of range"},
		{`{"net":12.340,"later":1}`, `null`, "data: not an object"},
		{`WEIGHT_MEASURED`, `AGGREGATE`, "end is not after start"},
	} {
		if _, err := consumer.DecodeBody([]byte(strings.Replace(soundBody, change[0], change[1], 1))); err == nil || !strings.Contains(err.Error(), change[2]) {
			t.Errorf("with %.30s: got %v, want %q", change[1], err, change[2])
		}
	}
}

func FuzzDecodeBody(f *testing.F) {
	for _, kind := range message.AgentTypes {
		f.Add([]byte(strings.Replace(soundBody, "WEIGHT_MEASURED", string(kind), 1)))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		one, err := consumer.DecodeBody(body)
		if _, own := one.Data.(message.DeviceEvent); err == nil && (one.ID == "" || one.Data.Type() != one.Type || own == one.Type.IsAgents()) {
			t.Errorf("accepted as %+v", one)
		}
	})
}

func TestASumOutOfRangeCostsOnlyItsChannel(t *testing.T) {
	const sample = `{"value":1,"time":"2027-01-02T04:38:00Z"}`
	stats := func(sum string) string {
		return `{"count":2,"sum":` + sum + `,"min":1,"max":1,"first":` + sample + `,"last":` + sample + `}`
	}
	data, err := message.DecodeData(message.TypeAggregate, []byte(`{"start":"2027-01-02T04:38:00Z","end":"2027-01-02T04:39:00Z",`+
		`"channels":{"junk":`+stats("1.8e300")+`,"weight":`+stats("2")+`}}`))
	aggregate, _ := data.(message.Aggregate)
	if err != nil || aggregate.Channels["weight"].Count != 2 || aggregate.Channels["junk"] != (message.ChannelStats{Missing: 2}) {
		t.Errorf("%+v, %v", data, err)
	}
}
