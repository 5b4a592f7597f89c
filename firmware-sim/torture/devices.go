package torture

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/physics"
	"github.com/weighbridge-io/weighbridge/firmware-sim/serialsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/truth"
)

// window is the agent's reduce.window.
const window = time.Second

// The serial scales.
const (
	// packingScale is on a pseudo-terminal, and takes commands.
	packingScale = "packing"
	// floorScale is behind a TCP port, and weighs.
	floorScale = "floor"
)

const taredPrefix = "tared-"

// residents are the MQTT devices that stay for a whole round: 260 samples a second.
var residents = []mqttsim.Config{
	{Prefix: "qos1-", Scales: 2, Rate: 25},
	{Prefix: "qos2-", Scales: 2, Rate: 25, QoS: mqttsim.QoS2},
	{Prefix: taredPrefix, Scales: 2, Rate: 25},
	{Prefix: "wide-", Sensors: 2, Rate: 10, Shape: mqttsim.Wide},
	{Prefix: "single-", Sensors: 2, Rate: 5, InFlight: 1},
	{Prefix: "log1-", Sensors: 2, Rate: 5, Shape: mqttsim.Forward},
	{Prefix: "log2-", Sensors: 2, Rate: 5, Shape: mqttsim.Forward, QoS: mqttsim.QoS2},
	{Prefix: "coarse-", Sensors: 1, Rate: 10, Firmware: mqttsim.Firmware{Clock: mqttsim.Coarse, Seq: mqttsim.NoSeq, Steady: true}},
	{Prefix: "stopped-", Sensors: 1, Rate: 5, Firmware: mqttsim.Firmware{Clock: mqttsim.Stopped, Seq: mqttsim.Wraps, Steady: true}},
	{Prefix: "uptime-", Sensors: 1, Rate: 10, Firmware: mqttsim.Firmware{Clock: mqttsim.Uptime, Seq: mqttsim.Restarts, Steady: true}},
	{Prefix: "untimed-", Sensors: 1, Rate: 5, Firmware: mqttsim.Firmware{Clock: mqttsim.NoClock, Seq: mqttsim.NoSeq}},
	{Prefix: "unset2-", Sensors: 1, Rate: 5, QoS: mqttsim.QoS2, Firmware: mqttsim.Firmware{Clock: mqttsim.Unset, Seq: mqttsim.NoSeq, Steady: true}},
	{Prefix: "sameid-", Sensors: 1, Rate: 5, Firmware: mqttsim.Firmware{ConstantID: true, Seq: mqttsim.NoSeq, Steady: true}},
	{Prefix: "bare-", Sensors: 1, Rate: 5, Firmware: mqttsim.Firmware{ConstantID: true, Clock: mqttsim.NoClock, Seq: mqttsim.NoSeq, Steady: true}},
	{Prefix: "sleeper-", Sensors: 1, Rate: 2, Firmware: mqttsim.Firmware{Sleeps: true, Clock: mqttsim.Unset, Seq: mqttsim.Restarts, Steady: true}},
}

// devices is a round's plant.
type devices struct {
	plants  []*mqttsim.Plant
	playing errgroup.Group
	unplug  context.CancelFunc

	packingLine, floorLine *serialsim.Line
	floor                  *serialsim.Scale
	floorModel             physics.Scale

	mu sync.Mutex
	// presets are the commands that the packing scale has run.
	presets []truth.Command
	// visitors is the truth about devices that have left.
	visitors truth.Plant
}

// residentsFor lists the MQTT devices of a round with that setup.
func residentsFor(setup Setup) []mqttsim.Config {
	configs := slices.Clone(residents)
	if setup.has(RabbitMQTT) {
		// The plugin has no QoS 2, and delivers again under new packet ids, so only a good clock proves a resend there.
		configs = slices.DeleteFunc(configs, func(c mqttsim.Config) bool { return c.Firmware.Clock != "" })
		for i := range configs {
			configs[i].QoS = mqttsim.QoS1
		}
	}
	if setup.has(CBOR) {
		configs = append(configs, mqttsim.Config{Prefix: "cbor-", Scales: 1, Sensors: 1, Rate: 20, Shape: mqttsim.CBOR})
	}
	if setup.has(WebSocket) {
		configs = append(configs,
			mqttsim.Config{Prefix: "web1-", Scales: 1, Sensors: 1, Rate: 20, WebSocket: true},
			mqttsim.Config{Prefix: "web2-", Sensors: 2, Rate: 5, QoS: mqttsim.QoS2, WebSocket: true})
	}
	return configs
}

// openDevices plugs in the serial scales. The MQTT devices wait for play.
func (w *workspace) openDevices(in *inlet, seed uint64) (*devices, error) {
	d := &devices{floorModel: physics.Platform(seed), visitors: truth.Plant{}, unplug: func() {}}
	for i, config := range residentsFor(w.setup) {
		plant, err := in.newPlant(config, seed+uint64(i))
		if err != nil {
			return nil, err
		}
		d.plants = append(d.plants, plant)
	}
	packing, err := serialsim.New(serialsim.Config{Protocol: "mt-sics", OnExecuted: d.notePreset})
	if err != nil {
		return nil, err
	}
	if d.floor, err = serialsim.New(serialsim.Config{Protocol: "toledo-continuous", Physics: &d.floorModel}); err != nil {
		return nil, err
	}
	if d.packingLine, err = serialsim.Open(w.path("tty"), packing); err != nil {
		return nil, err
	}
	if d.floorLine, err = serialsim.Open("tcp://"+servers.FreeAddr(), d.floor); err != nil {
		return nil, errors.Join(err, d.packingLine.Unplug())
	}
	w.onClose(d.close)
	return d, nil
}

// config is the agent's key scales.
func (d *devices) config() string {
	return fmt.Sprintf("scales: [{id: %s, port: %q, protocol: mt-sics}, {id: %s, port: %q, protocol: toledo-continuous}]",
		packingScale, d.packingLine.Port(), floorScale, d.floorLine.Port())
}

// checkUnderWay passes once each MQTT device has sent the few messages from which the agent learns
// how to recognise its resends.
func (d *devices) checkUnderWay(context.Context) error {
	const few = 4
	for _, plant := range d.plants {
		for id, device := range plant.Truth() {
			if device.Acked < few {
				return fmt.Errorf("%s has had %d samples acknowledged: %s", id, device.Acked, plant.Progress().LastError)
			}
		}
	}
	return nil
}

// notePreset relies on each command for the packing scale having its tare as its id.
func (d *devices) notePreset(command message.Type, tare message.Decimal) {
	if command != message.CommandPresetTare {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.presets = append(d.presets, truth.Command{
		ID: tare.String(), Type: command, Received: message.TimeOf(time.Now()), Status: message.StatusDone,
	})
}

func (d *devices) play(ctx context.Context) {
	ctx, d.unplug = context.WithCancel(ctx)
	for _, plant := range d.plants {
		d.playing.Go(func() error { return plant.Run(ctx) })
	}
}

// finish takes no more samples, and waits until the rest is acknowledged.
func (d *devices) finish(patience time.Duration) error {
	for _, plant := range d.plants {
		plant.Finish()
	}
	defer time.AfterFunc(patience, d.unplug).Stop()
	if err := d.playing.Wait(); err != nil {
		return fmt.Errorf("samples are still unacknowledged %v after the last fault: %w", patience, err)
	}
	return d.close()
}

func (d *devices) close() error {
	d.unplug()
	_ = d.playing.Wait() // its only error is that they were unplugged
	return errors.Join(d.packingLine.Unplug(), d.floorLine.Unplug())
}

// noteVisit adds one stay to the truth about devices that come and go.
func (d *devices) noteVisit(stay truth.Plant) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for id, device := range stay {
		known := d.visitors[id]
		known.Sent += device.Sent
		known.Acked += device.Acked
		known.Windows = append(known.Windows, device.Windows...)
		d.visitors[id] = known
	}
}

func (d *devices) truth() truth.Plant {
	d.mu.Lock()
	all := maps.Clone(d.visitors)
	all[packingScale] = truth.Device{Serial: true, Commands: d.presets}
	d.mu.Unlock()
	elapsed := d.floor.Elapsed()
	all[floorScale] = truth.Device{Serial: true, Weighing: &truth.Weighing{
		Start: message.TimeOf(time.Now().Add(-elapsed)), Loads: d.floorModel.Loads(elapsed), Open: true, Tolerance: d.floorModel.Tolerance(),
	}}
	for _, plant := range d.plants {
		for id, device := range plant.Truth() {
			if strings.HasPrefix(id, taredPrefix) {
				device.Weighing = nil // a tare discards the load so far
			}
			all[id] = device
		}
	}
	return all
}
