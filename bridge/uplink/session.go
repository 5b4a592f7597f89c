package uplink

import (
	"context"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

// declareWait is how long a flow waits for declarations before it tries its exchange anyway.
const declareWait = 5 * time.Second

// session is the uplink on one connection. One goroutine owns it and every lane; helpers only
// open channels and wait for confirms, and then wake it.
type session struct {
	*Uplink
	conn      *link.Conn
	store     Store
	pace      pace
	gathering gathering
	watchdog  *watchdog
	helpers   sync.WaitGroup
	woken     chan struct{}
	// firstDeclared has, for each of our exchanges, a channel that is closed once its declaration
	// has been tried.
	firstDeclared map[string]chan struct{}

	headers   amqp.Table
	positions []uint64
}

func newSession(uplink *Uplink, conn *link.Conn) *session {
	s := &session{
		Uplink: uplink, conn: conn, store: uplink.options.Store,
		pace: pace{window: firstWindow}, gathering: gathering{conn: conn}, watchdog: newWatchdog(uplink, conn),
		woken: make(chan struct{}, 1), firstDeclared: map[string]chan struct{}{}, headers: amqp.Table{},
	}
	for _, exchange := range topology.GatewayExchanges {
		s.firstDeclared[exchange] = make(chan struct{})
	}
	return s
}

func (s *session) run(ctx context.Context) {
	defer s.finish()
	ended := make(chan struct{})
	defer close(ended)
	s.helpers.Go(func() { s.enforceStop(ctx, ended) })
	s.helpers.Go(s.declareAll)

	retry := time.NewTimer(time.Hour)
	defer retry.Stop()
	for stopping := ctx.Done(); s.conn.Err() == nil; {
		s.settleAll(time.Now())
		if ctx.Err() != nil && s.counts.inFlight.Load() == 0 {
			return
		}
		next := s.advance(ctx.Err() != nil, time.Now())
		if next.IsZero() {
			retry.Stop()
		} else {
			retry.Reset(time.Until(next))
		}
		select {
		case <-s.woken:
		case <-s.store.Changed():
		case <-retry.C:
		case <-s.conn.Done():
		case <-stopping:
			stopping = nil
		}
	}
}

// advance sends what it may and arranges for the confirms. It returns when to call it again, or zero.
func (s *session) advance(stopping bool, now time.Time) (next time.Time) {
	sentBefore, hurried := s.pace.sent, stopping
	if !stopping {
		next, hurried = s.sendAll(now)
	}
	for _, lane := range s.lanes {
		s.watch(lane, hurried)
	}
	return earlier(next, s.gathering.update(!hurried, s.pace.sent > sentBefore, now))
}

// enforceStop frees a session that is stuck in a write, or waits for confirms that do not come.
func (s *session) enforceStop(ctx context.Context, ended <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-ended:
		return
	}
	select {
	case <-time.After(stopGrace):
		s.conn.Abort(link.ErrClosed)
	case <-ended:
	}
}

// finish keeps the confirms that came at the last moment, and gives all else back to the store.
func (s *session) finish() {
	s.gathering.update(false, false, time.Now())
	_ = s.conn.Close() // Whatever it leaves unconfirmed is sent again.
	s.helpers.Wait()
	now := time.Now()
	for _, lane := range s.lanes {
		if lane.pipe != nil {
			s.settle(lane, now)
		}
		s.restart(lane)
	}
	s.helpers.Wait()
	s.watchdog.progressed(now, false)
}

func (s *session) wake() {
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

// declareAll runs on every connection, so that consumers find the exchanges before any message
// does, also on a broker that has lost them.
func (s *session) declareAll() {
	for _, exchange := range topology.GatewayExchanges {
		s.declare(exchange)
		close(s.firstDeclared[exchange])
	}
	if s.conn.Err() == nil {
		s.declared.Store(true)
	}
}

// declare only logs a failure: the exchange may exist anyway, and its flow reports it if not.
func (s *session) declare(exchange string) {
	if !s.options.Config.Declares() {
		return
	}
	if err := topology.ForExchange(exchange).Declare(s.conn); link.Refusal(err) != nil && !s.declared.Load() {
		s.options.Log.Info("RabbitMQ refused a declaration; what exists there is used as it is", "error", err)
	}
}

// open starts to open a lane's channel.
func (s *session) open(lane *lane) {
	opening := make(chan *pipe, 1)
	exchange := lane.flow.Exchange
	mend := lane.mend
	returns := 0
	if lane.mandatory() {
		returns = maxInFlight
	}
	lane.opening, lane.mend = opening, false
	s.helpers.Go(func() {
		s.awaitExchange(exchange, mend)
		opening <- openPipe(s.conn, returns)
		s.wake()
	})
}

func (s *session) awaitExchange(exchange string, mend bool) {
	tried, ours := s.firstDeclared[exchange]
	if mend || !ours {
		tried = make(chan struct{})
		s.helpers.Go(func() {
			defer close(tried)
			s.declare(exchange)
		})
	} else if s.declared.Load() {
		return
	}
	select {
	case <-tried:
	case <-time.After(declareWait):
	}
}

// restart gives a lane's parcels back to the store, and its channel back to the broker.
func (s *session) restart(lane *lane) {
	if pipe := lane.pipe; pipe != nil {
		s.helpers.Go(func() { _ = pipe.channel.Close() }) // The broker may have closed it already.
	}
	if len(lane.pending) > 0 {
		s.pace.reached(lane.pending[len(lane.pending)-1].end)
	}
	s.counts.inFlight.Add(-int64(len(lane.pending)))
	lane.attempt = attempt{}
	s.store.Release(lane.flow)
}

func (s *session) laneOf(flow Flow) *lane {
	at := slices.IndexFunc(s.lanes, func(l *lane) bool { return l.flow == flow })
	if at < 0 {
		at, s.lanes = len(s.lanes), append(s.lanes, newLane(flow))
	}
	return s.lanes[at]
}
