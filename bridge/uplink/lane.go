package uplink

import (
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

// maxInFlight bounds each flow's unconfirmed messages, and so the copies that a lost link can cause.
const maxInFlight = 1024

// rank orders the flows, most urgent first.
type rank int

const (
	rankCurrent rank = iota
	rankEvents
	rankAggregates
	rankForwarded
	rankBackfill
)

// lane is the sending of one flow.
type lane struct {
	flow Flow
	rank rank
	// keySuffix is the last level of a live value's key, with its dot.
	keySuffix string

	// limit is how many messages may be in flight. A failure sets it to 1; each confirm adds one.
	limit int
	// suspects is how many messages must still go singly, as one of them closed the channel.
	suspects int
	backoff  link.Backoff
	retryAt  time.Time
	// failing is set from a failure until the next confirm.
	failing bool
	// mend asks for the exchange to be declared again before the next channel opens.
	mend bool
	// unrouted holds the ids of forwarded messages that came back, as they do from an exchange that
	// somebody made without its alternate. Their next try goes straight there.
	unrouted map[string]struct{}

	attempt
}

// attempt is a lane's state on one channel.
type attempt struct {
	// opening is set while the channel is being opened, and pipe afterwards.
	opening chan *pipe
	pipe    *pipe

	// ready is lent but not sent. pending is sent but not settled, and newest is its last parcel.
	ready   []Stored
	pending []flight
	newest  Stored
	// returned holds the ids that came back. A return carries no delivery tag.
	returned map[string]struct{}
	// refused counts the messages that were settled without success, and refusal says why.
	// Nothing more is sent once there is one.
	refused int
	refusal message.Problem

	typicalSize int64
	quickest    time.Duration
	sentAt      time.Time
	settledAt   time.Time
	// overtakenAt is when a later message of another flow was first seen confirmed before ours.
	overtakenAt time.Time
}

// flight is one message that awaits its confirm.
type flight struct {
	departure
	confirm  *amqp.DeferredConfirmation
	position uint64
	id       string
	// watched is set if its confirm will wake the session.
	watched bool
}

// pipe is a channel in confirm mode, or the reason why there is none.
type pipe struct {
	channel *amqp.Channel
	closed  chan *amqp.Error
	returns chan amqp.Return
	err     error
}

func newLane(flow Flow) *lane {
	l := &lane{flow: flow, rank: rankForwarded, limit: maxInFlight, unrouted: map[string]struct{}{}}
	switch {
	case flow.Backfill:
		l.rank, l.keySuffix = rankBackfill, "."+message.LevelBackfill
	case flow.Former > 0:
	case flow.Exchange == message.ExchangeLive:
		l.rank, l.keySuffix = rankCurrent, "."+message.LevelCurrent
	case flow.Exchange == message.ExchangeEvents:
		l.rank = rankEvents
	case flow.Exchange == message.ExchangeAggregates:
		l.rank = rankAggregates
	}
	return l
}

// problemKey keeps the present name's confirms from clearing a former name's problem.
func (l *lane) problemKey() string {
	if l.flow.Former > 0 {
		return fmt.Sprint(l.flow.Exchange, " of former name ", l.flow.Former)
	}
	return l.flow.Exchange
}

func (l *lane) mandatory() bool { return l.flow.Exchange != message.ExchangeLive }

// nextExchange is where this try of a message goes.
func (l *lane) nextExchange(id string) string {
	if _, cameBack := l.unrouted[id]; !cameBack {
		return l.flow.Exchange
	}
	delete(l.unrouted, id)
	return topology.ExchangeUnrouted
}

// vacancies is how many more messages may be sent now.
func (l *lane) vacancies() int {
	switch {
	case l.pipe == nil || l.refused > 0:
		return 0
	case l.suspects > 0:
		return 1 - len(l.pending)
	default:
		return l.limit - len(l.pending)
	}
}

// openPipe has room for that many returns. The library drops one that it cannot hand over, after
// which the message's confirm would pass for a delivery.
func openPipe(conn *link.Conn, returns int) *pipe {
	channel, err := conn.Channel()
	if err != nil {
		return &pipe{err: err}
	}
	return &pipe{
		channel: channel,
		closed:  channel.NotifyClose(make(chan *amqp.Error, 1)),
		returns: channel.NotifyReturn(make(chan amqp.Return, returns)),
		err:     channel.Confirm(false),
	}
}

// refusal is the broker's reason for closing this channel alone, or nil if it went with the
// connection. It may be asked once, after the channel has closed.
func (p *pipe) refusal() *amqp.Error {
	if reason := <-p.closed; reason != nil && reason.Server && reason.Recover {
		return reason
	}
	return nil
}

func resolved(confirm *amqp.DeferredConfirmation) bool {
	select {
	case <-confirm.Done():
		return true
	default:
		return false
	}
}
