package torture

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/weighbridge-io/weighbridge/firmware-sim/faults"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

// Fault is one kind of thing that goes wrong.
type Fault string

// The faults. docs/torture.md says what each does.
const (
	Kill            Fault = "kill -9"
	KillAtStart     Fault = "kill -9 while starting"
	Restart         Fault = "clean restart"
	PowerCut        Fault = "power cut"
	Reload          Fault = "reload"
	HistoryKill     Fault = "history kill -9"
	HistoryPowerCut Fault = "history power cut"
	FullDisk        Fault = "full disk"
	SlowDisk        Fault = "slow disk"
	Shedding        Fault = "full disk with a backlog"
	DamagedIndex    Fault = "damaged index"
	DamagedData     Fault = "damaged data"
	UplinkCut       Fault = "uplink cut"
	UplinkDown      Fault = "uplink down"
	UplinkSlow      Fault = "uplink slow"
	UplinkSilent    Fault = "uplink silent"
	DevicesCut      Fault = "device links cut"
	DevicesSilent   Fault = "device links silent"
	SerialUnplugged Fault = "serial scales unplugged"
	RefusingQueue   Fault = "refusing queue"
	BrokerAlarm     Fault = "broker alarm"
	BrokerRestart   Fault = "broker restart"
	BrokerKill      Fault = "broker kill -9"
)

// part is what a lasting fault occupies. The next fault of the same part ends it early.
type part string

const (
	diskSpace  part = "disk space"
	diskSpeed  part = "disk speed"
	uplink     part = "uplink"
	deviceLink part = "device link"
	serialLine part = "serial line"
	queue      part = "queue"
)

// standingFault lasts while further faults come.
type standingFault struct {
	part  part
	until time.Time
	end   func() error
}

const (
	shortestGap = 50 * time.Millisecond
	longestGap  = 900 * time.Millisecond
	// longestReconnect is the agent's longest pause between two attempts.
	longestReconnect = 5 * time.Second
)

// inflict lets a moment pass, and then brings the fault about.
func (r *rig) inflict(ctx context.Context, fault Fault) error {
	// Faults come so quickly that most would find the agent still connecting, with nothing in flight.
	var err error
	if fault == UplinkSlow || fault == UplinkSilent {
		err = errors.Join(r.mend(uplink), r.awaitFlow(ctx))
	} else if r.chance.IntN(3) == 0 {
		err = r.awaitFlow(ctx)
	}
	if err = errors.Join(err, r.wait(ctx, r.between(shortestGap, longestGap))); err != nil {
		return err
	}
	r.diary.Print(fault)
	if err := r.bringAbout(ctx, fault); err != nil {
		return fmt.Errorf("%s: %w", fault, err)
	}
	return nil
}

func (r *rig) bringAbout(ctx context.Context, fault Fault) error {
	switch fault {
	case Kill:
		return r.whileKilled(ctx, func() error { return nil })
	case KillAtStart:
		return r.whileKilled(ctx, func() error { return r.killAtStart(ctx) })
	case Restart:
		_ = r.agent.Stop(syscall.SIGTERM) // on a full or slow disk it may leave without its last commit
		return r.startAgent(ctx)
	case PowerCut:
		return r.whileKilled(ctx, r.disk.PowerCut)
	case Reload:
		return r.reload()
	case HistoryKill:
		r.history.Kill()
		return r.history.launch()
	case HistoryPowerCut:
		r.history.Kill()
		return errors.Join(r.historyDisk.PowerCut(), r.history.launch())
	case FullDisk:
		return r.fillDisk()
	case SlowDisk:
		return r.slowDisk()
	case Shedding:
		return r.withBacklog(ctx, r.fillDisk)
	case DamagedIndex:
		return r.whileKilled(ctx, func() error { return r.damage(indexFiles) })
	case DamagedData:
		return r.withBacklog(ctx, func() error { return r.whileKilled(ctx, func() error { return r.damage(dataFiles) }) })
	case UplinkCut:
		r.uplink.Cut()
	case UplinkDown:
		return r.takeUplinkDown(r.between(500*time.Millisecond, 3*time.Second))
	case UplinkSlow:
		return r.slowUplink()
	case UplinkSilent:
		return r.silence(uplink, r.uplink, r.between(time.Second, 7*time.Second))
	case DevicesCut:
		r.deviceLink.Cut()
	case DevicesSilent:
		return r.silence(deviceLink, r.deviceLink, r.between(200*time.Millisecond, 2*time.Second))
	case SerialUnplugged:
		return r.unplugScales()
	case RefusingQueue:
		return r.refuse(ctx)
	case BrokerAlarm:
		return r.raiseAlarm(ctx)
	case BrokerRestart:
		return r.Broker.upset(ctx, func(node *servers.Rabbit) error { return errors.Join(node.Stop(), node.Start(ctx)) })
	case BrokerKill:
		return r.Broker.upset(ctx, func(node *servers.Rabbit) error { node.Kill(); return node.Start(ctx) })
	}
	return nil
}

// wait lets time pass, and then ends the faults whose time is over.
func (r *rig) wait(ctx context.Context, length time.Duration) error {
	return errors.Join(pause(ctx, length), r.checkAlive(), r.end(func(f standingFault) bool { return time.Now().After(f.until) }))
}

// awaitFlow waits for the next message to arrive, unless a fault is meant to keep it away.
func (r *rig) awaitFlow(ctx context.Context) (err error) {
	if slices.ContainsFunc(r.standing, func(f standingFault) bool { return f.part == uplink || f.part == queue }) {
		return nil
	}
	arrived, began := len(r.collector.Messages()), time.Now()
	for err == nil && len(r.collector.Messages()) == arrived && time.Since(began) < longestReconnect {
		err = r.wait(ctx, shortestGap)
	}
	return err
}

// outlast waits until no fault stands.
func (r *rig) outlast(ctx context.Context) (err error) {
	for len(r.standing) > 0 && err == nil {
		err = r.wait(ctx, shortestGap)
	}
	return err
}

func (r *rig) end(which func(standingFault) bool) (err error) {
	r.standing = slices.DeleteFunc(r.standing, func(f standingFault) bool {
		over := which(f)
		if over {
			r.diary.Printf("the %s is back to normal", f.part)
			err = errors.Join(err, f.end())
		}
		return over
	})
	return err
}

func (r *rig) mend(p part) error { return r.end(func(f standingFault) bool { return f.part == p }) }

// stand begins a lasting fault.
func (r *rig) stand(p part, length time.Duration, begin, end func() error) error {
	if err := r.mend(p); err != nil {
		return err
	}
	err := begin()
	r.standing = append(r.standing, standingFault{p, time.Now().Add(length), end})
	return err
}

// sure adapts what cannot fail.
func sure(action func()) func() error { return func() error { action(); return nil } }

func (r *rig) whileKilled(ctx context.Context, meanwhile func() error) error {
	r.agent.Kill()
	if err := meanwhile(); err != nil {
		return err
	}
	return r.startAgent(ctx)
}

func (r *rig) killAtStart(ctx context.Context) error {
	err := errors.Join(r.launchAgent(), pause(ctx, r.between(5*time.Millisecond, 120*time.Millisecond)), r.agent.checkAlive())
	r.agent.Kill()
	return err
}

// acceptedConfigs change nothing that the judge looks at.
var acceptedConfigs = []string{
	"",
	"max_devices: 500",
	`devices: [{id: "qos*", alarms: [{channel: weight, above: 10}]}]`,
	`devices: [{id: "*sensor*", alarms: [{channel: temperature, above: 0}]}]`,
}

const refusedConfig = "no_such_key: 1"

func (r *rig) reload() error {
	extra := refusedConfig
	if r.chance.IntN(4) > 0 {
		r.extraConfig = pick(r.chance, acceptedConfigs)
		extra = r.extraConfig
	}
	return errors.Join(r.writeConfig(extra), r.agent.Signal(syscall.SIGHUP))
}

func (r *rig) fillDisk() error {
	leave := pick(r.chance, []int64{0, 0, 64 << 10, 1 << 20, 4 << 20})
	return r.stand(diskSpace, r.between(time.Second, 3*time.Second), func() error { return r.disk.Fill(leave) }, r.disk.Free)
}

func (r *rig) slowDisk() error {
	syncTime := r.between(20*time.Millisecond, 150*time.Millisecond)
	return r.stand(diskSpeed, r.between(time.Second, 3*time.Second),
		sure(func() { r.disk.SetSyncTime(syncTime) }), sure(func() { r.disk.SetSyncTime(0) }))
}

// withBacklog takes the uplink down, and has old messages in both the backlog and the ring by
// the time of then.
func (r *rig) withBacklog(ctx context.Context, then func() error) error {
	const building = 2 * window
	if err := errors.Join(r.mend(diskSpace), r.mend(deviceLink), r.takeUplinkDown(time.Hour), r.wait(ctx, building)); err != nil {
		return err
	}
	r.agent.Kill() // a start moves the ring's messages to the backlog
	if err := r.startAgent(ctx); err != nil {
		return err
	}
	return errors.Join(r.wait(ctx, building), then(), r.takeUplinkDown(building))
}

func (r *rig) takeUplinkDown(length time.Duration) error {
	return r.stand(uplink, length, sure(r.uplink.Refuse), r.uplink.Restore)
}

func (r *rig) slowUplink() error {
	roundTrip := r.between(50*time.Millisecond, 500*time.Millisecond)
	return r.stand(uplink, r.between(time.Second, 4*time.Second), sure(func() { r.uplink.Delay(roundTrip) }), sure(func() { r.uplink.Delay(0) }))
}

// silence ends with what was held up either delivered late or, more often, lost.
func (r *rig) silence(p part, link *faults.Proxy, length time.Duration) error {
	loses := r.chance.IntN(3) > 0
	return r.stand(p, length, sure(link.Stall), func() error {
		if loses {
			link.Cut()
		}
		return link.Restore()
	})
}

func (r *rig) unplugScales() error {
	packing, floor := r.devices.packingLine, r.devices.floorLine
	return r.stand(serialLine, r.between(100*time.Millisecond, 2*time.Second),
		func() error { return errors.Join(packing.Unplug(), floor.Unplug()) },
		func() error { return errors.Join(packing.Plug(), floor.Plug()) })
}

// refuse lets the judge's own queue fill up, so that it gets a refused message only if that is sent again.
func (r *rig) refuse(ctx context.Context) error {
	const policy, full = "refuse", `{"max-length":1,"overflow":"reject-publish"}`
	return r.stand(queue, r.between(time.Second, 4*time.Second),
		func() error {
			return errors.Join(r.collector.Close(), r.Broker.whileSteady(func() error { return r.vhost.SetPolicy(ctx, policy, r.collector.Queue(), full) }))
		},
		func() error {
			defer r.collector.Resume()
			return r.Broker.whileSteady(func() error { return r.vhost.DeletePolicy(ctx, policy) })
		})
}

func (r *rig) raiseAlarm(ctx context.Context) error {
	return r.Broker.upset(ctx, func(node *servers.Rabbit) error {
		return errors.Join(node.RaiseAlarm(ctx), pause(ctx, r.between(time.Second, 3*time.Second)), node.ClearAlarm(ctx))
	})
}
