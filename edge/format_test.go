package edge_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

var sampleName = flag.String("write-sample", "", "store this version's buffer in testdata under that name; never replace a released one")

// loadSamples is 40 samples in 2026, 10 ms apart from the nth on, that all show one weight.
func loadSamples(from int64, weight string) string {
	var samples []string
	for n := from; n < from+40; n++ {
		samples = append(samples, fmt.Sprintf(`{"ts":%d,"weight":%s,"unit":"kg","stable":true}`, 1780000020000+10*n, weight))
	}
	return "[" + strings.Join(samples, ",") + "]"
}

// writeSample stops an agent with an order running, a load on the scale, a minute open, a retained
// message, and a message that is not yet sent.
func writeSample(t *testing.T, name string) {
	g := newGateway(t)
	backend := g.start().backend()
	device := connect(t, g.mqttAddr, anyone)
	device.send("devices/a/status", "online")
	backend.send(t, "a", message.CommandStartOrder, "start-1", `{"order":"A-17"}`)
	g.results("a", 1)
	g.stop()

	g.uplink = g.vhost.Via(servers.FreeAddr()).URL()
	device = connect(t, g.start().mqttAddr, anyone)
	_, err := device.Publish(t.Context(), &paho.Publish{Topic: "recipe", QoS: 1, Retain: true, Payload: []byte("rye")})
	servertest.Must(t, err)
	device.send("devices/a/raw", loadSamples(0, "0.000"))
	device.send("devices/a/raw", loadSamples(40, "12.340"))
	g.stop()

	sample := filepath.Join("testdata", name)
	servertest.Must(t, os.CopyFS(sample, os.DirFS(filepath.Join(g.dataDir, "buffer"))))
	servertest.Must(t, os.RemoveAll(filepath.Join(sample, "RESERVE")))
}

func TestStateOfEveryReleasedFormatGoesOn(t *testing.T) {
	t.Parallel()
	if *sampleName != "" {
		writeSample(t, *sampleName)
	}
	samples, err := filepath.Glob("testdata/format*")
	if err != nil || len(samples) == 0 {
		t.Fatalf("no samples: %v", err)
	}
	for _, sample := range samples {
		g := newGateway(t)
		servertest.Must(t, os.CopyFS(filepath.Join(g.dataDir, "buffer"), os.DirFS(sample)))
		device := connect(t, g.start().mqttAddr, anyone)
		device.send("devices/a/raw", loadSamples(40, "12.340")) // a resend
		device.send("devices/a/raw", loadSamples(80, "0.000"))
		device.send("devices/a/raw", loadSamples(6000, "0.000"))
		device.listen("recipe")

		weighed := g.await(message.TypeWeightMeasured, "a", 1)[0]
		if weighing := dataOf[message.WeightMeasured](t, weighed); weighing.Net.String() != "12.340" || weighed.SeriesSeq < 4 {
			t.Errorf("%s: weighed %s", sample, weighed.Body)
		}
		servertest.Eventually(t, "the open minute's 120 samples", func() bool {
			var count uint64
			for _, part := range g.Of(message.TypeAggregate, "a") {
				if minute := dataOf[message.Aggregate](t, part); minute.Start.Std().UnixMilli() == 1780000020000 {
					count += minute.Channels["weight"].Count
				}
			}
			return count == 120
		})
		if retained, forwarded := device.next().Payload, g.await("", "", 1)[0].Body; string(retained) != "rye" || string(forwarded) != "rye" {
			t.Errorf("%s: retained %q, forwarded %q", sample, retained, forwarded)
		}
		if result := g.backend().send(t, "a", message.CommandStartOrder, "start-1", `{"order":"A-17"}`); result.Status != message.StatusDone || len(g.Of(message.TypeOrderStarted, "a")) > 0 {
			t.Errorf("%s: the stored command ran again, and gave %+v", sample, result)
		}
		// The samples are older than the order, so only its completion shows that it still runs.
		g.backend().send(t, "a", message.CommandCompleteOrder, "complete-1", `{}`)
		if completed := g.await(message.TypeProductionCompleted, "a", 1)[0]; dataOf[message.ProductionCompleted](t, completed).Order != "A-17" {
			t.Errorf("%s: completed %s", sample, completed.Body)
		}
		if lost := g.Of(message.TypeDataDropped, ""); len(lost) > 0 {
			t.Errorf("%s: %s", sample, lost[0].Body)
		}
	}
}
