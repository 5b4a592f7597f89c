// Package demo runs a simulated plant through two agents and a private RabbitMQ, all on loopback,
// and prints what arrives over AMQP.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

var gateway = message.Gateway{Site: "demo", Name: "gw1"}

// Options say how the demo runs.
type Options struct {
	// Duration is how long the plant runs. Zero is until the context ends.
	Duration time.Duration
	// Programs is the folder that holds the built programs.
	Programs string
}

// window is short enough for aggregates to arrive while the demo runs.
func (o Options) window() time.Duration {
	if o.Duration > 0 && o.Duration < 15*time.Second {
		return 2 * time.Second
	}
	return 10 * time.Second
}

// demo is what the parts of one run share.
type demo struct {
	Options
	out     io.Writer
	scratch *servers.Scratch
	rabbit  *servers.Rabbit
	// fleetAddr is where the fleet's page is served.
	fleetAddr string
}

func (d *demo) amqp() link.Config {
	return link.Config{URLs: []settings.URL{settings.URL(d.rabbit.URL())}}
}

// Run returns nil after Ctrl-C, whenever that comes.
func Run(ctx context.Context, options Options, out io.Writer) (err error) {
	defer func() {
		if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			err = nil
		}
	}()
	d := &demo{Options: options, out: out, fleetAddr: servers.FreeAddr()}
	if d.scratch, err = servers.NewScratch("demo"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.scratch.Close()) }()

	fmt.Fprintln(out, "Starting a private RabbitMQ, which takes about ten seconds...")
	if d.rabbit, err = servers.StartRabbit(ctx, servers.RabbitOptions{}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.rabbit.Close()) }()

	feed, err := subscribe(ctx, d.amqp())
	if err != nil {
		return err
	}
	defer feed.close()
	history, err := d.startHistory(ctx)
	if err != nil {
		return err
	}
	defer history.Kill()
	fleet, err := d.startFleet(ctx)
	if err != nil {
		return err
	}
	defer fleet.Kill()
	if err := d.play(ctx, feed); err != nil {
		return err
	}
	if err := d.showHistory(history); err != nil {
		return err
	}
	fmt.Fprintf(out, "\nOver AMQP: %v.\n", feed.counts)
	if ctx.Err() == nil {
		return feed.counts.complete()
	}
	return nil
}

// play runs the devices and the agents until the duration is over or ctx ends.
func (d *demo) play(ctx context.Context, feed *feed) (err error) {
	mqttAddr := servers.FreeAddr()
	devices, err := newDevices(mqttAddr, d.scratch.Path("tty"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, devices.unplug()) }()

	first, err := d.startAgent(ctx, gateway.Name, mqttAddr, fmt.Sprintf(scalesFormat, devices.packingLine.Port(), devices.floorLine.Port()))
	if err != nil {
		return err
	}
	defer first.Kill()
	second, err := d.startAgent(ctx, "gw2", servers.FreeAddr(), coldStoreKeys)
	if err != nil {
		return err
	}
	defer second.Kill()
	coldStore, err := mqttsim.New(mqttsim.Config{Addr: second.mqttAddr, Prefix: "store-", Scales: 1, Sensors: 1, Rate: 20})
	if err != nil {
		return err
	}
	fmt.Fprintf(d.out, bannerFormat, d.fleetAddr, first.httpAddr, second.httpAddr, d.rabbit.AdminAddr, servers.AdminUser, servers.AdminPassword,
		d.rabbit.URL(), first.mqttAddr, first.configPath, d.window())

	if d.Duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, d.Duration)
		defer cancel()
	}
	group, playing := errgroup.WithContext(ctx)
	group.Go(func() error { return feed.print(playing, d.out) })
	group.Go(func() error { return devices.plant.Run(playing) })
	group.Go(func() error { return coldStore.Run(playing) })
	group.Go(func() error { return devices.pack(playing, d.amqp()) })
	group.Go(func() error { return first.watch(playing) })
	group.Go(func() error { return second.watch(playing) })
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	for _, each := range []*agent{first, second} {
		if err := each.Stop(syscall.SIGTERM); err != nil {
			return fmt.Errorf("stop an agent: %w\n%s", err, each.LogTail())
		}
	}
	return nil
}

func (d *demo) command(program string, args ...string) *exec.Cmd {
	return exec.Command(d.Programs+string(filepath.Separator)+program, args...)
}

func (d *demo) start(logName, program string, args ...string) (*servers.Process, error) {
	return servers.StartProcess(d.command(program, args...), d.scratch.Path(logName+".log"))
}

const bannerFormat = `
  Fleet page    http://%s/
  Status page   http://%s/ (the second gateway's: http://%s/)
  RabbitMQ      http://%s/ (%s, %s)
  AMQP          %s
  MQTT          %s
  Config        %s

Simulated devices: two scales and a sensor on MQTT at 100 samples a second, and two serial scales.
A second gateway has one more scale, and a sensor with an alarm, so that the fleet page has some trouble to show.
"packing" is tared by a command from the backend. Aggregates cover %v here, not a minute.
Each line below is a message that arrived over AMQP. Ctrl-C ends the demo and shows the stored history.

`
