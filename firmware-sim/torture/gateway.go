package torture

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/faults"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

const diskBytes = 96 << 20

var gatewayName = message.Gateway{Site: "plant1", Name: "gw1"}

const configFormat = `site: %s
gateway: %s
data_dir: %q
http: {listen: %q}
buffer: {max_size: %s}
reduce: {window: %v}
profiles: {meter: {counters: [energy]}}
routes:
  - {topic: "cbor/{device}/data", format: cbor}
  - {topic: "meters/{device}/data", profile: meter}
  - {topic: "spBv1.0/#", format: sparkplug, profile: meter}
`

// gateway is the agent with its disk and its link to RabbitMQ.
type gateway struct {
	service
	disk   *faults.Disk
	uplink *faults.Proxy

	configFile, httpAddr string
	// readyAddr is listened on once the agent has started.
	readyAddr string
	// config never changes. extraConfig is what the last accepted reload added to it.
	config, extraConfig string
}

func (r *rig) openGateway() (g *gateway, err error) {
	g = &gateway{configFile: r.path("weighbridge.yaml"), httpAddr: servers.FreeAddr()}
	g.service = service{command: []string{r.Programs.Agent, "run", "--config", g.configFile}, logFile: r.path("agent.log")}
	g.readyAddr = cmp.Or(r.inlet.listenAddr, g.httpAddr)
	if slices.Contains(r.Faults, SlowDisk) {
		g.disk, err = faults.NewSlowDisk(diskBytes, 0)
	} else {
		g.disk, err = faults.NewDisk(diskBytes)
	}
	if err != nil {
		return nil, err
	}
	r.onClose(g.disk.Close)
	r.onClose(func() error {
		g.Kill()
		return nil
	})
	var url string
	if g.uplink, url, err = r.linkTo(r.consumers.plantVhost); err != nil {
		return nil, err
	}
	g.config = strings.Join([]string{
		fmt.Sprintf(configFormat, gatewayName.Site, gatewayName.Name, g.dataDir(), g.httpAddr, r.BufferSize, window),
		fmt.Sprintf("amqp: {urls: [%q], heartbeat: 2s%s}", url, r.trustConfig()),
		r.inlet.config, r.devices.config(), r.meters.config,
	}, "\n")
	return g, nil
}

// linkTo starts a proxy to the virtual host's broker, and gives the URL that leads through it.
func (w *workspace) linkTo(vhost servers.Vhost) (link *faults.Proxy, url string, err error) {
	if !w.setup.has(TLS) {
		link, err = w.startProxy(vhost.Addr)
		return link, vhost.Via(link.Addr()).URL(), err
	}
	link, err = w.startProxy(vhost.TLSAddr)
	return link, strings.Replace(vhost.Via(link.Addr()).URL(), "amqp:", "amqps:", 1), err
}

// trustConfig goes last in a mapping that says how to connect to a broker.
func (w *workspace) trustConfig() string {
	if !w.setup.has(TLS) {
		return ""
	}
	return fmt.Sprintf(", tls: {ca_file: %q}", w.brokers.certs.CAFile)
}

func (g *gateway) dataDir() string { return filepath.Join(g.disk.Dir(), "data") }

func (g *gateway) writeConfig(extra string) error {
	draft := g.configFile + ".new"
	if err := os.WriteFile(draft, []byte(g.config+"\n"+extra+"\n"), 0o600); err != nil {
		return err
	}
	return os.Rename(draft, g.configFile)
}

// switchOn starts the agent, and does not wait for it.
func (g *gateway) switchOn() error {
	if err := g.writeConfig(g.extraConfig); err != nil {
		return err
	}
	return g.launch()
}

func (g *gateway) start(ctx context.Context) error {
	if err := g.switchOn(); err != nil {
		return err
	}
	return g.Await(ctx, servers.Listening(g.readyAddr))
}
