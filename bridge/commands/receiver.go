// Package commands takes a gateway's commands from RabbitMQ, and works out how long each is
// good for. Running them, and answering, is the caller's.
package commands

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

// Prefetch is how many requests from each of the two queues may be without their Ack. It does not
// limit how many wait for their devices afterwards.
const Prefetch = 128

// upkeepInterval is how often the topology is mended. A deleted exchange takes our binding with it,
// and the broker tells a consumer nothing of that.
const upkeepInterval = time.Minute

// Request is one delivered command. The same one may come again, also as Expired after it came
// fresh, so look its id up first.
type Request struct {
	// Device is message.GatewaySubject if the routing key names none that could exist.
	Device  string
	Command message.Command
	// Malformed is why the command cannot be read. Command then holds only an id, which may be the
	// AMQP message id or correlation id, or empty.
	Malformed string
	// Expired says that the command must not run, and Reason why.
	Expired bool
	Reason  string
	// Deadline is the last moment at which it may be sent to the device, on the monotonic clock.
	Deadline               time.Time
	ReplyTo, CorrelationID string
	// Ack lets the broker forget the command. Call it, from any goroutine, once the effect is on
	// disk. It does nothing a second time, or after the connection is lost.
	Ack func()
}

// Options configures a Receiver. All fields are required.
type Options struct {
	Config  link.Config
	Gateway message.Gateway
	Log     *slog.Logger
	// Handle gets the requests in order, from one goroutine. It must not block.
	Handle func(Request)
}

// Status is a snapshot. Counts are since the start of the process.
type Status struct {
	// Consuming is set while commands can arrive.
	Consuming bool `json:"consuming"`
	// StandingBy is set while another agent with this name takes the commands. Problems then says so.
	StandingBy bool              `json:"standing_by"`
	Received   uint64            `json:"received"`
	Malformed  uint64            `json:"malformed"`
	Expired    uint64            `json:"expired"`
	Problems   []message.Problem `json:"problems"`
}

// Receiver consumes one gateway's commands. It never publishes, so a broker's alarm cannot block it.
type Receiver struct {
	options  Options
	keeper   *link.Keeper
	problems *link.Problems
	claim    claim
	// wall reads the gateway's clock at a moment.
	wall func(time.Time) message.Time
	// upkeep is upkeepInterval, outside tests.
	upkeep time.Duration

	// live is the command queue, and dead the queue of what the broker gave up on.
	live, dead source

	received, malformed, expired atomic.Uint64
}

// source is one of the two queues.
type source struct {
	queue     string
	consuming atomic.Bool
}

// NewReceiver starts nothing.
func NewReceiver(options Options) *Receiver {
	problems := link.NewProblems(options.Log)
	return &Receiver{
		options:  options,
		keeper:   link.NewKeeper(options.Config, "weighbridge "+options.Gateway.Source()+" commands", options.Log),
		problems: problems,
		claim:    claim{gateway: options.Gateway, problems: problems},
		wall:     message.TimeOf,
		upkeep:   upkeepInterval,
		live:     source{queue: topology.CommandQueue(options.Gateway)},
		dead:     source{queue: topology.ExpiredQueue(options.Gateway)},
	}
}

// Run consumes until ctx ends, whatever the broker and the network do, and then returns nil.
func (r *Receiver) Run(ctx context.Context) error { return r.keeper.Run(ctx, r.serve) }

// Status is safe for concurrent use. While the broker is out of reach, its one problem has the
// same code as the uplink's.
func (r *Receiver) Status() Status {
	kept := r.keeper.Status()
	status := Status{
		Consuming: r.live.consuming.Load(), StandingBy: r.claim.standingBy.Load(), Problems: slices.Clone(kept.Problems),
		Received: r.received.Load(), Malformed: r.malformed.Load(), Expired: r.expired.Load(),
	}
	if kept.Connected {
		status.Problems = r.problems.List()
	}
	return status
}

func (r *Receiver) serve(ctx context.Context, conn *link.Conn) error {
	ctx, cancel := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer cancel()
	workers.Go(func() {
		select {
		case <-ctx.Done():
		case <-conn.Done():
		}
		cancel()
		_ = conn.Close() // What is not acknowledged comes again.
	})
	_ = r.prepare(conn) // A failure shows when a queue cannot be consumed.
	workers.Go(func() { r.keepUp(ctx, conn) })
	// Two agents that began at the same moment both step back, each for another time.
	var backoff link.Backoff
	for {
		tolerated, err := r.claim.await(ctx, conn)
		if err != nil {
			return err
		}
		r.receive(ctx, conn, tolerated)
		if !backoff.Wait(ctx) {
			return nil
		}
	}
}

// receive consumes both queues until ctx ends, or another agent turns out to have the better claim.
func (r *Receiver) receive(ctx context.Context, conn *link.Conn, tolerated time.Time) {
	defer r.claim.release()
	ctx, cancel := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer cancel()
	arrivals := make(chan *arrival)
	workers.Go(func() { (&sorter{Receiver: r, arrivals: arrivals}).run(ctx) })
	// The dead queue goes first, as reading the broker's clock needs it.
	tried := make(chan struct{})
	workers.Go(func() { r.feed(ctx, conn, &r.dead, arrivals, sync.OnceFunc(func() { close(tried) })) })
	<-tried
	workers.Go(func() { r.feed(ctx, conn, &r.live, arrivals, func() {}) })
	if r.claim.confirm(ctx, conn, r.live.consuming.Load, tolerated) {
		<-ctx.Done()
	}
}

func (r *Receiver) prepare(conn *link.Conn) error {
	return r.options.Config.Prepare(conn, topology.ForCommands(r.options.Gateway))
}

func (r *Receiver) keepUp(ctx context.Context, conn *link.Conn) {
	for ticks := time.Tick(r.upkeep); ; {
		select {
		case <-ticks:
			_ = r.prepare(conn) // What we may not mend, a sender sees as a return.
		case <-ctx.Done():
			return
		}
	}
}

var errCancelled = errors.New("the queue was deleted, or its consumer cancelled")

// feed consumes one queue for as long as the connection lasts. It calls tried after each attempt to start.
func (r *Receiver) feed(ctx context.Context, conn *link.Conn, from *source, arrivals chan<- *arrival, tried func()) {
	var backoff link.Backoff
	for {
		began := time.Now()
		err := r.consume(ctx, conn, from, arrivals, tried)
		tried()
		backoff.Lasted(time.Since(began))
		if ctx.Err() != nil || conn.IsClosed() {
			return
		}
		if !errors.Is(err, errCancelled) {
			problem := link.ExplainPeer(err, "RabbitMQ", "commands")
			problem.Text = "Commands cannot be taken from " + from.queue + ". " + problem.Text
			r.problems.Set(from.queue, problem)
		}
		if !backoff.Wait(ctx) {
			return
		}
		_ = r.prepare(conn) // The next attempt tells what is still wrong.
	}
}

func (r *Receiver) consume(ctx context.Context, conn *link.Conn, from *source, arrivals chan<- *arrival, started func()) error {
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	defer func() { _ = channel.Close() }() // The broker may have closed it already.
	if err := channel.Qos(Prefetch, 0, false); err != nil {
		return err
	}
	// Each connection outranks our earlier ones, which the broker may not have dropped yet.
	priority := amqp.Table{"x-priority": int32(r.keeper.Status().Connects)}
	deliveries, err := channel.Consume(from.queue, "", false, false, false, false, priority)
	if err != nil {
		return err
	}
	from.consuming.Store(true)
	defer from.consuming.Store(false)
	r.problems.Clear(from.queue, "commands can be taken again")
	started()
	for {
		select {
		case delivery, open := <-deliveries:
			if !open {
				return errCancelled
			}
			select {
			case arrivals <- r.read(delivery, from == &r.dead):
			case <-ctx.Done():
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
