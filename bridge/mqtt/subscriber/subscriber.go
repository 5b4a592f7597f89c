// Package subscriber takes devices' messages from another MQTT 5 broker, and acknowledges each
// only once its effect is on disk. Commands go back through that broker.
package subscriber

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/packet"
)

const (
	connectionKey  = "connection"
	problemStalled = "subscriber_stalled"
	// faultLife is how long a fault in a message shows as a problem.
	faultLife = time.Hour
	// longStall is when a stall shows as a problem. A shorter one may only be waiting for a commit.
	longStall = 2 * time.Second
	// firstConnection keeps our connections' numbers apart from the listener's.
	firstConnection = 1 << 62
	// commandExpiry, in seconds, is long enough for a broker to pass a command to a connected
	// device, and too short for it to wait in the session of an absent one.
	commandExpiry = 1
	// receiptFilter is one that we never subscribe to. The answer to unsubscribing from it shows
	// that the broker has read all that we sent before.
	receiptFilter = "weighbridge/receipt"
)

// Status is a snapshot. Counts are of messages, since the start of the process.
type Status struct {
	// Connected is set once the subscriptions are in place.
	Connected bool `json:"connected"`
	// URL is without its password.
	URL      string `json:"url"`
	Connects uint64 `json:"connects"`
	// Received includes ReceivedQoS0, which a crash can lose.
	Received     uint64 `json:"received"`
	ReceivedQoS0 uint64 `json:"receivedqos0"`
	Acknowledged uint64 `json:"acknowledged"`
	// Ignored counts commands, our own output, and retained messages that we have had before.
	Ignored uint64 `json:"ignored"`
	// TooLarge counts those dropped for Config.MaxPacketSize.
	TooLarge uint64 `json:"toolarge"`
	// SessionsLost counts the times that the broker had lost our session, or gone back to an older copy.
	SessionsLost uint64 `json:"sessionslost"`
	// Stalled is set while the Sink has no room for the next message.
	Stalled  bool              `json:"stalled"`
	Problems []message.Problem `json:"problems"`
}

// Subscriber keeps one session with the broker.
type Subscriber struct {
	config   Config
	endpoint link.Endpoint
	sink     mqtt.Sink
	log      *slog.Logger
	problems *link.Problems
	// ownPrefix starts the topic of anything that we sent to RabbitMQ and its plugin hands back.
	ownPrefix string

	// filters is what the broker's session holds, as far as we know. Only Run touches it.
	filters []string
	// lossReported keeps one lost session from being reported by each attempt to subscribe.
	lossReported bool
	markers      markers
	rivalry      rivalry
	// lastCheckpoint is the topic of the marker that the session must hold, or empty.
	lastCheckpoint string
	// These belong to the present connection's intake, and pass on to the next.
	newest newest
	doubt  orderDoubt
	// arrivals counts the messages at QoS 1.
	arrivals uint64

	durable chan struct{}
	current atomic.Pointer[connection]
	// faults has the time.Time at which each problem code of showFault was last set.
	faults sync.Map

	connects, received, receivedQoS0, acknowledged, ignored, tooLarge, sessionsLost atomic.Uint64
	// stall is nil unless a message waits for room.
	stall atomic.Pointer[stall]
}

// stall is a message for which the Sink has no room.
type stall struct {
	topic string
	since time.Time
}

func (s *stall) problem() message.Problem {
	return message.Problem{
		Code:     problemStalled,
		Text:     fmt.Sprintf("The buffer has no room for a message on %.200q, so all devices' messages wait at the MQTT broker, up to its own limit", s.topic),
		NextStep: "Restore the uplink, or raise buffer.max_size. A broker with a full queue drops messages.",
	}
}

// New checks the config and starts nothing.
func New(config Config, gateway message.Gateway, sink mqtt.Sink, log *slog.Logger) (*Subscriber, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	endpoint, err := config.endpoint()
	if err != nil {
		return nil, err
	}
	return &Subscriber{
		config: config.withDefaults("weighbridge-" + gateway.Site + "-" + gateway.Name), endpoint: endpoint,
		sink: sink, log: log, problems: link.NewProblems(log),
		ownPrefix: strings.ReplaceAll(gateway.Key(), ".", "/") + "/",
		durable:   make(chan struct{}, 1),
	}, nil
}

// Run subscribes until ctx ends, whatever the broker and the network do, and then returns nil. If
// the Sink still commits by then, all that was taken is acknowledged first. It fails only if it
// cannot read what it stored.
func (s *Subscriber) Run(ctx context.Context) (err error) {
	s.filters, err = storedFilters(s.sink)
	if err != nil {
		return err
	}
	s.markers = newMarkers(s.config.Topics, s.isStalled, s.log)
	s.lastCheckpoint = string(s.sink.Stored()[checkpointKey])
	s.newest = storedNewest(s.sink)
	s.sink.OnDurable(s.nudge)
	var backoff link.Backoff
	for number := uint64(firstConnection); ; number++ {
		began := time.Now()
		err := s.serve(ctx, number)
		if ctx.Err() == nil {
			s.problems.Set(connectionKey, s.explain(err))
		}
		if s.rivalry.mustStandDown() {
			<-ctx.Done()
		}
		backoff.Lasted(time.Since(began))
		if !backoff.Wait(ctx) {
			return nil
		}
	}
}

func (s *Subscriber) isStalled() bool { return s.stall.Load() != nil }

func (s *Subscriber) nudge() {
	select {
	case s.durable <- struct{}{}:
	default:
	}
}

// showFault shows a problem until faultLife has passed without it.
func (s *Subscriber) showFault(problem message.Problem) {
	s.faults.Store(problem.Code, time.Now())
	s.problems.Set(problem.Code, problem)
}

// Status is safe for concurrent use.
func (s *Subscriber) Status() Status {
	for code, last := range s.faults.Range {
		if time.Since(last.(time.Time)) > faultLife {
			s.problems.Clear(code.(string), code.(string)+" has not happened for an hour")
		}
	}
	stall, problems := s.stall.Load(), s.problems.List()
	isShown := slices.ContainsFunc(problems, func(problem message.Problem) bool { return problem.Code == problemStalled })
	if stall != nil && time.Since(stall.since) > longStall && !isShown {
		problems = append(problems, stall.problem())
	}
	return Status{
		Connected: s.current.Load() != nil, URL: s.config.URL.String(), Connects: s.connects.Load(),
		Received: s.received.Load(), ReceivedQoS0: s.receivedQoS0.Load(), Acknowledged: s.acknowledged.Load(),
		Ignored: s.ignored.Load(), TooLarge: s.tooLarge.Load(), SessionsLost: s.sessionsLost.Load(),
		Stalled: stall != nil, Problems: problems,
	}
}

// Send publishes a command once, and returns when the broker has read it. That does not mean that
// any device has, or that one listens. The error wraps mqtt.ErrNotSent if it certainly went nowhere;
// after any other it may have arrived, but is never sent again.
//
// It goes at QoS 0. At QoS 1 the broker would deliver it again to a device whose acknowledgement was lost.
func (s *Subscriber) Send(ctx context.Context, topic string, payload []byte) error {
	c := s.current.Load()
	switch {
	case c == nil:
		return fmt.Errorf("%w: its MQTT broker is out of reach", mqtt.ErrNotSent)
	case packet.CheckTopic(topic) != nil:
		return fmt.Errorf("%w: %.100q cannot be a topic", mqtt.ErrNotSent, topic)
	case ctx.Err() != nil:
		return fmt.Errorf("%w: %w", mqtt.ErrNotSent, ctx.Err())
	case !c.fits(len(topic) + len(payload)):
		return fmt.Errorf("%w: the command is larger than its MQTT broker allows", mqtt.ErrNotSent)
	}
	properties := &paho.PublishProperties{MessageExpiry: new(uint32(commandExpiry))}
	if json.Valid(payload) {
		properties.ContentType = "application/json"
	}
	_, err := c.client.Publish(ctx, &paho.Publish{Topic: topic, Payload: payload, Properties: properties})
	if errors.Is(err, paho.ErrInvalidArguments) {
		return fmt.Errorf("%w: %w", mqtt.ErrNotSent, err)
	}
	if err != nil {
		return err
	}
	// Any answer will do, a refusal too.
	answer, err := c.client.Unsubscribe(ctx, &paho.Unsubscribe{Topics: []string{receiptFilter}})
	if answer != nil {
		return nil
	}
	if errors.Is(err, context.DeadlineExceeded) {
		// It may still be in our socket, from where it must not reach the device later.
		c.fail(link.ErrSilent)
	}
	return fmt.Errorf("the MQTT broker did not confirm the command: %w", err)
}

// SeesSubscribers is false, as a broker does not say whether a command has reached anybody.
func (s *Subscriber) SeesSubscribers() bool { return false }

// update runs change in one Tx, and returns its ticket.
func (s *Subscriber) update(change func(mqtt.Tx)) mqtt.Ticket {
	tx := s.sink.Begin()
	defer tx.End()
	change(tx)
	return tx.Ticket()
}
