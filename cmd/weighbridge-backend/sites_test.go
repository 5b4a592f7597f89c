package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/backend/setup"
	"github.com/weighbridge-io/weighbridge/bridge/consumer"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/consumertest"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

const twoBrokers = `gateways: [plant1/gw1]
push_to: [plant1/gw1]
groups: [{name: history}, {name: erp, partitions: 1, bind: {events: '*.gw9.#'}}]
sites: [{name: plant1, groups: [{name: mes}]}]`

// applyWithUsers gives the new users' passwords.
func applyWithUsers(t *testing.T, vhost servers.Vhost, args ...string) map[string]string {
	t.Helper()
	var report setup.Report
	text := run(t, managed(vhost, append([]string{"topology", "apply", "--users", "--json"}, args...)...)...)
	servertest.Must(t, json.Unmarshal([]byte(text), &report))
	passwords := map[string]string{}
	for _, login := range report.Logins {
		passwords[login.User] = login.Password
	}
	return passwords
}

// One test covers it all, since a private node is costly. The plant has that node, and the centre the shared one.
func TestAPlantWorksOnThroughACutSilentAndSlowLink(t *testing.T) {
	t.Parallel()
	centre := servertest.Rabbit(t)
	plant := servertest.PrivateRabbit(t, servers.RabbitOptions{Plugins: []string{"rabbitmq_shovel", "rabbitmq_shovel_management"}}).Vhost("/")
	line, file := servertest.Proxy(t, centre.Addr), writeFile(t, twoBrokers)
	run(t, managed(centre, "topology", "apply", file)...)
	urls := leastUsers(t, centre, file)
	toCentre := strings.Replace(urls["link"], centre.Addr, line.Addr(), 1) + "?heartbeat=2"
	atPlant := []string{file, "--site", "plant1", "--centre", toCentre}

	wantText(t, fails(t, managed(centre, append([]string{"topology", "apply"}, atPlant...)...)...), "rabbitmq-plugins enable")
	wantText(t, fails(t, managed(plant, "topology", "check", file, "--site", "plant1")...), "the shovel weighbridge-data is missing")
	definitions := run(t, append([]string{"topology", "export"}, atPlant...)...)
	// An import may start the shovels before it makes their queues. Here they surely come first.
	var shovels struct {
		Parameters json.RawMessage `json:"parameters"`
	}
	servertest.Must(t, json.Unmarshal([]byte(definitions), &shovels))
	servertest.Must(t, plant.API(t.Context(), http.MethodPost, servers.APIPath("definitions"), shovels, nil))
	servertest.EventuallyNil(t, func() error {
		return plant.API(t.Context(), http.MethodGet, servers.APIPath("queues", "/", topology.QueueRecentToCentre), nil, nil)
	})
	servertest.Must(t, plant.API(t.Context(), http.MethodPost, servers.APIPath("definitions"), json.RawMessage(definitions), nil))
	servertest.Must(t, plant.API(t.Context(), http.MethodDelete, servers.APIPath("parameters", "shovel", "/", "weighbridge-data"), nil, nil))
	passwords := applyWithUsers(t, plant, atPlant...)
	if again := applyWithUsers(t, plant, atPlant...); len(again) > 0 || len(passwords) != 7 {
		t.Fatalf("it made %d users, and then %d", len(passwords), len(again))
	}
	run(t, managed(plant, append([]string{"topology", "check", "--users"}, atPlant...)...)...)
	wantText(t, fails(t, managed(plant, "topology", "apply", "--users", writeFile(t, "groups: [{name: guest}]"))...), "administers RabbitMQ")

	metrics, database := servers.FreeAddr(), filepath.Join(t.TempDir(), "history.db")
	background(t, "msg=consuming", "history", "-c", file, "--url", urls["history"], "--database", database, "--listen", metrics)
	awaitLink := func(up float64) {
		servertest.Eventually(t, fmt.Sprint("site_link_up ", up), func() bool { return metric(metrics, `site_link_up{site="plant1"}`) == up })
	}
	agent := startGateway(t, "gw1", servers.FreeAddr(), []string{plant.URLAs("plant1.gw1", passwords["plant1.gw1"])},
		shortWindows+"push: {accept: true}")
	devices, finish := agent.play(t, mqttsim.Config{Scales: 1, Rate: 20, Window: time.Second})
	servertest.Eventually(t, "the scale", func() bool { return devices.Progress().Acked > 0 })
	const scale = "plant1/gw1/scale-1"
	send := func(url string, words ...string) string {
		return run(t, append([]string{"send", "--url", url, "--timeout", "1m", scale}, words...)...)
	}
	for range 2 { // A repeat makes no event, so its result can only have come as a reply.
		wantText(t, send(urls["sender"], "clear-tare", "--id", "once"), "done")
	}

	pushed := func(text, timeout string) string {
		return run(t, "config", "push", writeFile(t, "%s", text), "plant1/gw1", "--url", urls["pusher"], "--timeout", timeout)
	}
	wantText(t, pushed("profiles: {linked: {}}", "1m"), "applied", "adds profile linked")

	local := consumertest.Connect(t, plant.URL(), topology.Config{})
	sent := 0
	weigh := func() {
		for range 50 {
			sent++
			local.Publish(weighingFrom(message.Gateway{Site: "plant1", Name: "gw9"}, sent))
		}
	}
	// The centre would refuse this one, so it must not enter the link.
	local.Publish(weighingFrom(message.Gateway{Site: "plant2", Name: "gw9"}, 1))
	watched := background(t, "watching", "tail", "--json", "--type", "COMMAND_RESULT", "--url", urls["tail"])
	for _, outage := range []struct {
		name  string
		begin func()
		lasts time.Duration
	}{
		{"cut", line.Refuse, topology.RecentLife + time.Second},
		{"silent", line.Stall, 2 * time.Second},
	} {
		awaitLink(1)
		outage.begin()
		began := time.Now()
		gaveUp := make(chan error, 1)
		go func() {
			_, err := try(t, "send", "--url", urls["sender"], "--timeout", "1s", "--id", outage.name, scale, "tare")
			gaveUp <- err
		}()
		weigh()
		wantText(t, pushed("profiles: {"+outage.name+": {}}", "1ms"), "waiting")
		wantText(t, send(plant.URLAs("commands", passwords["commands"]), "read-state"), "done")
		awaitLink(0)
		time.Sleep(time.Until(began.Add(outage.lasts)))
		servertest.Must(t, line.Restore())
		servertest.Eventually(t, "the expired command's result", func() bool {
			return strings.Contains(watched.String(), `"command":"`+outage.name+`","status":"expired"`)
		})
		if <-gaveUp == nil {
			t.Errorf("a command was done over a link that was %s", outage.name)
		}
	}
	awaitLink(1)
	servertest.Eventually(t, "the pushes", func() bool { return strings.Count(agent.Log(), "status=applied") >= 3 })
	line.Delay(time.Second)
	weigh()
	wantText(t, fails(t, "send", "--url", urls["sender"], "--timeout", "200ms", scale, "tare"), "expired")
	wantText(t, send(urls["sender"], "read-state"), "done")
	truth := finish()
	if ran := truth["scale-1"].Commands; len(ran) != 1 {
		t.Errorf("the scale ran %+v", ran)
	}
	servertest.Must(t, line.Restore())

	broker := consumertest.Connect(t, centre.URL(), topology.Config{})
	for next := uint64(1); next <= uint64(sent); {
		delivery := broker.Take("weighbridge.group.erp.1of1")
		one, err := consumer.Decode(&delivery)
		servertest.Must(t, err)
		if one.SeriesSeq > next {
			t.Fatalf("number %d came before %d", one.SeriesSeq, next)
		}
		next = max(next, one.SeriesSeq+1)
	}
	awaitTruth(t, database, truth)
	wantText(t, run(t, "history", "verify", "--database", database), " 0 missing")
	if rows := run(t, "history", "export", "--device", "plant1/gw9/*", "--database", database); strings.Count(rows, "\n") != 1+sent {
		t.Errorf("%d weighings were sent, and the centre has\n%s", sent, rows)
	}
}
