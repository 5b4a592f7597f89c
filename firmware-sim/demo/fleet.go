package demo

import (
	"context"
	"fmt"

	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

// startFleet returns once the fleet's page hears the gateways, so that it misses no first report.
func (d *demo) startFleet(ctx context.Context) (*servers.Process, error) {
	fleet, err := d.start("serve", backend, d.withDatabase("serve", "--url", d.rabbit.URL(), "--listen", d.fleetAddr)...)
	if err != nil {
		return nil, err
	}
	if err := fleet.AwaitLog(ctx, "listening to the gateways"); err != nil {
		fleet.Kill()
		return nil, err
	}
	return fleet, nil
}

// secondGateway is a cold store, whose sensor is too warm.
type secondGateway struct {
	agent    *servers.Process
	plant    *mqttsim.Plant
	httpAddr string
}

func (d *demo) startSecond(ctx context.Context) (*secondGateway, error) {
	mqttAddr := servers.FreeAddr()
	plant, err := mqttsim.New(mqttsim.Config{Addr: mqttAddr, Prefix: "store-", Scales: 1, Sensors: 1, Rate: 20})
	if err != nil {
		return nil, err
	}
	second := &secondGateway{plant: plant, httpAddr: servers.FreeAddr()}
	config := fmt.Sprintf(secondConfigFormat, gateway.Site, d.rabbit.URL(), mqttAddr, second.httpAddr, d.window())
	if err := d.scratch.Write("gw2.yaml", config); err != nil {
		return nil, err
	}
	if second.agent, err = d.start("gw2", "weighbridge", "run", "--config", d.scratch.Path("gw2.yaml")); err != nil {
		return nil, err
	}
	if err := second.agent.Await(ctx, servers.Listening(mqttAddr)); err != nil {
		second.agent.Kill()
		return nil, err
	}
	return second, nil
}

const secondConfigFormat = `site: %s
gateway: gw2
data_dir: data-gw2
amqp:
  urls: [%q]
mqtt:
  listen: %s
http:
  listen: %s
reduce:
  window: %v
devices:
  - id: "store-sensor-*"
    alarms: [{name: too warm, channel: temperature, above: 8}]
`
