package edge_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func subscribe(g *gateway, plant *mqttsim.Config) {
	g.mqttAddr = ""
	g.mqttKeys = fmt.Sprintf("  subscribe: {url: mqtt://%s, username: %q, password: %q}", plant.Addr, plant.Username, plant.Password)
}

// waysIn each point a plant at a gateway that is not yet started.
var waysIn = map[string]func(*gateway, *mqttsim.Config){
	"listener": func(g *gateway, plant *mqttsim.Config) { plant.Addr = g.mqttAddr },
	"Mosquitto": func(g *gateway, plant *mqttsim.Config) {
		plant.Addr = servertest.Mosquitto(g, servers.MosquittoOptions{Config: "max_queued_messages 1000000"}).Addr
		subscribe(g, plant)
	},
	"RabbitMQ's plugin": func(g *gateway, plant *mqttsim.Config) {
		plant.Addr, plant.Username, plant.Password = g.vhost.MQTTAddr, g.vhost.MQTTUser(), "guest"
		subscribe(g, plant)
	},
}

// The judge holds each way in to the same truth, so all give the same aggregates and weighings.
func TestSamePlantThroughEveryWayInAcrossAKill(t *testing.T) {
	t.Parallel()
	for name, route := range waysIn {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newGateway(t)
			g.build = instrumented
			plant := mqttsim.Config{Scales: 3, Sensors: 1, Version: mqttsim.Mixed, Rate: 50, Duration: 70 * time.Second, Fast: true, Seed: 4}
			route(g, &plant)
			backend := g.start().backend()

			// A device that stays connected shows when the subscription stands, and takes a command.
			standing := plant
			standing.Prefix, standing.Scales, standing.Sensors, standing.Fast, standing.Duration, standing.Rate = "standing-", 1, 0, false, 0, 5
			device := servertest.Play(t, standing)
			g.await(message.TypeDeviceConnected, device.IDs()[0], 1)
			if result := backend.send(t, device.IDs()[0], message.CommandReadWeight, "", ""); result.Status != message.StatusDone || result.Reading == nil {
				t.Errorf("got %+v", result)
			}

			playing := servertest.Play(t, plant)
			g.await(message.TypeWeightMeasured, playing.IDs()[0], 1)
			g.crash()
			servertest.AwaitTruth(t, g.Collector, playing.Wait())
		})
	}
}
