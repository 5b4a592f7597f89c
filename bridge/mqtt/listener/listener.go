// Package listener is the gateway's own MQTT broker. It hands every publish to an mqtt.Sink, and
// acknowledges it only once the Sink has it on disk.
//
// One goroutine, the loop, runs all parts, and other goroutines reach it through its mailbox. The
// acceptor adds connections to the connTable, and logins gives each a session from the sessionTable.
// The receiver reads, the handler acts on each packet, the router passes publishes to the Sink and to
// subscribers, and the sender writes. Each connection's pace measures how long its client can wait,
// so that a streaming device is read with its readGroup rather than once a message.
package listener

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/packet"
)

// Listener is an MQTT 3.1, 3.1.1 and 5 broker in front of a Sink. It is safe for concurrent use.
type Listener struct {
	loop *loop
	// first is the setup that the addresses were bound with.
	first *setup
}

// New binds the addresses and restores the sessions and retained messages that sink has stored.
// Either Run or Close must follow.
func New(cfg Config, sink mqtt.Sink, log *slog.Logger) (*Listener, error) {
	if !cfg.Enabled() {
		return nil, errors.New("listen: no address is given")
	}
	first, err := cfg.compile()
	if err != nil {
		return nil, err
	}
	l, err := newLoop(first, sink, log)
	if err != nil {
		return nil, err
	}
	return &Listener{loop: l, first: first}, nil
}

// Run serves until ctx ends. It then commits, sends the last acknowledgements and closes all
// connections, without their wills, within 2 s. Call it once.
func (l *Listener) Run(ctx context.Context) error { return l.loop.run(ctx) }

// Close frees the addresses of a Listener that will not be run.
func (l *Listener) Close() { l.loop.release() }

// Addr is the plain address, or nil.
func (l *Listener) Addr() net.Addr { return l.loop.acceptor.bound[overTCP] }

// TLSAddr is the TLS address, or nil.
func (l *Listener) TLSAddr() net.Addr { return l.loop.acceptor.bound[overTLS] }

// WebSocketAddr is the WebSocket address, or nil.
func (l *Listener) WebSocketAddr() net.Addr { return l.loop.acceptor.bound[overWebSocket] }

// Prepare checks a changed config, and changes nothing. apply then brings in its users, rights,
// certificates, origins and limits, and disconnects only clients whose login no longer holds.
func (l *Listener) Prepare(cfg Config) (apply func(), err error) {
	next, err := cfg.compile()
	if err != nil {
		return nil, err
	}
	for over, endpoint := range next.endpoints {
		if endpoint.address != l.first.endpoints[over].address {
			return nil, errors.New("listen: a changed MQTT address needs a restart")
		}
	}
	return func() {
		l.loop.nextSetup.Store(next)
		l.loop.mailbox.wake()
	}, nil
}

// SeesSubscribers is true, as Send fails for a topic on which nobody listens.
func (l *Listener) SeesSubscribers() bool { return true }

// Send writes a command to the clients that are now connected and subscribed to topic. It is never
// retained, kept in a session, given to the Sink or written after ctx's deadline. An error always
// wraps mqtt.ErrNotSent.
func (l *Listener) Send(ctx context.Context, topic string, payload []byte) error {
	if err := packet.CheckTopic(topic); err != nil {
		return fmt.Errorf("%w: %w", mqtt.ErrNotSent, err)
	}
	command := &envelope{topic: topic, payload: payload, expiresAt: never}
	if deadline, ok := ctx.Deadline(); ok {
		command.expiresAt = l.loop.elapsed() + min(time.Until(deadline), never/2)
	}
	// Whoever claims the command first decides: the loop sends it, or we give it up.
	var claimed atomic.Bool
	result := make(chan bool, 1)
	posted := l.loop.mailbox.offer(0, func() {
		if claimed.CompareAndSwap(false, true) {
			result <- l.loop.sender.sendCommand(ctx, command, l.loop.router.findOffers(topic, 1, false, nil))
		}
	})
	if !posted {
		return mqtt.ErrNotSent
	}
	sent := false
	select {
	case sent = <-result:
		return commandResult(ctx, sent)
	case <-ctx.Done():
	case <-l.loop.mailbox.closed:
	}
	if !claimed.CompareAndSwap(false, true) {
		sent = <-result
	}
	return commandResult(ctx, sent)
}

func commandResult(ctx context.Context, sent bool) error {
	switch {
	case sent:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%w: %w", mqtt.ErrNotSent, ctx.Err())
	}
	return mqtt.ErrNotSent
}

// Show offers one of the agent's messages to local subscribers: a live value at once, and an event
// once ticket is durable. It copies what it keeps, and never blocks.
func (l *Listener) Show(about *message.Envelope, body []byte, ticket mqtt.Ticket) {
	own, subscribers := &l.loop.own, &l.loop.sessions.index
	if about.Type == message.TypeDeviceDisconnected {
		l.loop.live.forget(about.Subject)
	}
	switch {
	case about.Type == message.TypeLiveValue:
		if !l.loop.live.set(about.Subject, body) {
			l.loop.faults.record(faultLiveBacklog, 0, nil)
		}
		if subscribers.live.Load() > 0 {
			l.post(mqtt.LiveTopicPrefix+about.Subject, body, 0, faultLiveBacklog, own.send)
		}
	case subscribers.events.Load() > 0 && about.Type.Exchange() == message.ExchangeEvents:
		topic := mqtt.EventTopicPrefix + about.Subject + "/" + string(about.Type)
		l.post(topic, body, 1, faultEventBacklog, func(event *envelope) { own.hold(event, ticket) })
	}
}

// post has the loop take a message, or counts it as dropped.
func (l *Listener) post(topic string, body []byte, qos byte, ifFull fault, take func(*envelope)) {
	own := &envelope{topic: topic, payload: bytes.Clone(body), qos: qos, expiresAt: never}
	switch {
	case packet.CheckTopic(topic) != nil:
		l.loop.faults.record(faultUnfitID, 0, nil)
	case !l.loop.mailbox.offer(own.size(), func() { take(own) }):
		l.loop.faults.record(ifFull, 0, nil)
	}
}

// Stats returns a snapshot.
func (l *Listener) Stats() Stats { return l.loop.faults.snapshot() }
