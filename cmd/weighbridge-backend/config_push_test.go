package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/backend/push"
	"github.com/weighbridge-io/weighbridge/bridge/consumer"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/consumertest"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/relay"
	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// steered is a real agent that takes pushes, and keeps its files from one start to the next.
type steered struct {
	gateway
	t             *testing.T
	program, file string
	head, http    string
}

func newSteered(t *testing.T, name, url, more string) *steered {
	s := &steered{t: t, program: servertest.Build(t, "./cmd/weighbridge"), file: filepath.Join(t.TempDir(), "weighbridge.yaml")}
	s.mqtt, s.http = servers.FreeAddr(), servers.FreeAddr()
	s.head = fmt.Sprintf("site: plant1\ngateway: %s\ndata_dir: data\namqp: {urls: [%q]}\nmqtt: {listen: %q}\nhttp: {listen: %q}\npush: {accept: true}\n",
		name, url, s.mqtt, s.http)
	s.edit(more)
	return s
}

func (s *steered) edit(more string) {
	servertest.Must(s.t, os.WriteFile(s.file, []byte(s.head+more), 0o600))
}

func (s *steered) start() {
	s.Process = servertest.Start(s.t, s.program, "run", "--config", s.file)
	servertest.Must(s.t, s.AwaitLog(s.t.Context(), "msg=started"))
}

// terminal gives all that one of the agent's commands prints, also if it fails.
func (s *steered) terminal(args ...string) string {
	command := exec.CommandContext(s.t.Context(), s.program, append(args, "--config", s.file)...)
	command.Stdin = strings.NewReader(`{"temp":90}`) // For try.
	text, _ := command.CombinedOutput()
	return string(text)
}

func (s *steered) awaitStatus(part string) {
	s.t.Helper()
	servertest.Eventually(s.t, part, func() bool { return strings.Contains(s.terminal("status"), part) })
}

// standing judges a gateway as a consumer would, from the messages that tail has printed.
func standing(seen *output, name string) message.ConfigStanding {
	var intended message.Time
	var reported *message.ConfigState
	for line := range strings.Lines(seen.String()) {
		if one, err := consumer.DecodeBody([]byte(line)); err == nil && one.Gateway.Name == name {
			switch data := one.Data.(type) {
			case message.ConfigPushed:
				intended = max(intended, data.Version)
			case message.GatewayHealth:
				reported = data.Config
			}
		}
	}
	return message.StandingOf(reported, intended)
}

// Everyone runs with the least rights.
func TestSettingsAreRolledOutToRealGateways(t *testing.T) {
	t.Parallel()
	vhost, database := servertest.Rabbit(t), filepath.Join(t.TempDir(), "history.db")
	file := writeFile(t, "gateways: [plant1/gw1, plant1/gw2, plant1/lab]\npush_to: ['plant1/gw*']\ngroups: [{name: history}]")
	run(t, "topology", "apply", file, "--url", vhost.URL())
	urls := leastUsers(t, vhost, file)
	seen := background(t, "watching", "tail", "--json", "--url", urls["tail"])
	metrics := servers.FreeAddr()
	background(t, "msg=consuming", "history", "--url", urls["consumer"], "--database", database, "--listen", metrics)
	config := func(args ...string) []string {
		return append([]string{"config", "--config", file, "--url", urls["pusher"], "--timeout", "1m"}, args...)
	}
	awaitStanding := func(name string, want message.ConfigStanding) {
		t.Helper()
		servertest.Eventually(t, name+" to be "+string(want), func() bool { return standing(seen, name) == want })
	}
	const own = "profiles: {oven: {alarms: [{name: hot, channel: temp, above: 50}]}}\n"
	one, two := newSteered(t, "gw1", urls["plant1.gw1"], own), newSteered(t, "gw2", urls["plant1.gw2"], own)
	one.start()
	const text = "routes: [{topic: 'ovens/{device}', profile: oven}]\n"
	first, second := writeFile(t, text), writeFile(t, text+"reduce: {window: 1s}\n")
	firstDigest := message.DigestOf(text)
	routed := func() bool {
		return strings.Contains(one.terminal("try", "--topic", "ovens/a"), "ovens/{device}")
	}

	wantText(t, run(t, config("push", first, "plant1/gw1", "--dry-run")...), "fits", "its own file", "adds route ovens/{device}")
	wantText(t, fails(t, config("push", first, "plant1/gw2", "--dry-run", "--timeout", "100ms")...), "silent")
	if routed() {
		t.Error("a dry run changed the routes")
	}
	wantText(t, run(t, config("push", first, "*/*", "--timeout", "1ms")...), "plant1/gw2  waiting", "plant1/lab  skipped")
	one.awaitStatus(firstDigest)
	one.publish(t, "ovens/a", `{"temp":90}`)
	servertest.Eventually(t, "the alarm", func() bool { return strings.Contains(seen.String(), "ALARM_RAISED") })
	awaitStanding("gw2", message.StandingPending)
	awaitStanding("gw1", message.StandingIntended)
	if !routed() {
		t.Error("try does not see the pushed route")
	}

	// One that was offline catches up, and can go back to a version that it never ran for long.
	run(t, config("push", second, "plant1/gw2", "--timeout", "1ms")...)
	two.start()
	awaitStanding("gw2", message.StandingIntended)
	wantText(t, run(t, config("rollback", "plant1/gw2")...), "applied", firstDigest, "changes reduce")

	wantText(t, fails(t, config("push", writeFile(t, "reduce: {window: 1s}\ndevices: [{id: a, profile: ovn}]"), "plant1/gw1", "plant1/lab")...),
		"refused", firstDigest, `line 2: devices[0].profile`, "plant1/lab  unsent", "2 of 2")
	one.awaitStatus("The newest push was refused")
	var outcomes []push.Outcome
	servertest.Must(t, json.Unmarshal([]byte(run(t, config("rollback", "plant1/gw1", "--json")...)), &outcomes))
	if state := outcomes[0].Config; state.Digest != firstDigest || state.Fault != "" || state.Version != outcomes[0].Version {
		t.Errorf("undoing a refused push left %+v", state)
	}

	one.Kill()
	one.start()
	one.awaitStatus(firstDigest)
	wantText(t, one.terminal("check", "--connect"), firstDigest, "weighbridge.config.plant1.gw1 can be read")
	wantText(t, one.terminal("reload"), "Reloaded", firstDigest)

	one.edit("")
	one.Kill()
	one.start()
	for _, command := range []string{"status", "check", "reload"} {
		wantText(t, one.terminal(command), "own file applies alone", `there is no profile "oven"`)
	}
	awaitStanding("gw1", message.StandingRefused)
	one.edit(own)
	wantText(t, one.terminal("reload"), firstDigest)
	wantText(t, run(t, config("clear", "plant1/gw?")...), "its own file", "removes route")

	contract := loadContract(t)
	for line := range strings.Lines(seen.String()) {
		if strings.HasPrefix(line, `{"specversion"`) {
			contract.check(t, []byte(line))
		}
	}
	wantText(t, seen.String(), `"CONFIG_RESULT"`)
	servertest.Eventually(t, "the history", func() bool {
		return strings.Count(run(t, "history", "export", "events", "--database", database), "CONFIG_PUSHED") == 8
	})
	wantText(t, run(t, "history", "verify", "--database", database), " 0 missing")
	if invalid := outcome(metrics, "invalid"); invalid > 0 {
		t.Errorf("the history set %v messages aside", invalid)
	}
}

func TestAGatewayThatMayDeclareTakesTheLargestPushWithNoTopology(t *testing.T) {
	t.Parallel()
	url := servertest.Rabbit(t).URL()
	agent := newSteered(t, "gw1", url, "")
	wantText(t, fails(t, "config", "clear", "plant1/gw1", "--url", url), "no gateway takes pushes here yet")
	wantText(t, agent.terminal("check", "--connect"), "can be read")
	agent.start()
	var text strings.Builder
	text.WriteString("routes:\n")
	for i := range 1000 {
		fmt.Fprintf(&text, "- {topic: 'hall/line%d/{device}', unit: g}\n", i)
	}
	text.WriteString("devices:\n")
	for i := 0; text.Len() < message.MaxPushBytes-100; i++ {
		fmt.Fprintf(&text, "- {id: scale%d, weighing: {min_load: 50 g}}\n", i)
	}
	file := writeFile(t, "%s", text.String())
	wantText(t, run(t, "config", "push", file, "plant1/gw1", "--url", url, "--timeout", "1m"), "applied", "adds device scale0", " more")
	peak, err := agent.PeakMegabytes()
	servertest.Must(t, err)
	t.Logf("the agent's peak is %.0f MB", peak)
}

func pushLetter(t *testing.T, exchange, key string, headers amqp.Table) relay.Letter {
	data := message.ConfigPush{Settings: "reduce: {window: 1s}", ConfigPushed: message.ConfigPushed{
		Version: message.TimeOf(time.Now().Add(time.Hour)), Action: message.ConfigSet,
	}}
	letter := consumertest.Letter(consumertest.Event(message.GatewaySubject, 1, data))
	servertest.Must(t, loadContract(t).validate(message.ExchangeConfig, "CONFIG_PUSH", letter.Body))
	letter.Exchange, letter.Key = exchange, key
	letter.Headers = headers
	return letter
}

func TestOnlyAPusherCanPush(t *testing.T) {
	t.Parallel()
	vhost := servertest.Rabbit(t)
	file := writeFile(t, "gateways: [plant1/gw1, plant1/gw2, plant1/lab]\npush_to: ['plant1/gw*']\ngroups: [{name: history}]")
	run(t, "topology", "apply", file, "--url", vhost.URL())
	urls := leastUsers(t, vhost, file)
	// This gateway may write anywhere, so that a reply_to can reach its own queue.
	agent := newSteered(t, "gw1", vhost.URL(), "")
	agent.start()
	name := consumertest.Gateway
	key, queue := topology.PushKey(name), topology.PushQueue(name)
	wantRefused := func(what string, err error) {
		t.Helper()
		if refusal := link.Refusal(err); refusal == nil || refusal.Code != amqp.AccessRefused {
			t.Errorf("%s got %v", what, err)
		}
	}

	settings := writeFile(t, "reduce: {window: 2s}")
	wantText(t, fails(t, "config", "push", settings, "plant1/gw1", "--url", urls["sender"]), "unsent", "lacks a right")
	for _, role := range []string{"sender", "plant1.gw2", "consumer", "monitor", "tail", "dead"} {
		conn := dial(t, urls[role])
		wantRefused(role, publish(t, conn, pushLetter(t, message.ExchangeConfig, key, nil)))
		wantRefused(role+" by the default exchange", publish(t, conn, pushLetter(t, "", queue, nil)))
	}
	sender := dial(t, urls["sender"])
	const own = topology.ReplyPrefix + "own"
	for what, detour := range map[string]func(*amqp.Channel) error{
		"a dead-letter exchange": func(channel *amqp.Channel) error {
			_, err := channel.QueueDeclare(own, false, true, true, false, amqp.Table{"x-dead-letter-exchange": message.ExchangeConfig})
			return err
		},
		"an alternate exchange": func(channel *amqp.Channel) error {
			return channel.ExchangeDeclare(own, "topic", false, true, false, false, amqp.Table{"alternate-exchange": message.ExchangeConfig})
		},
		"binding the exchange": func(channel *amqp.Channel) error {
			return channel.ExchangeBind(message.ExchangeConfig, "#", message.ExchangeReplies, false, nil)
		},
		"binding the queue": func(channel *amqp.Channel) error {
			return channel.QueueBind(queue, "#", message.ExchangeReplies, false, nil)
		},
	} {
		channel, err := sender.Channel()
		servertest.Must(t, err)
		wantRefused(what, detour(channel))
	}

	// As a command it reaches only the command queue, whatever its headers. Its result goes where reply_to says.
	copies := amqp.Table{"CC": []any{queue, key}, "BCC": []any{queue, message.ExchangeConfig}}
	command := pushLetter(t, message.ExchangeCommands, key, copies)
	command.ReplyTo = queue
	servertest.Must(t, publish(t, sender, command))
	servertest.Must(t, publish(t, dial(t, vhost.URL()), pushLetter(t, "", queue, nil)))
	pusher := dial(t, urls["pusher"])
	other := topology.PushKey(message.Gateway{Site: "plant1", Name: "gw2"})
	servertest.Must(t, publish(t, pusher, pushLetter(t, message.ExchangeConfig, other, amqp.Table{"CC": []any{key}})))
	servertest.Eventually(t, "three to be ignored", func() bool {
		return strings.Count(agent.Log(), "among the pushes was ignored") == 3
	})
	wantText(t, run(t, "config", "clear", "plant1/gw1", "--dry-run", "--url", urls["pusher"], "--timeout", "1m"), "its own file", "no change")
	wantText(t, run(t, "config", "push", settings, "plant1/gw1", "--url", urls["pusher"], "--timeout", "1m"), "applied")

	wantRefused("a pusher's command", publish(t, pusher, pushLetter(t, message.ExchangeCommands, key, nil)))
	weighing := weighingFrom(name, 1)
	wantRefused("a pusher's weighing", publish(t, pusher, weighing))
	recordKey := name.Key(message.GatewaySubject, string(message.TypeConfigPushed))
	for _, headers := range []amqp.Table{nil, {message.HeaderTopic: "a"}} {
		if _, err := consumer.Decode(&amqp.Delivery{RoutingKey: recordKey, MessageId: "1", Headers: headers, Body: weighing.Body}); err == nil {
			t.Errorf("a consumer takes a weighing under the pusher's key, with the headers %v", headers)
		}
	}

	// One that is not under push_to has neither queue nor right, and says so if its file accepts pushes.
	if rights := run(t, "topology", "permissions", writeFile(t, "gateways: [plant1/lab]")); strings.Contains(rights, "config") {
		t.Errorf("without push_to, the rights are\n%s", rights)
	}
	lab := newSteered(t, "lab", urls["plant1.lab"], "")
	wantText(t, lab.terminal("check", "--connect"), "under push_to", "the check failed")
	lab.start()
	lab.awaitStatus("under push_to")
}

func TestAMistakenPushIsNotSent(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"amqp: {urls: [a]}":           `line 1: unknown key "amqp"`,
		"route: []":                   `did you mean "routes"`,
		"devices: [{id: '${HOME}'}]":  "only in a gateway's own file",
		"# nothing\n":                 "sets nothing",
		"reduce: {}\n# \xff":          "not UTF-8",
		strings.Repeat("#", 300<<10):  "larger than 256 KiB",
		"reduce: {live_interval: 2s}": "plant1/* matches no gateway",
	} {
		wantText(t, fails(t, "config", "push", writeFile(t, "%s", text), "plant1/*", "--url", "amqp://"+servers.FreeAddr()), want)
	}
}
