package payload_test

import (
	"fmt"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/edge/payload"
)

func TestObjects(t *testing.T) {
	checkOn(t, "", rawTopic, [][2]string{
		{`{"ts":1798761600120,"weight":12.340,"unit":"kg","stable":true}`, "d1: weight=12.340[kg] stable=true @2027-01-01T00:00:00.120Z"},
		{`{"Weight":" 12.340 ","UNIT":"kg","Stable":0,"Seq":4}`, "d1: weight=12.340[kg] stable=false"},
		{"\uFEFF {\r\n\"weight\": 1 }\r\n\x00", "d1: weight=1"},
		{`{"a":{"b":1,"c":{"d":"2.50"}},"e":[1,2],"op":"Ann","run":true}`, "d1: a.b=1 a.c.d=2.50 e.0=1 e.1=2 op='Ann' run='true'"},
		{`{"temp":21.5,"unit":"\u00b0C"}`, "d1: temp=21.5[°C]"},
		{`{"temp":21.5,"hum":40,"unit":"C"}`, "d1: temp=21.5 hum=40 unit='C'"},
		{`{"temp":21.5,"value":40,"unit":"l"}`, "d1: temp=21.5 value=40[l]"},
		{`{"a":{"ts":5,"unit":"x"}}`, "d1: a.ts=5 a.unit='x'"},
		{`{"a":1,"b":2,"a":3}`, "d1: a=3 b=2"},
		{`{"count":9007199254740993,"tiny":1.2e-30}`, "d1: count=9007199254740993 tiny=1.2e-30"},
		{`{"value":0264.30}`, "d1: value=264.30"},
		{`{"serial":"12F45","x":"2.15E+01"}`, "d1: x=21.5 serial='12F45'"},
		{`{"door":"open"}`, "d1: door='open'"},
		{`{"a":nan,"b":NaN,"c":inf,"d":-Infinity,"e":null,"f":1e999,"g":"nan","h":"1e+999","weight":null}`,
			"d1: a=missing b=missing c=missing d=missing e=missing f=missing g=missing h=missing weight=missing"},
		{`[{"ts":1798761600,"weight":1},{},{"ts":1798761601,"weight":2}]`,
			"d1: weight=1 @2027-01-01T00:00:00.000Z | weight=2 @2027-01-01T00:00:01.000Z"},

		{`{"weight":"heavy","temp":1}`, `invalid: field "weight": "heavy" is not a number`},
		{`{"weight":"12 kg"}`, "invalid: not a number"},
		{`{"weight":""}`, "invalid: not a number"},
		{`{"value":true}`, "invalid: not a number"},
		{`{"a":1.2.3}`, "invalid: not a number"},
		{`[{"weight":1},{"weight":"x"}]`, "invalid: item 2"},
		{`{"weight":1,"stable":"perhaps"}`, "invalid: neither true nor false"},
		{`{"ts":1798761600,"seq":1,"unit":"kg","stable":true}`, "invalid: no reading"},
		{`{}`, "invalid: no reading"},
		{`[]`, "invalid: no reading"},
		{`{"weight":12.3`, "invalid: cut short"},
		{`{"weight":1}{"weight":2}`, "invalid: bad JSON at byte 13"},
		{"{\"unit\":\"\xb0C\",\"value\":1}", "invalid: UTF-8"},
		{`[[1798761600,1.5]]`, "invalid: columns:"},
		{`{"log":[{"ts":1798761600,"weight":1}]}`, "invalid: samples: log"},
	})
}

func TestQuotedIDsStayText(t *testing.T) {
	checkOn(t, "payload: {missing: [9999]}", rawTopic, [][2]string{
		{`{"truck":"0004512345","batch":"24E12","weight":38400}`, "d1: weight=38400 truck='0004512345' batch='24E12'"},
		{`{"weight":1,"truck":"4512345","card":"04e9","lot":"1e999"}`, "d1: weight=1 truck=4512345 card='04e9' lot='1e999' truck='4512345'"},
		{`{"truck":"123456789012345678901234"}`, "d1: truck=123456789012345678900000 truck='123456789012345678901234'"},
		// Devices that quote their readings keep their channels.
		{`{"weight":"0012","Tare":"2","net":"1E1","count":"0042","t":"21.5","u":"-3","x":"1E+3"}`,
			"d1: weight=12 tare=2 net=10 count=42 t=21.5 u=-3 x=1000 count='0042'"},
		{`{"a":"9999"}`, "d1: a=missing"},
		{`"0042"`, "d1: value=42"},
	})
	checkOn(t, route("fields: {weight: w, count: count}, keep_others: true"), "p/a", [][2]string{
		{`{"w":5,"count":"007","truck":"007"}`, "a: weight=5 count=7 truck='007'"},
	})
	many := only(decode(decoder(t, ""), rawTopic, "{"+list(`"c#":"7"`, payload.MaxChannels)+"}"))
	if len(many.Samples) != 1 || len(many.Samples[0].Channels) != payload.MaxChannels || len(many.Samples[0].Labels) != 32 {
		t.Errorf("a sample of quoted readings gave %d samples: %s", len(many.Samples), many.Reason)
	}
}

func TestListOfTagsNeedsAChannel(t *testing.T) {
	const tags = `[{"name":"temp","value":21},{"name":"hum","value":40}]`
	checkOn(t, "", rawTopic, [][2]string{
		{tags, `invalid: channel: "{payload.name}"`},
		{`[{"Tag":"temp","Val":21}]`, "invalid: `channel: \"{payload.Tag}\"` and `value: Val`"},
		{`[{"id":104,"v":1},{"id":105,"v":2}]`, `invalid: channel: "{payload.id}"`},
		{`[{"id":"s1","value":1},{"id":"s1","value":2}]`, "d1: value=1 id='s1' | value=2 id='s1'"},
		{`{"name":"temp","value":21}`, "d1: value=21 name='temp'"},
	})
	checkOn(t, route("samples: tags"), "p/a", [][2]string{{`{"tags":` + tags + "}", "invalid: channel:"}})
	checkOn(t, route("channel: '{payload.name}'"), "p/a", [][2]string{{tags, "a: temp=21 hum=40"}})
	checkOn(t, route("labels: [name]"), "p/a", [][2]string{{tags, "a: value=21 name='temp' | value=40 name='hum'"}})
}

func TestBareValues(t *testing.T) {
	checkOn(t, "", rawTopic, [][2]string{
		{"21.5", "d1: value=21.5"},
		{"\u22123.5", "d1: value=-3.5"},
		{"-0", "d1: value=0"},
		{"2.15E+01", "d1: value=21.5"},
		{"0264.30\r\n", "d1: value=264.30"},
		{"7\x00", "d1: value=7"},
		{`"21.5"`, "d1: value=21.5"},
		{"21.5 °C", "d1: value=21.5[°C]"},
		{"-  12.340kg", "d1: value=-12.340[kg]"},
		{"1 204.5", "d1: value=1204.5"},
		{"nan", "d1: value=missing"},
		{"null", "d1: value=missing"},
		{"ON", "d1: state='ON'"},
		{"[1.5,2,null]", "d1: value=1.5 | value=2 | value=missing"},
		{"[1, 2]", "d1: value=1 | value=2"},

		{"", "invalid: empty"},
		{"hello", "invalid: not a number"},
		{"0x1F", "invalid: not a number"},
		{"12abc", "invalid: not a number"},
		{"12 34", "invalid: not a number"},
		{"\x08\x96\x01\xff", "invalid: as: forward"},
	})
}

func TestCommasAreNeverGuessed(t *testing.T) {
	checkOn(t, "", rawTopic, [][2]string{
		{"21,5", "invalid: decimal_comma"},
		{"21,5 °C", "invalid: decimal_comma"},
		{"1,000", "invalid: decimal_comma"},
		{"1.204,75", "invalid: decimal_comma"},
		{`{"t":"21,5","h":4}`, "invalid: decimal_comma"},
		{`{"t":21,5}`, "invalid: decimal_comma"},
		{"[21,5]", "invalid: decimal_comma"},
		{`{"weight":[21,5]}`, "invalid: decimal_comma"},
		{"[1,000]", "invalid: bad JSON"},
		{"21,5;48,0", "invalid: columns:"},
		{`{"place":"hall 3, bay 4","a":1}`, "d1: a=1 place='hall 3, bay 4'"},
	})
	checkOn(t, "payload: {decimal_comma: true}", rawTopic, [][2]string{
		{"21,5", "d1: value=21.5"},
		{"1,000", "d1: value=1.000"},
		{"-1.204,75 kg", "d1: value=-1204.75[kg]"},
		{"1 204,75", "d1: value=1204.75"},
		{"1.204.000", "d1: value=1204000"},
		{"21.5", "d1: value=21.5"},
		{`{"a":"21,5","b":21,5,"c":1.204,"ts":"1798761600,5"}`, "d1: a=21.5 b=21.5 c=1.204 @2027-01-01T00:00:00.500Z"},
		{"1.204", "invalid: thousands_point"},
		{"1,000.5", "invalid: decimal_comma: true"},
		{`{"a":[21,5]}`, "invalid: decimal commas"},
	})
	checkOn(t, "payload: {decimal_comma: true, thousands_point: true}", rawTopic, [][2]string{{"1.204", "d1: value=1204"}})
	checkOn(t, "payload: {decimal_comma: true, thousands_point: false}", rawTopic, [][2]string{{"1.204", "d1: value=1.204"}})
	checkOn(t, "payload: {decimal_comma: false}", rawTopic, [][2]string{
		{"1,000.50", "d1: value=1000.50"},
		{"[21,5]", "d1: value=21 | value=5"},
		{"21,5", "invalid: decimal_comma: false"},
	})
}

func TestListedFields(t *testing.T) {
	checkOn(t, "payload: {labels: [batch, meta.id, value], ignore: [debug], missing: [-999, '---']}", rawTopic, [][2]string{
		{`{"batch":"00123","meta":{"id":7,"n":7},"debug":{"a":1}}`, "d1: meta.n=7 batch='00123' meta.id='7'"},
		{`{"batch":null,"a":-999.0,"weight":"---"}`, "d1: a=missing weight=missing"},
		{"running", "d1: value='running'"},
	})
}

func TestSampleTimes(t *testing.T) {
	checkOn(t, "", rawTopic, [][2]string{
		{`{"a":1,"TimeStamp":"2026-03-09T16:05:11+0300"}`, "d1: a=1 @2026-03-09T13:05:11.000Z"},
		{`{"a":1,"TS":1773065111,"time":"14:05"}`, "d1: a=1 @2026-03-09T14:05:11.000Z"},
		{`{"a":1,"ts":null}`, "d1: a=1"},
		{`{"a":1,"ts":1798761930}`, "d1: a=1 @2027-01-01T00:05:30.000Z"},
		{`{"a":1,"ts":1798761931}`, "d1: a=1 !replaced"},
		{`{"a":1,"ts":0}`, "d1: a=1 !replaced"},
		{`{"a":1,"ts":""}`, "d1: a=1 !replaced"},
		{`{"a":1,"Time":"1970-01-01T00:00:09"}`, "d1: a=1 !replaced"},
		{`[{"a":1,"ts":412},{"a":2,"ts":1773065111}]`, "d1: a=1 !replaced | a=2 @2026-03-09T14:05:11.000Z"},
		{`{"a":1,"Time":"2026-03-09T14:05:11"}`, "invalid: set timezone"},
		{`{"a":1,"ts":"09.03.2026 14:05:11"}`, "invalid: set time_layout"},
	})
	checkOn(t, "payload: {time: none}", rawTopic, [][2]string{{`{"a":1,"ts":"noon"}`, "d1: a=1"}})
	checkOn(t, "payload: {time: t}", rawTopic, [][2]string{{`{"T":1,"time":3,"t":1773065111}`, "d1: T=1 time=3 @2026-03-09T14:05:11.000Z"}})
	checkOn(t, "payload: {time_unit: ms}", rawTopic, [][2]string{{`{"a":1,"ts":1773065111}`, "d1: a=1 !replaced"}})
}

func TestReplacedTimeKeepsTheOriginal(t *testing.T) {
	sample := only(decode(decoder(t, ""), rawTopic, `{"a":1,"ts":"1970-01-01T00:00:09"}`)).Samples[0]
	if sample.OwnTime || sample.OriginalTime != "1970-01-01T00:00:09" {
		t.Errorf("got %+v", sample)
	}
}

func TestUnsetGatewayClock(t *testing.T) {
	const boot = message.Time(9e9)
	for body, want := range map[string]string{
		`{"a":1,"ts":1773065111}`:  "d1: a=1 @2026-03-09T14:05:11.000Z",
		`{"a":1,"ts":1e25}`:        "d1: a=1 @1970-01-01T00:00:09.000Z !unset",
		`{"a":1}`:                  "d1: a=1 @1970-01-01T00:00:09.000Z !unset",
		`[{"n":"a","v":1,"t":-4}]`: "d1: a=1 @1970-01-01T00:00:05.000Z !unset",
	} {
		if got := summary(decoder(t, "").Decode(&mqtt.Publish{Topic: rawTopic, Payload: []byte(body)}, boot)); got != want {
			t.Errorf("%s: got %s, want %s", body, got, want)
		}
	}
}

func TestSeqs(t *testing.T) {
	d := decoder(t, `routes: [{topic: list, device: d, samples: vals, allow_empty: true}, {topic: many, device: "{payload.d}", samples: vals}]`)
	for _, e := range []example{
		{rawTopic, `{"a":1}`, "[]"},
		{rawTopic, `{"a":1,"seq":"x"}`, "[]"},
		{rawTopic, `{"a":1,"seq":7.5}`, "[]"},
		{rawTopic, `{"a":1,"seq":7.0}`, "[7]"},
		{rawTopic, `{"a":1,"seq":"18446744073709551615"}`, "[18446744073709551615]"},
		{rawTopic, `[{"a":1,"seq":7},{"a":1},{"a":1,"seq":9},{"a":1,"seq":9}]`, "[7 9 9]"},
		{"devices/d1/event", `{"type":"X","seq":3}`, "[3]"},
		{rawTopic, `{"weight":"heavy","Seq":4}`, "[4]"},
		{rawTopic, `[{"weight":1,"seq":4},{"weight":"heavy","seq":5}]`, "[4 5]"},
		{rawTopic, `{"seq":4,`, "[]"},
		{"list", `{"seq":6,"vals":[]}`, "[6]"},
		{"list", `{"vals":[{"a":1},{"a":2}],"seq":5}`, "[5]"},
		{"many", `{"seq":5,"vals":[{"d":"x","a":1},{"d":"y","a":2}]}`, "[]"},
		{"many", `{"vals":[{"d":"x","a":1,"seq":1},{"d":"y","a":2,"seq":8},{"d":"x","a":1,"seq":2}]}`, "[1 2]"},
	} {
		if got := fmt.Sprint(only(decode(d, e.topic, e.body)).Seqs); got != e.want {
			t.Errorf("%s: got %s, want %s", e.body, got, e.want)
		}
	}
}

func TestOnlyTimesThatAreBelievableAsSentCanProveAResend(t *testing.T) {
	const second = message.Time(1798761600e9)
	d := decoder(t, "")
	for body, want := range map[string][2]message.Time{
		`{"type":"X","a":1}`:                                 {},
		`{"type":"X","a":1,"ts":0}`:                          {},
		`{"type":"X","a":1,"ts":412.5}`:                      {},
		`{"type":"X","a":1,"ts":"2000-01-01T00:00:00.000Z"}`: {},
		`{"type":"X","a":1,"ts":1798771600}`:                 {},
		`{"type":"X","a":1,"ts":1798761600000}`:              {second, second},
		`[{"a":1,"ts":1798761601},{"a":1,"ts":1798761600}]`:  {second, second + 1e9},
		`[{"a":1,"ts":1798761600},{"a":1,"ts":9}]`:           {},
		`[{"n":"a","v":1,"t":-4}]`:                           {},
		`[{"n":"a","v":1,"t":1798761600}]`:                   {second, second},
	} {
		for _, topic := range []string{rawTopic, "devices/d1/event"} {
			result := decode(d, topic, body)
			if got := [2]message.Time{result.First, result.Last}; got != want && (topic == rawTopic || body[0] == '{') {
				t.Errorf("%s %s: got %v, want %v", topic, body, got, want)
			}
		}
	}
}

func TestReplacedTimesOfAnArrayKeepTheirSpacing(t *testing.T) {
	const spaced = "d1: a=1 @2027-01-01T00:00:29.900Z !replaced | a=2 !replaced"
	checkOn(t, "", rawTopic, [][2]string{
		{`[{"a":1,"ts":1798765200000},{"a":2,"ts":1798765200100}]`, spaced},
		{`[{"a":1,"ts":"1970-01-01T00:00:09.0"},{"a":2,"ts":"1970-01-01T00:00:09.1"}]`, spaced},
		{`[{"a":1,"ts":946684900000},{"a":2,"ts":946684900100}]`, spaced},
		{`[{"bt":1798765200,"n":"a","v":1},{"n":"a","t":0.1,"v":2}]`, spaced},
		// The unit of an uptime is not guessed, and two clocks are not compared.
		{`[{"a":1,"ts":4100},{"a":2,"ts":4200}]`, "d1: a=1 !replaced | a=2 !replaced"},
		{`[{"a":1,"ts":4.5},{"a":2,"ts":1798765200100}]`, "d1: a=1 !replaced | a=2 !replaced"},
	})
	checkOn(t, "payload: {time_unit: ms}", rawTopic, [][2]string{{`[{"a":1,"ts":4100},{"a":2,"ts":4200}]`, spaced}})
}

func TestSenML(t *testing.T) {
	checkOn(t, "", rawTopic, [][2]string{
		{`[{"bn":"tank4:","bt":1773065111,"n":"level","u":"m","v":2.31},{"n":"level","u":"m","t":-10,"v":2.29}]`,
			"d1: tank4:level=2.31[m] @2026-03-09T14:05:11.000Z | tank4:level=2.29[m] @2026-03-09T14:05:01.000Z"},
		{`[{"bu":"V","bv":200},{"n":"a","v":30.5},{"n":"b","u":"A","v":1,"s":7},{"n":"c","vb":true},{"n":"time","vs":"007"}]`,
			"d1: a=230.5[V] b=201[A] b.sum=7 c='true' time='007'"},
		{`[{"n":"a","t":-1.5,"v":1}]`, "d1: a=1 @2027-01-01T00:00:28.500Z"},
		{`[{"n":"a","v":1},{"n":"a","v":1,"x_":1}]`, "invalid: record 2"},
		{`[{"n":"a","v":"high"}]`, "invalid: not a number"},
		{`[{"n":5,"v":1}]`, "d1: n=5 v=1"},
	})
}
