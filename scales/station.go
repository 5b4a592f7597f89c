package scales

import (
	"errors"
	"fmt"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/modbus"
)

// A unit that does not answer is tried this often. On a shared line, where each try holds up the
// others, the interval grows.
const (
	absentInterval        = 2 * time.Second
	longestAbsentInterval = 10 * time.Second
	quickRetries          = 3
)

// role is what differs between a Modbus unit that is a scale and one that is not.
type role interface {
	// read takes a reading, which deliver then passes on.
	read() error
	deliver()
	serialNumber() string

	// prepare gives a command's writes, of which only the last has an effect.
	prepare(r *request) ([]modbus.Write, error)
	// written and observed give the command's result after its last write and after each poll, or no
	// Status while that is open.
	written(r *request, confirmed bool) message.CommandResult
	observed(r *request, gotReading bool) message.CommandResult
}

// station is one Modbus unit on a bus: when to poll it, whether it answers, and its command.
type station struct {
	*scale
	role   role
	client *modbus.Client
	shared bool

	due, lastHeard, lastSent time.Time
	misses                   int
	// cause says what was wrong with the last poll that failed.
	cause error

	// command is the one whose effect is awaited, until deadline.
	command  *request
	deadline time.Time
}

func newStation(s *scale, master *modbus.Master, shared bool) *station {
	u := &station{scale: s, client: master.Client(s.config.Modbus.Unit), shared: shared, lastHeard: time.Now()}
	if device := s.config.Device; device != nil {
		u.role = &deviceRole{scale: s, master: master, reader: device.Open(u.client)}
	} else {
		u.role = &transmitterRole{scale: s, master: master, transmitter: modbus.NewTransmitter(*s.config.Modbus, u.client)}
	}
	return u
}

// schedule keeps polls on their beat, and skips those that the line had no time for.
func (u *station) schedule() {
	interval, now := u.config.pollInterval(), time.Now()
	u.due = u.due.Add(interval)
	if u.due.Before(now) {
		u.due = now.Add(interval)
	}
}

func (u *station) overdue() bool {
	return time.Since(u.lastHeard) > u.silenceLimit(u.config.pollInterval())
}

func (u *station) answered() {
	if !u.status.Connected || u.misses > 1 {
		u.Connect(u.role.serialNumber(), "")
	}
	u.misses, u.lastHeard = 0, time.Now()
	u.role.deliver()
}

func (u *station) missed(err error) {
	u.misses++
	pause := absentInterval
	if u.shared {
		pause = min(absentInterval*time.Duration(min(u.misses, 100)-quickRetries+1), longestAbsentInterval)
	}
	if u.misses >= quickRetries {
		u.due = latest(u.due, time.Now().Add(pause))
	} else {
		u.due = earliest(u.due, time.Now().Add(absentInterval))
	}
	u.cause = fmt.Errorf("%w (Modbus unit %d)", errSilent, u.config.Modbus.Unit.ID())
	switch refusal, refused := errors.AsType[modbus.Refusal](err); {
	case refused:
		u.cause = fmt.Errorf("%w: %w", errRefusesMap, refusal)
	case errors.Is(err, modbus.ErrGarbled):
		u.dropped("no good reply: a wrong checksum, length or unit id")
		u.cause = errGarbled
	}
	if u.overdue() {
		u.lost(u.cause)
	}
}

func (u *station) readyForCommand() bool {
	return u.status.Connected && u.misses == 0 && u.command == nil && u.pending.Load() != nil
}

// write sends a command's writes. reachedLast is false if one before the last failed.
func (u *station) write(writes []modbus.Write) (reachedLast bool, err error) {
	for i, write := range writes {
		err = u.client.Write(write)
		if i == len(writes)-1 {
			break
		}
		// These have no effect, so they can be repeated.
		for try := 1; try < queryTries && errors.Is(err, modbus.ErrNoAnswer); try++ {
			err = u.client.Write(write)
		}
		// The first clears the command's register, which some units neither need nor allow.
		_, refused := errors.AsType[modbus.Refusal](err)
		if err != nil && (i > 0 || !refused) {
			return false, err
		}
	}
	return true, err
}

// checkCommand follows a poll.
func (u *station) checkCommand(gotReading bool) {
	if u.command == nil {
		return
	}
	u.finish(u.role.observed(u.command, gotReading))
	if time.Now().After(u.deadline) {
		u.finish(message.Unknown("sent, but the scale did not show the effect"))
	}
	u.due = earliest(u.due, time.Now().Add(defaultPollInterval))
}

// finish ends the command, if there is one and the result has a Status.
func (u *station) finish(result message.CommandResult) {
	if u.command != nil && result.Status != "" {
		u.command.result <- result
		u.command = nil
	}
}
