package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/consumer"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/consumertest"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/relay"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// site is a fresh virtual host with a topology, and the config file that leads to it.
type site struct {
	*consumertest.Broker
	url, file string
	config    consumer.Config
}

func newSite(t *testing.T, planned string) site {
	t.Helper()
	t.Parallel()
	s := site{url: servertest.Rabbit(t).URL()}
	s.file = writeFile(t, "amqp: {urls: ['%s']}\n%s", s.url, planned)
	servertest.Must(t, settings.Load(s.file, &s.config))
	s.Broker = consumertest.Connect(t, s.url, s.config.Topology)
	return s
}

func (s site) with(args ...string) []string { return append(args, "--config", s.file) }

func (s site) awaitDepths(t *testing.T, want map[string]int) {
	t.Helper()
	servertest.EventuallyNil(t, func() error {
		for queue, depth := range want {
			if got := s.Queue("weighbridge." + queue).Messages; got != depth {
				return fmt.Errorf("%s holds %d messages, want %d", queue, got, depth)
			}
		}
		return nil
	})
}

func TestDeadLettersGoBackOnlyToTheGroupThatFailed(t *testing.T) {
	s := newSite(t, "groups: [{name: mes, retry_delays: []}, {name: quality}]\nchannels: {in: {group: mes}}")
	sent := consumertest.Weighings("floor1", 1, 3)
	s.Publish(append(sent, consumertest.Raw(`{"weight":"Kartoffel"}`))...)
	kit, err := consumer.New(s.config, consumertest.Log(t))
	servertest.Must(t, err)
	servertest.Must(t, consumer.Handle(kit, "in", func(context.Context, consumer.Any) error { return errors.New("no such article\x1b[2J") }))
	stop := consumertest.Start(t, kit.Run)
	s.awaitDepths(t, map[string]int{"group.mes.dead": 3, "invalid": 1})
	stop()
	s.Publish(consumertest.Letter(consumertest.Event("probe", 1, message.InvalidMessage{Topic: "devices/probe/raw", Reason: "not a number"})))
	waiting := map[string]int{"group.mes": 0, "group.mes.dead": 3, "invalid": 2}

	// More looks than RabbitMQ's own delivery limit allows.
	for range 22 {
		s.awaitDepths(t, waiting)
		wantText(t, run(t, s.with("dead", "list")...), "mes: 3 waiting", sent[0].MessageId, `no such article\x1b[2J`, "invalid: 2 waiting", "devices/probe/raw")
	}
	s.awaitDepths(t, waiting)
	wantText(t, run(t, s.with("dead", "show", sent[1].MessageId)...), "attempts: 1", string(sent[1].Body))
	s.awaitDepths(t, waiting)
	wantText(t, fails(t, s.with("dead", "discard", "--all")...), "name the queue")
	wantText(t, fails(t, s.with("dead", "discard", sent[1].MessageId, "nothing")...), "mes: 1 discarded", "has the id nothing")
	waiting["group.mes.dead"] = 2
	s.awaitDepths(t, waiting)
	wantText(t, run(t, s.with("dead", "retry", "--all")...), "mes: 2 sent again", "invalid: 1 sent again", "invalid: 1 left")
	s.awaitDepths(t, map[string]int{"group.mes": 3, "group.quality": 4, "group.mes.dead": 0, "invalid": 1})
	for _, want := range []string{string(sent[0].Body), string(sent[2].Body), `{"weight":"Kartoffel"}`} {
		if again := s.Take("weighbridge.group.mes"); string(again.Body) != want || relay.FailureOf(&again) != (relay.Failure{}) {
			t.Errorf("got %s with %v, want %s", again.Body, again.Headers, want)
		}
	}
}

func TestUnroutedMessagesGoToWhoeverIsBoundByNow(t *testing.T) {
	const count = 2400 // More than one consumer may hold.
	s := newSite(t, "")
	var letters []relay.Letter
	for i := range count {
		letters = append(letters, consumertest.Forwarded(fmt.Sprint("m", i), []string{"log", "noise"}[i%2], "text"))
	}
	s.Publish(letters...)
	wantText(t, run(t, s.with("dead", "show", "m2399", "--json")...), `"topic":"noise"`, `"payload":"text"`)
	s.awaitDepths(t, map[string]int{"unrouted": count})
	run(t, "topology", "apply", writeFile(t, "groups: [{name: logs, bind: {mqtt: '*.*.log'}}]"), "--url", s.url)
	wantText(t, run(t, s.with("dead", "retry", "--queue", "unrouted", "--all")...), "2400 sent again")
	s.awaitDepths(t, map[string]int{"unrouted": count / 2, "group.logs": count / 2})
	if first := s.Take("weighbridge.group.logs"); first.MessageId != "m0" || relay.Text(&first, message.HeaderTopic) != "log" {
		t.Errorf("the first is %s with %v", first.MessageId, first.Headers)
	}
	wantText(t, run(t, s.with("dead", "discard", "--queue", "weighbridge.unrouted", "--all")...), "1200 discarded")
	s.awaitDepths(t, map[string]int{"unrouted": 0})
}

func TestTailTakesNothingFromAnyone(t *testing.T) {
	s := newSite(t, "groups: [{name: mes}]")
	all := background(t, "watching", s.with("tail")...)
	some := background(t, "watching", s.with("tail", "--json", "--device", "floor.1", "--type", "weight_measured")...)
	wanted := consumertest.Weighings("floor.1", 2, 2)[0]
	s.Publish(consumertest.Weighings("other", 1, 1)[0], consumertest.Letter(consumertest.Event("floor.1", 1, message.ScaleZeroed{})),
		consumertest.Forwarded("m1", "log", "two\nlines\x1b[2J"), consumertest.Raw("?"), wanted)
	servertest.Eventually(t, "the lines", func() bool { return strings.Count(all.String(), "\n") == 5 && some.String() != "" })
	wantText(t, all.String(), "04:00:02.000  plant1/gw1/floor.1       WEIGHT_MEASURED      0.002 kg\n", `two\nlines\x1b[2J`, "UNREADABLE")
	if some.String() != string(wanted.Body)+"\n" {
		t.Errorf("the filtered tail printed %s", some)
	}
	s.awaitDepths(t, map[string]int{"group.mes": 4, "unrouted": 1})
}

func TestReplayFeedsOneGroupWhatItBinds(t *testing.T) {
	s := newSite(t, "groups: [{name: mes}]")
	s.Publish(append(consumertest.Weighings("floor1", 1, 700), consumertest.Letter(consumertest.Event("floor1", 701, message.ScaleZeroed{})))...)
	late := topology.Group{Name: "late", Partitions: 4}
	file := writeFile(t, "amqp: {urls: ['%s']}\ngroups: [{name: late, partitions: 4, bind: {events: '#.WEIGHT_MEASURED'}}]", s.url)
	bookmarks := filepath.Join(t.TempDir(), "bookmarks")
	replay := []string{"replay", "-c", file, "--group", "late", "--from", "2025-01-02 04:01:41", "--bookmark-file", bookmarks}
	wantText(t, fails(t, replay...), "topology apply")
	run(t, "topology", "apply", file)
	wantText(t, run(t, replay...), "replayed 600 of the 701")
	queue := late.Queues()[message.PartitionOf("floor1")%4]
	s.awaitDepths(t, map[string]int{"group.mes": 701, strings.TrimPrefix(queue, "weighbridge."): 600})
	first := s.Take(queue)
	if _, err := os.Stat(bookmarks); err == nil || first.MessageId != "floor1-weighbridge.events-101" {
		t.Errorf("the first is %s; the bookmark file: %v", first.MessageId, err)
	}
}

func TestTheMonitorShowsWhatNeedsAPerson(t *testing.T) {
	s := newSite(t, "gateways: [plant1/never]\ngroups: [{name: mes}]")
	address := servers.FreeAddr()
	background(t, "serving metrics", s.with("monitor", "--listen", address)...)
	servertest.Eventually(t, "the monitor", func() bool { return metric(address, "broker_up") == 1 })
	health := consumertest.Event(message.GatewaySubject, 1, message.GatewayHealth{
		IntervalSeconds: 30, BufferBytes: 750, BufferLimit: 1000, Problems: []message.Problem{{Code: "disk_full"}},
	})
	health.Source = `/plant1/"gw1",\`
	forged := consumertest.Letter(health)
	forged.Key = "plant1.other._gateway"
	s.Publish(consumertest.Forwarded("m1", "log", ""), consumertest.Letter(health), forged)
	const odd = `site="plant1",gateway="\"gw1\",\\"`
	for name, want := range map[string]float64{
		`queue_messages{queue="weighbridge.unrouted",kind="unrouted",group=""}`:      1,
		`queue_messages{queue="weighbridge.group.mes.dead",kind="dead",group="mes"}`: 0,
		`queue_consumers{queue="weighbridge.group.mes",kind="work",group="mes"}`:     0,
		`health_reports_ignored_total`:                                               1,
		`gateway_buffer_ratio{` + odd + `}`:                                          0.75,
		`gateway_problem{` + odd + `,code="disk_full"}`:                              1,
	} {
		servertest.Eventually(t, name, func() bool { return metric(address, name) == want })
	}
	servertest.Eventually(t, "the silence", func() bool { return metric(address, `gateway_silent_seconds{site="plant1",gateway="never"}`) > 0 })
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	_, err := servers.Output(exec.CommandContext(t.Context(), servertest.Tool(t, "promtool"), "test", "rules", "../../configs/backend/alerts_test.yaml"))
	servertest.Must(t, err)
}

func TestThePythonConsumerStoresEachWeighingOnce(t *testing.T) {
	s := newSite(t, "groups: [{name: erp}]")
	s.Publish(append(consumertest.Weighings("floor1", 9, 10), consumertest.Weighings("floor1", 10, 10)[0],
		consumertest.Letter(consumertest.Event("floor1", 11, message.ScaleZeroed{})), consumertest.Raw(`{"weight":"Kartoffel"}`))...)
	database := filepath.Join(t.TempDir(), "erp.db")
	const python = "/usr/bin/python3" // The one that sees Debian's pika.
	servertest.Start(t, "env", "AMQP_URL="+s.url, python, "../../configs/backend/consumer.py", "erp", database)
	s.awaitDepths(t, map[string]int{"group.erp": 0, "group.erp.dead": 1})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	nets, err := servers.Output(exec.CommandContext(ctx, python, "-c",
		"import sqlite3, sys; print(sqlite3.connect(sys.argv[1]).execute('SELECT net FROM weighings ORDER BY time').fetchall())", database))
	if err != nil || strings.TrimSpace(nets) != "[('0.009',), ('0.010',)]" {
		t.Errorf("it stored %s, %v", nets, err)
	}
}
