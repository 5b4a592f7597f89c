package main

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/consumertest"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/relay"
	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
	"github.com/weighbridge-io/weighbridge/firmware-sim/truth"
)

func TestAClusterUnderFaultsLosesNothingAndKeepsOrder(t *testing.T) {
	t.Parallel()
	cluster, postgres := servertest.Cluster(t), servertest.Postgres(t)
	urls := cluster.URLs()
	planned := fmt.Sprintf("amqp: {urls: ['%s']}\ngroups: [{name: history, partitions: 3}]\n", strings.Join(urls, "', '"))
	// Every queue's leader starts on the first node, through which it is declared.
	run(t, "topology", "apply", writeFile(t, "%sgateways: [plant1/gw1, plant1/gw2]", planned))
	var instances []*servers.Process
	for instance := 1; instance <= 3; instance++ {
		file := writeFile(t, "%schannels: {history: {group: history, instance: %d, instances: 3}}", planned, instance)
		instances = append(instances, startBackend(t, "history", "-c", file, "--database", postgres.URL()))
	}
	db, err := sql.Open("pgx", postgres.URL())
	servertest.Must(t, err)
	defer db.Close()
	count := func(query string) (number int) {
		servertest.Must(t, db.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM "+query).Scan(&number))
		return number
	}
	_, err = db.ExecContext(t.Context(), "ALTER TABLE history_minutes ADD arrival BIGSERIAL")
	servertest.Must(t, err)

	var finishes []func() truth.Plant
	agents := map[string]gateway{}
	for _, name := range []string{"gw1", "gw2"} {
		agent := startGateway(t, name, servers.FreeAddr(), urls, shortWindows)
		agents[name] = agent
		_, finish := agent.play(t, mqttsim.Config{Prefix: name + "-", Scales: 5, Sensors: 2, Rate: 20, Window: time.Second})
		finishes = append(finishes, finish)
	}
	var rounds int
	stopSteady := consumertest.Start(t, func(ctx context.Context) error { return publishInOrder(ctx, t, urls, &rounds) })
	flowing := func(after string) {
		weighings, aggregates := count("weighings"), count("aggregates")
		servertest.Eventually(t, "messages after "+after, func() bool {
			return count("weighings") > weighings+10*steadyDevices && count("aggregates") > aggregates
		})
	}

	// RabbitMQ can lose a queue's member that is killed within two seconds of its making.
	servertest.Eventually(t, "two seconds of rounds", func() bool { return count("weighings") > int(2*time.Second/roundPause)*steadyDevices })
	flowing("the start")
	cluster.Nodes[0].Kill()
	flowing("the leader's death")
	// This leaves no majority. One of the two that return has missed messages.
	cluster.Nodes[1].Kill()
	servertest.Must(t, cluster.Start(t.Context()))
	flowing("two nodes' return")
	servertest.Must(t, instances[0].Stop(syscall.SIGTERM))
	flowing("an instance's stop")
	stopSteady()

	awaitTruth(t, postgres.URL(), finishes[0](), finishes[1]())
	const steady = "weighings WHERE device LIKE 'steady%'"
	servertest.Eventually(t, "the steady devices' weighings", func() bool { return count(steady+fmt.Sprintf(" AND net * 1000 <= %d", rounds)) >= rounds*steadyDevices })
	if twice := count("(SELECT id FROM weighings GROUP BY id HAVING COUNT(*) > 1) AS repeats"); twice > 0 {
		t.Errorf("%d weighings were stored twice", twice)
	}
	if overtaken := count(`(SELECT time < LAG(time) OVER (PARTITION BY device ORDER BY arrival) AS late FROM ` + steady + `) AS steps WHERE late`); overtaken > 0 {
		t.Errorf("%d weighings were stored after a later one of their device", overtaken)
	}
	for name, agent := range agents {
		overtaken := count(`(SELECT window_start < LAG(window_start) OVER (PARTITION BY channel_id ORDER BY arrival) AS late
			FROM history_minutes JOIN history_channels ON id = channel_id WHERE kind = 'samples' AND gateway = '` + name + `') AS steps WHERE late`)
		wasRefused := strings.Contains(agent.Log(), "uplink_nacked")
		if t.Logf("%s: %d aggregates out of order; refused by the broker: %t", name, overtaken, wasRefused); overtaken > 0 && !wasRefused {
			t.Fail()
		}
	}
	servertest.EventuallyNil(t, func() error {
		_, err := try(t, "history", "verify", "--database", postgres.URL())
		return err
	})
	wantText(t, run(t, "dead", "list", "--url", urls[0]), "history: 0 waiting", "invalid: 0 waiting")
	t.Logf("%d weighings", count("weighings"))
}

const (
	steadyDevices = 24
	maxRounds     = 20_000
	roundPause    = 50 * time.Millisecond
)

// publishInOrder is a load whose order must always hold. A gateway promises none once the broker has
// refused a message, so these devices each wait for a confirm before they send the next.
func publishInOrder(ctx context.Context, t *testing.T, urls []string, rounds *int) error {
	var config link.Config
	for _, url := range urls {
		config.URLs = append(config.URLs, settings.URL(url))
	}
	return link.NewKeeper(config, "steady devices", consumertest.Log(t)).Run(ctx, func(ctx context.Context, conn *link.Conn) error {
		publisher, err := relay.NewPublisher(conn)
		for ; err == nil && ctx.Err() == nil && *rounds < maxRounds; time.Sleep(roundPause) {
			var letters []relay.Letter
			for device := range steadyDevices {
				letters = append(letters, consumertest.Weighings(fmt.Sprint("steady", device), *rounds+1, *rounds+1)...)
			}
			confirming, cancel := context.WithTimeout(ctx, 10*time.Second)
			if err = publisher.Publish(confirming, letters...); err == nil {
				*rounds++
			}
			cancel()
		}
		return err
	})
}
