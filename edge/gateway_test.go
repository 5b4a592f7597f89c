package edge_test

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/firmware-sim/faults"
	"github.com/weighbridge-io/weighbridge/firmware-sim/judge"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// build is which agent a test runs.
type build string

const (
	shipped build = ""
	// instrumented is this test binary acting as the agent, and so under the race detector.
	instrumented build = "agent"
	// unsynced is instrumented with syncing off.
	unsynced build = "unsynced-agent"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && (build(os.Args[1]) == instrumented || build(os.Args[1]) == unsynced) {
		if err := actAsAgent(build(os.Args[1]), os.Args[2]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	// These tests mostly wait, so more of them than there are cores can run at once.
	if err := flag.Set("test.parallel", "12"); err != nil {
		panic(err)
	}
	m.Run()
}

func actAsAgent(kind build, path string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	cfg, err := config.Load(path)
	if err != nil {
		return err
	}
	agent, err := edge.New(ctx, edge.Options{ConfigPath: path, Config: cfg, Log: slog.Default(), UnsafeNoSync: kind == unsynced})
	if err != nil {
		return err
	}
	return agent.Run(ctx)
}

var gatewayName = message.Gateway{Site: "plant1", Name: "gw1"}

// gateway is an agent in a process of its own, with a collector of all that it publishes.
// Set its fields before start.
type gateway struct {
	*testing.T
	*judge.Collector
	build   build
	name    message.Gateway
	vhost   servers.Vhost
	uplink  string
	dataDir string
	// mqttAddr is empty for no listener. mqttKeys and keys are more config, under mqtt and at the top.
	mqttAddr, mqttKeys, keys string
	httpAddr                 string

	configPath string
	process    *servers.Process
}

func newGateway(t *testing.T) *gateway { return newGatewayOn(t, servertest.Rabbit(t)) }

func newGatewayOn(t *testing.T, vhost servers.Vhost) *gateway {
	return &gateway{
		T: t, Collector: servertest.Collector(t, vhost.URL()), name: gatewayName, vhost: vhost, uplink: vhost.URL(),
		dataDir: t.TempDir(), mqttAddr: servers.FreeAddr(), httpAddr: servers.FreeAddr(),
		configPath: filepath.Join(t.TempDir(), "weighbridge.yaml"),
	}
}

// viaProxy puts the uplink through a link that the test controls. Call it before start.
func (g *gateway) viaProxy() *faults.Proxy {
	link := servertest.Proxy(g, g.vhost.Addr)
	g.uplink = g.vhost.Via(link.Addr()).URL()
	return link
}

func (g *gateway) writeConfig() {
	text := fmt.Sprintf("site: %s\ngateway: %s\ndata_dir: %s\namqp:\n  urls: [%q]\nhttp:\n  listen: %s\nmqtt:\n  listen: %s\n%s\n%s\n",
		g.name.Site, g.name.Name, g.dataDir, g.uplink, g.httpAddr, g.mqttAddr, g.mqttKeys, g.keys)
	servertest.Must(g, os.WriteFile(g.configPath, []byte(text), 0o600))
}

func (g *gateway) start() *gateway {
	g.Helper()
	g.writeConfig()
	if g.build == shipped {
		g.process = servertest.Start(g, servertest.Build(g, "./cmd/weighbridge"), "run", "--config", g.configPath)
	} else {
		g.process = servertest.Start(g, os.Args[0], string(g.build), g.configPath)
	}
	process := g.process
	g.Cleanup(func() {
		if strings.Contains(process.Log(), "DATA RACE") {
			g.Error(process.Log())
		}
	})
	if g.mqttAddr != "" {
		servertest.Must(g, process.Await(g.Context(), servers.Listening(g.mqttAddr)))
	}
	return g
}

func (g *gateway) crash() {
	g.process.Kill()
	g.start()
}

func (g *gateway) stop() {
	g.Helper()
	servertest.Must(g, g.process.Stop(syscall.SIGTERM))
	servertest.Must(g, g.process.Wait())
}

// await waits for count messages of one type about one device, and returns all that there are.
func (g *gateway) await(kind message.Type, device string, count int) []judge.Message {
	g.Helper()
	servertest.Eventually(g, fmt.Sprintf("%d %s of %q", count, kind, device), func() bool { return len(g.Of(kind, device)) >= count })
	return g.Of(kind, device)
}

func (g *gateway) awaitLog(text string) {
	g.Helper()
	servertest.Eventually(g, "the log to say "+text, func() bool { return strings.Contains(g.process.Log(), text) })
}

func dataOf[D message.Data](t *testing.T, arrived judge.Message) D {
	t.Helper()
	data, err := judge.DataOf[D](arrived)
	servertest.Must(t, err)
	return data
}

// client is an MQTT 5 device that a test drives by hand.
type client struct {
	t    *testing.T
	conn net.Conn
	*paho.Client
	received chan *paho.Publish
}

func connect(t *testing.T, addr string, hello paho.Connect) *client {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	servertest.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	c := &client{t: t, conn: conn, received: make(chan *paho.Publish, 1000)}
	c.Client = paho.NewClient(paho.ClientConfig{
		Conn: packets.NewThreadSafeConn(conn), PacketTimeout: servertest.Patience,
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(got paho.PublishReceived) (bool, error) {
			c.received <- got.Packet
			return true, nil
		}},
	})
	hello.CleanStart = true
	_, err = c.Connect(t.Context(), &hello)
	servertest.Must(t, err)
	return c
}

// send publishes at QoS 1, and waits for the acknowledgement.
func (c *client) send(topic, payload string) {
	c.t.Helper()
	_, err := c.Publish(c.t.Context(), &paho.Publish{Topic: topic, QoS: 1, Payload: []byte(payload)})
	servertest.Must(c.t, err)
}

// sendMany is send for the payloads from one number up to another, with only the last awaited.
func (c *client) sendMany(topic string, from, to int, payload func(int) string) {
	c.t.Helper()
	for n := from; n < to-1; n++ {
		publish := &paho.Publish{Topic: topic, QoS: 1, Payload: []byte(payload(n))}
		_, err := c.PublishWithOptions(c.t.Context(), publish, paho.PublishOptions{Method: paho.PublishMethod_AsyncSend})
		servertest.Must(c.t, err)
	}
	c.send(topic, payload(to-1))
}

func (c *client) listen(filter string) {
	c.t.Helper()
	_, err := c.Subscribe(c.t.Context(), &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: filter, QoS: 1}}})
	servertest.Must(c.t, err)
}

func (c *client) next() *paho.Publish {
	c.t.Helper()
	servertest.Eventually(c.t, "a publish", func() bool { return len(c.received) > 0 })
	return <-c.received
}
