package main

import (
	"database/sql"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/consumertest"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/relay"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

var (
	storedMinutes = flag.Int("minutes", 10_000_000, "how many minutes BenchmarkHistoryReports stores, with a tenth as many weighings")
	storedDevices = flag.Int("devices", 20, "over how many devices it spreads them")
)

const minutesADay = 24 * 60

var firstDay = message.TimeOf(time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC))

// BenchmarkHistoryReports times whole commands on a month of a large history. The real program stores
// the first day, whose size gives the bytes of a minute. SQL then copies that day to all the others.
func BenchmarkHistoryReports(b *testing.B) {
	newDatabase := benchDatabases(b)
	days := (*storedMinutes-1)/(*storedDevices*minutesADay) + 1
	from := firstDay.Std().AddDate(0, 0, max(days-31, 0)/2)
	month := []string{"--zone", "Europe/Berlin", "--from", from.Format(time.DateOnly), "--to", from.AddDate(0, 0, 31).Format(time.DateOnly)}
	for _, driver := range drivers {
		b.Run(driver, func(b *testing.B) {
			database := newDatabase(b, driver)
			db, err := sql.Open(driver, database)
			servertest.Must(b, err)
			defer db.Close()
			b.Run("fill", func(b *testing.B) {
				storeDay(b, database, minuteOfDay)
				b.ReportMetric(databaseBytes(b, db, driver)/float64(*storedDevices*minutesADay), "bytes/minute")
				storeDay(b, database, weighingOfDay)
				copyDay(b, db, driver, days)
				b.ReportMetric(float64(days), "days")
			})
			for _, report := range []string{
				"--by order", "--by device,day", "--by shift", "--by label:article", "tickets plate",
				"curve weight --device scale-1", "curve weight --device scale-1 --step shift",
			} {
				b.Run(report, func(b *testing.B) {
					args := slices.Concat([]string{"history", "report", "--database", database}, strings.Fields(report), month)
					for b.Loop() {
						servertest.Must(b, execute(b.Context(), io.Discard, io.Discard, args...))
					}
				})
			}
		})
	}
}

func minuteOfDay(device, minute int) (seq int, data message.Data) {
	return minute + 1, minuteAt(firstDay.Add(time.Duration(minute)*time.Minute), int64(12340+device+minute))
}

func weighingOfDay(device, minute int) (seq int, data message.Data) {
	if minute%10 != 0 {
		return 0, nil
	}
	one := weighingOf(int64(12340 + device + minute))
	one.Order = fmt.Sprint("A-", device, "-", minute/480)
	one.Labels = map[string]string{"article": fmt.Sprint(minute % 70), "plate": fmt.Sprint("M-", device, "-", minute/20)}
	return minute/10 + 1, one
}

func storeDay(b *testing.B, database string, dataOf func(device, minute int) (int, message.Data)) {
	url := servertest.Rabbit(b).URL()
	broker := consumertest.Connect(b, url, topology.Config{Groups: []topology.Group{historyGroup}})
	var letters []relay.Letter
	for minute := range minutesADay {
		for device := range *storedDevices {
			if seq, data := dataOf(device, minute); data != nil {
				event := gatewayEvent(device, seq, 60*len(letters), data)
				event.Time = firstDay.Add(time.Duration(minute) * time.Minute)
				letters = append(letters, consumertest.Letter(event))
			}
		}
	}
	broker.Publish(letters...)
	servertest.Must(b, storeAll(b, url, database, len(letters)).Stop(syscall.SIGTERM))
}

// databaseBytes is that of all tables and indexes.
func databaseBytes(b *testing.B, db *sql.DB, driver string) (size float64) {
	query := "SELECT SUM(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
	if driver == "sqlite" {
		query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
	}
	servertest.Must(b, db.QueryRow(query).Scan(&size))
	return size
}

func copyDay(b *testing.B, db *sql.DB, driver string, days int) {
	later, decimals := "%[1]s + n * INTERVAL '24 hours'", "net, gross, tare"
	if driver == "sqlite" {
		later, decimals = "date(%[1]s, n || ' days') || substr(%[1]s, 11)", "net_exact, gross_exact, tare_exact"
	}
	numbers := fmt.Sprintf("WITH RECURSIVE later (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM later WHERE n < %d) ", days-1)
	const shift = " + n * 86400000000"
	var statements []string
	for _, table := range []string{"history_minutes", "history_hours", "history_days"} {
		statements = append(statements, "CREATE TABLE one_day AS SELECT * FROM "+table,
			numbers+"INSERT INTO "+table+" SELECT channel_id, "+fmt.Sprintf(later, "window_start")+", end_micros"+shift+
				", parts, count, missing, first_micros"+shift+", last_micros"+shift+
				", mean, stddev, sum, min, max, first, last, consumption, inflow, outflow, sum_squares FROM later CROSS JOIN one_day",
			"DROP TABLE one_day")
	}
	rest := "site, gateway, device, " + decimals + ", unit, order_unconfirmed, data"
	statements = append(statements,
		numbers+"INSERT INTO weighings (id, time, order_id, "+rest+") SELECT id || n, "+fmt.Sprintf(later, "time")+", order_id || '-' || n, "+rest+
			" FROM later CROSS JOIN weighings ORDER BY 2",
		fmt.Sprintf("UPDATE history_channels SET start_micros = start_micros + %d", int64(days-1)*86400e6))
	if driver != "sqlite" {
		statements = append(statements, "ANALYZE") // As autovacuum would have by now.
	}
	for _, statement := range statements {
		_, err := db.Exec(statement)
		servertest.Must(b, err)
	}
}
