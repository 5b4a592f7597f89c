package edge_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/paho"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/access"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

const pagePassword = "correct horse"

// allowUsers gives the page the operator anna and the read-only user guest. more is further config under http.
func (g *gateway) allowUsers(password, more string) {
	hash, err := access.HashPassword(password)
	servertest.Must(g, err)
	file := access.PasswordFile("").Set("anna", hash).Set("guest", hash)
	servertest.Must(g, os.WriteFile(filepath.Join(filepath.Dir(g.configPath), "operators"), []byte(file), 0o600))
	g.httpAddr = g.pageAddr() + "\n  password_file: operators\n  read_only_users: [guest]\n" + more
}

// pageAddr is httpAddr without the lines of config that allowUsers puts after it.
func (g *gateway) pageAddr() string {
	address, _, _ := strings.Cut(g.httpAddr, "\n")
	return address
}

// fetch makes a request of the page's server. headers are pairs of name and value.
func (g *gateway) fetch(method, path, body string, headers ...string) (code int, answer string) {
	g.Helper()
	request, err := http.NewRequestWithContext(g.Context(), method, "http://"+g.pageAddr()+path, strings.NewReader(body))
	servertest.Must(g, err)
	request.Close = true
	request.Header.Set("Content-Type", "application/json")
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
		if pair[0] == "Host" {
			request.Host = pair[1]
		}
	}
	response, err := http.DefaultClient.Do(request)
	servertest.Must(g, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	servertest.Must(g, err)
	return response.StatusCode, string(text)
}

func (g *gateway) expectCode(want int, method, path, body string, headers ...string) {
	g.Helper()
	if code, answer := g.fetch(method, path, body, headers...); code != want {
		g.Errorf("%s %s with %q: got %d %.200s, want %d", method, path, headers, code, answer, want)
	}
}

func (g *gateway) signIn(user, password string) (authorization string) {
	g.Helper()
	var session struct{ Authorization string }
	_, answer := g.fetch("POST", "/api/session", fmt.Sprintf(`{"user":%q,"password":%q}`, user, password))
	servertest.Must(g, json.Unmarshal([]byte(answer), &session))
	return session.Authorization
}

func TestWithoutUsersThePageIsReadOnlyAndLocal(t *testing.T) {
	t.Parallel()
	g := newGateway(t).start()
	for _, path := range []string{"/", "/api/status", "/metrics", "/healthz", "/readyz", "/page/main.js"} {
		g.expectCode(200, "GET", path, "")
		g.expectCode(200, "GET", path, "", "Host", "localhost:9000")
		g.expectCode(403, "GET", path, "", "Host", "other.example")
		g.expectCode(403, "GET", path, "", "X-Forwarded-For", "192.0.2.1")
		g.expectCode(403, "GET", path, "", "Origin", "http://other.example")
		g.expectCode(403, "GET", path, "", "Sec-Fetch-Site", "same-site")
	}
	g.expectCode(403, "GET", "/api/status", "", "X-Real-IP", "192.0.2.1")
	asNginx, err := servers.Output(exec.CommandContext(t.Context(), servertest.Tool(t, "curl"), "-sS", "--noproxy", "*", "--http1.0", g.pageAddr()+"/api/status"))
	if !strings.Contains(asNginx, "needs a password_file") {
		t.Errorf("a request in HTTP/1.0 got %.100s, %v", asNginx, err)
	}
	g.expectCode(200, "GET", "/", "", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Mode", "navigate")
	g.expectCode(401, "POST", "/api/commands", `{"device":"a","words":["tare"]}`)
	g.expectCode(401, "POST", "/api/session", `{"user":"","password":""}`)
	g.expectCode(404, "GET", "/api/watch?device=nobody", "")
}

func TestOnlyASignedInOperatorCommands(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.build = instrumented
	g.allowUsers(pagePassword, "")
	g.start()
	connect(t, g.mqttAddr, paho.Connect{ClientID: "a"}).send("devices/a/raw", `{"weight":1.50}`)
	const order = `{"device":"a","words":["start-order","A-1"]}`
	anna, guest := g.signIn("anna", pagePassword), g.signIn("guest", pagePassword)

	g.expectCode(401, "POST", "/api/commands", order)
	g.expectCode(403, "POST", "/api/commands", order, "Authorization", guest)
	g.expectCode(403, "POST", "/api/commands", order, "Authorization", anna, "Origin", "http://other.example")
	g.expectCode(415, "POST", "/api/commands", order, "Authorization", anna, "Content-Type", "text/plain")
	g.expectCode(400, "POST", "/api/commands", order+strings.Repeat(" ", 10_000), "Authorization", anna)
	g.expectCode(422, "POST", "/api/commands", `{"device":"a","words":["tera"]}`, "Authorization", anna)
	g.expectCode(200, "POST", "/api/commands", order, "Authorization", anna)
	g.await(message.TypeOrderStarted, "a", 1)
	if results := g.await(message.TypeCommandResult, "a", 1); len(results) != 1 {
		t.Errorf("%d commands ran, want 1", len(results))
	}

	// Under any other name, as behind a proxy, even reading takes a password.
	const basic = "Basic Z3Vlc3Q6Y29ycmVjdCBob3JzZQ=="
	for _, path := range []string{"/", "/api/status", "/api/watch?device=a", "/metrics", "/healthz"} {
		g.expectCode(401, "GET", path, "", "Host", "gw1.example")
		g.expectCode(200, "GET", path, "", "Host", "gw1.example", "Authorization", basic)
	}
	g.expectCode(204, "DELETE", "/api/session", "", "Authorization", guest)
	g.expectCode(401, "GET", "/api/status", "", "Host", "gw1.example", "Authorization", guest)

	for _, ownersOnly := range []string{"POST /api/reload", "GET /api/buffer", "POST /api/buffer/messages", "POST /api/buffer/settle", "GET /api/profile?for=1ms"} {
		method, path, _ := strings.Cut(ownersOnly, " ")
		g.expectCode(404, method, path, "{}", "Authorization", anna)
	}

	g.allowUsers("a new password", "")
	g.expectOutput("Reloaded", "reload")
	g.expectCode(401, "POST", "/api/commands", order, "Authorization", anna)
	g.expectCode(401, "GET", "/metrics", "", "Host", "gw1.example", "Authorization", basic)
	g.expectCode(200, "POST", "/api/commands", order, "Authorization", g.signIn("anna", "a new password"))
	if log := g.process.Log(); strings.Contains(log, pagePassword) || strings.Contains(log, anna) {
		t.Errorf("a secret is in the log:\n%s", log)
	}
	g.stop()
}

func TestAReloadTurnsOnHTTPS(t *testing.T) {
	t.Parallel()
	g, certificates := newGateway(t).start(), servertest.Certificates(t)
	g.allowUsers(pagePassword, fmt.Sprintf("  tls: {cert_file: %s, key_file: %s}\n", certificates.Server.CertFile, certificates.Server.KeyFile))
	g.writeConfig()
	g.expectOutput("Reloaded", "reload")
	secure := http.Client{Transport: &http.Transport{TLSClientConfig: certificates.ClientConfig(), DisableKeepAlives: true}}
	response, err := secure.Get("https://" + g.pageAddr() + "/")
	servertest.Must(t, err)
	defer response.Body.Close()
	if policy := response.Header.Get("Content-Security-Policy"); response.StatusCode != http.StatusOK || !strings.Contains(policy, "default-src 'none'") {
		t.Errorf("got %s with the policy %q", response.Status, policy)
	}
}

func TestATakenHTTPAddressStopsTheStart(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	taken, err := net.Listen("tcp", g.httpAddr)
	servertest.Must(t, err)
	defer taken.Close()
	g.writeConfig()
	g.expectFailure("http.listen: listen tcp "+g.httpAddr, "run")
}

func TestMetricsAndAlertRulesPassPromtool(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.plug("mt-sics", "", "")
	g.keys += fmt.Sprintf("opcua: [{id: plc, endpoint: 'opc.tcp://%s', security: none, channels: {a: {node: i=1}}}]\n", servers.FreeAddr())
	g.start()
	device := connect(t, g.mqttAddr, paho.Connect{ClientID: "a"})
	device.send(`devices/say "\hi"/raw`, "[1,2,3]")
	device.send("devices/b/raw", "not a number")
	g.await(message.TypeInvalidMessage, "b", 1)
	_, metrics := g.fetch("GET", "/metrics", "")
	var ours strings.Builder
	for line := range strings.Lines(metrics) {
		if !strings.HasPrefix(line, "process_") { // The library gives these no help text.
			ours.WriteString(line)
		}
	}
	for _, want := range []string{
		`weighbridge_device_connected{device="say \"\\hi\""} `, `weighbridge_device_invalid_total{device="b"} 1`,
		`weighbridge_dropped_total{part="buffer",reason="shed"} 0`, `weighbridge_dropped_total{part="listener",reason="queue_full"} 0`,
		`weighbridge_scale_connected{device="mt-sics"} `, "weighbridge_uplink_up 1", "process_resident_memory_bytes ",
	} {
		if !strings.Contains(metrics, want) {
			t.Errorf("the metrics lack %s", want)
		}
	}
	lint := exec.CommandContext(t.Context(), servertest.Tool(t, "promtool"), "check", "metrics")
	lint.Stdin = strings.NewReader(ours.String())
	for _, command := range []*exec.Cmd{lint, exec.CommandContext(t.Context(), lint.Path, "test", "rules", "../configs/alerts/gateway_test.yaml")} {
		_, err := servers.Output(command)
		servertest.Must(t, err)
	}

	rules, err := os.ReadFile("../configs/alerts/gateway.yaml")
	servertest.Must(t, err)
	for _, name := range regexp.MustCompile(`weighbridge_\w+`).FindAllString(string(rules), -1) {
		if !strings.Contains(metrics, "# TYPE "+name+" ") {
			t.Errorf("a rule uses %s, which is no metric", name)
		}
	}
	manual, err := os.ReadFile("../docs/monitoring.md")
	servertest.Must(t, err)
	for _, family := range regexp.MustCompile(`# TYPE weighbridge_(\w+)`).FindAllStringSubmatch(metrics, -1) {
		if !strings.Contains(string(manual), "`"+family[1]+"`") {
			t.Errorf("the manual lacks the metric %s", family[1])
		}
	}
	for _, reason := range regexp.MustCompile(`weighbridge_dropped_total\{.*reason="(\w+)"`).FindAllStringSubmatch(metrics, -1) {
		if !strings.Contains(string(manual), "`"+reason[1]+"`") {
			t.Errorf("the manual lacks the reason %s for a drop", reason[1])
		}
	}
}

func TestTroubleIsShownAlikeToTheBackendTheTerminalAndPrometheus(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.keys = "reduce: {alarms: [{name: hot, channel: temperature, above: 80}]}\n"
	conn, err := amqp.Dial(g.vhost.URL())
	servertest.Must(t, err)
	defer conn.Close()
	servertest.Must(t, topology.ForExchange(message.ExchangeHealth).Declare(conn))
	channel, err := conn.Channel()
	servertest.Must(t, err)
	queue, err := channel.QueueDeclare("", false, true, true, false, nil)
	servertest.Must(t, err)
	servertest.Must(t, channel.QueueBind(queue.Name, "plant1.gw1.#", message.ExchangeHealth, false, nil))
	awaitHealth := func(what string, holds func(message.GatewayHealth) bool) {
		servertest.Eventually(t, what, func() bool {
			var report message.Event[message.GatewayHealth]
			delivery, arrived, err := channel.Get(queue.Name, true)
			servertest.Must(t, err)
			return arrived && json.Unmarshal(delivery.Body, &report) == nil && report.Type == message.TypeGatewayHealth && holds(report.Data)
		})
	}
	g.start()
	awaitHealth("a first report", func(health message.GatewayHealth) bool {
		return health.IntervalSeconds == 30 && health.BufferLimit > 0 && health.Problems != nil
	})
	device := connect(t, g.mqttAddr, paho.Connect{ClientID: "a"})
	device.send("devices/a/raw", "not a number")
	awaitHealth("a report of the problem", func(health message.GatewayHealth) bool {
		return health.Devices == 1 && slices.ContainsFunc(health.Problems, func(p message.Problem) bool { return p.Code == "invalid_messages" })
	})

	device.send("devices/tank/raw", `{"temperature":91}`)
	var trouble []message.DeviceTrouble
	awaitHealth("a report of the alarm", func(health message.GatewayHealth) bool {
		trouble = health.Trouble
		return health.Alarms == 1 && health.Troubled == 2
	})
	if trouble[0].State != "alarm hot" || trouble[1].State != "unreadable" || !strings.Contains(trouble[1].Reason, "not a number") {
		t.Fatalf("got %+v", trouble)
	}
	g.expectOutput("tank: hot: "+trouble[0].Reason, "status", "no-such-device")
	g.expectOutput(trouble[1].Reason, "status", "a")
	_, metrics := g.fetch("GET", "/metrics", "")
	for _, want := range []string{
		`weighbridge_device_alarm{device="tank",alarm="hot"} 1`, `weighbridge_device_trouble{device="a",state="unreadable"} 1`,
		`weighbridge_device_trouble_age_seconds{device="tank",state="alarm"} `, "weighbridge_alarms 1", "weighbridge_devices_troubled 2",
	} {
		if !strings.Contains(metrics, want) {
			t.Errorf("the metrics lack %s", want)
		}
	}

	// Past the limit, alarms and devices are only counted.
	const over = message.MaxNamedTrouble + 5
	for i := range over {
		_, err := device.Publish(t.Context(), &paho.Publish{Topic: fmt.Sprintf("devices/vat%04d/raw", i), Payload: []byte(`{"temperature":91}`)})
		servertest.Must(t, err)
	}
	awaitHealth("a report of all alarms", func(health message.GatewayHealth) bool {
		named := len(health.Standing) == message.MaxNamedTrouble && len(health.Trouble) == message.MaxNamedTrouble
		return named && health.Alarms == over+1
	})
	g.expectOutput("... and 996 more", "status")
	g.expectOutput("vat0900: hot", "status", "--all")
}

func TestSystem_OnAFullDiskTheAgentIsHealthyButNotReady(t *testing.T) {
	t.Parallel()
	g, disk := newGateway(t), servertest.Disk(t, 32<<20)
	g.dataDir = disk.Dir()
	g.start().stop()
	servertest.Must(t, disk.Fill(0))
	g.start()
	awaitReadiness := func(want int) {
		servertest.Eventually(t, fmt.Sprint("/readyz to give ", want), func() bool {
			code, _ := g.fetch("GET", "/readyz", "")
			return code == want
		})
	}
	awaitReadiness(503)
	g.expectCode(200, "GET", "/healthz", "")
	g.expectOutput("is full", "status")
	servertest.Must(t, disk.Free())
	awaitReadiness(200)
	g.stop()
}
