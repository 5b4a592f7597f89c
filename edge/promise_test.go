package edge_test

import (
	"context"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/judge"
	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
	"github.com/weighbridge-io/weighbridge/firmware-sim/truth"
)

// plantSamples is how many samples the plant of fastPlant sends.
const plantSamples = 8 * 50 * 130

// fastPlant plays 130 seconds of 8 scales at 50 Hz as quickly as they are acknowledged.
func fastPlant(addr string) mqttsim.Config {
	return mqttsim.Config{Addr: addr, Scales: 8, Rate: 50, Version: mqttsim.Mixed, Duration: 130 * time.Second, Fast: true, Seed: 1}
}

// requireWholeMinutes fails if any device's minute came in more than one message.
func (g *gateway) requireWholeMinutes(plant truth.Plant) {
	g.Helper()
	for id, device := range plant {
		if got := len(g.Of(message.TypeAggregate, id)); got != len(device.Windows) {
			g.Errorf("%s: %d aggregates for %d minutes", id, got, len(device.Windows))
		}
	}
}

func TestMainJob(t *testing.T) {
	t.Parallel()
	g := newGateway(t).start()
	plant := servertest.Play(t, fastPlant(g.mqttAddr)).Wait()
	servertest.AwaitTruth(t, g.Collector, plant)
	g.requireWholeMinutes(plant)
	g.await(message.TypeLiveValue, "scale-1", 1)
	g.await(message.TypeDeviceDisconnected, "", len(plant))
	g.stop()
}

func TestKillsUnderLoadLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	for _, qos := range []mqttsim.QoS{mqttsim.QoS1, mqttsim.QoS2} {
		t.Run("QoS "+string(qos), func(t *testing.T) {
			t.Parallel()
			g := newGateway(t).start()
			config := fastPlant(g.mqttAddr)
			config.QoS = qos
			playing := servertest.Play(t, config)
			const kills = 8
			random := rand.New(rand.NewPCG(2, 3))
			for kill := range uint64(kills) {
				playing.AwaitAcked((kill*plantSamples + random.Uint64N(plantSamples)) / (kills + 1))
				g.crash()
			}
			servertest.AwaitTruth(t, g.Collector, playing.Wait())
			if playing.Progress().Resent == 0 {
				t.Error("no kill caused a resend")
			}
		})
	}
}

func TestRabbitMQStopsAndStartsUnderLoad(t *testing.T) {
	t.Parallel()
	rabbit := servertest.PrivateRabbit(t)
	g := newGatewayOn(t, rabbit.Vhost("/")).start()
	scales := servertest.Play(t, fastPlant(g.mqttAddr))
	logs := servertest.Play(t, mqttsim.Config{Addr: g.mqttAddr, Sensors: 2, Shape: mqttsim.Forward, Rate: 50})
	scales.AwaitAcked(plantSamples / 4)
	servertest.Must(t, rabbit.Stop())
	scales.AwaitAcked(plantSamples / 2)
	g.crash() // and so a start with no broker in reach
	plant := scales.Wait()
	logs.Finish()
	forwarded := logs.Wait()

	servertest.Must(t, rabbit.Start(t.Context()))
	servertest.AwaitTruth(t, g.Collector, plant)
	servertest.AwaitTruth(t, g.Collector, forwarded)
}

// cutPower acknowledges samples with the uplink down, cuts the power, and starts again with the
// uplink back. The devices are gone by then, so only the disk can know what they sent.
func cutPower(t *testing.T, kind build) (*gateway, truth.Plant) {
	disk, g := servertest.Disk(t, 128<<20), newGateway(t)
	link := g.viaProxy()
	link.Refuse()
	g.build, g.dataDir = kind, filepath.Join(disk.Dir(), "data")
	g.start()
	playing := servertest.Play(t, fastPlant(g.mqttAddr))
	playing.AwaitAcked(plantSamples / 6)
	g.process.Kill()
	plant := playing.Unplug()
	servertest.Must(t, disk.PowerCut())
	servertest.Must(t, link.Restore())
	return g.start(), plant
}

func TestSystem_PowerCutLosesNothingAcknowledged(t *testing.T) {
	t.Parallel()
	g, plant := cutPower(t, shipped)
	servertest.AwaitTruth(t, g.Collector, plant)
}

func TestSystem_PowerCutTestFailsWithSyncingOff(t *testing.T) {
	t.Parallel()
	g, plant := cutPower(t, unsynced)
	// Whatever survived has been sent once a newer sample's minute has.
	connect(t, g.mqttAddr, anyone).send("devices/witness/raw", `{"ts":"2026-01-01T00:00:00Z","value":1}`)
	g.await(message.TypeAggregate, "witness", 1)
	if judge.Check(plant, g.Messages(), judge.Options{}) == nil {
		t.Error("the power cut took nothing from an agent that never syncs")
	}
}

// awaitStall returns once half a second has passed without an acknowledgement.
func awaitStall(t *testing.T, playing *servertest.Playing) {
	t.Helper()
	var acked uint64
	since := time.Now()
	servertest.Eventually(t, "acknowledgements to stop", func() bool {
		if progress := playing.Progress(); progress.Acked != acked || progress.Sent == progress.Acked {
			acked, since = progress.Acked, time.Now()
		}
		return time.Since(since) > 500*time.Millisecond
	})
}

func TestSystem_FullDiskStopsAcknowledgementsNotTheAgent(t *testing.T) {
	t.Parallel()
	disk, g := servertest.Disk(t, 128<<20), newGateway(t)
	link := g.viaProxy()
	link.Refuse()
	g.dataDir = filepath.Join(disk.Dir(), "data")
	g.start()
	config := fastPlant(g.mqttAddr)
	config.Duration = time.Hour
	playing := servertest.Play(t, config)
	playing.AwaitAcked(10_000)

	servertest.Must(t, disk.Fill(0))
	awaitStall(t, playing)
	stalledAt := playing.Progress().Acked

	servertest.Must(t, disk.Free())
	playing.AwaitAcked(stalledAt + 10_000)
	servertest.Must(t, link.Restore())
	playing.Finish()
	servertest.AwaitTruth(t, g.Collector, playing.Wait())
	g.stop()
}

func TestFloodOfForwardedMessagesStallsOnlyItsSenders(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	link := g.viaProxy()
	link.Refuse()
	g.keys = "buffer: {max_size: 8MiB, forwarded_percent: 1}"
	g.start()
	flood := servertest.Play(t, mqttsim.Config{Addr: g.mqttAddr, Sensors: 2, Shape: mqttsim.Forward, Duration: time.Hour, Fast: true})
	flood.AwaitAcked(1)
	awaitStall(t, flood)

	config := fastPlant(g.mqttAddr)
	config.Duration = 20 * time.Second
	plant := servertest.Play(t, config).Wait()
	if progress := flood.Progress(); progress.Acked > 100_000 || progress.Connects != 2 {
		t.Errorf("the flood was not held in place: %+v", progress)
	}
	flood.Finish()
	servertest.Must(t, link.Restore())
	servertest.AwaitTruth(t, g.Collector, flood.Wait())
	servertest.AwaitTruth(t, g.Collector, plant)
}

func TestSecondAgentIsRefused(t *testing.T) {
	t.Parallel()
	g := newGateway(t).start()
	second := servertest.Start(t, servertest.Build(t, "./cmd/weighbridge"), "run", "--config", g.configPath)
	ctx, cancel := context.WithTimeout(t.Context(), servertest.Patience)
	defer cancel()
	select {
	case <-second.Done():
	case <-ctx.Done():
		t.Fatal("the second agent runs")
	}
	g.process, second = second, g.process
	g.awaitLog("another weighbridge process")
	g.process = second
	g.stop()
}
