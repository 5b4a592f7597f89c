package demo

import (
	"context"
	"fmt"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

// agent is one running gateway.
type agent struct {
	*servers.Process
	name               string
	mqttAddr, httpAddr string
	configPath         string
}

// startAgent returns once the agent listens. ownKeys end its config.
func (d *demo) startAgent(ctx context.Context, name, mqttAddr, ownKeys string) (*agent, error) {
	file := name + ".yaml"
	started := &agent{name: name, mqttAddr: mqttAddr, httpAddr: servers.FreeAddr(), configPath: d.scratch.Path(file)}
	config := fmt.Sprintf(configFormat, gateway.Site, name, d.rabbit.URL(), mqttAddr, started.httpAddr, d.window())
	err := d.scratch.Write(file, config+ownKeys)
	if err != nil {
		return nil, err
	}
	started.Process, err = d.start(name, "weighbridge", "run", "--config", started.configPath)
	if err != nil {
		return nil, err
	}
	if err := started.Await(ctx, servers.Listening(mqttAddr)); err != nil {
		started.Kill()
		return nil, err
	}
	return started, nil
}

// watch fails if the agent ends before ctx does.
func (a *agent) watch(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-a.Done():
		return fmt.Errorf("the agent %s ended:\n%s", a.name, a.LogTail())
	}
}

const configFormat = `site: %[1]s
gateway: %[2]s
data_dir: data-%[2]s
amqp:
  urls: [%[3]q]
mqtt:
  listen: %[4]s
http:
  listen: %[5]s
reduce:
  window: %[6]v
`

const scalesFormat = `scales:
  - id: packing
    port: %q
    protocol: mt-sics
  - id: floor
    port: %q
    protocol: toledo-continuous
`

// coldStoreKeys give the second gateway an alarm, as its sensor is too warm.
const coldStoreKeys = `devices:
  - id: "store-sensor-*"
    alarms: [{name: too warm, channel: temperature, above: 8}]
`
