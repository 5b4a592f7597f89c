package edge_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// samplesBySource adds up a device's aggregates for the minute of loadSamples.
func (g *gateway) samplesBySource(device string) string {
	counts := map[string]uint64{}
	for _, part := range g.Of(message.TypeAggregate, device) {
		if minute := dataOf[message.Aggregate](g.T, part); minute.Start.Std().UnixMilli() == 1780000020000 {
			counts[part.Source] += minute.Channels["weight"].Count
		}
	}
	return fmt.Sprint(counts)
}

func TestACopyUnderAnotherNameSendsTheOldNamesMessagesOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	original := newGateway(t)
	original.uplink = original.vhost.Via(servers.FreeAddr()).URL()
	connect(t, original.start().mqttAddr, anyone).send("devices/a/raw", loadSamples(0, "0.000"))
	original.stop()

	copied := newGatewayOn(t, original.vhost)
	copied.name.Name = "gw2"
	servertest.Must(t, os.CopyFS(filepath.Join(copied.dataDir, "buffer"), os.DirFS(filepath.Join(original.dataDir, "buffer"))))
	device := connect(t, copied.start().mqttAddr, anyone)
	device.send("devices/a/raw", loadSamples(40, "0.000"))
	device.send("devices/a/raw", loadSamples(6000, "0.000"))
	copied.await(message.TypeAggregate, "a", 1)
	copied.expectOutput("messages_held", "status", "--json")
	if got := copied.samplesBySource("a"); got != "map[/plant1/gw2:40]" {
		t.Errorf("unasked, it sent %s", got)
	}

	copied.expectOutput("", "buffer", "send", "--held")
	servertest.Eventually(t, "the old name's minute", func() bool { return copied.samplesBySource("a") == "map[/plant1/gw1:40 /plant1/gw2:40]" })
}
