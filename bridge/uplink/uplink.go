package uplink

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// stopGrace is how long Run waits for outstanding confirms once its context has ended.
const stopGrace = time.Second

// Options configures an Uplink. All fields are required.
type Options struct {
	Config  link.Config
	Gateway message.Gateway
	Store   Store
	Log     *slog.Logger
}

// Uplink sends what the Store holds, and what SendNow is given.
type Uplink struct {
	options  Options
	keeper   *link.Keeper
	express  *express
	problems *link.Problems
	counts   counts
	// patience is how long a link may go without confirming anything.
	patience time.Duration

	conn    atomic.Pointer[link.Conn]
	stalled atomic.Bool
	// declared is set once any connection has been through the declarations.
	declared atomic.Bool

	// lanes outlives connections, so that a failing flow is not tried afresh with each.
	// Only the current session touches it.
	lanes []*lane
}

// New starts nothing.
func New(options Options) *Uplink {
	name := "weighbridge " + options.Gateway.Source()
	problems := link.NewProblems(options.Log)
	return &Uplink{
		options:  options,
		keeper:   link.NewKeeper(options.Config, name+" uplink", options.Log),
		express:  newExpress(options.Config, options.Gateway, name+" replies", problems),
		problems: problems,
		patience: 30 * time.Second,
	}
}

// Run keeps sending until ctx ends, whatever the broker and the network do. It then waits up to a
// second for outstanding confirms, and returns nil with nothing left lent.
func (u *Uplink) Run(ctx context.Context) error {
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { u.express.run(ctx) })
	return u.keeper.Run(ctx, func(ctx context.Context, conn *link.Conn) error {
		u.express.keeper.Hurry()
		u.conn.Store(conn)
		defer u.conn.Store(nil)
		newSession(u, conn).run(ctx)
		return nil
	})
}

// SendNow sends a parcel that is not stored, ahead of all that are: a reply, whose Exchange is
// empty, or a report. It never blocks. While the link is down the newest wait in memory for up
// to a minute; what is dropped is counted.
func (u *Uplink) SendNow(parcel message.Parcel) { u.express.offer(parcel) }

// Up reports whether messages are getting through. It takes no lock.
func (u *Uplink) Up() bool { return u.state() == StateUp }
