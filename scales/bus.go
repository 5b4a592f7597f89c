package scales

import (
	"context"
	"errors"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/modbus"
	"github.com/weighbridge-io/weighbridge/scales/port"
)

// bus is one connection to a line of Modbus units. It polls them in turn, and goes on doing so
// while it waits for a command to show its effect.
type bus struct {
	port  *port.Port
	isTCP bool
	units []*station
	// silence is the pause that separates RTU frames.
	silence  time.Duration
	lastByte time.Time
	// failure is the port's own error, as opposed to a unit's.
	failure error
	// talking is the unit whose requests are being sent.
	talking *station
	// sending is the command being written, which must not be once it is stale.
	sending *request
	ctx     context.Context
	scratch [1024]byte
}

// idleHangUp is a server that closed the connection between two polls, as many do to one that is idle.
type idleHangUp struct{ nextPoll time.Time }

func (idleHangUp) Error() string { return port.ErrHungUp.Error() }

func newBus(ctx context.Context, open *port.Port, scales []*scale) *bus {
	first := &scales[0].config
	b := &bus{ctx: ctx, port: open, isTCP: first.isTCP()}
	var byteTime time.Duration
	if !b.isTCP {
		byteTime = first.settings().Carry(1)
		b.silence = max(4*byteTime, 2*time.Millisecond)
	}
	master := modbus.NewMaster(b, first.Modbus.Unit.TCP(b.isTCP), byteTime)
	for _, s := range scales {
		b.units = append(b.units, newStation(s, master, len(scales) > 1))
	}
	return b
}

// Send implements modbus.Link.
func (b *bus) Send(request []byte) error {
	ready := latest(b.lastByte.Add(b.silence), b.talking.lastSent.Add(b.talking.config.WriteGap))
	for b.failure == nil && time.Now().Before(ready) {
		_, _ = b.Receive(b.scratch[:], ready) // An error is kept in b.failure.
	}
	if b.failure == nil {
		_, b.failure = b.port.ReadNow(b.scratch[:])
	}
	switch {
	case b.failure != nil:
		return b.failure
	case b.sending != nil && b.sending.stale():
		return errStale
	}
	b.talking.lastSent = time.Now()
	_, b.failure = b.port.Write(request)
	return b.failure
}

// Receive implements modbus.Link.
func (b *bus) Receive(buffer []byte, deadline time.Time) (count int, err error) {
	b.failure = b.ctx.Err()
	if b.failure == nil {
		count, b.failure = b.port.Read(buffer, deadline)
	}
	if count > 0 {
		b.lastByte = time.Now()
	}
	return count, b.failure
}

func (b *bus) run() error {
	defer func() {
		for _, u := range b.units {
			u.finish(message.Unknown("sent, but then the port was closed"))
		}
	}()
	for b.failure == nil && b.ctx.Err() == nil {
		next, anyHeard := b.units[0], false
		for _, u := range b.units {
			if u.readyForCommand() {
				b.start(u)
			}
			if u.due.Before(next.due) {
				next = u
			}
			anyHeard = anyHeard || u.misses == 0 || !u.overdue()
		}
		switch {
		case b.failure != nil:
		case !anyHeard && b.isTCP:
			// The connection itself may be dead.
			return next.cause
		case time.Now().Before(next.due):
			_, err := b.Receive(b.scratch[:], next.due)
			if errors.Is(err, port.ErrHungUp) && b.isTCP && next.status.Connected && next.misses == 0 {
				return idleHangUp{next.due}
			}
		default:
			b.poll(next)
		}
	}
	return errors.Join(b.failure, b.ctx.Err())
}

func (b *bus) poll(u *station) {
	b.talking = u
	u.schedule()
	err := u.role.read()
	switch {
	case err == nil:
		u.answered()
	case b.failure == nil:
		u.missed(err)
	}
	u.checkCommand(err == nil)
}

// start writes a unit's pending command.
func (b *bus) start(u *station) {
	r := u.pending.Swap(nil)
	if r == nil {
		return
	}
	u.command, u.due = r, time.Now()
	if r.stale() {
		u.finish(message.Expired("the " + u.config.Kind() + " was not ready in time"))
		return
	}
	writes, err := u.role.prepare(r)
	if err != nil {
		u.finish(message.Rejected(err.Error()))
		return
	}
	b.talking, b.sending = u, r
	defer func() { b.sending = nil }()
	reachedLast, err := u.write(writes)
	refusal, refused := errors.AsType[modbus.Refusal](err)
	switch {
	case refused:
		u.finish(message.Rejected("the " + u.config.Kind() + " refused: " + refusal.Error()))
	case errors.Is(err, errStale), !reachedLast:
		u.finish(message.Expired("never sent: " + err.Error()))
	default:
		u.deadline = time.Now().Add(commandPatience)
		u.finish(u.role.written(r, err == nil))
	}
	if err != nil && b.failure == nil && b.port.Backlogged() {
		// Closing the port is the only way to take back bytes that would arrive after the expiry.
		b.failure = port.ErrStuck
	}
}
