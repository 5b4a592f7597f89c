package edge_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/status"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

const (
	sparkplugKeys   = "routes: [{topic: spBv1.0/#, format: sparkplug}]\nreduce: {each: true}"
	sparkplugNode   = "hall/edge1"
	sparkplugDevice = "hall/edge1/pump"
	rebirthRequest  = "Node Control/Rebirth Boolean true"
)

// eclipseNode is Eclipse's Sparkplug client, in a process of its own.
type eclipseNode struct {
	*testing.T
	process *exec.Cmd
	calls   io.Writer
	events  chan string
	millis  int64
}

func startEclipseNode(t *testing.T, addr string) *eclipseNode {
	root, err := servers.ModuleRoot()
	servertest.Must(t, err)
	n := &eclipseNode{T: t, events: make(chan string, 1000)}
	n.process = exec.CommandContext(t.Context(), servertest.Tool(t, "node"), "payload/sparkplug/testdata/node.js", "mqtt://"+addr)
	n.process.Env = append(os.Environ(), "NODE_PATH="+filepath.Join(root, ".tools/sparkplug/node_modules"))
	n.process.Stderr = t.Output()
	n.calls, err = n.process.StdinPipe()
	servertest.Must(t, err)
	output, err := n.process.StdoutPipe()
	servertest.Must(t, err)
	servertest.Must(t, n.process.Start())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			n.events <- lines.Text()
		}
	}()
	t.Cleanup(func() {
		<-ended
		_ = n.process.Wait() // It was killed.
	})
	n.await("connected")
	return n
}

func (n *eclipseNode) await(event string) {
	n.Helper()
	servertest.Eventually(n, "the node's event "+event, func() bool { return len(n.events) > 0 && <-n.events == event })
}

func (n *eclipseNode) call(method string, arguments ...string) {
	_, err := fmt.Fprintf(n.calls, "[%s]\n", strings.ReplaceAll(strings.Join(append([]string{`"` + method + `"`}, arguments...), ","), "\n", ""))
	servertest.Must(n, err)
}

// payload gives each message a time of its own, as `each` takes one reading for each time.
func (n *eclipseNode) payload(metrics string) string {
	n.millis = max(n.millis+1, time.Now().UnixMilli())
	return fmt.Sprintf(`{"timestamp":%d,"metrics":[%s]}`, n.millis, metrics)
}

func (n *eclipseNode) births() {
	n.call("publishNodeBirth", n.payload(`{"name":"Node Control/Rebirth","type":"Boolean","value":false}`))
	n.call("publishDeviceBirth", `"pump"`, n.payload(`{"name":"level","alias":1,"type":"Int16","value":0}`))
}

func (n *eclipseNode) level(value int) {
	n.call("publishDeviceData", `"pump"`, n.payload(fmt.Sprintf(`{"alias":1,"type":"Int16","value":%d}`, value)))
}

// readings waits for count samples of the device, and gives their values and labels as JSON.
func (g *gateway) readings(count int) string {
	g.Helper()
	var all []string
	for _, arrived := range g.await(message.TypeReadingTaken, sparkplugDevice, count) {
		live := dataOf[message.ReadingTaken](g.T, arrived)
		text, err := json.Marshal(live)
		servertest.Must(g, err)
		all = append(all, string(text))
	}
	return strings.Join(all, "\n")
}

func levels(values ...int) string {
	var all []string
	for _, value := range values {
		all = append(all, fmt.Sprintf(`{"values":{"level":%d}}`, value))
	}
	return strings.Join(all, "\n")
}

func TestSparkplugFromEclipsesClient(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.build, g.keys = instrumented, sparkplugKeys
	node := startEclipseNode(t, g.start().mqttAddr)

	node.level(-5)
	node.await(rebirthRequest)
	node.births()
	node.level(7)
	if got := g.readings(3); got != levels(-5, 0, 7) {
		t.Errorf("data before its birth gave\n%s", got)
	}

	node.call("publishDeviceBirth", `"pump"`, node.payload(`
		{"name":"i8","type":"Int8","value":-23}, {"name":"i32","type":"Int32","value":-2147483648}, {"name":"i64","type":"Int64","value":-5000000000},
		{"name":"u32","type":"UInt32","value":4000000000}, {"name":"f","type":"Float","value":6.02}, {"name":"null","type":"Double","value":null},
		{"name":"p","type":"Double","value":1.5,"properties":{"engUnit":{"type":"String","value":"bar"}}},
		{"name":"stale","type":"Double","value":1.5,"properties":{"Quality":{"type":"Int32","value":500}}},
		{"name":"on","type":"Boolean","value":true}, {"name":"lot","type":"String","value":"00417"},
		{"name":"set","type":"DataSet","value":{"numOfColumns":1,"columns":["c"],"types":["Int32"],"rows":[[-4]]}},
		{"name":"motor","type":"Template","value":{"templateRef":"M","isDefinition":false,"metrics":[{"name":"rpm","type":"Int32","value":900}]}},
		{"name":"level","alias":1,"type":"Int16","value":1}`), `{"compress":true}`)
	const all = `{"values":{"f":6.02,"i32":-2147483648,"i64":-5000000000,"i8":-23,"level":1,"motor/rpm":900,"null":null,"p":1.5,"set.0.c":-4,` +
		`"stale":null,"u32":4000000000},"labels":{"lot":"00417","on":"true"},"units":{"p":"bar"}}`
	if got := g.readings(4); got != levels(-5, 0, 7)+"\n"+all {
		t.Errorf("every type gave\n%s", got)
	}

	past := time.Now().Add(-time.Hour).Truncate(time.Millisecond)
	node.call("incrementSeqNum")
	node.call("incrementSeqNum")
	node.call("publishDeviceData", `"pump"`, node.payload(fmt.Sprintf(`{"alias":1,"type":"Int16","value":3,"isHistorical":true,"timestamp":%d}`, past.UnixMilli())),
		`{"compress":true,"algorithm":"GZIP"}`)
	if got := g.await(message.TypeReadingTaken, sparkplugDevice, 5)[4]; got.Time != message.TimeOf(past) {
		t.Errorf("a value from %s has the time %s", past, got.Time)
	}
	if loss := dataOf[message.DataDropped](t, g.await(message.TypeDataDropped, sparkplugNode, 1)[0]); loss.Reason != message.DropSequenceGap || loss.Count != 2 {
		t.Errorf("got %+v", loss)
	}
	node.await(rebirthRequest)
}

func TestSparkplugBehindMosquittoAcrossKills(t *testing.T) {
	t.Parallel()
	broker := servertest.Mosquitto(t)
	g := newGateway(t)
	g.mqttAddr, g.keys = "", sparkplugKeys
	g.mqttKeys = fmt.Sprintf("  subscribe: {url: mqtt://%s, topics: [spBv1.0/#]}", broker.Addr)
	awaitSubscription := func() {
		g.awaitLog("msg=started")
		g.awaitReport("the subscription", func(r *status.Report) bool { return r.Subscriber != nil && r.Subscriber.Connected })
	}
	node := startEclipseNode(t, broker.Addr)
	g.start()
	awaitSubscription()

	// The node's own reading reaches the backend only after the commit that holds the data before it.
	node.level(-1)
	node.call("publishNodeData", node.payload(`{"name":"uptime","type":"Double","value":1}`))
	g.await(message.TypeReadingTaken, sparkplugNode, 1)
	node.await(rebirthRequest)
	g.crash()
	awaitSubscription()
	node.births()
	g.readings(2)

	g.crash()
	awaitSubscription()
	node.level(-2)
	if got := g.readings(3); got != levels(-1, 0, -2) {
		t.Errorf("got\n%s", got)
	}

	servertest.Must(t, node.process.Process.Kill())
	for _, device := range []string{sparkplugNode, sparkplugDevice} {
		servertest.Eventually(t, "the death of "+device, func() bool {
			gone := g.Of(message.TypeDeviceDisconnected, device)
			return len(gone) > 0 && dataOf[message.DeviceDisconnected](t, gone[len(gone)-1]).Reason == "it reported offline"
		})
	}
}
