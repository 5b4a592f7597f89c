package main

import (
	"database/sql"
	"flag"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/backend/fleet"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/consumertest"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/relay"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/browsertest"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

var fleetSize = flag.Int("gateways", 1000, "how many gateways BenchmarkFleet has")

// BenchmarkFleet times each request to the real program, and each view from the start of loading the
// page until Chromium has drawn it. It then gives the program's peak memory. The real
// history stores one day of one scale. SQL then copies that day: gw0 gets a twentieth of the minutes,
// which is a year by default, as one order. The other gateways share the rest, with an order a day.
// One gateway in twenty weighs trucks.
func BenchmarkFleet(b *testing.B) {
	newDatabase := benchDatabases(b)
	longest := max(*storedMinutes/19/minutesADay, 1)
	others := max((*storedMinutes-longest*minutesADay-1)/((*fleetSize-1)*minutesADay)+1, 1)
	for _, driver := range drivers {
		b.Run(driver, func(b *testing.B) {
			database := newDatabase(b, driver)
			for _, dataOf := range []func(int, int) (int, message.Data){minuteOfDay, weighingOfDay} {
				storeDay(b, database, func(device, minute int) (int, message.Data) {
					if device > 0 {
						return 0, nil
					}
					return dataOf(device, minute)
				})
			}
			spreadDay(b, driver, database, longest, others)
			served := serveFleet(b, database)
			const curve = "curve?site=plant1&gateway=gw0&device=scale-0&channel=weight&zone=Europe/Berlin&from=2025-01-01&to="
			for _, view := range [][2]string{
				{"gateways", "gateways"}, {"overview", "overview"}, {"cursor", "weighings?limit=1000"},
				{"weighings", "weighings/search"}, {"weighings-of-a-gateway", "weighings/search?gateway=gw7"},
				{"weighings-of-a-truck", "weighings/search?label=plate:M-20-3"}, {"weighings-under", "weighings/search?check=under"},
				{"export-of-an-order", "weighings.csv?order=A-7-0"}, {"orders", "orders"}, {"order", "order?order=A-7-0"},
				{"order-of-a-year", "order?order=A-0"}, {"tickets", "tickets?label=plate&from=2025-01-02&to=2025-01-04"},
				{"channels", "channels?find=gw7"}, {"chart-of-a-day", curve + "2025-01-02"}, {"chart-of-a-month", curve + "2025-02-01"},
				{"chart-of-a-year", curve + "2026-01-01"},
			} {
				b.Run(view[0], func(b *testing.B) {
					for b.Loop() {
						load(b, served.url+"/api/"+view[1])
					}
				})
			}
			b.Run("drawn", func(b *testing.B) { drawViews(b, served.url+"/") })
			b.Run("memory", func(b *testing.B) {
				load(b, served.url+"/api/weighings.csv?gateway=gw0")
				peak, err := served.PeakMegabytes()
				servertest.Must(b, err)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(peak, "peak-MB")
				b.ReportMetric(float64((longest+(*fleetSize-1)*others)*minutesADay), "minutes")
			})
		})
	}
}

// drawViews loads the whole page for each view, with nothing cached.
func drawViews(b *testing.B, url string) {
	const chart = "view=charts&site=plant1&gateway=gw0&device=scale-0&channel=weight&from=2025-01-01&to="
	rows := func(table string) string { return fmt.Sprintf("$('#%s tbody tr')", table) }
	page := browsertest.Open(b, url)
	page.AwaitText("#gateways-listed", "gateways")
	for _, view := range []struct{ name, place, drawn string }{
		{"gateways", "view=gateways", "$('#gateways details') && $('#alarms li')"},
		{"weighings", "view=weighings", rows("weighings")},
		{"weighings-of-a-gateway", "view=weighings&gateway=gw7", rows("weighings")},
		{"weighings-of-a-truck", "view=weighings&label=plate:M-20-3", rows("weighings")},
		{"orders", "view=orders", rows("runs")},
		{"order", "view=orders&order=A-7-0", "$('#order canvas')"},
		{"order-of-a-year", "view=orders&order=A-0", "$('#order canvas')"},
		{"tickets", "view=tickets&from=2025-01-02T00:00&to=2025-01-04T00:00", rows("tickets")},
		{"channels", "view=charts", rows("channels")},
		{"chart-of-a-day", chart + "2025-01-02", "$('#curves canvas')"},
		{"chart-of-a-month", chart + "2025-02-01", "$('#curves canvas')"},
		{"chart-of-a-year", chart + "2026-01-01", "$('#curves canvas')"},
	} {
		b.Run(view.name, func(b *testing.B) {
			var total time.Duration
			for b.Loop() {
				total += page.TimeToDraw(url+"#"+view.place, view.drawn)
			}
			b.ReportMetric(float64(total)/float64(b.N), "ns/op")
		})
	}
}

func load(b *testing.B, url string) {
	response, err := http.Get(url)
	servertest.Must(b, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		b.Fatalf("%s: %s, %v: %.200s", url, response.Status, err, body)
	}
}

// serveFleet returns once every gateway has reported, a tenth of them with an alarm and 99 devices missing,
// and the history is verified.
func serveFleet(b *testing.B, database string) *api {
	url := servertest.Rabbit(b).URL()
	broker := consumertest.Connect(b, url, topology.Config{})
	served := startServe(b, "--url", url, "--database", database)
	served.await("/api/gateways", `"listening":true`)
	var reports []relay.Letter
	for number := range *fleetSize {
		health := message.GatewayHealth{Version: "1.4.0", IntervalSeconds: 3600, Devices: 100, Connected: 100, BufferLimit: 1 << 30}
		if number%10 == 0 {
			health.Standing = []message.DeviceTrouble{{Device: "oven", State: "alarm hot", Reason: "temperature went above 80 °C, and reached 91"}}
			health.Trouble = slices.Concat(health.Standing, missing(99))
			health.Alarms, health.Troubled = len(health.Standing), len(health.Trouble)
			health.Connected = 1
		}
		event := consumertest.Event(message.GatewaySubject, 1, health)
		event.Source = fmt.Sprint("/plant1/gw", number)
		reports = append(reports, consumertest.Letter(event))
	}
	broker.Publish(reports...)
	servertest.Eventually(b, "the reports and the verification", func() bool {
		overview := answer[fleet.Overview](served, "/api/overview")
		return overview.Gateways == *fleetSize && overview.Unknown == 0 && overview.Verification != nil
	})
	return served
}

// spreadDay replaces the stored day by its copies: one for each gateway g and day n.
func spreadDay(b *testing.B, driver, database string, longest, others int) {
	db, err := sql.Open(driver, database)
	servertest.Must(b, err)
	defer db.Close()
	later, decimals, asJSON := "%[1]s + n * INTERVAL '24 hours'", "net, gross, tare", "CAST(%s AS JSON)"
	if driver == "sqlite" {
		later, decimals, asJSON = "date(%[1]s, n || ' days') || substr(%[1]s, 11)", "net_exact, gross_exact, tare_exact", "%s"
	}
	const (
		shift = " + n * 86400000000"
		order = "CASE g WHEN 0 THEN 'A-0' ELSE 'A-' || g || '-' || n END"
		data  = `CASE g % 20 WHEN 0 THEN REPLACE(CAST(data AS TEXT), 'M-0', 'M-' || g) ELSE REPLACE(CAST(data AS TEXT), 'plate', 'crate') END`
	)
	statements := []string{fmt.Sprintf(`CREATE TABLE copies AS
		WITH RECURSIVE numbers (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM numbers WHERE i < %d)
		SELECT a.i AS g, b.i AS n FROM numbers AS a CROSS JOIN numbers AS b
		WHERE a.i < %d AND b.i < CASE a.i WHEN 0 THEN %d ELSE %d END`, max(*fleetSize, longest, others), *fleetSize, longest, others)}
	replace := func(table, columns, values, rest string) {
		statements = append(statements, "CREATE TABLE one_day AS SELECT * FROM "+table, "DELETE FROM "+table,
			"INSERT INTO "+table+" "+columns+" SELECT "+values+" FROM copies CROSS JOIN one_day "+rest, "DROP TABLE one_day")
	}
	replace("history_channels", "", "g + 1, site, 'gw' || g, device, kind, channel, unit, start_micros, value, value_micros", "WHERE n = 0")
	for _, table := range []string{"history_minutes", "history_hours", "history_days"} {
		replace(table, "", "g + 1, "+fmt.Sprintf(later, "window_start")+", end_micros"+shift+", parts, count, missing, first_micros"+shift+
			", last_micros"+shift+", mean, stddev, sum, min, max, first, last, consumption, inflow, outflow, sum_squares", "")
	}
	replace("weighbridge_receipts", "", "'/plant1/gw' || g, subject, exchange, series_id || n, block, consumer, receipts", "")
	same := "site, device, " + decimals + ", unit, order_unconfirmed"
	replace("weighings", "(arrival, id, time, gateway, order_id, data, "+same+")", strings.Join([]string{
		"ROW_NUMBER() OVER (ORDER BY n, time, g)", "id || n", fmt.Sprintf(later, "time"), "'gw' || g", order, fmt.Sprintf(asJSON, data), same,
	}, ", "), "")
	statements = append(statements, "UPDATE history_arrivals SET newest = (SELECT MAX(arrival) FROM weighings)",
		`INSERT INTO events (id, site, gateway, device, time, type, order_id, data)
		SELECT MIN(id), site, gateway, device, MIN(time), 'ORDER_STARTED', order_id, '{"target":13,"unit":"kg"}'
		FROM weighings GROUP BY order_id, site, gateway, device`)
	if driver != "sqlite" {
		statements = append(statements, "ANALYZE") // As autovacuum would have by now.
	}
	for _, statement := range statements {
		_, err := db.Exec(statement)
		servertest.Must(b, err)
	}
}
