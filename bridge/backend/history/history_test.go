package history_test

import (
	"context"
	"database/sql"
	"encoding/csv"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/backend/history"
	"github.com/weighbridge-io/weighbridge/bridge/backend/sheet"
	"github.com/weighbridge-io/weighbridge/bridge/consumer"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/consumertest"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/relay"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// postgres is the server that all tests share.
var postgres *servers.Postgres

func TestMain(m *testing.M) {
	var err error
	if postgres, err = servers.StartPostgres(context.Background()); err != nil {
		log.Fatal(err)
	}
	defer postgres.Close()
	m.Run()
}

// rig is a group, and a fresh database of one kind.
type rig struct {
	*consumertest.Broker
	t        *testing.T
	group    topology.Group
	location history.Location
	// sql is the test's own way into the database.
	sql  *sql.DB
	kits []*consumer.Kit
	sent uint64
}

// TestBothDatabases runs one body of tests against SQLite and PostgreSQL.
func TestBothDatabases(t *testing.T) {
	t.Parallel()
	url := servertest.Rabbit(t).URL()
	t.Run("behind PgBouncer", func(t *testing.T) {
		t.Parallel()
		behindPgBouncer(t, url)
	})
	for name, test := range map[string]func(*rig){
		"a repeat gives one row, also from two instances": repeatsGiveOneRow,
		"parts add up in any order":                       partsAddUp,
		"exports keep digits and defuse formulas":         exportsAreFaithful,
		"verify tells missing from dropped and unknown":   verifyExplains,
		"a bad row is set aside, a bad table pauses":      onlyTheGuiltyAreSetAside,
		"rollups stay exact, also after pruning":          rollupsStayExact,
		"pruned rows never return":                        prunedRowsNeverReturn,
		"totals keep units apart":                         totalsKeepUnitsApart,
		"tickets pair alike in any span":                  ticketsPairAlikeInAnySpan,
		"SQL sees numbers and JSON":                       sqlSeesNumbersAndJSON,
		"reused numbers are kept and named":               reusedNumbersAreKeptAndNamed,
		"a restored gateway books nothing twice":          aRestoredGatewayBooksNothingTwice,
		"a newer schema is refused":                       newerSchemaIsRefused,
	} {
		for _, driver := range drivers {
			t.Run(driver+"/"+name, func(t *testing.T) {
				t.Parallel()
				test(newRig(t, url, uniqueName(), driver, newDatabase(t, driver)))
			})
		}
	}
}

var drivers = []string{"sqlite", "pgx"}

func uniqueName() string { return "t" + strconv.Itoa(rand.IntN(1e9)) }

func newDatabase(t *testing.T, driver string) (address string) {
	if driver == "sqlite" {
		return filepath.Join(t.TempDir(), "a history.db")
	}
	address, err := postgres.CreateDatabase(t.Context(), uniqueName())
	servertest.Must(t, err)
	return address
}

// newRig may share the virtual host at url with rigs of other groups.
func newRig(t *testing.T, url, group, driver, address string) *rig {
	all := []string{"#"}
	r := &rig{t: t, group: topology.Group{
		Name: group, Bind: topology.Selection{Events: all, Aggregates: all, Live: all}, RetryDelays: []time.Duration{},
	}}
	r.Broker = consumertest.Connect(t, url, topology.Config{Groups: []topology.Group{r.group}})
	var err error
	r.location, err = history.ParseLocation(address)
	servertest.Must(t, err)
	if driver == "sqlite" {
		address += "?_pragma=busy_timeout(60000)"
	}
	r.sql, err = sql.Open(driver, address)
	servertest.Must(t, err)
	t.Cleanup(func() { _ = r.sql.Close() })
	return r
}

func (r *rig) instance(batch int) (*consumer.Kit, *history.Store) {
	kit, err := consumer.New(consumer.Config{
		AMQP: r.AMQP, Topology: topology.Config{Groups: []topology.Group{r.group}},
		Channels: map[string]consumer.Channel{history.Channel: {Group: r.group.Name, Batch: batch}},
	}, consumertest.Log(r.t))
	servertest.Must(r.t, err)
	store, err := history.Open(r.t.Context(), r.location)
	servertest.Must(r.t, err)
	r.t.Cleanup(func() { _ = store.Close() })
	servertest.Must(r.t, store.Attach(kit, r.group))
	return kit, store
}

// start runs instances side by side, so they migrate at once too.
func (r *rig) start(instances, batch int) (store *history.Store) {
	for range instances {
		var kit *consumer.Kit
		kit, store = r.instance(batch)
		consumertest.Start(r.t, kit.Run)
		r.kits = append(r.kits, kit)
	}
	servertest.Eventually(r.t, "the instances", func() bool { return r.Queue(r.group.Exchange()).Consumers == len(r.kits) })
	return store
}

// send reaches the rig's group alone.
func (r *rig) send(letters ...relay.Letter) {
	for i := range letters {
		letters[i].Exchange = r.group.Exchange()
	}
	r.Publish(letters...)
	r.sent += uint64(len(letters))
}

// store sends, and waits until all that was ever sent is settled.
func (r *rig) store(letters ...relay.Letter) {
	r.send(letters...)
	servertest.Eventually(r.t, "all to be stored", func() bool {
		var settled uint64
		for _, kit := range r.kits {
			counts := kit.Status().Channels[history.Channel]
			settled += counts.Handled + counts.DeadLettered
		}
		return settled == r.sent
	})
}

func (r *rig) exec(statement string) {
	_, err := r.sql.ExecContext(r.t.Context(), statement)
	servertest.Must(r.t, err)
}

// rows gives an export as maps from column to cell.
func (r *rig) rows(store *history.Store, query history.Query) (rows []map[string]string) {
	var text strings.Builder
	servertest.Must(r.t, store.Export(r.t.Context(), query, sheet.CSV(&text, sheet.Locale{})))
	records, err := csv.NewReader(strings.NewReader(text.String())).ReadAll()
	servertest.Must(r.t, err)
	for _, record := range records[1:] {
		row := map[string]string{}
		for i, cell := range record {
			row[records[0][i]] = cell
		}
		rows = append(rows, row)
	}
	return rows
}

func letter(device string, seq int, data message.Data) relay.Letter {
	return consumertest.Letter(consumertest.Event(device, seq, data))
}

func decimal(text string) *message.Decimal { return new(message.MustDecimal(text)) }

func repeatsGiveOneRow(r *rig) {
	store := r.start(2, 16)
	var twice []relay.Letter
	for _, one := range consumertest.Weighings("floor1", 1, 200) {
		twice = append(twice, one, one) // Neighbours go to different instances.
	}
	r.store(twice...)
	r.store(twice[:10]...)
	if rows := r.rows(store, history.Query{Table: "weighings"}); len(rows) != 200 {
		r.t.Errorf("%d rows", len(rows))
	}
	for _, kit := range r.kits {
		if kit.Status().Channels[history.Channel].Handled == 0 {
			r.t.Error("an instance got nothing")
		}
	}
}

// part sums up samples, which are whole grams, as a gateway would. Sample i was taken at i ms.
func part(grams []int64, from, to int) message.Aggregate {
	value := func(grams int64) message.Decimal { return message.Decimal{Coef: grams, Exp: -3} }
	at := func(i int) *message.TimedValue {
		return &message.TimedValue{Value: value(grams[i]), Time: consumertest.Epoch.Add(time.Duration(i) * time.Millisecond)}
	}
	var sum int64
	for _, one := range grams[from:to] {
		sum += one
	}
	mean, squares := float64(sum)/float64(to-from), 0.0
	for _, one := range grams[from:to] {
		squares += (float64(one) - mean) * (float64(one) - mean)
	}
	return message.Aggregate{Start: consumertest.Epoch, End: consumertest.Epoch.Add(time.Minute), Channels: map[string]message.ChannelStats{"weight": {
		Count: uint64(to - from), Missing: 1, Sum: value(sum), Min: new(value(slices.Min(grams[from:to]))), Max: new(value(slices.Max(grams[from:to]))),
		Mean: new(mean / 1000), StdDev: new(math.Sqrt(squares/float64(to-from)) / 1000), First: at(from), Last: at(to - 1), Unit: "kg",
	}}}
}

func partsAddUp(r *rig) {
	store := r.start(2, 4)
	random := rand.New(rand.NewPCG(1, 2))
	grams := make([]int64, 120)
	for i := range grams {
		grams[i] = 40_000_000 + random.Int64N(50) // A small spread on a large weight.
	}
	blank := part(grams, 0, 1)
	blank.Channels["weight"] = message.ChannelStats{Missing: 5, Unit: "kg"}
	pounds := part(grams, 0, 1)
	stats := pounds.Channels["weight"]
	stats.Unit = "lb"
	pounds.Channels["weight"] = stats
	for device := range 6 {
		id := fmt.Sprint("scale", device)
		letters := []relay.Letter{letter(id, 13, blank), letter(id, 14, pounds)}
		for i := range 12 {
			letters = append(letters, letter(id, i+1, part(grams, 10*i, 10*i+10)))
		}
		random.Shuffle(len(letters), func(i, j int) { letters[i], letters[j] = letters[j], letters[i] })
		r.store(append(letters, letters[0])...)
	}
	rows := r.rows(store, history.Query{Table: "aggregates"})
	if len(rows) != 12 || rows[1]["unit"] != "lb" || rows[1]["count"] != "1" {
		r.t.Fatalf("got %v", rows)
	}
	for i := range rows {
		if rows[i]["device"] = ""; !reflect.DeepEqual(rows[i], rows[i%2]) {
			r.t.Errorf("another order gave\n%v, not\n%v", rows[i], rows[i%2])
		}
	}
	whole := part(grams, 0, len(grams)).Channels["weight"]
	for column, want := range map[string]string{
		"parts": "13", "count": "120", "missing": "17", "sum": whole.Sum.String(), "min": whole.Min.String(), "max": whole.Max.String(),
		"first": whole.First.Value.String(), "last": whole.Last.Value.String(), "last_time": whole.Last.Time.String(),
	} {
		if rows[0][column] != want {
			r.t.Errorf("%s is %s, want %s", column, rows[0][column], want)
		}
	}
	for column, want := range map[string]float64{"mean": *whole.Mean, "stddev": *whole.StdDev} {
		if got, _ := strconv.ParseFloat(rows[0][column], 64); math.Abs(got/want-1) > 1e-9 {
			r.t.Errorf("%s is %v, want %v", column, got, want)
		}
	}
}

func exportsAreFaithful(r *rig) {
	store := r.start(1, 0)
	const formula = `=HYPERLINK("x"),'; DROP TABLE weighings`
	r.store(
		letter("floor1", 1, message.OrderStarted{Order: formula}),
		letter("floor1", 2, message.WeightMeasured{Net: *decimal("-12.340"), Tare: decimal("0.000"), Unit: "kg", Order: formula, OrderUnconfirmed: true}),
		letter("floor1", 3, message.WeightMeasured{Net: *decimal("123456789012345.678"), Order: "nul\x00"}),
		letter("@floor2", 1, message.WeightMeasured{Net: *decimal("5")}),
		letter("floor1", 4, message.DeviceEvent{Name: "DOOR_OPENED", Fields: []byte(`{"force":1.50}`)}),
		letter("floor1", 1, message.LiveValue{Values: map[string]*message.Decimal{"weight": decimal("1.10"), "temp": nil}, Unit: "kg", Stable: new(false)}),
	)
	for _, test := range []struct {
		query  history.Query
		column string
		want   []string
	}{
		{history.Query{Table: "weighings"}, "net", []string{"5", "-12.340", "123456789012345.678"}},
		{history.Query{Table: "weighings"}, "device", []string{"'@floor2", "floor1", "floor1"}},
		{history.Query{Table: "weighings", Order: formula}, "order_id", []string{"'" + formula}},
		{history.Query{Table: "weighings", Filter: history.Filter{Device: "floor1"}}, "order_unconfirmed", []string{"true", "false"}},
		{history.Query{Table: "weighings", Filter: history.Filter{Gateway: message.Gateway{Name: "gw2"}}}, "net", nil},
		{history.Query{Table: "weighings", Filter: history.Filter{From: consumertest.Epoch.Add(2 * time.Second), To: consumertest.Epoch.Add(3 * time.Second)}},
			"time", []string{"2025-01-02T04:00:02.000Z"}},
		{history.Query{Table: "events", Order: formula}, "type", []string{"ORDER_STARTED"}},
		{history.Query{Table: "events", Type: "DOOR_OPENED"}, "data", []string{`{"force":1.50}`}},
		{history.Query{Table: "live"}, "value", []string{"", "1.10"}},
		{history.Query{Table: "live"}, "unit", []string{"", "kg"}},
	} {
		var got []string
		for _, row := range r.rows(store, test.query) {
			got = append(got, row[test.column])
		}
		if !slices.Equal(got, test.want) {
			r.t.Errorf("%s of %+v: got %q, want %q", test.column, test.query, got, test.want)
		}
	}
	var lines strings.Builder
	servertest.Must(r.t, store.Export(r.t.Context(), history.Query{Table: "weighings", Order: formula}, sheet.JSONLines(&lines)))
	if want := `"time":"2025-01-02T04:00:02.000Z","net":-12.340,"tare":0.000,"unit":"kg","order_id":"=HYP`; !strings.Contains(lines.String(), want) {
		r.t.Errorf("got %s", &lines)
	}
	if err := store.Export(r.t.Context(), history.Query{Table: "aggregates", Order: "A"}, sheet.JSONLines(&lines)); err == nil {
		r.t.Error("a filter that cannot apply was ignored")
	}
	devices, err := store.Summary(r.t.Context())
	if err != nil || len(devices) != 2 || devices[1].Weighings != 2 || devices[1].Events != 2 {
		r.t.Errorf("summary: %+v, %v", devices, err)
	}
}

func verifyExplains(r *rig) {
	store := r.start(1, 0)
	shed := message.DataDropped{Reason: message.DropShed, Series: []message.SeriesRange{
		{SeriesID: "holes-weighbridge.events", First: 6, Last: 7}, {SeriesID: "holes-weighbridge.events", First: 3, Last: 5},
	}}
	reborn := consumertest.Event("replaced", 1, message.ScaleZeroed{})
	reborn.ID, reborn.SeriesID, reborn.Time = "new-1", "new", reborn.Time.Add(time.Hour)
	alone := consumertest.Event("whole", 1, message.CommandResult{Status: message.StatusRejected})
	alone.ID, alone.SeriesID = "alone", "alone"
	r.store(slices.Concat(
		consumertest.Weighings("whole", 1, 5), consumertest.Weighings("late", 4, 5), consumertest.Weighings("replaced", 1, 3),
		consumertest.Weighings("holes", 1, 3), consumertest.Weighings("holes", 10, 10),
		[]relay.Letter{
			consumertest.Letter(reborn), consumertest.Letter(alone), letter(message.GatewaySubject, 1, shed),
			letter(message.GatewaySubject, 2, message.DataDropped{Reason: message.DropDamaged}),
		})...)
	verdict, err := store.Verify(r.t.Context(), 0)
	servertest.Must(r.t, err)
	var gaps []string
	for _, gap := range verdict.Gaps {
		gaps = append(gaps, fmt.Sprintf("%s %d-%d %s", gap.Device, gap.First, gap.Last, gap.Reason))
	}
	if !slices.Equal(gaps, []string{"holes 4-7 shed", "holes 8-9 ", "late 1-3 "}) || verdict.Missing != 5 || verdict.Dropped != 4 ||
		verdict.Messages != 18 || len(verdict.Drops) != 1 || len(verdict.Endings) != 1 || verdict.Endings[0].Last != 3 {
		r.t.Errorf("%q in %+v", gaps, verdict)
	}
	if verdict, err = store.Verify(r.t.Context(), consumertest.Epoch.Add(5*time.Second)); err != nil || verdict.Missing != 2 {
		r.t.Errorf("from a later time: %+v, %v", verdict, err)
	}
}

func onlyTheGuiltyAreSetAside(r *rig) {
	store := r.start(1, 0)
	r.exec("CREATE UNIQUE INDEX one_of_each_weight ON weighings (net)")
	r.exec("ALTER TABLE weighings RENAME TO elsewhere")
	r.send(slices.Concat(consumertest.Weighings("a", 1, 20), consumertest.Weighings("b", 7, 7), consumertest.Weighings("a", 21, 40))...)
	servertest.Eventually(r.t, "the pause", func() bool { return r.kits[0].Status().Channels[history.Channel].Paused })
	r.exec("ALTER TABLE elsewhere RENAME TO weighings")
	r.store()
	dead := r.Take(r.group.Dead())
	if rows := r.rows(store, history.Query{Table: "weighings"}); len(rows) != 40 || dead.MessageId != "b-weighbridge.events-7" {
		r.t.Errorf("%d rows, and %s is dead", len(rows), dead.MessageId)
	}
	// Its id was rolled back with it, so a retry is not taken for a repeat.
	r.exec("DROP INDEX one_of_each_weight")
	r.store(relay.Copy(&dead, r.group.Exchange()))
	if rows := r.rows(store, history.Query{Table: "weighings"}); len(rows) != 41 {
		r.t.Errorf("%d rows after the retry", len(rows))
	}
}

func newerSchemaIsRefused(r *rig) {
	r.start(1, 0)
	r.exec("UPDATE weighbridge_schemas SET version = 99 WHERE name = 'history'")
	kit, _ := r.instance(0)
	_, opening := history.OpenExisting(r.t.Context(), r.location)
	for _, err := range []error{kit.Run(r.t.Context()), opening} {
		if err == nil || !strings.Contains(err.Error(), "version 99") {
			r.t.Errorf("got %v", err)
		}
	}
}

func TestAPasswordNeverReachesAnError(t *testing.T) {
	for _, address := range []string{
		"postgres://u:hunter2@127.0.0.1:1/db?sslmode=sometimes", "postgres://u:hunter2/x@127.0.0.1:1/db",
		"postgres://127.0.0.1:1/db?password=hunter2", "host=127.0.0.1 password=hunter2", "mysql://u:hunter2@127.0.0.1:1/",
	} {
		location, err := history.ParseLocation(address)
		if err == nil {
			_, err = history.OpenExisting(context.Background(), location)
		}
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", settings.URL(address), err)
		}
	}
}
