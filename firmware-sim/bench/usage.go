package bench

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

const megabyte = 1e6

// cpuTime is the user and system time that a process has used, in all its threads.
func cpuTime(process *servers.Process) (time.Duration, error) {
	// The kernel's id for another process's CPU clock.
	clock := int32(^process.PID()<<3 | 2)
	var used unix.Timespec
	if err := unix.ClockGettime(clock, &used); err != nil {
		return 0, fmt.Errorf("the process has ended:\n%s", process.LogTail())
	}
	return time.Duration(used.Nano()), nil
}

// cost is what a stack used while it handled some messages.
type cost struct {
	// each has the CPU microseconds a message of each process, and micros their sum.
	each   []float64
	micros float64
	// megabytes is the sum of the processes' peaks.
	megabytes float64
	perSecond float64
	// corePercent is the share of one core.
	corePercent float64
	// commitsPerSecond is 0 where they were not counted.
	commitsPerSecond float64
}

// meter measures the stack's processes during work, which returns the number of messages handled.
func (s *stack) meter(work func() (uint64, error)) (cost, error) {
	before := make([]time.Duration, len(s.processes))
	for i, process := range s.processes {
		var err error
		if before[i], err = cpuTime(process); err != nil {
			return cost{}, err
		}
	}
	start := time.Now()
	count, err := work()
	if err != nil {
		return cost{}, err
	}
	seconds := time.Since(start).Seconds()
	result := cost{perSecond: float64(count) / seconds}
	for i, process := range s.processes {
		after, cpuErr := cpuTime(process)
		peak, peakErr := process.PeakMegabytes()
		if err := errors.Join(cpuErr, peakErr); err != nil {
			return cost{}, err
		}
		used := (after - before[i]).Seconds()
		result.each = append(result.each, used*1e6/float64(max(count, 1)))
		result.micros += result.each[i]
		result.corePercent += 100 * used / seconds
		result.megabytes += peak
	}
	return result, nil
}
