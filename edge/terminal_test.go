package edge_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/uplink"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
	"github.com/weighbridge-io/weighbridge/edge/status"
	"github.com/weighbridge-io/weighbridge/edge/status/control"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// terminal runs one of the agent's commands, as an operator would.
func (g *gateway) terminal(args ...string) (string, error) {
	program := servertest.Build(g, "./cmd/weighbridge")
	output, err := exec.CommandContext(g.Context(), program, append(args, "--config", g.configPath)...).CombinedOutput()
	return string(output), err
}

func (g *gateway) expectOutput(want string, args ...string) string {
	g.Helper()
	output, err := g.terminal(args...)
	if err != nil || !strings.Contains(output, want) {
		g.Fatalf("weighbridge %q: %v; want %q in:\n%s", args, err, want, output)
	}
	return output
}

func (g *gateway) expectFailure(want string, args ...string) {
	g.Helper()
	if output, err := g.terminal(args...); err == nil || !strings.Contains(output, want) {
		g.Errorf("weighbridge %q: %v; want a failure with %q in:\n%s", args, err, want, output)
	}
}

func (g *gateway) awaitReport(what string, holds func(*status.Report) bool) *status.Report {
	g.Helper()
	var report status.Report
	servertest.Eventually(g, what, func() bool {
		var err error
		report, err = control.Report[status.Report](g.Context(), control.Client{DataDir: g.dataDir}, status.Query{Devices: math.MaxInt32, Events: 50})
		if errors.Is(err, control.ErrNoAgent) {
			return false
		}
		servertest.Must(g, err)
		return holds(&report)
	})
	return &report
}

func TestTheTerminalWorksWithNoUplinkAndNoSecrets(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.build, g.uplink = instrumented, "amqp://gw1:sesame@"+servers.FreeAddr()+"/"
	g.dataDir = filepath.Join(g.dataDir, strings.Repeat("a-long-path", 12))
	scale := g.plug("mt-sics", "", "")
	scale.Set(message.MustDecimal("1.200"), message.Stable)
	g.start()
	g.uplink = "amqp://gw1:${NOT_IN_THIS_SHELL}@127.0.0.1/"
	g.writeConfig()
	connect(t, g.mqttAddr, paho.Connect{ClientID: "a"}).send("devices/a/raw", "{\"weight\":\x1b[2J}")

	report := g.awaitReport("the weight and the outage", func(r *status.Report) bool {
		weighs := slices.ContainsFunc(r.Devices, func(d status.Device) bool { return d.Reading == "1.200 kg" })
		return weighs && len(r.Uplink.Problems) > 0 && len(r.Commands.Problems) > 0 && r.Trend.FullSeconds != nil
	})
	if outages := slices.DeleteFunc(report.Problems, func(p message.Problem) bool { return p.Code != report.Uplink.Problems[0].Code }); len(outages) != 1 {
		t.Errorf("the outage shows %d times", len(outages))
	}
	if shown := g.expectOutput(`{"weight":\x1b[2J}`, "status"); strings.Contains(shown, "sesame") || strings.Contains(shown, "\x1b") {
		t.Errorf("status shows a secret or a control character:\n%q", shown)
	}
	var printed status.Report
	servertest.Must(t, json.Unmarshal([]byte(g.expectOutput("", "status", "--json")), &printed))
	if len(printed.Devices) != 2 || len(printed.Invalid) != 1 {
		t.Errorf("status --json gives %+v", printed)
	}
	g.expectCode(200, "GET", "/healthz", "")
	g.expectCode(200, "GET", "/readyz", "")

	servertest.Eventually(t, "a raw frame", func() bool {
		return strings.Contains(g.expectOutput("", "watch", "mt-sics", "--raw", "--for", "300ms"), "->  1.200 kg")
	})
	g.expectFailure("no such device", "watch", "nobody")
	g.expectFailure("no channel", "watch", "mt-sics", "--channel", "wieght")

	g.expectOutput("done", "send", "mt-sics", "tare", "--id", "once")
	g.expectOutput(`"status":"done"`, "send", "mt-sics", "tare", "--id", "once", "--json")
	if tares := scale.Executed(message.CommandTare); tares != 1 {
		t.Errorf("the scale was tared %d times", tares)
	}
	g.expectFailure("rejected", "send", "nobody", "tare")
	g.expectFailure("is not one of", "send", "mt-sics", "tera")
	g.expectFailure("NOT_IN_THIS_SHELL", "reload")

	g.expectOutput("plant1.gw1.mt-sics.SCALE_TARED", "buffer", "list", "--exchange", "events")
	exported := g.expectOutput("COMMAND_RESULT", "buffer", "export", "--exchange", "events")
	g.process.Kill()
	g.expectFailure("no agent is running", "status")
	g.expectOutput(exported, "buffer", "export", "--exchange", "events")
	g.expectOutput("weighbridge.invalid", "buffer")

	g.uplink = g.vhost.URL()
	g.start().await(message.TypeScaleTared, "mt-sics", 1)
	g.keys = ""
	g.writeConfig()
	g.expectOutput("Reloaded", "reload")
	g.awaitReport("the scale to be gone", func(r *status.Report) bool { return len(r.Links) == 0 })
	g.stop()
}

// setAside leaves forwarded messages in a new buffer as if RabbitMQ had refused them.
func (g *gateway) setAside(bodies ...string) {
	store, _, err := buffer.Open(buffer.Options{Dir: filepath.Join(g.dataDir, "buffer")})
	servertest.Must(g, err)
	var batch buffer.Batch
	batch.MarkSnapshot()
	for i, body := range bodies {
		batch.Add(&message.Parcel{Exchange: message.ExchangeMQTT, Key: "plant1.gw1.log", ID: fmt.Sprint("m", i+1), Body: []byte(body)})
	}
	servertest.Must(g, store.Commit(&batch))
	flow := uplink.Flow{Exchange: message.ExchangeMQTT}
	for _, parcel := range store.Take(flow, len(bodies)) {
		servertest.Must(g, store.SetAside(flow, parcel, "too large"))
	}
	servertest.Must(g, store.Close())
}

func TestSystem_SetAsideMessagesAreSortedOutWithOrWithoutAnAgent(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.writeConfig()
	g.expectFailure("there is no buffer", "buffer")
	g.setAside("one", "two", "\xff")

	// Root must not leave its own files in another user's buffer.
	owner := os.Geteuid()
	if owner == 0 {
		owner = 65534
		servertest.Must(t, os.Chmod(filepath.Dir(g.dataDir), 0o711))
	}
	eachFile := func(visit func(path string, info fs.FileInfo) error) {
		servertest.Must(t, filepath.Walk(g.dataDir, func(path string, info fs.FileInfo, err error) error {
			servertest.Must(t, err)
			return visit(path, info)
		}))
	}
	eachFile(func(path string, _ fs.FileInfo) error { return os.Chown(path, owner, -1) })
	g.expectOutput("too large", "buffer")
	g.expectFailure("--all", "buffer", "discard")
	g.expectOutput("Put back in the buffer: 1.", "buffer", "retry", "1")
	g.expectFailure("no message is set aside under that number", "buffer", "retry", "1")
	eachFile(func(path string, info fs.FileInfo) error {
		if uid := info.Sys().(*syscall.Stat_t).Uid; int(uid) != owner {
			t.Errorf("%s belongs to the user %d", path, uid)
		}
		return nil
	})

	g.start()
	g.expectOutput("Deleted: 1.", "buffer", "discard", "2")
	var last control.Stored
	servertest.Must(t, json.Unmarshal([]byte(g.expectOutput("", "buffer", "export", "--set-aside")), &last))
	if last.Number != 3 || last.Body != "/w==" || last.Encoding != message.EncodingBase64 {
		t.Errorf("exported %+v", last)
	}
	g.expectOutput("Put back in the buffer: 1.", "buffer", "retry", "--all")
	servertest.Eventually(t, "the retried messages", func() bool { return len(g.Messages()) >= 2 })
	if got := g.Messages(); got[0].ID != "m1" || got[1].ID != "m3" {
		t.Errorf("%s and %s arrived", got[0].ID, got[1].ID)
	}
	socket, err := os.Stat(filepath.Join(g.dataDir, "control.sock"))
	if err != nil || socket.Mode().Perm() != 0o660 {
		t.Errorf("the socket is %v, %v", socket, err)
	}
}

func TestAFormerNamesMessagesWaitForTheOperator(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	link := g.viaProxy()
	link.Refuse()
	g.start()
	connect(t, g.mqttAddr, paho.Connect{ClientID: "a"}).send("devices/a/event", `{"type":"DOOR_OPENED"}`)
	g.stop()

	text, err := os.ReadFile(g.configPath)
	servertest.Must(t, err)
	servertest.Must(t, os.WriteFile(g.configPath, []byte(strings.Replace(string(text), "gateway: gw1", "gateway: gw2", 1)), 0o600))
	servertest.Must(t, link.Restore())
	g.process = servertest.Start(t, servertest.Build(t, "./cmd/weighbridge"), "run", "--config", g.configPath)
	servertest.Must(t, g.process.Await(t.Context(), servers.Listening(g.mqttAddr)))
	g.awaitReport("held messages", func(r *status.Report) bool { return r.Buffer.Held > 0 })
	g.expectOutput("more are held", "buffer")
	g.expectOutput("plant1.gw1.a.DOOR_OPENED", "buffer", "list", "--held")
	g.expectFailure("neither numbers nor --all", "buffer", "discard", "--held", "--all")
	g.expectOutput("Released", "buffer", "send", "--held")
	g.await("DOOR_OPENED", "a", 1)
	g.awaitReport("none to be held", func(r *status.Report) bool { return r.Buffer.Held == 0 })
	g.expectOutput("Deleted: 0.", "buffer", "discard", "--held")
}
