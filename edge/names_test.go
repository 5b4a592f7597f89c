package edge_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/status"
	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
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

// oneShows waits until one of two agents shows the problem.
func oneShows(code string, first, second *gateway) (with, without *gateway) {
	first.Helper()
	with, without = second, first
	servertest.Eventually(first, "an agent to show "+code, func() bool {
		with, without = without, with
		return with.shows(code)
	})
	return with, without
}

func (g *gateway) shows(code string) bool {
	report := g.awaitReport("a report", func(*status.Report) bool { return true })
	return slices.ContainsFunc(report.Problems, func(problem message.Problem) bool { return problem.Code == code })
}

func TestOfTwoAgentsWithOneNameOneTakesAllCommandsAndBothSendTheirData(t *testing.T) {
	t.Parallel()
	first := newGateway(t).start()
	backend := first.backend()
	second := newGatewayOn(t, first.vhost)
	second.uplink += "?heartbeat=2" // It takes four heartbeats to show that the other is alive.
	second.start()
	if standby, _ := oneShows(message.ProblemNameInUse, first, second); standby != second {
		t.Fatal("the agent that was there first gave way")
	}
	connect(t, first.mqttAddr, anyone).send("devices/a/event", `{"type":"HELLO"}`)
	connect(t, second.mqttAddr, anyone).send("devices/b/event", `{"type":"HELLO"}`)
	first.await("HELLO", "a", 1)
	first.await("HELLO", "b", 1)
	for range 6 {
		if result := backend.send(t, "a", message.CommandReadState, "", ""); result.Status != message.StatusDone {
			t.Errorf("got %+v", result)
		}
	}

	first.stop()
	servertest.Eventually(t, "the second to take over", func() bool { return !second.shows(message.ProblemNameInUse) })
	if result := backend.send(t, "b", message.CommandReadState, "", ""); result.Status != message.StatusDone {
		t.Errorf("after the first has gone: %+v", result)
	}
}

func TestOfTwoAgentsOnOneSessionOneStandsDownAndEachLoadIsWeighedOnce(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"Mosquitto", "RabbitMQ's plugin"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			first := newGateway(t)
			plant := mqttsim.Config{Scales: 1, Rate: 20, Duration: time.Minute, Fast: true, Seed: 4}
			waysIn[name](first, &plant)
			second := newGatewayOn(t, first.vhost)
			subscribe(second, &plant)
			first.start().awaitSubscription()
			servertest.Must(t, second.start().process.Await(t.Context(), servers.Listening(second.httpAddr)))

			stoodDown, goesOn := oneShows("subscriber_stood_down", first, second)
			goesOn.awaitSubscription()
			servertest.AwaitTruth(t, first.Collector, servertest.Play(t, plant).Wait())
			report := stoodDown.awaitReport("a report", func(*status.Report) bool { return true })
			if report.Input.Samples > 0 || report.Subscriber.Connected || goesOn.shows("subscriber_stood_down") {
				t.Errorf("the one that stood down has %+v", report)
			}
		})
	}
}
