package torture

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

// whileDown ends the agent, does something meanwhile, and starts it again.
func (r *rig) whileDown(ctx context.Context, end func(), meanwhile func() error) error {
	from := time.Now()
	end()
	if err := meanwhile(); err != nil {
		return err
	}
	err := r.gateway.start(ctx)
	r.timeline.noteOutage(partAgent, from, time.Now())
	return err
}

func nothing() error { return nil }

func kill(ctx context.Context, r *rig) error { return r.whileDown(ctx, r.gateway.Kill, nothing) }

func killAtStart(ctx context.Context, r *rig) error {
	return r.whileDown(ctx, r.gateway.Kill, func() error {
		err := errors.Join(r.gateway.switchOn(), pause(ctx, r.between(5*time.Millisecond, 120*time.Millisecond)), r.gateway.checkAlive())
		r.gateway.Kill()
		return err
	})
}

func restart(ctx context.Context, r *rig) error {
	// On a full or slow disk the agent may leave without its last commit, and says so by its exit code.
	return r.whileDown(ctx, func() { _ = r.gateway.Stop(syscall.SIGTERM) }, nothing)
}

func cutPower(ctx context.Context, r *rig) error {
	return r.whileDown(ctx, r.gateway.Kill, r.gateway.disk.PowerCut)
}

// acceptedConfigs change nothing that the judge looks at.
var acceptedConfigs = []string{
	"",
	"max_devices: 500",
	`devices: [{id: "qos*", alarms: [{channel: weight, above: 10}]}]`,
	`devices: [{id: "*sensor*", alarms: [{channel: temperature, above: 0}]}]`,
}

const refusedConfig = "no_such_key: 1"

func reload(_ context.Context, r *rig) error {
	extra := refusedConfig
	if r.chance.IntN(4) > 0 {
		r.gateway.extraConfig = pick(r.chance, acceptedConfigs)
		extra = r.gateway.extraConfig
	}
	return errors.Join(r.gateway.writeConfig(extra), r.gateway.Signal(syscall.SIGHUP))
}

func fillDisk(_ context.Context, r *rig) error {
	disk, leave := r.gateway.disk, pick(r.chance, []int64{0, 0, 64 << 10, 1 << 20, 4 << 20})
	return r.timeline.begin(partDiskSpace, r.between(time.Second, 3*time.Second), func() error { return disk.Fill(leave) }, disk.Free)
}

func slowDisk(_ context.Context, r *rig) error {
	disk, syncTime := r.gateway.disk, r.between(20*time.Millisecond, 150*time.Millisecond)
	return r.timeline.begin(partDiskSpeed, r.between(time.Second, 3*time.Second),
		infallible(func() { disk.SetSyncTime(syncTime) }), infallible(func() { disk.SetSyncTime(0) }))
}

func fillDiskWithBacklog(ctx context.Context, r *rig) error {
	return r.withBacklog(ctx, func() error { return fillDisk(ctx, r) })
}

func damageIndex(ctx context.Context, r *rig) error {
	return r.whileDown(ctx, r.gateway.Kill, func() error { return r.damage(indexFiles) })
}

func damageData(ctx context.Context, r *rig) error {
	return r.withBacklog(ctx, func() error {
		return r.whileDown(ctx, r.gateway.Kill, func() error { return r.damage(dataFiles) })
	})
}

// withBacklog takes the uplink down, and has old messages in both the backlog and the ring by
// the time of then.
func (r *rig) withBacklog(ctx context.Context, then func() error) error {
	const building = 2 * window
	err := errors.Join(r.timeline.mend(partDiskSpace), r.timeline.mend(partDeviceLinks), uplink.takeDownFor(r, time.Hour), r.wait(ctx, building))
	if err != nil {
		return err
	}
	// A start moves the ring's messages to the backlog.
	if err := kill(ctx, r); err != nil {
		return err
	}
	return errors.Join(r.wait(ctx, building), then(), uplink.takeDownFor(r, building))
}

func unplugScales(_ context.Context, r *rig) error {
	packing, floor := r.devices.packingLine, r.devices.floorLine
	return r.timeline.begin(partSerialLines, r.between(100*time.Millisecond, 2*time.Second),
		func() error { return errors.Join(packing.Unplug(), floor.Unplug()) },
		func() error { return errors.Join(packing.Plug(), floor.Plug()) })
}

func unplugModbus(_ context.Context, r *rig) error {
	line := r.meters.modbusLine
	return r.timeline.begin(partModbus, r.between(100*time.Millisecond, 3*time.Second), line.Unplug, line.Plug)
}

func restartMosquitto(ctx context.Context, r *rig) error {
	return errors.Join(r.inlet.mosquitto.Stop(), r.inlet.mosquitto.Start(ctx))
}

// refuse lets the judge's own queue fill up, so that it gets a refused message only if that is sent again.
func refuse(ctx context.Context, r *rig) error {
	const policy, full = "refuse", `{"max-length":1,"overflow":"reject-publish"}`
	broker, vhost := r.consumers.broker, r.consumers.vhost
	collector := r.consumers.collector
	return r.timeline.begin(partQueue, r.between(time.Second, 4*time.Second),
		func() error {
			return errors.Join(collector.Close(), broker.whileSteady(func() error { return vhost.SetPolicy(ctx, policy, collector.Queue(), full) }))
		},
		func() error {
			defer collector.Resume()
			return broker.whileSteady(func() error { return vhost.DeletePolicy(ctx, policy) })
		})
}

func raiseAlarm(ctx context.Context, r *rig) error {
	return r.brokers.plant.suffer(ctx, func(node *servers.Rabbit) error {
		return errors.Join(node.RaiseAlarm(ctx), pause(ctx, r.between(time.Second, 3*time.Second)), node.ClearAlarm(ctx))
	})
}

func restartBroker(ctx context.Context, r *rig) error { return r.brokers.plant.restart(ctx) }

func killBroker(ctx context.Context, r *rig) error { return r.brokers.plant.kill(ctx) }

func killCentre(ctx context.Context, r *rig) error { return r.brokers.centre.kill(ctx) }

func killHistory(_ context.Context, r *rig) error {
	r.consumers.history.Kill()
	return r.consumers.history.launch()
}

func cutHistoryPower(_ context.Context, r *rig) error {
	r.consumers.history.Kill()
	return errors.Join(r.consumers.historyDisk.PowerCut(), r.consumers.history.launch())
}

func crashPostgres(ctx context.Context, r *rig) error {
	return r.withoutPostgres(ctx, infallible(r.consumers.postgres.Kill))
}

func stopPostgres(ctx context.Context, r *rig) error {
	return r.withoutPostgres(ctx, r.consumers.postgres.Stop)
}

func (r *rig) withoutPostgres(ctx context.Context, end func() error) error {
	return r.timeline.begin(partDatabase, r.between(100*time.Millisecond, 2*time.Second), end, func() error { return r.consumers.postgres.Start(ctx) })
}
