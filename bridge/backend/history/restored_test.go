package history_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/backend/history"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/consumertest"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/relay"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// meterPart is a part of one minute: what it books, and its readings, a second apart.
type meterPart struct {
	minute      int
	consumption int64
	readings    []int64
}

func (p meterPart) aggregate() message.Aggregate {
	start := consumertest.Epoch.Add(time.Duration(p.minute) * time.Minute)
	stats := message.ChannelStats{Count: uint64(len(p.readings)), Consumption: &message.Decimal{Coef: p.consumption}}
	for i, reading := range p.readings {
		stats.Last = &message.TimedValue{Value: message.Decimal{Coef: reading}, Time: start.Add(time.Duration(i) * time.Second)}
		if i == 0 {
			stats.First = stats.Last
			stats.Min = &message.Decimal{Coef: slices.Min(p.readings)}
			stats.Max = &message.Decimal{Coef: slices.Max(p.readings)}
		}
		stats.Sum.Coef += reading
	}
	return message.Aggregate{Start: start, End: start.Add(time.Minute), Channels: map[string]message.ChannelStats{"energy": stats}}
}

// The image is taken when the meter shows 110, with minute 1 open. The gateway goes on to 150, and is then restored.
func aRestoredGatewayBooksNothingTwice(r *rig) {
	open := meterPart{1, 5, []int64{108, 110}}
	original := []meterPart{
		{0, 5, []int64{100, 105}}, {1, 10, []int64{108, 110, 115}}, {2, 15, []int64{130}}, {3, 10, []int64{140}}, {4, 10, []int64{150}},
	}
	cases := map[string]struct {
		restored             []meterPart
		samples, consumption int
	}{
		"at once":       {[]meterPart{open, {9, 95, []int64{200, 205}}, {10, 5, []int64{210}}}, 11, 110},
		"held":          {[]meterPart{open, {9, 0, []int64{200}}, {9, 90, nil}}, 9, 100},
		"late readings": {[]meterPart{open, {8, 0, []int64{190}}, {9, 90, []int64{200}}}, 10, 100},
		"a reset":       {[]meterPart{open, {9, 70, []int64{70}}}, 9, 120},
		"a rollover":    {[]meterPart{open, {9, 50, []int64{160}}, {10, 46, []int64{199, 6}}}, 11, 106},
	}
	var letters []relay.Letter
	for device, test := range cases {
		for i, part := range original {
			letters = append(letters, letter(device, i+1, part.aggregate()))
		}
		for i, part := range test.restored {
			event := consumertest.Event(device, i+2, part.aggregate())
			event.ID = fmt.Sprint("restored-", i)
			letters = append(letters, consumertest.Letter(event))
		}
	}
	// Both runs of a gateway may come in one batch, as they do in a replay.
	r.send(letters...)
	store := r.start(1, 0)
	r.store(letters...)
	for device, test := range cases {
		for _, step := range []history.Step{history.Minute, history.Hour, history.Day} {
			curve, err := store.Curve(r.t.Context(), history.CurveQuery{Filter: history.Filter{Device: device}, Channel: "energy", Step: step})
			servertest.Must(r.t, err)
			var samples, consumption int64
			for _, point := range curve.Points {
				samples += point.Count
				consumption += message.MustDecimal(point.Consumption.String()).Coef
			}
			if int(samples) != test.samples || int(consumption) != test.consumption {
				r.t.Errorf("%s by %s: %d samples and a consumption of %d, want %d and %d", device, step, samples, consumption, test.samples, test.consumption)
			}
		}
	}
	var records []string
	for _, row := range r.rows(store, history.Query{Table: "events", Filter: history.Filter{Device: "held"}, Type: history.TypeDoubleBookingRemoved}) {
		records = append(records, row["data"])
	}
	if want := []string{`{"channel":"energy","samples":2,"consumption":5}`, `{"channel":"energy","consumption":40}`}; !slices.Equal(records, want) {
		r.t.Errorf("it recorded %q, want %q", records, want)
	}
}
