package pushed

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

const ownFile = `site: plant1
gateway: gw1
data_dir: .
amqp: {urls: ["amqp://u:p@127.0.0.1:1/"]}
mqtt: {listen: "127.0.0.1:0"}
push: {accept: true}
reduce: {window: 10s, live_interval: 2s}
profiles: {silo: {window: 5m}}
devices: [{id: "tank*", window: 2m}]
scales: [{id: floor1, port: "tcp://127.0.0.1:1", protocol: mt-sics, live_interval: 3s}]
routes:
  - {topic: "plc/{device}/state", commands: {TARE: {topic: "plc/{device}/tare", payload: "1"}}}
  - {topic: "plc/#", as: local}
  - {topic: "logs/#", forward: plant.logs}
`

// gateway is a config on disk, and the one that a running agent would hold.
type gateway struct {
	t       testing.TB
	path    string
	running *config.Config
	clock   message.Time
	applied int
}

func newGateway(t testing.TB) *gateway {
	g := &gateway{t: t, path: filepath.Join(t.TempDir(), "weighbridge.yaml"), clock: message.EarliestBelievable}
	g.restart(ownFile)
	return g
}

func (g *gateway) restart(file string) {
	g.t.Helper()
	servertest.Must(g.t, os.WriteFile(g.path, []byte(file), 0o600))
	var err error
	g.running, err = config.Load(g.path)
	servertest.Must(g.t, err)
}

func (g *gateway) next(action message.ConfigAction, text string) message.ConfigPush {
	g.clock = g.clock.Add(time.Second)
	push := message.ConfigPush{ConfigPushed: message.ConfigPushed{Version: g.clock, Action: action}, Settings: text}
	if text != "" {
		push.Name = "line.yaml"
	}
	return push
}

// take also holds that a restart would come to the same config.
func (g *gateway) take(push message.ConfigPush) (result message.ConfigResult) {
	g.t.Helper()
	g.running, result = Take(g.running, push, func(*config.Config) (func(), error) { return func() { g.applied++ }, nil })
	loaded, err := config.Load(g.path)
	servertest.Must(g.t, err)
	if changes := g.running.Changes(loaded); len(changes) > 0 || *loaded.PushState() != result.Config {
		g.t.Fatalf("after %+v, a restart %v and has %+v", result, changes, loaded.PushState())
	}
	return result
}

func (g *gateway) want(status message.ConfigStatus, action message.ConfigAction, text string) message.ConfigResult {
	g.t.Helper()
	result := g.take(g.next(action, text))
	if result.Status != status {
		g.t.Fatalf("%s %q: got %+v, want %s", action, text, result, status)
	}
	return result
}

func (g *gateway) wantWindow(window time.Duration) {
	g.t.Helper()
	if got := g.running.Reduce.Window; got != window {
		g.t.Fatalf("the window is %s, want %s", got, window)
	}
}

func TestAPushLiesOverTheFile(t *testing.T) {
	g := newGateway(t)
	before := g.running
	result := g.want(message.ConfigApplied, message.ConfigSet, strings.ReplaceAll(`Reduce: {window: 30s}
profiles: {silo: {live_interval: 9s}}
devices: [{id: floor1, profile: silo}, {id: "tank1*", window: 3m}]
routes:
  - {topic: "plc/{device}/state", unit: g, commands: {TARE: {topic: "plc/{device}/tare", payload: "1"}}}
  - {topic: "logs/oven/{device}", as: samples, forward: plant.logs}
  - {topic: "#", forward: true}
`, "\n", "\r\n"))
	want := []string{
		"changes reduce", "changes profile silo", "changes device floor1", "adds device tank1*",
		"adds route #", "adds route logs/oven/{device}", "changes route plc/{device}/state",
	}
	if !slices.Equal(result.Changes, want) {
		t.Errorf("it says %q", result.Changes)
	}
	for id, want := range map[string][2]time.Duration{
		"other": {30 * time.Second, 2 * time.Second}, "floor1": {5 * time.Minute, 3 * time.Second},
		"tank12": {3 * time.Minute, 2 * time.Second}, "tank2": {2 * time.Minute, 2 * time.Second},
	} {
		if got := g.running.Roster().Settings(id, ""); [2]time.Duration{got.Window, got.LiveInterval} != want {
			t.Errorf("%s has %s and %s", id, got.Window, got.LiveInterval)
		}
	}
	var topics []string
	for _, route := range g.running.Routes {
		topics = append(topics, route.Topic)
	}
	if !slices.Equal(topics, []string{"plc/{device}/state", "plc/#", "logs/oven/{device}", "logs/#", "#"}) {
		t.Errorf("the routes are %q", topics)
	}
	g.want(message.ConfigApplied, message.ConfigClear, "")
	if changes := slices.Concat(g.running.Changes(before), before.Changes(newGateway(t).running)); len(changes) > 0 {
		t.Errorf("the file's own config was touched: %q", changes)
	}
}

func TestWhatMayNotBePushedIsRefusedWhole(t *testing.T) {
	t.Setenv("PLANT_SECRET", "hunter2")
	g := newGateway(t)
	for text, reason := range map[string]string{
		`amqp: {urls: ["amqp://127.0.0.1:2/"]}`:                                                         `line 2: unknown key "amqp"`,
		`mqtt: {listen: "127.0.0.1:2"}`:                                                                 `unknown key "mqtt"`,
		`push: {allow_commands: true}`:                                                                  `unknown key "push"`,
		`<<: {data_dir: other}`:                                                                         `unknown key "data_dir"`,
		`scales: [{id: a, port: other}]`:                                                                `unknown key "scales"`,
		`devices: [{id: floor1, port: other}]`:                                                          `unknown key "port"`,
		`devices: [{id: "${PLANT_SECRET}"}]`:                                                            "only in a gateway's own file",
		`devices: [{id: "\x24{PLANT_SECRET}"}]`:                                                         "only in a gateway's own file",
		`profiles: {"${file:weighbridge.yaml}": {}}`:                                                    "only in a gateway's own file",
		`devices: [{id: a}, {id: a}]`:                                                                   "devices[1].id",
		`devices: [{id: floor1, profile: sillo}]`:                                                       `did you mean "silo"`,
		`routes: [{topic: "a/{device}", profile: none}]`:                                                "routes[0].profile",
		`routes: [{topic: "a/{device}", timezone: ../../x}]`:                                            "routes[0].timezone",
		`routes: [{topic: "a/#", forward: amq.topic}]`:                                                  "may forward only",
		`routes: [{topic: "a/#", forward: weighbridge.config}]`:                                         "kept for the agent's own",
		`routes: [{topic: "plc/#", forward: true}]`:                                                     "stays on the gateway",
		`routes: [{topic: "plc/recipe/{device}"}]`:                                                      "stays on the gateway",
		`routes: [{topic: "a/#"}, {topic: "b/{device}"}]`:                                               "names no device",
		`routes: [{topic: "a/{device}", commands: {TARE: {topic: press/start, payload: "1"}}}]`:         "push.allow_commands",
		`routes: [{topic: "plc/{device}/state", commands: {TARE: {topic: press/start, payload: "1"}}}]`: "push.allow_commands",
		`routes: [{topic: "plc/{device}/state", device: a, commands: {TARE: {topic: "plc/{device}/tare", payload: 1}}}]`: "push.allow_commands",
	} {
		result := g.want(message.ConfigRefused, message.ConfigSet, "reduce: {window: 1s}\n"+text)
		if !strings.Contains(result.Reason, reason) || strings.Contains(result.Reason, "hunter2") {
			t.Errorf("%s: %s", text, result.Reason)
		}
		g.wantWindow(10 * time.Second)
	}
	if problems := g.running.PushProblems(); g.applied > 0 || len(problems) != 1 || problems[0].Code != "push_refused" {
		t.Errorf("%d were applied, and the problems are %v", g.applied, problems)
	}
	g.restart(strings.Replace(ownFile, "accept: true", "accept: true, allow_commands: true", 1))
	g.want(message.ConfigApplied, message.ConfigSet, `routes: [{topic: "a/{device}", commands: {TARE: {topic: a/tare, payload: "1"}}}]`)
}

func TestARollbackUndoesTheNewestPush(t *testing.T) {
	g := newGateway(t)
	g.want(message.ConfigApplied, message.ConfigRollback, "")
	g.want(message.ConfigApplied, message.ConfigSet, "reduce: {window: 1s}")
	g.want(message.ConfigApplied, message.ConfigRollback, "")
	g.wantWindow(10 * time.Second)

	g.want(message.ConfigApplied, message.ConfigSet, "reduce: {window: 1s}")
	g.want(message.ConfigApplied, message.ConfigSet, "reduce: {window: 2s}")
	g.want(message.ConfigApplied, message.ConfigSet, "reduce: {window: 2s}")
	g.want(message.ConfigRefused, message.ConfigSet, "reduce: {window: 7s}")
	g.want(message.ConfigApplied, message.ConfigRollback, "")
	g.wantWindow(2 * time.Second)
	rollback := g.next(message.ConfigRollback, "")
	for range 2 {
		if result := g.take(rollback); result.Status != message.ConfigApplied {
			t.Errorf("got %+v", result)
		}
		g.wantWindow(time.Second)
	}
	g.want(message.ConfigRefused, message.ConfigRollback, "")
	g.want(message.ConfigRefused, message.ConfigRollback, "")
	g.want(message.ConfigApplied, message.ConfigClear, "")
	g.wantWindow(10 * time.Second)
	g.want(message.ConfigApplied, message.ConfigRollback, "")
	g.wantWindow(time.Second)
}

func TestTheNewestPushWinsInAnyOrderAndThroughRestarts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5 {
		g := newGateway(t)
		var pushes []message.ConfigPush
		for _, window := range []string{"1s", "7s", "2s", "3s"} {
			pushes = append(pushes, g.next(message.ConfigSet, "reduce: {window: "+window+"}"))
		}
		trial := g.next(message.ConfigSet, "reduce: {window: 4s}")
		trial.DryRun = true
		pushes = slices.Repeat(append(pushes, trial), 2)
		random.Shuffle(len(pushes), reflect.Swapper(pushes))
		for _, push := range pushes {
			g.take(push)
			if random.IntN(3) == 0 {
				g.restart(ownFile)
			}
		}
		g.wantWindow(3 * time.Second)
	}
}

func TestAPushFromAClockThatIsAheadHoldsBackNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(message.EarliestBelievable.Std()) + time.Hour)
		g := newGateway(t)
		ahead := g.next(message.ConfigSet, "reduce: {window: 1s}")
		ahead.Version = message.TimeOf(time.Now().Add(24 * time.Hour))
		older := g.next(message.ConfigSet, "reduce: {window: 3s}")
		g.take(ahead)
		g.wantWindow(time.Second)
		g.restart(ownFile)
		if result := g.want(message.ConfigApplied, message.ConfigSet, "reduce: {window: 2s}"); result.Config.Version != g.clock {
			t.Errorf("it reports %+v", result.Config)
		}
		if result := g.take(older); result.Status != message.ConfigSuperseded {
			t.Errorf("an older push got %+v", result)
		}

		// Once its time has come, the backend takes it for the intended one, and must not wait for it.
		time.Sleep(25 * time.Hour)
		g.restart(ownFile)
		if standing := message.StandingOf(g.running.PushState(), ahead.Version); standing != message.StandingIntended {
			t.Errorf("a day later it is %s", standing)
		}
		g.take(ahead)
		g.wantWindow(2 * time.Second)
	})
}

func TestAPushThatCannotBeStoredOrPreparedIsNotApplied(t *testing.T) {
	g := newGateway(t)
	push := g.next(message.ConfigSet, "reduce: {window: 1s}")
	after, result := Take(g.running, push, func(*config.Config) (func(), error) { return nil, errors.New("a source objects") })
	if result.Reason != "a source objects" || after.Reduce.Window != 10*time.Second {
		t.Errorf("got %+v", result)
	}
	servertest.Must(t, os.RemoveAll(filepath.Dir(g.path)))
	after, result = Take(g.running, push, func(*config.Config) (func(), error) { return func() { t.Error("it was applied") }, nil })
	if !strings.Contains(result.Reason, "cannot be stored") || after.Reduce.Window != 10*time.Second {
		t.Errorf("got %+v", result)
	}
}

func TestAStoredPushThatCannotBeUsedLeavesTheFileAlone(t *testing.T) {
	g := newGateway(t)
	wantUnfit := func(reason string) {
		t.Helper()
		g.wantWindow(10 * time.Second)
		state := g.running.PushState()
		if !strings.Contains(state.Fault, reason) || state.Digest != "" || g.running.PushProblems()[0].Code != "push_unfit" {
			t.Errorf("got %+v", state)
		}
	}
	g.want(message.ConfigApplied, message.ConfigSet, "reduce: {window: 1s}\ndevices: [{id: a, profile: silo}]")
	g.restart(strings.Replace(ownFile, "silo:", "bin:", 1))
	wantUnfit(`line.yaml: line 2: devices[0].profile: there is no profile "silo"`)
	g.restart(strings.Replace(ownFile, "accept: true", "accept: false", 1))
	g.wantWindow(10 * time.Second)
	g.restart(ownFile)
	g.wantWindow(time.Second)

	for text, reason := range map[string]string{`{"format":1,"cur`: "is damaged", `{"format":2}`: "format 2"} {
		servertest.Must(t, os.WriteFile(g.running.PushRecordPath(), []byte(text), 0o600))
		g.restart(ownFile)
		wantUnfit(reason)
	}
	if result := g.want(message.ConfigApplied, message.ConfigSet, "reduce: {window: 2s}"); result.Config.Fault != "" {
		t.Errorf("got %+v", result)
	}
}

func TestTheFirstFormatOfTheRecordStillOpens(t *testing.T) {
	g := newGateway(t)
	const stored = `{"format":1,"newest":{"version":"2020-01-01T00:00:00.500Z","action":"set"},` +
		`"current":{"name":"b.yaml","yaml":"reduce: {window: 2s}"},"previous":{"name":"a.yaml","yaml":"reduce: {window: 1s}"}}`
	servertest.Must(t, os.WriteFile(g.running.PushRecordPath(), []byte(stored), 0o600))
	g.restart(ownFile)
	g.wantWindow(2 * time.Second)
	g.want(message.ConfigApplied, message.ConfigRollback, "")
	g.wantWindow(time.Second)
}

func FuzzAPushChangesNothingButItsSections(f *testing.F) {
	for _, seed := range []string{"reduce: {window: 1s}", "devices: [&a {id: floor1}, {<<: *a, id: b}]", "routes: {topic: '#', forward: true}", "~", "a"} {
		f.Add(seed)
	}
	g := newGateway(f)
	name := g.running.Name()
	f.Fuzz(func(t *testing.T, text string) {
		trial := g.next(message.ConfigSet, text)
		trial.DryRun = true
		body, err := json.Marshal(message.Event[message.ConfigPush]{Envelope: message.Envelope{Type: trial.Type()}, Data: trial})
		servertest.Must(t, err)
		push, err := read(&amqp.Delivery{Exchange: message.ExchangeConfig, RoutingKey: topology.PushKey(name), Body: body}, name)
		if err != nil {
			return
		}
		Take(g.running, push, func(next *config.Config) (func(), error) {
			rest, own := *next, g.running
			rest.Reduce, rest.Profiles = own.Reduce, own.Profiles
			rest.Devices, rest.Routes = own.Devices, own.Routes
			rest.Scales, rest.Pushed = own.Scales, own.Pushed
			if !reflect.DeepEqual(&rest, own) || !reflect.DeepEqual(next.Scales[0].Link, own.Scales[0].Link) {
				t.Errorf("%q changed more than it may", text)
			}
			return nil, nil
		})
	})
}

func BenchmarkTheLargestPush(b *testing.B) {
	var text strings.Builder
	text.WriteString("routes:\n")
	for i := range 1000 {
		fmt.Fprintf(&text, "- {topic: 'hall/line%d/{device}', unit: g}\n", i)
	}
	text.WriteString("devices:\n")
	for i := 0; text.Len() < message.MaxPushBytes-100; i++ {
		fmt.Fprintf(&text, "- {id: scale%d, weighing: {min_load: 50 g}}\n", i)
	}
	g := newGateway(b)
	b.ReportAllocs()
	for b.Loop() {
		_, result := Take(g.running, g.next(message.ConfigSet, text.String()), func(next *config.Config) (func(), error) {
			_, err := next.Plan()
			return func() {}, err
		})
		if result.Status != message.ConfigApplied {
			b.Fatal(result)
		}
	}
}
