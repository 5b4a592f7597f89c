package main

import (
	"database/sql"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/consumertest"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

var historyGroup = topology.Group{Name: "history"}

func wantSameRows(t *testing.T, database, other string) {
	t.Helper()
	for _, table := range []string{"weighings", "events", "aggregates"} {
		want := run(t, "history", "export", table, "--database", database)
		if got := run(t, "history", "export", table, "--database", other); got != want || strings.Count(want, "\n") < 2 {
			t.Errorf("%s:\n%.2000s\nwant:\n%.2000s", table, got, want)
		}
	}
}

func awaitDrained(t *testing.T, broker *consumertest.Broker, history *servers.Process) {
	t.Helper()
	servertest.Eventually(t, "an empty queue", func() bool { return broker.Queue(historyGroup.Exchange()).Messages == 0 })
	servertest.Must(t, history.Stop(syscall.SIGTERM))
}

func TestTotalsSurviveAKilledConsumerAndAStoppedDatabase(t *testing.T) {
	t.Parallel()
	vhost, postgres, metrics := servertest.Rabbit(t), servertest.Postgres(t), servers.FreeAddr()
	// With no retries, any failure that was taken for a message's own would dead-letter it.
	file := writeFile(t, "groups: [{name: history, retry_delays: []}]")
	broker, proxy := consumertest.Connect(t, vhost.URL(), topology.Config{}), servertest.Proxy(t, vhost.Addr)
	arguments := []string{"history", "-c", file, "--url", vhost.Via(proxy.Addr()).URL(), "--database", postgres.URL(), "--listen", metrics}
	history := startBackend(t, arguments...)
	db, err := sql.Open("pgx", postgres.URL())
	servertest.Must(t, err)
	defer db.Close()
	count := func(query string) (number int) {
		servertest.Must(t, db.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM "+query).Scan(&number))
		return number
	}

	// Hold its commit back until its acknowledgement can no longer get through.
	lock, err := db.BeginTx(t.Context(), nil)
	servertest.Must(t, err)
	_, err = lock.ExecContext(t.Context(), "LOCK TABLE weighbridge_receipts IN SHARE MODE")
	servertest.Must(t, err)
	agent := startGateway(t, "gw1", servers.FreeAddr(), []string{vhost.URL()}, shortWindows)
	_, finishPast := agent.play(t, mqttsim.Config{Prefix: "past-", Scales: 3, Rate: 50, Fast: true, Duration: time.Minute, Window: time.Second})
	_, finishPresent := agent.play(t, mqttsim.Config{Scales: 2, Sensors: 2, Rate: 20, Window: time.Second})
	servertest.Eventually(t, "the blocked insert", func() bool { return count("pg_locks WHERE NOT granted") > 0 })
	proxy.Stall()
	servertest.Must(t, lock.Commit())
	servertest.Eventually(t, "its commit", func() bool { return count("weighbridge_receipts") > 0 })
	history.Kill()
	proxy.Cut()
	servertest.Must(t, proxy.Restore())
	history = startBackend(t, arguments...)
	servertest.Eventually(t, "the repeats", func() bool { return outcome(metrics, "repeat") > 0 })

	for _, outage := range []func(){func() { servertest.Must(t, postgres.Stop()) }, postgres.Kill} {
		outage()
		servertest.Eventually(t, "the pause", func() bool { return metric(metrics, `paused{channel="history"}`) == 1 })
		servertest.Must(t, postgres.Start(t.Context()))
		servertest.Eventually(t, "its end", func() bool { return metric(metrics, `paused{channel="history"}`) == 0 })
	}
	broker.Publish(consumertest.Raw(`{"weight":"Kartoffel"}`))
	awaitTruth(t, postgres.URL(), finishPast(), finishPresent())
	servertest.Must(t, agent.Stop(syscall.SIGTERM))
	awaitDrained(t, broker, history)
	wantText(t, run(t, "dead", "list", "--url", vhost.URL()), "history: 0 waiting", "invalid: 1 waiting")
	wantText(t, run(t, "history", "verify", "--database", postgres.URL()), " 0 missing, 0 dropped with a reason, 0 series cut off")

	rebuilt := filepath.Join(t.TempDir(), "rebuilt.db")
	wantText(t, run(t, "replay", "--from", "first", "--url", vhost.URL(), "--database", rebuilt), "1 unreadable")
	// The gateway's last message may have reached the archive only after the history stopped.
	run(t, "replay", "--from", "0", "--url", vhost.URL(), "--database", postgres.URL())
	wantSameRows(t, postgres.URL(), rebuilt)
}

func TestSystem_APowerCutLosesNothingThatTheHistoryAcknowledged(t *testing.T) {
	t.Parallel()
	url, disk := servertest.Rabbit(t).URL(), servertest.Disk(t, 64<<20)
	broker := consumertest.Connect(t, url, topology.Config{Groups: []topology.Group{historyGroup}})
	database, metrics := filepath.Join(disk.Dir(), "history.db"), servers.FreeAddr()
	history := startBackend(t, "history", "--url", url, "--database", database, "--listen", metrics)
	broker.Publish(consumertest.Weighings("floor1", 1, 100)...)
	servertest.Eventually(t, "the first messages", func() bool { return outcome(metrics, "handled") == 100 })

	servertest.Must(t, disk.Fill(0))
	broker.Publish(consumertest.Weighings("floor1", 101, 1000)...)
	servertest.Eventually(t, "a full disk to pause it", func() bool { return metric(metrics, `paused{channel="history"}`) == 1 })
	servertest.Must(t, disk.Free())
	servertest.Eventually(t, "the rest", func() bool { return outcome(metrics, "handled") == 1000 })
	history.Kill()
	servertest.Must(t, disk.PowerCut())
	wantText(t, run(t, "history", "verify", "--database", database), "1000 messages in 1 series: 0 missing")
}

func TestAReplacedGatewayOverwritesNothing(t *testing.T) {
	t.Parallel()
	url, database := servertest.Rabbit(t).URL(), filepath.Join(t.TempDir(), "history.db")
	background(t, "msg=consuming", "history", "--url", url, "--database", database)
	minute := time.Now().Add(-time.Hour).Truncate(time.Minute)
	total := 0
	// Each gateway hears a part of the minute, and dies with the next one open.
	for turn, start := range []time.Time{minute.Add(40 * time.Second), minute.Add(30 * time.Second)} {
		agent := startGateway(t, "gw1", servers.FreeAddr(), []string{url}, "")
		_, finish := agent.play(t, mqttsim.Config{Scales: 1, Seed: uint64(turn), Rate: 10, Fast: true, Start: start, Duration: 40 * time.Second})
		for _, device := range finish() {
			total += int(device.Windows[0].Acked["weight"].Count)
		}
		servertest.Eventually(t, "the minute's part", func() bool {
			rows, _ := export(t, database, "aggregates")
			return len(rows) > 0 && rows[0].Parts == turn+1
		})
		agent.Kill()
	}
	if rows, err := export(t, database, "aggregates"); err != nil || int(rows[0].Count) != total || total != 500 {
		t.Errorf("the gateways were sent %d samples in that minute, and the history has %+v, %v", total, rows, err)
	}
	wantText(t, run(t, "history", "verify", "--database", database),
		"unknown  plant1/gw1/scale-1 aggregates", "its open minute included, cannot be known", " 0 missing")
}

func TestVerifyFailsOnAGap(t *testing.T) {
	s, database := newSite(t, ""), filepath.Join(t.TempDir(), "history.db")
	s.Publish(append(consumertest.Weighings("floor1", 1, 2), consumertest.Weighings("floor1", 5, 5)...)...)
	wantText(t, run(t, s.with("replay", "--from", "first", "--database", database)...), "3 stored")
	wantText(t, fails(t, "history", "verify", "--database", database), "MISSING  plant1/gw1/floor1 events", "numbers 3 to 4", "2 messages are missing")
	wantText(t, run(t, "history", "summary", "--database", database), "plant1/gw1/floor1  3 ")
}
