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

	mu       sync.Mutex
	watching sight
	queues   []queue
	gateways map[message.Gateway]gateway
	// ignored counts reports that are unreadable, or from gateways past maxGateways.
	ignored uint64
}

// sight is how much the monitor knows at present.
type sight uint8

const (
	watchingNothing sight = iota
	watchingQueues
	watchingAll
)

// kindLink is a queue that a shovel reads, which it does only while it reaches both brokers.
const kindLink = "link"

type queue struct {
	name, kind          string
	group, site         string
	present             bool
	messages, consumers int
}

type gateway struct {
	// heard is by our clock, since the gateway's may be wrong. It starts as our own start.
	heard  time.Time
	health message.GatewayHealth
	// twinHeard is when an agent last reported that another has this name. That other's reports
	// come in between, and say nothing of it.
	twinHeard time.Time
}

func (g gateway) interval() time.Duration {
	return time.Duration(cmp.Or(g.health.IntervalSeconds, assumedInterval)) * time.Second
}

// New starts nothing. The topology's gateways count as silent until they report.
func New(config link.Config, planned topology.Config, log *slog.Logger) *Monitor {
	m := &Monitor{
		amqp: config, topology: planned, log: log, gateways: map[message.Gateway]gateway{},
		keeper: link.NewKeeper(config, "weighbridge monitor", log),
		queues: []queue{{name: topology.QueueInvalid, kind: "invalid"}, {name: topology.QueueUnrouted, kind: "unrouted"}},
	}
	for _, group := range planned.Groups {
		m.queues = append(m.queues, queue{name: group.Dead(), kind: "dead", group: group.Name})
		for _, name := range group.Queues() {
			m.queues = append(m.queues, queue{name: name, kind: "work", group: group.Name})
		}
	}
	for _, site := range planned.Sites {
		m.queues = append(m.queues, queue{name: site.CommandQueue(), kind: kindLink, site: site.Name})
	}
	if site, atSite := planned.Here(); atSite {
		m.queues = append(m.queues, queue{name: topology.QueueToCentre, kind: kindLink, site: site.Name})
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
	err := tap.Run(ctx, conn, []tap.Source{{Exchange: message.ExchangeHealth, Key: "#"}}, func() { m.setWatching(watchingAll) }, m.hear)
	if refusal := link.Refusal(err); refusal == nil || refusal.Code != amqp.AccessRefused {
		return err
	}
	m.log.Warn("this user may not hear the gateways, so their metrics are left out; `weighbridge-backend topology apply --users` grants that")
	m.setWatching(watchingQueues)
	return nil
}

func (m *Monitor) setWatching(watching sight) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watching = watching
}

func (m *Monitor) poll(ctx context.Context, conn *link.Conn, polled func()) error {
	var channel *amqp.Channel
	for {
		for i := range m.queues {
			var err error
			if channel == nil || channel.IsClosed() {
				if channel, err = conn.Channel(); err != nil {
					return err
				}
			}
			// A queue that is missing, or has lost its quorum, must not hide the others.
			state, err := channel.QueueDeclarePassive(m.queues[i].name, true, false, false, false, nil)
			m.mu.Lock()
			m.queues[i].present = err == nil
			m.queues[i].messages, m.queues[i].consumers = state.Messages, state.Consumers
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
	if slices.ContainsFunc(health.Problems, func(problem message.Problem) bool { return problem.Code == message.ProblemNameInUse }) {
		heard.twinHeard = heard.heard
	}
	m.gateways[report.Gateway] = heard
	return nil
}
