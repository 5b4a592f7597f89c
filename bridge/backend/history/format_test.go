package history_test

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/backend/history"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/relay"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

var writeSample = flag.String("write-sample", "", "store the present format in testdata under this name, such as format3")

var sampleGrams = []int64{1000, 2000, 3000, 6000}

// sampleLetters are what each dump in testdata was made from.
func sampleLetters() []relay.Letter {
	return []relay.Letter{
		letter("floor1", 1, message.OrderStarted{Order: "A-17"}),
		letter("floor1", 2, message.WeightMeasured{Net: *decimal("12.340"), Tare: decimal("1.200"), Unit: "kg", Order: "A-17"}),
		letter("floor1", 1, part(sampleGrams, 0, 2)),
		letter("floor1", 2, part(sampleGrams, 2, 3)),
		letter("floor1", 1, message.LiveValue{Values: map[string]*message.Decimal{"weight": decimal("1.10")}, Unit: "kg"}),
	}
}

// TestEveryReleasedFormatGoesOn loads the dumps named formatN.DRIVER.sql. Never replace a released one.
func TestEveryReleasedFormatGoesOn(t *testing.T) {
	t.Parallel()
	// The dumps' receipts are those of the group history, so the tests take turns at it.
	url := servertest.Rabbit(t).URL()
	fresh := func(t *testing.T, driver string) *rig {
		return newRig(t, url, history.Channel, driver, newDatabase(t, driver))
	}
	for _, driver := range drivers {
		if *writeSample != "" {
			dumpSample(t, driver, newDatabase(t, driver))
		}
		dumps, err := filepath.Glob("testdata/format*." + driver + ".sql")
		if err != nil || len(dumps) == 0 {
			t.Fatalf("no dumps for %s: %v", driver, err)
		}
		for _, path := range dumps {
			t.Run(filepath.Base(path), func(t *testing.T) {
				dump, err := os.ReadFile(path)
				servertest.Must(t, err)
				r := fresh(t, driver)
				r.exec(string(dump))
				sampleGoesOn(r)
			})
		}
		t.Run("a pruned inbox in "+driver, func(t *testing.T) { prunedInboxGoesOn(fresh(t, driver), driver) })
	}
}

func sampleGoesOn(r *rig) {
	store := r.start(1, 0)
	// The first five are repeats.
	r.store(append(sampleLetters(), letter("floor1", 3, part(sampleGrams, 3, 4)))...)
	for table, want := range map[string]map[string]string{
		"events":     {"type": "ORDER_STARTED", "order_id": "A-17", "time": "2025-01-02T04:00:01.000Z"},
		"weighings":  {"net": "12.340", "tare": "1.200", "order_id": "A-17"},
		"aggregates": {"parts": "3", "count": "4", "sum": "12.000", "mean": "3", "first": "1.000", "last": "6.000"},
		"daily":      {"parts": "3", "count": "4", "sum": "12.000", "stddev": "1.8708286933869707", "window_end": "2025-01-03T00:00:00.000Z"},
		"live":       {"value": "1.10", "unit": "kg"},
	} {
		rows := r.rows(store, history.Query{Table: table})
		for column, cell := range want {
			if len(rows) != 1 || rows[0][column] != cell {
				r.t.Errorf("%s: want one row whose %s is %s, got %v", table, column, cell, rows)
			}
		}
	}
	if verdict, err := store.Verify(r.t.Context(), 0); err != nil || verdict.Messages != 6 || len(verdict.Gaps) > 0 {
		r.t.Errorf("got %+v, %v", verdict, err)
	}
	r.store(letter("floor1", 3, message.WeightMeasured{Net: *decimal("5.000"), Unit: "kg"}))
	page, err := store.Arrivals(r.t.Context(), history.WeighingFilter{}, "", 10)
	if err != nil || len(page.Weighings) != 2 || page.Weighings[0].Net.String() != "12.340" || page.Pruned != 0 {
		r.t.Errorf("the cursor gives %+v, %v", page, err)
	}
}

// prunedInboxGoesOn starts from format 1 with its receipts deleted, a reader's right, and JSON that PostgreSQL cannot query.
func prunedInboxGoesOn(r *rig, driver string) {
	dump, err := os.ReadFile("testdata/format1." + driver + ".sql")
	servertest.Must(r.t, err)
	r.exec(string(dump))
	r.exec(`DELETE FROM weighbridge_inbox; UPDATE events SET data = '{"order":"A\u0000"}'`)
	if driver == "pgx" {
		r.exec("CREATE ROLE grafana; GRANT SELECT ON aggregates TO grafana")
	}
	r.start(1, 0)
	r.store(sampleLetters()[:4]...)
	for query, want := range map[string]string{
		"SELECT COUNT(*) FROM weighings": "1", "SELECT SUM(count) FROM aggregates_hourly": "3", "SELECT MAX(data ->> 'order') FROM events": "A\ufffd",
	} {
		if got := r.value(query); got != want {
			r.t.Errorf("%s: %s gave %s, want %s", driver, query, got, want)
		}
	}
	if driver == "pgx" && r.value("SELECT has_table_privilege('grafana', 'aggregates', 'SELECT')") != "true" {
		r.t.Error("the reader lost its right")
	}
}

// dumpSample needs sqlite3 and pg_dump, and overwrites nothing.
func dumpSample(t *testing.T, driver, address string) {
	r := newRig(t, servertest.Rabbit(t).URL(), history.Channel, driver, address)
	r.start(1, 0)
	r.store(sampleLetters()...)
	program := exec.CommandContext(t.Context(), "sqlite3", address, ".dump")
	if driver == "pgx" {
		program = exec.CommandContext(t.Context(), "pg_dump", "--inserts", "--no-owner", address)
	}
	dump, err := servers.Output(program)
	servertest.Must(t, err)
	dump = regexp.MustCompile(`(?m)^(--.*|SET .*|SELECT pg_catalog.set_config.*|\\.*|)\n`).ReplaceAllString(dump+"\n", "")
	file, err := os.OpenFile("testdata/"+*writeSample+"."+driver+".sql", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	servertest.Must(t, err)
	_, err = file.WriteString(dump)
	servertest.Must(t, errors.Join(err, file.Close()))
}
