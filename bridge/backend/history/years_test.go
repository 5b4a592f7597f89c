package history_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/backend/history"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/consumertest"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/relay"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func at(text string) message.Time {
	var t message.Time
	if err := t.UnmarshalText([]byte(text)); err != nil {
		panic(err)
	}
	return t
}

func zone(name string) *time.Location {
	location, err := time.LoadLocation(name)
	if err != nil {
		panic(err)
	}
	return location
}

func letterAt(device string, seq int, t message.Time, data message.Data) relay.Letter {
	event := consumertest.Event(device, seq, data)
	event.Time = t
	return consumertest.Letter(event)
}

// sampleAt is a part that holds one sample, of that many grams, which a meter also counted.
func sampleAt(seq int, t message.Time, grams int64) relay.Letter {
	aggregate := part([]int64{grams}, 0, 1)
	aggregate.Start = message.TimeOf(t.Std().Truncate(time.Minute))
	aggregate.End = aggregate.Start.Add(time.Minute)
	stats := aggregate.Channels["weight"]
	stats.First.Time, stats.Last.Time = t, t
	stats.Consumption = &stats.Sum
	aggregate.Channels["weight"] = stats
	return letterAt("silo", seq, aggregate.Start, aggregate)
}

func (r *rig) value(query string) (text string) {
	r.t.Helper()
	servertest.Must(r.t, r.sql.QueryRowContext(r.t.Context(), query).Scan(&text))
	return text
}

type sample struct {
	time  message.Time
	grams int64
}

// wantCurve holds each point against the samples of its period, and the points together against the span's.
func (r *rig) wantCurve(store *history.Store, query history.CurveQuery, samples []sample) history.Curve {
	r.t.Helper()
	query.Channel = "weight"
	curve, err := store.Curve(r.t.Context(), query)
	servertest.Must(r.t, err)
	outside := func(from, to message.Time) func(sample) bool {
		return func(s sample) bool { return s.time < from || (to != 0 && s.time >= to) }
	}
	samples = slices.DeleteFunc(slices.Clone(samples), outside(query.From, query.To))
	left := len(samples)
	for _, point := range curve.Points {
		var grams []int64
		for _, one := range slices.DeleteFunc(slices.Clone(samples), outside(point.Start, point.End)) {
			grams = append(grams, one.grams)
		}
		left -= len(grams)
		want := part(grams, 0, len(grams)).Channels["weight"]
		got := fmt.Sprintln(point.Count, point.Sum, point.Consumption, point.Min, point.Max, point.First, point.Last)
		if got != fmt.Sprintln(want.Count, want.Sum, want.Sum, want.Min, want.Max, want.First.Value, want.Last.Value) ||
			math.Abs(*point.StdDev-*want.StdDev) > 1e-9 || math.Abs(*point.Mean-*want.Mean) > 1e-9 {
			r.t.Fatalf("%s %s has %s and a spread of %v, want %+v", curve.Step, point.Name, got, *point.StdDev, want)
		}
	}
	if left != 0 {
		r.t.Errorf("by %s, %d samples are in no point", curve.Step, left)
	}
	return curve
}

func rollupsStayExact(r *rig) {
	store := r.start(2, 16)
	random := rand.New(rand.NewPCG(5, 6))
	// Clocks in Europe go forward on the second of these three days.
	start := at("2025-03-29T00:00:00Z")
	var samples []sample
	var letters []relay.Letter
	for t := start; t < start.Add(72*time.Hour); t = t.Add(time.Duration(1+random.IntN(1500)) * time.Second) {
		samples = append(samples, sample{t, 40_000_000 + random.Int64N(50)})
		letters = append(letters, sampleAt(len(samples), t, samples[len(samples)-1].grams))
	}
	late := letters[3]
	letters = slices.Delete(letters, 3, 4)
	random.Shuffle(len(letters), func(i, j int) { letters[i], letters[j] = letters[j], letters[i] })
	r.store(letters...)
	for _, name := range []string{"UTC", "Europe/Berlin", "Asia/Kathmandu"} {
		for _, step := range []history.Step{history.Minute, history.Hour, history.Shift, history.Day, history.Month, history.Whole} {
			query := history.CurveQuery{Calendar: history.Calendar{Zone: zone(name)}, Step: step}
			query.From, query.To = start.Add(197*time.Minute), start.Add(70*time.Hour+time.Minute)
			r.wantCurve(store, query, samples)
		}
	}

	pruned, err := store.Prune(r.t.Context(), history.Keep{Minutes: 24 * time.Hour}, start.Add(72*time.Hour).Std())
	if err != nil || pruned[0].Rows == 0 || r.rows(store, history.Query{Table: "aggregates"})[0]["window_start"] < "2025-03-31" {
		r.t.Fatalf("pruned %+v, %v", pruned, err)
	}
	// A part for a minute that is gone, and all the others again.
	r.store(append(letters, late)...)
	firstHours := history.CurveQuery{Filter: history.Filter{From: start, To: start.Add(2 * time.Hour)}}
	if curve := r.wantCurve(store, firstHours, samples); curve.Step != history.Hour {
		r.t.Errorf("without minutes it chose %s", curve.Step)
	}
	r.wantCurve(store, history.CurveQuery{Step: history.Day}, samples)
	firstHours.Channel, firstHours.Step = "weight", history.Minute
	if _, err := store.Curve(r.t.Context(), firstHours); err == nil || !strings.Contains(err.Error(), "have been pruned") {
		r.t.Errorf("got %v", err)
	}
	newest := samples[len(samples)-1]
	latest := r.rows(store, history.Query{Table: "latest"})
	if len(latest) != 1 || latest[0]["time"] != newest.time.String() || latest[0]["value"] != (message.Decimal{Coef: newest.grams, Exp: -3}).String() {
		r.t.Errorf("the newest is %v, and the table has %v", newest, latest)
	}
	for _, view := range []string{"grafana_hours", "grafana_days"} {
		if got := r.value("SELECT SUM(count) FROM " + view + " WHERE metric = 'plant1/gw1/silo weight kg'"); got != fmt.Sprint(len(samples)) {
			r.t.Errorf("%s has %s of %d samples", view, got, len(samples))
		}
	}
}

func prunedRowsNeverReturn(r *rig) {
	store := r.start(1, 0)
	letters := append(consumertest.Weighings("floor1", 1, 70),
		letter("floor1", 71, message.ScaleZeroed{}), letter(message.GatewaySubject, 1, message.DataDropped{Reason: message.DropDamaged}),
		letterAt("floor1", 72, at("1970-01-01T00:01:00Z"), message.WeightMeasured{Net: *decimal("1")}),
		letter("floor1", 1, message.LiveValue{Values: map[string]*message.Decimal{"weight": decimal("1.10")}}))
	r.store(letters...)
	now := consumertest.Epoch.Add(3 * time.Hour).Std()
	for _, want := range []int64{1 + 1 + 70, 0} {
		all, err := store.Prune(r.t.Context(), history.Keep{Live: time.Hour, Events: time.Hour, Weighings: time.Hour}, now)
		if err != nil || all[0].Rows+all[1].Rows+all[2].Rows != want {
			r.t.Errorf("pruned %+v, %v", all, err)
		}
		r.store(letters...)
	}
	if verdict, err := store.Verify(r.t.Context(), 0); err != nil || verdict.Missing != 0 || len(verdict.Drops) != 1 {
		r.t.Errorf("%+v, %v", verdict, err)
	}
	if _, err := store.Totals(r.t.Context(), history.TotalsQuery{Filter: history.Filter{From: consumertest.Epoch}}); err == nil {
		r.t.Error("a pruned span was reported as empty")
	}
}

func weighing(net, unit, order string, labels ...string) message.WeightMeasured {
	one := message.WeightMeasured{Net: *decimal(net), Unit: unit, Order: order, Labels: map[string]string{}}
	for pair := range slices.Chunk(labels, 2) {
		one.Labels[pair[0]] = pair[1]
	}
	return one
}

func totalsKeepUnitsApart(r *rig) {
	store := r.start(1, 0)
	const odd = `it's "a.b" <ü>`
	r.store(
		letterAt("a", 1, at("2025-10-25T19:59:59Z"), weighing("0.1", "kg", "A", odd, "x")),
		letterAt("a", 2, at("2025-10-25T20:00:00Z"), weighing("0.20", "kg", "A", odd, "x")),
		letterAt("b", 1, at("2025-10-26T04:59:59Z"), weighing("0.6", "kg", "A")), // This night has nine hours.
		letterAt("b", 2, at("2025-10-26T05:00:00Z"), weighing("500", "g", "A", odd, "y")),
		letterAt("b", 3, at("2025-10-26T23:00:00Z"), weighing("1500.5", "kg", "")),
	)
	for by, want := range map[string][]string{
		"all":          {"g 1 500", "kg 4 1501.40"},
		"order":        {"kg 1 1500.5", "A g 1 500", "A kg 3 0.90"},
		"device":       {"a kg 2 0.30", "b g 1 500", "b kg 2 1501.1"},
		"label:" + odd: {"kg 2 1501.1", "x kg 2 0.30", "y g 1 500"},
		"Day":          {"2025-10-25 kg 2 0.30", "2025-10-26 g 1 500", "2025-10-26 kg 1 0.6", "2025-10-27 kg 1 1500.5"},
		"shift":        {"2025-10-25 late kg 1 0.1", "2025-10-25 night kg 2 0.80", "2025-10-26 early g 1 500", "2025-10-26 night kg 1 1500.5"},
	} {
		query := history.TotalsQuery{Calendar: history.Calendar{Zone: zone("Europe/Berlin")}}
		servertest.Must(r.t, query.By.Add(by))
		totals, err := store.Totals(r.t.Context(), query)
		servertest.Must(r.t, err)
		var got []string
		for _, t := range totals {
			got = append(got, strings.Join(strings.Fields(fmt.Sprintln(t.Name, t.Shift, t.Device, t.Order, t.Labels[odd], t.Unit, t.Count, t.Total)), " "))
		}
		if !slices.Equal(got, want) {
			r.t.Errorf("by %s: got %q, want %q", by, got, want)
		}
	}
	totals, err := store.Totals(r.t.Context(), history.TotalsQuery{Order: "A"})
	servertest.Must(r.t, err)
	if kg := totals[1]; totals[0].StdDev != nil || *kg.Mean != 0.3 || math.Abs(*kg.StdDev-math.Sqrt(0.07)) > 1e-15 || kg.Min != "0.1" || kg.Max != "0.6" {
		r.t.Errorf("got %+v", totals)
	}
}

func ticketsPairAlikeInAnySpan(r *rig) {
	store := r.start(1, 0)
	start := at("2025-01-06T06:00:00Z")
	var letters []relay.Letter
	weigh := func(device string, hour int, net, unit, plate string) {
		letters = append(letters, letterAt(device, len(letters)+1, start.Add(time.Duration(hour)*time.Hour), weighing(net, unit, "", "plate", plate)))
	}
	// One truck shuttles for days, with no break that would show which weighing is a first.
	for hour := 0; hour < 100; hour += 10 {
		weigh("in", hour, "38000", "kg", "shuttle")
		weigh("out", hour+5, "14020", "kg", "shuttle")
	}
	weigh("in", 80, "12000", "kg", "B")
	weigh("in", 81, "30000.5", "kg", "B")
	weigh("in", 82, "9000", "kg", "left")
	weigh("in", 95, "9100", "kg", "left")
	weigh("in", 83, "9000", "kg", "units")
	weigh("in", 84, "20", "t", "units")
	weigh("in", 85, "1", "kg", "")
	// This one's first way out was not weighed.
	weigh("in", 86, "38000", "kg", "missed")
	weigh("in", 88, "38500", "kg", "missed")
	weigh("out", 89, "14000", "kg", "missed")
	r.store(letters...)
	tickets, err := store.Tickets(r.t.Context(), history.TicketsQuery{
		Label: "plate", Filter: history.Filter{From: start.Add(73 * time.Hour), To: start.Add(92 * time.Hour)},
	})
	servertest.Must(r.t, err)
	var got []string
	for _, ticket := range slices.Concat(tickets.Paired, tickets.Unpaired) {
		got = append(got, fmt.Sprint(ticket.Label, " ", ticket.Net, " ", ticket.Direction))
		if ticket.Doubtful != (ticket.Label == "missed" && ticket.Second != nil) {
			r.t.Errorf("got %+v", ticket)
		}
	}
	want := []string{
		"shuttle 23980 in", "B 18000.5 out", "shuttle 23980 in", "missed 500 out", "left <nil> ", "units <nil> ", "units <nil> ", "missed <nil> ",
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("got %q, want %q", got, want)
	}

	// JSON has several spellings for such a name, and another label's value may look like it.
	const odd = `Nr. <ü> "1"`
	r.store(letter("odd", 1, weighing("9", "t", "", odd, "x")), letter("odd", 2, weighing("7", "t", "", "note", odd)),
		letter("odd", 3, weighing("5", "t", "", odd, "x")))
	tickets, err = store.Tickets(r.t.Context(), history.TicketsQuery{Label: odd})
	if err != nil || len(tickets.Paired) != 1 || len(tickets.Unpaired) != 0 || tickets.Paired[0].Net.String() != "4" {
		r.t.Errorf("got %+v, %v", tickets, err)
	}
}

func sqlSeesNumbersAndJSON(r *rig) {
	store := r.start(1, 0)
	silo := part([]int64{500_000, 1_500_500}, 0, 2)
	stats := silo.Channels["weight"]
	silo.Weighings = map[string]message.ChannelStats{message.WeighingsNet: stats}
	flow := message.Aggregate{Start: silo.Start, End: silo.End, Channels: map[string]message.ChannelStats{"weight": {Unit: "kg", Inflow: decimal("2.5")}}}
	doubtful := weighing("500", "kg", "", "plate", "nul\x00")
	doubtful.Doubts = []string{"restless"}
	r.store(letter("a", 1, weighing("12.340", "kg", "")), letter("a", 2, doubtful), letter("a", 3, weighing("1500.5", "kg", "")),
		letter("a", 1, silo), letter("a", 2, flow), letter("a", 3, flow), letter("b", 1, part([]int64{900_000}, 0, 1)),
		letter("a", 4, message.DeviceEvent{Name: "NOTE", Fields: []byte(`{"a":"\u0000 \ud800 \ud83d\ude00 \\u0000"}`)}))
	for query, want := range map[string]string{
		"SELECT MAX(net) FROM weighings":                              "1500.5",
		"SELECT COUNT(*) FROM weighings WHERE net > 100":              "2",
		"SELECT CAST(MAX(max) AS REAL) FROM aggregates":               "1500.5",
		"SELECT CAST(SUM(inflow) AS INTEGER) FROM aggregates_daily":   "5",
		"SELECT SUM(count) FROM weighing_aggregates_hourly":           "2",
		"SELECT MAX(doubts ->> 0) FROM grafana_weighings":             "restless",
		"SELECT MAX(labels ->> 'plate') FROM grafana_weighings":       "nul\ufffd",
		"SELECT data ->> 'a' FROM events":                             "\ufffd \ufffd 😀 \\u0000",
		"SELECT COUNT(*) FROM grafana_minutes WHERE time IS NOT NULL": "2",
	} {
		if got := r.value(query); got != want {
			r.t.Errorf("%s gave %q, want %q", query, got, want)
		}
	}
	for _, table := range history.Tables {
		r.rows(store, history.Query{Table: table})
	}
}

func reusedNumbersAreKeptAndNamed(r *rig) {
	store := r.start(1, 0)
	var restored []relay.Letter
	for seq := 60; seq <= 80; seq++ {
		event := consumertest.Event("meter", seq, weighing("1", "kg", ""))
		event.ID, event.Time = fmt.Sprint("another-", seq), event.Time.Add(time.Hour)
		restored = append(restored, consumertest.Letter(event))
	}
	r.store(slices.Concat(consumertest.Weighings("meter", 1, 70), restored, restored)...)
	verdict, err := store.Verify(r.t.Context(), 0)
	servertest.Must(r.t, err)
	want := []history.Reuse{{Series: verdict.Reuses[0].Series, First: 60, Last: 70, Time: consumertest.Epoch.Add(time.Hour + time.Minute)}}
	if !reflect.DeepEqual(verdict.Reuses, want) || verdict.Reused != 11 || verdict.Missing != 0 || r.value("SELECT COUNT(*) FROM weighings") != "91" {
		r.t.Errorf("got %+v", verdict)
	}
	if counts := r.kits[0].Status().Channels[history.Channel]; counts.Reused != 11 {
		r.t.Errorf("the kit counted %+v", counts)
	}
}

func behindPgBouncer(t *testing.T, url string) {
	pooler, err := servers.StartPgBouncer(t.Context(), postgres)
	servertest.Must(t, err)
	t.Cleanup(func() { _ = pooler.Close() })
	direct := newDatabase(t, "pgx")
	r := newRig(t, url, uniqueName(), "pgx", direct)
	r.exec(`DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET synchronous_commit = off', current_database()); END $$`)
	r.location, err = history.ParseLocation(strings.Replace(direct, postgres.Addr, pooler.Addr, 1))
	servertest.Must(t, err)
	r.start(1, 8)
	r.exec("ALTER TABLE weighings ADD COLUMN synced TEXT DEFAULT current_setting('synchronous_commit')")
	r.store(consumertest.Weighings("floor1", 1, 50)...)
	r.start(2, 8)
	r.store(append(consumertest.Weighings("floor1", 1, 200), sampleLetters()[2:]...)...)
	if got := r.value("SELECT COUNT(*) FROM weighings WHERE synced = 'on'"); got != "200" {
		t.Errorf("%s weighings were stored with a synced commit", got)
	}
}
