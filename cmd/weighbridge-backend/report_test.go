package main

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/consumer"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/consumertest"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func TestReportsOnADatabaseOfTheFirstFormat(t *testing.T) {
	s, database := newSite(t, ""), filepath.Join(t.TempDir(), "history.db")
	dump, err := os.ReadFile("../../bridge/backend/history/testdata/format1.sqlite.sql")
	servertest.Must(t, err)
	db, err := sql.Open("sqlite", database)
	servertest.Must(t, err)
	_, err = db.ExecContext(t.Context(), string(dump))
	servertest.Must(t, err)
	servertest.Must(t, db.Close())
	history := func(args ...string) []string {
		return s.with(append([]string{"history", "--database", database}, args...)...)
	}
	wantText(t, fails(t, history("report")...), "history migrate")
	var progress output
	servertest.Must(t, execute(t.Context(), &progress, &progress, history("migrate")...))
	wantText(t, progress.String(), "table=aggregates done=100%", "is up to date")

	truck := func(seq int, net string) message.Event[message.Data] {
		return consumertest.Event("bridge", seq, message.WeightMeasured{Net: message.MustDecimal(net), Unit: "t", Labels: map[string]string{"driver": "Müller"}})
	}
	s.Publish(consumertest.Letter(truck(1, "38.00")), consumertest.Letter(truck(2, "14.02")), consumertest.Letter(truck(3, "9")))
	run(t, s.with("replay", "--from", "first", "--database", database)...)
	for want, args := range map[string][]string{
		"plant1  gw1      floor1  kg    1      12.340  12.34": {"report"},
		"\ufeffday;shift;driver;unit;count;total;mean;stddev;min;max\n2025-01-02;A;;kg;1;12,340;12,34;;12,340;12,340\n2025-01-02;A;Müller;t;3;61,02;": {
			"report", "--by", "day,shift,label:driver", "--zone", "Europe/Berlin", "--shifts", "A=5:00,B=17:00", "--locale", "de",
		},
		`[{"order":"A-17","unit":"kg","count":1,"total":12.340,`:                                                           {"report", "--by", "order", "--order", "A-17", "--json"},
		"2025-01-02T05:00+01:00,plant1,gw1,floor1,kg,3,2,":                                                                 {"report", "curve", "weight", "--zone", "Europe/Berlin", "--from", "2025-01-02 05:00", "--format", "csv"},
		"doubtful,2025-01-02T04:00:01Z,bridge,38.00,2025-01-02T04:00:02Z,bridge,14.02,23.98,t,in\nplant1,Müller,unpaired,": {"report", "tickets", "driver", "--format", "csv"},
		";12,340;;1,200;kg;": {"export", "--locale", "de_DE.UTF-8"},
		"\ufeffid,site,":     {"export", "--locale", "en"},
	} {
		wantText(t, run(t, history(args...)...), want)
	}
	for want, args := range map[string][]string{
		"not a time zone":         {"report", "--zone", "Berlin"},
		"not one of order":        {"report", "--by", "colour"},
		"must be later than":      {"report", "--from", "2025-02-01", "--to", "2025-01-01"},
		"--from:":                 {"export", "--from", "1.2.2025"},
		"start of a shift":        {"report", "--shifts", "25:00"},
		"there are: weight":       {"report", "curve", "Weight"},
		"applies only to CSV":     {"report", "--locale", "de", "--json"},
		"is not a language":       {"export", "--locale", "german!"},
		"have no type":            {"export", "aggregates", "--type", "weight_measured"},
		"is no event":             {"export", "--type", "AGGREGATE"},
		"from 1s to 366d":         {"report", "tickets", "driver", "--within", "0s"},
		"need --consumer":         {"verify", "--group", "erp"},
		"the consumer's database": {"verify", "--consumer", database + ".none"},
	} {
		wantText(t, fails(t, history(args...)...), want)
	}
	wantText(t, fails(t, s.with("replay", "--from", "20250102", "--database", database)...), "ends at offset 3", "write a date as")
	servertest.Must(t, execute(t.Context(), &progress, &progress, history("report", "tickets", "Driver")...))
	wantText(t, progress.String(), `has the label "Driver"; letter case counts`)
	wantText(t, run(t, "history", "prune", "--database", database, "-c", writeFile(t, "history: {keep: {minutes: 30d}}")), "minutes: 1 rows")
	wantText(t, run(t, history("report", "curve", "weight")...), "HOUR", "2025-01-02T04:00Z")
}

func TestVerifyHoldsAConsumerAgainstTheHistory(t *testing.T) {
	s := newSite(t, "groups: [{name: erp, bind: {events: '*.*.floor1.WEIGHT_MEASURED'}}]\nchannels: {in: {group: erp}}")
	database, own := filepath.Join(t.TempDir(), "history.db"), filepath.Join(t.TempDir(), "erp.db")
	s.Publish(consumertest.Weighings("floor1", 1, 3)...)
	s.Publish(consumertest.Letter(consumertest.Event("floor1", 4, message.ScaleZeroed{})), consumertest.Weighings("other", 1, 1)[0])
	lost := s.Take("weighbridge.group.erp")
	db, err := sql.Open("sqlite", own+"?_pragma=busy_timeout(60000)&_pragma=synchronous(OFF)")
	servertest.Must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	kit, err := consumer.New(s.config, consumertest.Log(t))
	servertest.Must(t, err)
	servertest.Must(t, consumer.HandleSQL(kit, "in", sqldb.DB{DB: db, Dialect: sqldb.SQLite},
		func(ctx context.Context, tx *sql.Tx, _ []consumer.Message[message.WeightMeasured]) error {
			var level int
			err := tx.QueryRowContext(ctx, "PRAGMA synchronous").Scan(&level)
			if level != 2 {
				t.Errorf("the commit would not be synced: synchronous is %d, not FULL", level)
			}
			return err
		}))
	consumertest.Start(t, kit.Run)
	handled := func(count uint64) {
		servertest.Eventually(t, "the consumer", func() bool { return kit.Status().Channels["in"].Handled == count })
	}
	handled(2)
	run(t, s.with("replay", "--from", "first", "--database", database)...)
	verify := s.with("history", "verify", "--database", database, "--consumer", own)
	wantText(t, fails(t, verify...), "ABSENT   plant1/gw1/floor1", lost.MessageId, "erp has 2 of the 3", "replay --group erp")
	run(t, s.with("replay", "--from", "first", "--group", "erp", "--bookmark-file", own+".json")...)
	handled(5)
	wantText(t, run(t, verify...), "erp has 3 of the 3")
}

func TestAnImageThatWasPutBackIsNamedAndBooksNoRiseTwice(t *testing.T) {
	t.Parallel()
	url, database := servertest.Rabbit(t).URL(), filepath.Join(t.TempDir(), "history.db")
	background(t, "msg=consuming", "history", "--url", url, "--database", database)
	folder, image := filepath.Join(t.TempDir(), "data"), filepath.Join(t.TempDir(), "image")
	const readingsATurn = 20
	start := time.Now().Add(-time.Hour).Truncate(time.Minute)
	for turn, dataDir := range []string{folder, folder, image} {
		agent := startGatewayIn(t, dataDir, "gw1", servers.FreeAddr(), []string{url}, "reduce: {window: 1s, counters: [energy]}")
		var readings []string
		for n := turn * readingsATurn; n < (turn+1)*readingsATurn; n++ {
			readings = append(readings, fmt.Sprintf(`{"time":%d,"energy":%d}`, start.Unix()+int64(n), 5000+n))
		}
		agent.publish(t, "devices/meter/raw", "["+strings.Join(readings, ",")+"]")
		agent.publish(t, "devices/meter/event", `{"type":"TURN"}`)
		// The meter rises by one from each reading to the next.
		last := (turn+1)*readingsATurn - 1
		servertest.EventuallyNil(t, func() error {
			text, _ := try(t, "history", "report", "curve", "energy", "--step", "all", "--format", "csv", "--database", database)
			if !strings.Contains(text, fmt.Sprintf(",%d,%d,,", 5000+last, last)) {
				return fmt.Errorf("want a consumption of %d in\n%s", last, text)
			}
			return nil
		})
		servertest.Must(t, agent.Stop(syscall.SIGTERM))
		if turn == 0 {
			servertest.Must(t, os.CopyFS(image, os.DirFS(folder)))
		}
	}
	wantText(t, fails(t, "history", "verify", "--database", database), "REUSED   plant1/gw1/meter events", "older image", "were used twice")
	wantText(t, run(t, "history", "export", "--type", "DOUBLE_BOOKING_REMOVED", "--json", "--database", database), `{"channel":"energy","consumption":20}`)
}
