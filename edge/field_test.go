package edge_test

// Faults that users of other bridges have met.

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/subscriber"
	"github.com/weighbridge-io/weighbridge/edge/status"
	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func TestAnUplinkThatDropsPacketsCostsNoMessageAndNoMQTTConnection(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	link := g.viaProxy()
	g.start()
	const rate = 50
	playing := servertest.Play(t, mqttsim.Config{Addr: g.mqttAddr, Sensors: 1, Shape: mqttsim.Forward, Rate: rate})
	servertest.Eventually(t, "a first message", func() bool { return len(g.Of("", "")) > 0 })
	link.Stall()
	playing.AwaitAcked(playing.Progress().Acked + 2*rate)
	link.Refuse()
	playing.AwaitAcked(playing.Progress().Acked + rate)
	servertest.Must(t, link.Restore())
	playing.AwaitAcked(playing.Progress().Acked + rate)
	playing.Finish()
	servertest.AwaitTruth(t, g.Collector, playing.Wait())
	if progress := playing.Progress(); progress.Connects != 1 {
		t.Errorf("the device noticed: %+v", progress)
	}
}

// The requests make garbage, so the agent has to collect it while its write hangs.
func TestSystem_AHangingDiskStopsAcknowledgementsAndNothingElse(t *testing.T) {
	t.Parallel()
	disk, g := servertest.Disk(t, 128<<20), newGateway(t)
	g.dataDir = filepath.Join(disk.Dir(), "data")
	device := connect(t, g.start().mqttAddr, anyone)
	device.send("devices/door/event", `{"type":"OPENED"}`)
	g.await("OPENED", "door", 1)

	thaw, err := disk.Freeze()
	servertest.Must(t, err)
	defer func() { servertest.Must(t, thaw()) }()
	acknowledged := make(chan error, 1)
	go func() {
		_, err := device.Publish(t.Context(), &paho.Publish{Topic: "devices/door/event", QoS: 1, Payload: []byte(`{"type":"CLOSED"}`)})
		acknowledged <- err
	}()
	servertest.Eventually(t, "the report of the stuck disk", func() bool {
		_, metrics := g.fetch(http.MethodGet, "/metrics", "")
		return strings.Contains(metrics, "disk_stuck")
	})
	if len(acknowledged) > 0 || len(g.Of("CLOSED", "door")) > 0 {
		t.Error("an event got through before it was on disk")
	}
	servertest.Must(t, errors.Join(thaw(), <-acknowledged))
	g.await("CLOSED", "door", 1)
}

func TestADefaultMosquittoDropsNothingWhileTheUplinkIsDown(t *testing.T) {
	t.Parallel()
	g, broker := newGateway(t), servertest.Mosquitto(t)
	link := g.viaProxy()
	g.mqttAddr, g.mqttKeys = "", fmt.Sprintf("  subscribe: {url: mqtt://%s}", broker.Addr)
	g.start()
	witness := connect(t, broker.Addr, anyone)
	servertest.Eventually(t, "the subscription", func() bool {
		witness.send("devices/witness/event", `{"type":"HELLO"}`)
		return len(g.Of("HELLO", "witness")) > 0
	})
	link.Refuse()

	// Mosquitto keeps 1,000 messages beside those in flight. Each round waits for us, and together they are more.
	const round = 500
	const rounds = (subscriber.ReceiveMaximum+1000)/round + 2
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()
	sample := func(n int) string { return fmt.Sprintf(`{"ts":%d,"value":1}`, start+int64(n)) }
	for sent := round; sent <= rounds*round; sent += round {
		witness.sendMany("devices/tank/raw", sent-round, sent, sample)
		g.awaitReport("the round", func(report *status.Report) bool { return report.Input.Samples >= uint64(sent) })
	}
	servertest.Must(t, link.Restore())
	servertest.Eventually(t, "every sample", func() bool {
		var count uint64
		for _, minute := range g.Of(message.TypeAggregate, "tank") {
			count += dataOf[message.Aggregate](t, minute).Channels["value"].Count
		}
		return count == rounds*round
	})
}

func TestQoS0AndMissingReadingsAreStoredThroughAnOutage(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	link := g.viaProxy()
	link.Refuse()
	device := connect(t, g.start().mqttAddr, anyone)
	for _, reading := range []string{"nan", "NaN", "inf", "null", "1e999", "21.5"} {
		payload := fmt.Appendf(nil, `{"ts":"2026-01-01T00:00:59Z","value":%s}`, reading)
		_, err := device.Publish(t.Context(), &paho.Publish{Topic: "devices/probe/raw", Payload: payload})
		servertest.Must(t, err)
	}
	device.send("devices/probe/raw", `{"ts":"2026-01-01T00:01:00Z","value":1}`)
	g.crash()
	servertest.Must(t, link.Restore())
	minute := g.await(message.TypeAggregate, "probe", 1)[0]
	if want := `"count":1,"missing":5,"sum":21.5,"min":21.5,`; !json.Valid(minute.Body) || !bytes.Contains(minute.Body, []byte(want)) {
		t.Errorf("got %s", minute.Body)
	}
}
