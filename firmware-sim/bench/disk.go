package bench

import (
	"errors"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weighbridge-io/weighbridge/firmware-sim/faults"
	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
)

const (
	diskSize = 512 << 20
	// wearSpan holds one round of aggregates.
	wearSpan = time.Minute
	// lapSpan is long enough for a light load to fill a lap of the ring, and so to write a snapshot.
	lapSpan = 5 * time.Minute
)

func (t *trial) agentOn(disk *faults.Disk, keys string) (*stack, error) {
	t.atEnd(disk.Close)
	return t.agent(setup{DataDir: filepath.Join(disk.Dir(), "data"), Keys: keys})
}

// writes are the bytes a second that the agent wrote, and that reached the block device with the
// file system's own journal.
type writes struct {
	byAgent, atDevice float64
	cost
}

// written measures the agent for a span. What is in the page cache at either end is written out first.
func (t *trial) written(disk *faults.Disk, agent *stack, sent func() uint64, span time.Duration) (writes, error) {
	count := func() (writes, error) {
		unix.Sync()
		byAgent, agentErr := agent.processes[0].Figure("io", "\nwrite_bytes:")
		atDevice, deviceErr := disk.Written()
		return writes{byAgent: byAgent, atDevice: float64(atDevice)}, errors.Join(agentErr, deviceErr)
	}
	before, beforeErr := count()
	start := time.Now()
	used, err := t.meter(agent, func() (uint64, error) {
		first := sent()
		err := t.sleep(span)
		return sent() - first, err
	})
	after, afterErr := count()
	seconds := time.Since(start).Seconds()
	return writes{(after.byAgent - before.byAgent) / seconds, (after.atDevice - before.atDevice) / seconds, used},
		errors.Join(beforeErr, err, afterErr)
}

// wearOf measures a load, or none, on a disk of its own.
func (t *trial) wearOf(load mqttsim.Config, withSerial bool, span time.Duration) (result writes, err error) {
	err = t.nested(func(t *trial) (err error) {
		serial := &serialPlant{}
		if withSerial {
			if serial, err = t.serialPlant(); err != nil {
				return err
			}
		}
		disk, err := faults.NewDisk(diskSize)
		if err != nil {
			return err
		}
		agent, err := t.agentOn(disk, serial.keys)
		if err != nil {
			return err
		}
		sent := serial.frames
		if load.Rate > 0 {
			plant, err := t.play(agent, load)
			if err != nil {
				return err
			}
			sent = func() uint64 { return plant.Progress().Sent + serial.frames() }
		}
		if err := t.sleep(warmUp); err != nil {
			return err
		}
		result, err = t.written(disk, agent, sent, span)
		return err
	})
	return result, err
}

func (t *trial) printWear(who string, w writes, want goal) {
	t.figure(who+"at the block device", w.atDevice*(24*time.Hour).Seconds()/1e9, "GB/day", want)
	t.figure(who+"commits", w.commitsPerSecond, "a second", goal{})
}

func usualWear(t *trial) error {
	usual, err := t.wearOf(mqttsim.Config{Sensors: 50, Rate: 1}, true, lapSpan)
	if err == nil {
		t.printWear("Weighbridge: ", usual, atMost(1.5))
	}
	return err
}

// oneInFlightWear needs no more than the bench's span, as nearly all that it writes is commits.
func oneInFlightWear(t *trial) error {
	eager, err := t.wearOf(oneInFlight, false, t.Span)
	if err == nil {
		t.printWear("Weighbridge: ", eager, atMost(100))
		t.figure("Weighbridge: each device sends", eager.perSecond/float64(oneInFlight.Scales), "Hz", atLeast(99))
	}
	return err
}

func mainWear(t *trial) error {
	busy, err := t.wearOf(mainLoad, false, wearSpan)
	if err != nil {
		return err
	}
	t.printWear("The main load: ", busy, goal{})
	t.figure("The main load: by the agent", busy.byAgent/busy.perSecond, "B/sample", atMost(12))
	t.figure("The main load: at the device, with ext4's journal", busy.atDevice/busy.perSecond, "B/sample", goal{})
	idle, err := t.wearOf(mqttsim.Config{}, false, t.Span)
	if err != nil {
		return err
	}
	t.figure("No input: written by the agent", idle.byAgent, "B/s", atMost(0))
	t.figure("No input: at the device, with what ext4 writes by itself", idle.atDevice, "B/s", goal{})
	t.figure("No input: CPU", idle.corePercent, "% of a core", atMost(0.5))
	return nil
}

func slowDisk(t *trial) error {
	disk, err := faults.NewSlowDisk(diskSize, 50*time.Millisecond)
	if err != nil {
		return err
	}
	agent, err := t.agentOn(disk, "")
	if err != nil {
		return err
	}
	_, plant, err := t.steady(agent, mainLoad)
	if err != nil {
		return err
	}
	result, err := t.measure(agent, plant)
	if err == nil {
		t.printPace("32 in flight", result, plant)
	}
	return err
}
