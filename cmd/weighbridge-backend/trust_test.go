package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/consumertest"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/relay"
	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func dial(t *testing.T, url string) *link.Conn {
	t.Helper()
	conn, err := link.Dial(t.Context(), link.Config{URLs: []settings.URL{settings.URL(url)}}, "test")
	servertest.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func publish(t *testing.T, conn *link.Conn, letters ...relay.Letter) error {
	publisher, err := relay.NewPublisher(conn)
	if err != nil {
		return err
	}
	defer publisher.Close()
	return publisher.Publish(t.Context(), letters...)
}

func weighingFrom(gateway message.Gateway, seq int) relay.Letter {
	event := consumertest.Event("floor1", seq, message.WeightMeasured{Net: message.Decimal{Coef: int64(seq)}, Unit: "kg"})
	event.Source = gateway.Source()
	return consumertest.Letter(event)
}

func TestAGatewaySpeaksOnlyAsItself(t *testing.T) {
	t.Parallel()
	vhost, database := servertest.Rabbit(t), filepath.Join(t.TempDir(), "history.db")
	file := writeFile(t, "gateways: [Werk Süd 1/gw1]\ngroups: [{name: history}]")
	run(t, "topology", "apply", file, "--url", vhost.URL())
	urls := leastUsers(t, vhost, file)
	conn := dial(t, urls["gateway"])
	own, other := message.Gateway{Site: "Werk Süd 1", Name: "gw1"}, message.Gateway{Site: "Werk Süd 1", Name: "gw2"}

	throughDefault := relay.Letter{Key: "x", Publishing: amqp.Publishing{Headers: amqp.Table{"CC": []any{"weighbridge.group.history"}}}}
	for _, letter := range []relay.Letter{
		throughDefault, weighingFrom(other, 1),
		{Exchange: message.ExchangeCommands, Key: other.Key("floor1")}, {Exchange: message.ExchangeReplies, Key: other.Key("x")},
	} {
		if refusal := link.Refusal(publish(t, conn, letter)); refusal == nil || refusal.Code != amqp.AccessRefused {
			t.Errorf("%q with the key %s got %v", letter.Exchange, letter.Key, refusal)
		}
	}

	honest, forged, unencoded := weighingFrom(own, 1), weighingFrom(other, 2), weighingFrom(own, 2)
	forged.Key = honest.Key
	unencoded.Body = []byte(strings.Replace(string(unencoded.Body), "/Werk%20S%C3%BCd%201/gw1", "/Werk Süd 1/gw1", 1))
	wantText(t, string(honest.Body), `"source":"/Werk%20S%C3%BCd%201/gw1"`)
	servertest.Must(t, publish(t, conn, forged, honest, unencoded))
	metrics := servers.FreeAddr()
	background(t, "msg=consuming", "history", "--url", urls["consumer"], "--database", database, "--listen", metrics)
	servertest.Eventually(t, "the history", func() bool {
		return outcome(metrics, "invalid") == 1 && outcome(metrics, "handled") == 2 && metric(metrics, "broker_up") == 1
	})
	wantText(t, run(t, "dead", "list", "--url", urls["dead"]), "is not the gateway of its routing key", "AMQP cannot list groups")
	servertest.Eventually(t, "a retry", func() bool {
		return strings.Contains(run(t, "dead", "retry", "--all", "--url", urls["dead"]), "invalid: 1 sent again")
	})
	servertest.Eventually(t, "it to be set aside again", func() bool { return outcome(metrics, "invalid") == 2 })
	wantText(t, run(t, "replay", "--from", "first", "--url", urls["consumer"], "--database", database), "0 stored, 2 there already, 1 unreadable")
	if rows := run(t, "history", "export", "--database", database); strings.Count(rows, ",Werk Süd 1,gw1,") != 2 || strings.Contains(rows, "gw2") {
		t.Errorf("the history has\n%s", rows)
	}
	wantText(t, run(t, "history", "verify", "--database", database), "2 messages in 1 series: 0 missing")

	// A user with only a group's rights still gets the queues' metrics.
	rights := topology.ConsumerRights(historyGroup)
	user := servertest.User(t, vhost, servers.Permissions{Configure: rights.Configure, Write: rights.Write, Read: rights.Read})
	narrow := servers.FreeAddr()
	background(t, "may not hear the gateways", "monitor", "-c", file, "--url", vhost.URLAs(user, user), "--listen", narrow)
	servertest.Eventually(t, "the queues' metrics", func() bool { return metric(narrow, "broker_up") == 1 })

	watching := servers.FreeAddr()
	background(t, "serving metrics", "monitor", "-c", file, "--url", urls["monitor"], "--listen", watching)
	servertest.Eventually(t, "the monitor", func() bool {
		return metric(watching, `gateway_report_interval_seconds{site="Werk Süd 1",gateway="gw1"}`) > 0 &&
			metric(watching, `queue_consumers{queue="weighbridge.group.history",kind="work",group="history"}`) == 1
	})
}

func TestANewGroupIsToldWhatItMissedAndFoundByDead(t *testing.T) {
	t.Parallel()
	vhost := servertest.Rabbit(t)
	consumertest.Connect(t, vhost.URL(), topology.Config{}).Publish(consumertest.Weighings("floor1", 1, 2)...)
	file := writeFile(t, "groups: [{name: erp}]")
	wantText(t, run(t, "topology", "apply", file, "--url", vhost.URL()), "erp is new, and has missed", "replay --from first --group erp")
	if again := run(t, "topology", "apply", file, "--url", vhost.URL()); strings.Contains(again, "missed") {
		t.Error(again)
	}
	wantText(t, run(t, managed(vhost, "dead", "list")...), "erp: 0 waiting")
}

func TestABacklogReachesEveryGroupOfAFirstApply(t *testing.T) {
	t.Parallel()
	url := servertest.Rabbit(t).URL()
	planned := topology.Config{Groups: []topology.Group{{Name: "a"}, {Name: "b", Partitions: 1}, {Name: "c"}}}
	conn := dial(t, url)
	var gateway sync.WaitGroup
	gateway.Go(func() {
		// Like a gateway, it sends until a queue takes the message, but with no pause.
		for tries := 0; tries < 1e6 && conn.Err() == nil; tries++ {
			if publish(t, conn, consumertest.Weighings("floor1", 1, 1)...) == nil {
				return
			}
		}
	})
	broker := consumertest.Connect(t, url, planned)
	gateway.Wait()
	for _, group := range planned.Groups {
		if got := broker.Queue(group.Queues()[0]).Messages; got != 1 {
			t.Errorf("%s has %d messages", group.Name, got)
		}
	}
}

func TestCheckNamesPoliciesThatLoseMessages(t *testing.T) {
	t.Parallel()
	vhost, file := servertest.Rabbit(t), writeFile(t, "groups: [{name: mes, retry_delays: []}]")
	run(t, "topology", "apply", file, "--url", vhost.URL())
	servertest.Must(t, vhost.SetPolicy(t.Context(), "short", "archive", `{"max-age":"1h"}`))
	servertest.Must(t, vhost.SetPolicy(t.Context(), "astray", "mes$", `{"dead-letter-routing-key":"x","overflow":"drop-head"}`))
	servertest.EventuallyNil(t, func() error {
		text, _ := try(t, managed(vhost, "topology", "check", file)...)
		for _, want := range []string{`cuts weighbridge.archive to max-age "1h"`, "sets dead-letter-routing-key on", "sets overflow on"} {
			if !strings.Contains(text, want) {
				return fmt.Errorf("no %q in %s", want, text)
			}
		}
		return nil
	})
}
