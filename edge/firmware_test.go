package edge_test

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/status"
	"github.com/weighbridge-io/weighbridge/firmware-sim/faults"
	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
	"github.com/weighbridge-io/weighbridge/firmware-sim/truth"
)

var poorFirmware = []mqttsim.Firmware{
	{Clock: mqttsim.Coarse, Seq: mqttsim.NoSeq, Steady: true},
	{Clock: mqttsim.Stopped, Seq: mqttsim.Wraps, Steady: true},
	{Clock: mqttsim.Uptime, Seq: mqttsim.Restarts, Steady: true},
	{Clock: mqttsim.NoClock, Seq: mqttsim.NoSeq, Steady: true, ConstantID: true},
	{Clock: mqttsim.Unset, Seq: mqttsim.Restarts, Steady: true, Sleeps: true},
	{Seq: mqttsim.NoSeq, Steady: true, ConstantID: true},
}

func (g *gateway) awaitSubscription() *gateway {
	g.Helper()
	servertest.Must(g, g.process.Await(g.Context(), servers.Listening(g.httpAddr)))
	g.awaitReport("the subscription", func(report *status.Report) bool { return report.Subscriber == nil || report.Subscriber.Connected })
	return g
}

func TestPoorFirmwareLosesNothingThroughEveryWayInAcrossKills(t *testing.T) {
	t.Parallel()
	for name, route := range waysIn {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newGateway(t)
			g.keys = "reduce: {window: 1s}"
			config := mqttsim.Config{Sensors: 2, Version: mqttsim.Mixed, Rate: 10, Duration: 5 * time.Second, Window: time.Second}
			route(g, &config)
			g.start().awaitSubscription()
			var playing []*servertest.Playing
			for i, firmware := range poorFirmware {
				config.Prefix, config.Firmware = fmt.Sprint("poor", i, "-"), firmware
				playing = append(playing, servertest.Play(t, config))
			}
			const kills = 2
			for range kills {
				g.awaitReport("some samples", func(report *status.Report) bool { return report.Input.Samples >= 50 })
				g.crash()
				g.awaitSubscription()
			}
			plant := truth.Plant{}
			for _, each := range playing {
				maps.Copy(plant, each.Wait())
			}
			if name == "RabbitMQ's plugin" {
				// It delivers up to its prefetch of 10 again under new packet ids. Of equal ones, only the first is proven.
				for id, device := range plant {
					device.MayRepeat += kills * 10
					plant[id] = device
				}
			}
			servertest.AwaitTruth(t, g.Collector, plant)
		})
	}
}

// brokenLink is an agent that reaches another broker through a link that the test breaks.
type brokenLink struct {
	*gateway
	link   *faults.Proxy
	device *client
	sent   uint64
}

func behindEachBroker(t *testing.T, test func(*brokenLink)) {
	t.Parallel()
	for _, name := range []string{"Mosquitto", "RabbitMQ's plugin"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newGateway(t)
			var broker mqttsim.Config
			waysIn[name](g, &broker)
			link, viaLink := servertest.Proxy(t, broker.Addr), broker
			viaLink.Addr = link.Addr()
			subscribe(g, &viaLink)
			g.start().awaitSubscription()
			device := connect(t, broker.Addr, paho.Connect{
				ClientID: "a", Username: broker.Username, UsernameFlag: broker.Username != "",
				Password: []byte(broker.Password), PasswordFlag: broker.Password != "",
			})
			test(&brokenLink{gateway: g, link: link, device: device})
		})
	}
}

// store sends two or more samples, and waits until they are on the gateway's disk.
func (b *brokenLink) store(payloads ...string) {
	for _, payload := range payloads {
		b.device.send("devices/a/raw", payload)
	}
	b.sent += uint64(len(payloads))
	// The last acknowledgement may be withheld. The one before waits for the last sample's commit.
	b.awaitReport("their acknowledgements", func(report *status.Report) bool { return report.Subscriber.Acknowledged >= b.sent-1 })
}

func (b *brokenLink) crashAndMend() {
	b.process.Kill()
	b.link.Cut()
	servertest.Must(b, b.link.Restore())
	b.start().awaitSubscription()
}

func TestWhatABrokerDeliversAgainAfterItsAcknowledgementsWereLostCountsOnce(t *testing.T) {
	behindEachBroker(t, func(b *brokenLink) {
		var samples []string
		for n := range 13 {
			samples = append(samples, fmt.Sprintf(`{"ts":%d,"value":%d}`, 1780000020+n/4, n))
		}
		b.store(samples[:10]...)
		b.link.Mute()
		b.store(samples[10:]...)
		b.crashAndMend()
		b.awaitReport("the resends", func(report *status.Report) bool { return report.Input.Resends >= 3 })
		b.device.send("devices/a/raw", `{"ts":1780000200,"value":0}`)
		first := dataOf[message.Aggregate](b.T, b.await(message.TypeAggregate, "a", 1)[0])
		if got := first.Channels["value"].Count; got != 13 {
			b.Errorf("counted %d of 13", got)
		}
	})
}

func TestADevicesFirstRepeatIsKeptThoughItIsInFlightAtABreak(t *testing.T) {
	behindEachBroker(t, func(b *brokenLink) {
		b.store("1", "2", "3")
		b.link.Stall()
		for _, payload := range []string{"3", "1"} {
			b.device.send("devices/a/raw", payload)
		}
		b.crashAndMend()
		b.device.send("devices/a/event", `{"type":"DONE"}`)
		b.await("DONE", "a", 1)
		if got := b.awaitReport("a report", func(*status.Report) bool { return true }).Input; got.Samples != 2 {
			b.Errorf("after the break: %+v", got)
		}
	})
}

func TestSamplesThatMosquittoDropsWhileTheAgentIsStoppedAreReported(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	broker := mqttsim.Config{Addr: servertest.Mosquitto(t, servers.MosquittoOptions{}).Addr}
	subscribe(g, &broker)
	g.start().awaitSubscription()
	g.stop()
	device := connect(t, broker.Addr, anyone)
	const sent = 3000
	sample := func(seq int) string { return fmt.Sprintf(`{"seq":%d,"value":1}`, seq) }
	device.sendMany("devices/a/raw", 0, sent, sample)
	g.start().awaitSubscription().awaitReport("Mosquitto's queue", func(report *status.Report) bool { return report.Input.Samples >= 900 })
	device.send("devices/a/raw", sample(sent))
	loss := dataOf[message.DataDropped](t, g.await(message.TypeDataDropped, "a", 1)[0])
	arrived := g.awaitReport("a report", func(*status.Report) bool { return true }).Input.Samples
	if loss.Reason != message.DropSequenceGap || loss.Count < 1900 || arrived+loss.Count != sent+1 {
		t.Errorf("%d samples arrived, and %+v", arrived, loss)
	}
}
