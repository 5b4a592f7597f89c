package listener

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	acceptsPerTurn = 64
	// acceptPause is how long a port is left alone after the system ran out of something.
	acceptPause = 250 * time.Millisecond
)

// acceptor owns the listening sockets.
type acceptor struct {
	*common
	conns *connTable
	fds   descriptors
	ports []*port
	// relays are the goroutines of WebSocket connections. They report through mailbox.
	relays     sync.WaitGroup
	relayCount atomic.Int32
	mailbox    *mailbox
	// bound has nil for a transport that is off. It never changes once the ports are open.
	bound [transportCount]net.Addr
}

type port struct {
	fd        int
	transport transport
	// pausedUntil is 0 while we accept.
	pausedUntil time.Duration
}

func (a *acceptor) open() error {
	for over := range transportCount {
		address := a.setup.endpoints[over].address
		if address == "" {
			continue
		}
		fd, bound, err := a.fds.listen(address)
		if errors.Is(err, unix.EADDRINUSE) {
			return fmt.Errorf("listen for MQTT: %w (is Mosquitto or another agent running?)", err)
		}
		if err == nil {
			a.bound[over] = bound
			a.ports = append(a.ports, &port{fd: fd, transport: over})
			err = a.conns.main.watch(fd, 0, unix.EPOLLIN)
		}
		if err != nil {
			return fmt.Errorf("listen for MQTT: %w", err)
		}
	}
	return nil
}

// acceptFrom takes new connections, if fd is one of the ports.
func (a *acceptor) acceptFrom(fd int) {
	for _, p := range a.ports {
		for range acceptsPerTurn {
			if p.fd != fd || !a.accept(p) {
				break
			}
		}
	}
}

// accept reports whether more connections may be waiting.
func (a *acceptor) accept(p *port) bool {
	fd, peer, err := a.fds.accept(p.fd)
	relays := int(a.relayCount.Load())
	limit := min(a.setup.Connections, a.fds.most-2*relays) // A relay takes two more descriptors.
	switch {
	case errors.Is(err, unix.EAGAIN):
		return false
	case errors.Is(err, unix.ECONNABORTED):
	case err != nil:
		a.report(faultConnections, a.bound[p.transport], err.Error())
		if a.conns.main.watch(p.fd, unix.EPOLLIN, 0) == nil {
			p.pausedUntil = a.now + acceptPause
			a.checkBy(p.pausedUntil)
		}
		return false
	case len(a.conns.byFD) >= limit:
		closeSocket(fd)
		a.report(faultConnections, peer, fmt.Sprintf("it would be number %d", limit+1))
	case p.transport != overWebSocket:
		a.conns.add(fd, peer, p.transport)
	case relays >= maxWebSockets:
		closeSocket(fd)
		a.report(faultConnections, peer, fmt.Sprintf("at most %d may use WebSocket", maxWebSockets))
	default:
		a.startRelay(fd, peer)
	}
	return true
}

func (a *acceptor) startRelay(client int, peer netip.AddrPort) {
	relay, fd, err := newWebSocket(client, a.fds, a.setup)
	if err != nil {
		a.report(faultConnections, peer, err.Error())
		return
	}
	c := a.conns.add(fd, peer, overWebSocket)
	if c.state == closed {
		relay.close()
		return
	}
	c.stream.webSocket = relay
	relay.refuse = func(f fault, detail string) { a.mailbox.post(func() { a.report(f, c, detail) }) }
	a.relayCount.Add(1)
	a.relays.Go(func() {
		defer a.relayCount.Add(-1)
		relay.serve()
	})
}

// resume accepts again on the ports whose pause is over.
func (a *acceptor) resume() {
	for _, p := range a.ports {
		switch {
		case p.pausedUntil == 0:
		case a.now >= p.pausedUntil && a.conns.main.watch(p.fd, 0, unix.EPOLLIN) == nil:
			p.pausedUntil = 0
		default:
			a.checkBy(p.pausedUntil)
		}
	}
}

func (a *acceptor) close() {
	for _, p := range a.ports {
		closeSocket(p.fd)
	}
	a.ports = nil
}
