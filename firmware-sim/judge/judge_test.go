package judge_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/judge"
	"github.com/weighbridge-io/weighbridge/firmware-sim/physics"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
	"github.com/weighbridge-io/weighbridge/firmware-sim/truth"
)

const minute = message.EarliestBelievable

var decimal = message.MustDecimal

func event(seq uint64, data message.Data) judge.Message {
	exchange := data.Type().Exchange()
	m := judge.Message{Exchange: exchange, Key: "site.gateway.scale"}
	m.Envelope = message.Envelope{
		ID: fmt.Sprint(exchange, seq), Subject: "scale", Type: data.Type(), Time: minute.Add(time.Duration(seq)), SeriesID: exchange, SeriesSeq: seq,
	}
	m.Data, _ = json.Marshal(data)
	m.Body, _ = json.Marshal(m.RawEvent)
	return m
}

func tally(values ...string) (total truth.Tally) {
	for _, value := range values {
		total.Add(decimal(value))
	}
	return total
}

func part(seq uint64, values ...string) judge.Message {
	total := tally(values...)
	return event(seq, message.Aggregate{Start: minute, Channels: map[string]message.ChannelStats{"weight": {
		Count: total.Count, Sum: total.Sum, Min: &total.Min, Max: &total.Max, Mean: new(total.Sum.Float() / float64(total.Count)),
	}}})
}

func weighed(seq uint64, net string) judge.Message {
	return event(seq, message.WeightMeasured{Net: decimal(net)})
}

func forwarded(seq int) judge.Message {
	m := judge.Message{Exchange: message.ExchangeMQTT, Topic: "log", Body: fmt.Appendf(nil, `{"seq":%d}`, seq)}
	m.ID = fmt.Sprint("forwarded", seq)
	return m
}

// soundRun has a scale with one sample left unacknowledged, and a device whose messages are forwarded.
func soundRun() (truth.Plant, []judge.Message) {
	plant := truth.Plant{
		"scale": {
			Windows: []truth.Window{{
				Start: minute,
				Sent:  map[string]truth.Tally{"weight": tally("1.0", "2.0", "3.0", "4.0")},
				Acked: map[string]truth.Tally{"weight": tally("1.0", "2.0", "3.0")},
			}},
			Weighing: &truth.Weighing{Tolerance: decimal("0.1"), Loads: []physics.Load{{Weight: decimal("2")}, {Weight: decimal("3")}}},
			Commands: []truth.Command{{ID: "tare"}},
		},
		"logger": {Forwarded: true, Topic: "log", Sent: 2, Acked: 2},
	}
	return plant, []judge.Message{part(1, "1.0", "2.0"), part(2, "3.0"), weighed(1, "2.1"), weighed(2, "3.0"), forwarded(1), forwarded(2)}
}

func TestVerdicts(t *testing.T) {
	type edit = func([]judge.Message) []judge.Message
	add := func(more ...judge.Message) edit {
		return func(run []judge.Message) []judge.Message { return append(run, more...) }
	}
	replace := func(at int, with ...judge.Message) edit {
		return func(run []judge.Message) []judge.Message { return slices.Replace(run, at, at+1, with...) }
	}
	swap := func(at int) edit {
		return func(run []judge.Message) []judge.Message {
			slices.Reverse(run[at : at+2])
			return run
		}
	}
	live := message.LiveValue{}
	backfill := event(1, live)
	backfill.Key += ".backfill"
	shed := event(3, message.DataDropped{Series: []message.SeriesRange{{SeriesID: message.ExchangeLive, First: 1, Last: 2}}})
	renamed := weighed(2, "3.0")
	renamed.ID = "other"
	result := func(seq uint64, status message.Status) judge.Message {
		return event(seq, message.CommandResult{Command: "tare", Status: status})
	}

	for name, c := range map[string]struct {
		edit edit
		want string
	}{
		"sound":                    {add(), ""},
		"a resend":                 {add(part(1, "1.0", "2.0"), forwarded(1)), ""},
		"the unacknowledged came":  {add(part(3, "4.0")), ""},
		"late backfill":            {add(event(2, live), backfill), ""},
		"a reported gap":           {add(event(3, live), shed), ""},
		"an unreported gap":        {add(event(4, live), shed), "numbers 3 to 3 are missing"},
		"two bodies":               {add(part(2, "3.5")), "two bodies"},
		"two ids":                  {add(renamed), "has the ids"},
		"out of order":             {swap(2), "number 1 first arrived after 2"},
		"a lost sample":            {replace(1), "arrived count 2"},
		"a sample counted twice":   {add(part(3, "3.0")), "arrived count 4, sum 9.0"},
		"a wrong value":            {replace(1, part(2, "2.9")), "max 2.9"},
		"a lost weighing":          {replace(3), "1 weighings for 2 loads"},
		"a weighing too many":      {add(weighed(3, "3.0")), "3 weighings for 2 loads"},
		"a wrong weight":           {replace(3, weighed(2, "3.2")), "was weighed as 3.2"},
		"a missed weighing":        {replace(3, event(2, message.WeighingMissed{})), "was weighed as <nil>"},
		"a lost forward":           {replace(4), "first missing is seq 1"},
		"forwards out of order":    {swap(4), "seq 1 first arrived after 2"},
		"an invented forward":      {add(forwarded(3)), "never sent"},
		"two results":              {add(result(3, message.StatusDone), result(4, message.StatusDone)), "two results"},
		"an expired command ran":   {add(result(3, message.StatusExpired)), "reported as expired"},
		"a window that never was":  {add(event(3, message.Aggregate{Channels: mustData(t, part(3, "1")).Channels})), "nothing was sent"},
		"a message with no series": {add(event(0, live)), "in no series"},
	} {
		plant, run := soundRun()
		expect(t, name, judge.Check(plant, c.edit(run), judge.Options{}), c.want)
	}
}

// expect wants a verdict with that text in it, or none for no text.
func expect(t *testing.T, name string, verdict error, want string) {
	t.Helper()
	if (verdict == nil) != (want == "") || verdict != nil && !strings.Contains(verdict.Error(), want) {
		t.Errorf("%s: the verdict is %v, want %q", name, verdict, want)
	}
}

func mustData(t *testing.T, m judge.Message) message.Aggregate {
	t.Helper()
	data, err := judge.DataOf[message.Aggregate](m)
	servertest.Must(t, err)
	return data
}

func TestAForwardedMessageMayComeUnderTwoIDsUnlessItsResendsAreProvable(t *testing.T) {
	plant, run := soundRun()
	again := forwarded(2)
	again.ID = "other"
	run = append(run, again)
	expect(t, "by default", judge.Check(plant, run, judge.Options{}), "")
	expect(t, "provable", judge.Check(plant, run, judge.Options{ForwardedOnce: true}), "seq 2 arrived under two ids")
}

func TestACommandThatRanTwiceFails(t *testing.T) {
	plant := truth.Plant{"scale": {Commands: []truth.Command{{ID: "tare"}, {ID: "tare"}}}}
	if judge.Check(plant, nil, judge.Options{}) == nil {
		t.Error("the judge found nothing wrong")
	}
}

func TestCollectorMissesNothingAcrossACut(t *testing.T) {
	vhost := servertest.Rabbit(t)
	proxy := servertest.Proxy(t, vhost.Addr)
	collector := servertest.Collector(t, vhost.Via(proxy.Addr()).URL())
	conn, err := amqp.Dial(vhost.URL())
	servertest.Must(t, err)
	defer conn.Close()
	channel, err := conn.Channel()
	servertest.Must(t, err)

	plant, run := soundRun()
	for i, m := range run {
		servertest.Must(t, channel.PublishWithContext(t.Context(), m.Exchange, m.Key, false, false, amqp.Publishing{
			MessageId: m.ID, Type: string(m.Type), Body: m.Body, Headers: amqp.Table{message.HeaderTopic: m.Topic},
		}))
		if i == 2 {
			servertest.Eventually(t, "the first weighing", func() bool { return len(collector.Of(message.TypeWeightMeasured, "scale")) == 1 })
			proxy.Cut()
		}
	}
	servertest.AwaitTruth(t, collector, plant)
	if got := len(collector.Of(message.TypeWeightMeasured, "")); got != 2 {
		t.Errorf("%d weighings, want 2", got)
	}
}
