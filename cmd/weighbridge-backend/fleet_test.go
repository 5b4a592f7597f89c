package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/backend/fleet"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/consumertest"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/relay"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func TestTheFleetShowsWhatBecameOfRealPushes(t *testing.T) {
	t.Parallel()
	vhost, database := servertest.Rabbit(t), filepath.Join(t.TempDir(), "history.db")
	file := writeFile(t, "gateways: [plant1/gw1]\npush_to: [plant1/gw1]\ngroups: [{name: history}]")
	run(t, "topology", "apply", file, "--url", vhost.URL())
	startBackend(t, "history", "--config", file, "--url", vhost.URL(), "--database", database)
	served := startServe(t, "--config", file, "--url", vhost.URL(), "--database", database)
	served.await("/api/gateways", `"listening":true`)
	await := func(want message.ConfigStanding, text string) fleet.Gateway {
		t.Helper()
		var got fleet.Gateway
		servertest.EventuallyNil(t, func() error {
			got = answer[fleet.List](served, "/api/gateways").Gateways[0]
			digest := ""
			if text != "" {
				digest = message.DigestOf(text)
			}
			if got.Config != want || got.Health == nil || got.Health.Config.Digest != digest {
				return fmt.Errorf("got %+v, want %s with %q", got, want, text)
			}
			return nil
		})
		return got
	}
	push := func(text, timeout string) []string {
		return []string{"config", "push", writeFile(t, "%s", text), "plant1/gw1", "--url", vhost.URL(), "--timeout", timeout}
	}
	agent := newSteered(t, "gw1", vhost.URL(), "")
	agent.start()
	await(message.StandingLocal, "")

	// The pusher's clock is years ahead. That must block neither the later pushes nor what is shown of them.
	ahead := message.ConfigPush{Settings: "reduce: {window: 1s}", ConfigPushed: message.ConfigPushed{
		Version: message.TimeOf(time.Now().AddDate(10, 0, 0).Truncate(time.Second)), Action: message.ConfigSet,
	}}
	consumertest.Connect(t, vhost.URL(), topology.Config{}).Publish(pushedAs(ahead)...)
	await(message.StandingIntended, ahead.Settings)
	const first, second = "reduce: {window: 2s}", "reduce: {window: 3s}"
	wantText(t, run(t, push(first, "1m")...), "applied")
	if got := await(message.StandingIntended, first); got.State != fleet.StateOK {
		t.Errorf("got %+v", got)
	}

	agent.Kill()
	wantText(t, run(t, push(second, "1ms")...), "waiting")
	if got := await(message.StandingPending, first); !got.State.InTrouble() {
		t.Errorf("got %+v", got)
	}
	agent.start()
	await(message.StandingIntended, second)

	wantText(t, fails(t, push("devices: [{id: a, profile: none}]", "1m")...), "refused")
	wantText(t, await(message.StandingRefused, second).Reason, `there is no profile "none"`)
	servertest.Eventually(t, "the terminal to agree", func() bool {
		return strings.Contains(run(t, "fleet", "--database", database), "  refused  ")
	})
}

// pushedAs gives what `config push` publishes, with a version of the test's choice.
func pushedAs(push message.ConfigPush) []relay.Letter {
	letter := consumertest.Letter(consumertest.Event(message.GatewaySubject, 1, push))
	letter.Exchange, letter.Key = message.ExchangeConfig, topology.PushKey(consumertest.Gateway)
	record := consumertest.Event(message.GatewaySubject, 2, push.ConfigPushed)
	record.Time = push.Version
	return []relay.Letter{letter, consumertest.Letter(record)}
}

// awaitProblems waits until the backend has exactly the problems with these codes, and gives their words.
func (a *api) awaitProblems(want ...string) (words string) {
	a.t.Helper()
	servertest.EventuallyNil(a.t, func() error {
		problems := answer[fleet.Overview](a, "/api/overview").Problems
		words = fmt.Sprint(problems)
		if !slices.EqualFunc(problems, want, func(problem message.Problem, code string) bool { return problem.Code == code }) {
			return fmt.Errorf("got %s, want %s", words, want)
		}
		return nil
	})
	return words
}

func TestTheBackendsOwnProblemsComeAndGo(t *testing.T) {
	t.Parallel()
	vhost, database := servertest.Rabbit(t), filepath.Join(t.TempDir(), "history.db")
	file := writeFile(t, "gateways: [plant1/gw1]\nsites: [{name: plant1}]\ngroups: [{name: history}, {name: erp, partitions: 1}]")
	var planned topology.Config
	servertest.Must(t, settings.Load(file, &planned))
	broker := consumertest.Connect(t, vhost.URL(), planned)
	startBackend(t, "history", "--config", file, "--url", vhost.URL(), "--database", database)
	served := startServe(t, "--config", file, "--url", vhost.URL(), "--database", database)
	runSQL(t, database, "CREATE TRIGGER refuse BEFORE INSERT ON history_gateways BEGIN SELECT RAISE(FAIL, 'not today'); END")

	// A group without a consumer is no problem until messages wait for it.
	served.await("/api/gateways", `"listening":true`)
	wantText(t, served.awaitProblems("site_link_down"), "the site plant1")
	health := message.GatewayHealth{Version: "1.4.0", IntervalSeconds: 3600}
	broker.Publish(append(consumertest.Weighings("floor1", 1, 2), consumertest.Letter(consumertest.Event(message.GatewaySubject, 1, health)))...)
	words := served.awaitProblems("no_consumer", "site_link_down", "history_unwritable")
	wantText(t, words, "2 messages wait", "the group erp", "history_gateways")
	wantText(t, served.Log(), "not today")

	// The site's shovel shows at the centre only as a consumer of this queue, so the test stands in for it.
	channel, err := dial(t, vhost.URL()).Channel()
	servertest.Must(t, err)
	for _, queue := range append(planned.Groups[1].Queues(), planned.Sites[0].CommandQueue()) {
		_, err := channel.Consume(queue, "", true, false, false, false, nil)
		servertest.Must(t, err)
	}
	runSQL(t, database, "DROP TRIGGER refuse")
	served.awaitProblems()
	wantText(t, run(t, "fleet", "--database", database), "plant1/gw1", "1.4.0")

	deaf := servertest.User(t, vhost, servers.Permissions{Configure: "^$", Write: "^$", Read: `^weighbridge\.(group|site|invalid|unrouted)`})
	refused := startServe(t, "--config", file, "--url", vhost.URLAs(deaf, deaf), "--database", database)
	wantText(t, refused.awaitProblems("health_refused"), "the user `monitor`")
	refused.await("/api/gateways", `"listening":false`)
}
