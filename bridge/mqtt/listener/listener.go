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

// Reload applies changed users, rights, certificates and limits. It disconnects only clients whose
// login no longer holds. After an error nothing has changed.
func (l *Listener) Reload(cfg Config) error {
	next, err := cfg.compile()
	if err != nil {
		return err
	}
	for over, endpoint := range next.endpoints {
		if endpoint.address != l.first.endpoints[over].address {
			return errors.New("listen: a changed MQTT address needs a restart")
		}
	}
	l.loop.nextSetup.Store(next)
	l.loop.mailbox.wake()
	return nil
}

// SendCommand is Send on device's command topic.
func (l *Listener) SendCommand(ctx context.Context, device string, payload []byte) error {
	return l.Send(ctx, mqtt.CommandTopic(device), payload)
}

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

// WantsLive reports whether any subscription is for live values. It never blocks.
func (l *Listener) WantsLive() bool { return l.loop.sessions.index.live.Load() > 0 }

// PublishLive offers a copy of payload to local subscribers, at QoS 0. It never blocks.
func (l *Listener) PublishLive(device string, payload []byte) {
	live := mqtt.Publish{Topic: mqtt.LiveTopicPrefix + device, Payload: bytes.Clone(payload)}
	if packet.CheckTopic(live.Topic) != nil {
		return
	}
	if !l.loop.mailbox.offer(len(payload), func() { l.loop.router.route(&live, &noProperties.Message, nil) }) {
		l.loop.faults.record(faultLiveBacklog, 0, nil)
	}
}

// Stats returns a snapshot.
func (l *Listener) Stats() Stats { return l.loop.faults.snapshot() }
