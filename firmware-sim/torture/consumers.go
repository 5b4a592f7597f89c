package torture

import (
	"context"
	"crypto/rand"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/weighbridge-io/weighbridge/firmware-sim/faults"
	"github.com/weighbridge-io/weighbridge/firmware-sim/judge"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

// sitesTopology sends the centre all that is kept through an outage. Live values are not.
const sitesTopology = `gateways: [plant1/gw1]
groups: [{name: history}]
sites: [{name: plant1, bind: {events: "#", aggregates: "#", mqtt: "#"}}]
`

// consumers is the backend's side of a round: its virtual hosts, the judge's collector and the history.
type consumers struct {
	// plantVhost is the gateway's. vhost, on broker, is the consumers': the same one, or with Sites the centre's.
	plantVhost, vhost servers.Vhost
	broker            *broker
	// siteLink carries the shovels from the plant to the centre.
	siteLink *faults.Proxy

	collector *judge.Collector
	history   *history
	// The history has either a disk for SQLite, or a server.
	historyDisk *faults.Disk
	postgres    *servers.Postgres
}

func (w *workspace) openConsumers(ctx context.Context, backend string, historyBytes int64) (c *consumers, err error) {
	c = &consumers{broker: &w.brokers.plant}
	if c.plantVhost, err = w.createVhost(ctx, c.broker); err != nil {
		return nil, err
	}
	c.vhost = c.plantVhost
	if w.setup.has(Sites) {
		if err := c.linkSites(ctx, w, backend); err != nil {
			return nil, err
		}
	}
	if c.collector, err = judge.Collect(ctx, c.vhost.URL()); err != nil {
		return nil, err
	}
	w.onClose(c.collector.Close)
	database, err := c.openDatabase(ctx, w, historyBytes)
	if err != nil {
		return nil, err
	}
	c.history = newHistory(backend, c.vhost.URL(), database, w.path("history.log"))
	if err := c.history.launch(); err != nil {
		return nil, err
	}
	w.onClose(func() error {
		c.history.Kill()
		return nil
	})
	return c, c.history.AwaitLog(ctx, "consuming") // It has its queue then, and misses nothing.
}

func (w *workspace) createVhost(ctx context.Context, on *broker) (servers.Vhost, error) {
	vhost, err := on.node.CreateVhost(ctx, "torture-"+rand.Text())
	if err == nil {
		w.onClose(func() error {
			return on.declaring(func() error { return vhost.Delete(context.WithoutCancel(ctx)) })
		})
	}
	return vhost, err
}

// linkSites sets up the centre and the plant's shovels, as docs/sites.md does.
func (c *consumers) linkSites(ctx context.Context, w *workspace, backend string) (err error) {
	c.broker = &w.brokers.centre
	if c.vhost, err = w.createVhost(ctx, c.broker); err != nil {
		return err
	}
	var centre string
	if c.siteLink, centre, err = w.linkTo(c.vhost); err != nil {
		return err
	}
	centre += "?heartbeat=2"
	if w.setup.has(TLS) {
		centre += "&verify=verify_peer&server_name_indication=localhost&cacertfile=" + w.brokers.certs.CAFile
	}
	if err := w.keep("topology.yaml", sitesTopology); err != nil {
		return err
	}
	apply := func(vhost servers.Vhost, flags ...string) error {
		args := []string{"topology", "apply", w.path("topology.yaml"), "--url", vhost.URL(), "--management", "http://" + vhost.AdminAddr}
		_, err := servers.Output(exec.CommandContext(ctx, backend, append(args, flags...)...))
		return err
	}
	if err := apply(c.vhost); err != nil {
		return err
	}
	return apply(c.plantVhost, "--site", gatewayName.Site, "--centre", centre)
}

// openDatabase gives the history's flag --database.
func (c *consumers) openDatabase(ctx context.Context, w *workspace, sqliteBytes int64) (database string, err error) {
	if !w.setup.has(Postgres) {
		if c.historyDisk, err = faults.NewDisk(sqliteBytes); err != nil {
			return "", err
		}
		w.onClose(c.historyDisk.Close)
		return filepath.Join(c.historyDisk.Dir(), "history.db"), nil
	}
	if c.postgres, err = servers.StartPostgres(ctx); err != nil {
		return "", err
	}
	w.onClose(c.postgres.Close)
	// A crash of the server now loses the last commits, unless the history turns this on for its own.
	if _, err := c.postgres.Query(ctx, "ALTER DATABASE postgres SET synchronous_commit = off"); err != nil {
		return "", fmt.Errorf("set up PostgreSQL: %w", err)
	}
	return c.postgres.URL(), nil
}
