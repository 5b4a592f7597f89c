package demo

import (
	"context"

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
