// Package monitor turns the depth of the queues that wait for a person, the groups' consumers and
// the gateways' health reports into Prometheus metrics. It needs only AMQP.
package monitor

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/weighbridge-io/weighbridge/bridge/backend/tap"
	"github.com/weighbridge-io/weighbridge/bridge/consumer"
	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

const (
	pollInterval = 2 * time.Second
	// maxGateways bounds memory and the number of metrics.
	maxGateways = 10_000
	// assumedInterval stands in for the report interval of a gateway that was never heard.
	assumedInterval = 60
)

// Monitor watches one virtual host.
type Monitor struct {
	amqp     link.Config
	topology topology.Config
	keeper   *link.Keeper
	log      *slog.Logger

	mu            sync.Mutex
	watching      reach
	watchingSince time.Time
	queues        []Queue
	gateways      map[message.Gateway]gateway
	// ignored counts reports that are unreadable, or from gateways past maxGateways.
	ignored uint64
}

// reach is how much the monitor knows at present.
type reach uint8

const (
	watchingNothing reach = iota
	watchingQueues
	watchingAll
)

// The kinds of queue.
const (
	KindWork     = "work"
	KindDead     = "dead"
	KindInvalid  = "invalid"
	KindUnrouted = "unrouted"
	// KindLink is a queue that a shovel reads, which it does only while it reaches both brokers.
	KindLink = "link"
)

// Queue is one of the topology's, as it was last seen.
type Queue struct {
	Name, Kind          string
	Group, Site         string
	Messages, Consumers int

	present bool
}

type gateway struct {
	// heard is by our clock, since the gateway's may be wrong. It starts as our own start.
	heard    time.Time
	health   message.GatewayHealth
	reported bool
	// twin is an agent's report that another has this name, and twinHeard is when it last came. That
	// other's reports come in between, and say nothing of it.
	twin      message.Problem
	twinHeard time.Time
}

func isTwin(problem message.Problem) bool { return problem.Code == message.ProblemNameInUse }

// problems are those of the last report, and a twin's recent one.
func (g gateway) problems() []message.Problem {
	if time.Since(g.twinHeard) >= 2*g.interval() || slices.ContainsFunc(g.health.Problems, isTwin) {
		return g.health.Problems
	}
	return append(slices.Clone(g.health.Problems), g.twin)
}

func (g gateway) interval() time.Duration {
	return time.Duration(cmp.Or(g.health.IntervalSeconds, assumedInterval)) * time.Second
}

// New starts nothing. The topology's gateways count as silent until they report.
func New(config link.Config, planned topology.Config, log *slog.Logger) *Monitor {
	m := &Monitor{
		amqp: config, topology: planned, log: log, gateways: map[message.Gateway]gateway{},
		keeper: link.NewKeeper(config, "weighbridge monitor", log),
		queues: []Queue{{Name: topology.QueueInvalid, Kind: KindInvalid}, {Name: topology.QueueUnrouted, Kind: KindUnrouted}},
	}
	for _, group := range planned.Groups {
		m.queues = append(m.queues, Queue{Name: group.Dead(), Kind: KindDead, Group: group.Name})
		for _, name := range group.Queues() {
			m.queues = append(m.queues, Queue{Name: name, Kind: KindWork, Group: group.Name})
		}
	}
	for _, site := range planned.Sites {
		m.queues = append(m.queues, Queue{Name: site.CommandQueue(), Kind: KindLink, Site: site.Name})
	}
	if site, atSite := planned.Here(); atSite {
		m.queues = append(m.queues, Queue{Name: topology.QueueToCentre, Kind: KindLink, Site: site.Name})
	}
	for _, name := range planned.Gateways {
		m.gateways[message.Gateway(name)] = gateway{heard: time.Now()}
	}
	return m
}

// Run watches until ctx ends.
func (m *Monitor) Run(ctx context.Context) error {
	return m.keeper.Run(ctx, func(ctx context.Context, conn *link.Conn) error {
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		defer m.setWatching(watchingNothing)
		if err := m.amqp.Prepare(conn, m.topology.Shared()); err != nil {
			return err
		}
		both, ctx := errgroup.WithContext(ctx)
		polled := make(chan struct{})
		both.Go(func() error {
			return m.poll(ctx, conn, sync.OnceFunc(func() { close(polled) }))
		})
		both.Go(func() error {
			select {
			case <-ctx.Done():
				return nil
			case <-polled:
				return m.listen(ctx, conn)
			}
		})
		return both.Wait()
	})
}

// listen hears the health reports. A user who may not do so still gets the queues' metrics.
func (m *Monitor) listen(ctx context.Context, conn *link.Conn) error {
	ready := func() {
		m.setWatching(watchingAll)
		m.log.Info("listening to the gateways")
	}
	err := tap.Run(ctx, conn, []tap.Source{{Exchange: message.ExchangeHealth, Key: "#"}}, ready, m.hear)
	if refusal := link.Refusal(err); refusal == nil || refusal.Code != amqp.AccessRefused {
		return err
	}
	m.log.Warn("this user may not hear the gateways, so their metrics are left out; `weighbridge-backend topology apply --users` grants that")
	m.setWatching(watchingQueues)
	return nil
}

func (m *Monitor) setWatching(watching reach) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watching, m.watchingSince = watching, time.Now()
}

func (m *Monitor) poll(ctx context.Context, conn *link.Conn, polled func()) error {
	var channel *amqp.Channel
	for {
		for i := range m.queues {
			var err error
			if channel == nil || channel.IsClosed() {
				channel, err = conn.Channel()
				if err != nil {
					return err
				}
			}
			// A queue that is missing, or has lost its quorum, must not hide the others.
			state, err := channel.QueueDeclarePassive(m.queues[i].Name, true, false, false, false, nil)
			m.mu.Lock()
			m.queues[i].present = err == nil
			m.queues[i].Messages, m.queues[i].Consumers = state.Messages, state.Consumers
			m.mu.Unlock()
		}
		polled()
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pollInterval):
		}
	}
}

func (m *Monitor) hear(delivery *amqp.Delivery) error {
	report, _ := consumer.Decode(delivery)
	health, isHealth := report.Data.(message.GatewayHealth)
	m.mu.Lock()
	defer m.mu.Unlock()
	heard, known := m.gateways[report.Gateway]
	if !isHealth || (!known && len(m.gateways) >= maxGateways) {
		m.ignored++
		return nil
	}
	heard.heard, heard.health = time.Now(), health
	heard.reported = true
	if at := slices.IndexFunc(health.Problems, isTwin); at >= 0 {
		heard.twin, heard.twinHeard = health.Problems[at], heard.heard
	}
	m.gateways[report.Gateway] = heard
	return nil
}
