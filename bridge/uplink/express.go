package uplink

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

const (
	waitingReplies = 256
	waitingReports = 4
	expressLife    = time.Minute
	// expressWait is how long one unconfirmed batch may keep the next waiting.
	expressWait = 2 * time.Second
)

// express sends the parcels of SendNow, each at most once. It has a connection of its own: a reply
// then waits behind no backlog, and a reply address, which a stranger chose, can close nothing else.
type express struct {
	config   link.Config
	gateway  message.Gateway
	keeper   *link.Keeper
	problems *link.Problems

	replies, reports chan urgent

	sent, queueFull, tooOld, unsendable, unconfirmed atomic.Uint64
}

type urgent struct {
	message.Parcel
	offered time.Time
}

func newExpress(config link.Config, gateway message.Gateway, name string, problems *link.Problems) *express {
	return &express{
		// The main connection reports on the link.
		config: config, gateway: gateway, keeper: link.NewKeeper(config, name, slog.New(slog.DiscardHandler)), problems: problems,
		replies: make(chan urgent, waitingReplies), reports: make(chan urgent, waitingReports),
	}
}

func (e *express) drops() map[string]uint64 {
	return map[string]uint64{
		"queue_full": e.queueFull.Load(), "too_old": e.tooOld.Load(),
		"unsendable": e.unsendable.Load(), "unconfirmed": e.unconfirmed.Load(),
	}
}

// offer makes room by dropping the oldest.
func (e *express) offer(parcel message.Parcel) {
	queue := e.reports
	if parcel.Exchange == "" {
		queue = e.replies
		parcel.Exchange, parcel.Key = e.gateway.ReplyAddress(parcel.Key)
	}
	for {
		select {
		case queue <- urgent{parcel, time.Now()}:
			return
		default:
		}
		select {
		case <-queue:
			e.queueFull.Add(1)
		default:
		}
	}
}

func (e *express) run(ctx context.Context) {
	_ = e.keeper.Run(ctx, func(ctx context.Context, conn *link.Conn) error { // It ends only with ctx.
		defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, func() { conn.Abort(link.ErrClosed) }) })()
		// A channel for each exchange keeps a refused report from taking replies with it.
		pipes := map[string]*pipe{"": openPipe(conn, 0)}
		for conn.Err() == nil {
			select {
			case report := <-e.reports:
				e.send(conn, pipes, []urgent{report})
			case reply := <-e.replies:
				e.sendReplies(conn, pipes, e.gatherReplies(reply))
			case <-conn.Done():
			case <-ctx.Done():
				e.sendReplies(conn, pipes, e.gatherReplies())
				return nil
			}
		}
		return nil
	})
}

func (e *express) gatherReplies(batch ...urgent) []urgent {
	for len(batch) < waitingReplies {
		select {
		case reply := <-e.replies:
			batch = append(batch, reply)
		default:
			return batch
		}
	}
	return batch
}

func (e *express) sendReplies(conn *link.Conn, pipes map[string]*pipe, replies []urgent) {
	byExchange := map[string][]urgent{}
	for _, reply := range replies {
		byExchange[reply.Exchange] = append(byExchange[reply.Exchange], reply)
	}
	for _, batch := range byExchange {
		e.send(conn, pipes, batch)
	}
}

// send publishes parcels that are all for one exchange.
func (e *express) send(conn *link.Conn, pipes map[string]*pipe, batch []urgent) {
	exchange := batch[0].Exchange
	pipe := pipes[exchange]
	if pipe == nil {
		if e.config.Declares() {
			_ = topology.ForExchange(exchange).Declare(conn) // If it is missing, the publish says so.
		}
		pipe = openPipe(conn, 0)
		pipes[exchange] = pipe
	}
	if pipe.err != nil {
		e.unconfirmed.Add(uint64(len(batch)))
		conn.Abort(pipe.err)
		return
	}
	var confirms []*amqp.DeferredConfirmation
	conn.Batch(func() { confirms = e.publish(pipe.channel, batch, conn.Config.FrameSize) })

	waiting, cancel := context.WithTimeout(context.Background(), expressWait)
	defer cancel()
	for _, confirm := range confirms {
		if acked, _ := confirm.WaitContext(waiting); acked || confirm.Acked() {
			e.sent.Add(1)
			e.keeper.Worked()
			e.problems.Clear("express "+exchange, "replies or reports get through again")
		} else {
			e.unconfirmed.Add(1)
		}
	}
	if pipe.channel.IsClosed() {
		delete(pipes, exchange)
		if reason := pipe.refusal(); reason != nil {
			problem := link.Explain(reason)
			problem.Text = "Nothing can be sent to " + cmp.Or(exchange, "a command's reply_to") + ". " + problem.Text
			e.problems.Set("express "+exchange, problem)
		}
	}
}

func (e *express) publish(channel *amqp.Channel, batch []urgent, frameSize int) (confirms []*amqp.DeferredConfirmation) {
	headers := amqp.Table{}
	for _, parcel := range batch {
		if time.Since(parcel.offered) > expressLife {
			e.tooOld.Add(1)
			continue
		}
		if _, err := measure(&parcel.Parcel, parcel.Key, frameSize); err != nil {
			e.unsendable.Add(1)
			continue
		}
		confirm, err := channel.PublishWithDeferredConfirm(parcel.Exchange, parcel.Key, false, false, publishingOf(&parcel.Parcel, headers))
		if err != nil {
			e.unconfirmed.Add(1)
			continue
		}
		confirms = append(confirms, confirm)
	}
	return confirms
}
