// Package faults breaks networks and disks on purpose: a proxy that cuts, stalls and delays, and a
// disk that fills up, syncs slowly and loses power.
package faults

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

const (
	chunkBytes = 32 << 10
	// chunksInFlight bounds what one direction of a delayed connection holds.
	chunksInFlight = 4096
)

// Proxy passes TCP connections from a loopback address on to a target, until told to misbehave.
// Its methods are safe for concurrent use.
type Proxy struct {
	addr, target string
	oneWay       atomic.Int64 // a time.Duration
	accepted     atomic.Int64
	carried      atomic.Int64
	muted        atomic.Bool
	workers      sync.WaitGroup

	mu       sync.Mutex
	listener net.Listener // nil while refusing
	// uncut ends, and with it every connection, at each Cut.
	uncut context.Context
	cut   context.CancelFunc
	// flowing is closed unless the proxy is stalled.
	flowing chan struct{}
	stalled bool
}

// StartProxy starts a proxy to target, a host:port. Close stops it.
func StartProxy(target string) (*Proxy, error) {
	proxy := &Proxy{addr: servers.FreeAddr(), target: target, flowing: make(chan struct{})}
	proxy.uncut, proxy.cut = context.WithCancel(context.Background())
	close(proxy.flowing)
	return proxy, proxy.Restore()
}

// Addr is the host:port that clients connect to. It never changes.
func (p *Proxy) Addr() string { return p.addr }

// Accepted counts the connections taken so far.
func (p *Proxy) Accepted() int { return int(p.accepted.Load()) }

// Carried is the number of bytes passed on so far, both ways together.
func (p *Proxy) Carried() int64 { return p.carried.Load() }

// Cut resets all open connections, and loses what was on its way. New ones are served.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
	p.uncut, p.cut = context.WithCancel(context.Background())
}

// Refuse cuts all connections and refuses new ones, like a host whose server is down, until Restore.
func (p *Proxy) Refuse() {
	p.mu.Lock()
	if p.listener != nil {
		_ = p.listener.Close() // closing a listener loses nothing
		p.listener = nil
	}
	p.mu.Unlock()
	p.Cut()
}

// Stall passes nothing on, in either direction, until Restore: no data, no FIN and no RST. Senders
// block once the buffers are full. New connections are accepted and hear nothing.
func (p *Proxy) Stall() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.stalled {
		p.stalled, p.flowing = true, make(chan struct{})
	}
}

// Mute loses all that clients send, until Restore. They still hear the target. A connection that has
// lost anything stays muted, since TCP leaves no holes.
func (p *Proxy) Mute() { p.muted.Store(true) }

// mutedWriter is the way to the target, which Mute closes.
type mutedWriter struct {
	target  io.Writer
	muted   *atomic.Bool
	hasLost bool
}

func (w *mutedWriter) Write(data []byte) (int, error) {
	w.hasLost = w.hasLost || w.muted.Load()
	if w.hasLost {
		return len(data), nil
	}
	return w.target.Write(data)
}

// Delay adds that much to each round trip, half in each direction, without limiting throughput.
// Zero ends it.
func (p *Proxy) Delay(roundTrip time.Duration) { p.oneWay.Store(int64(roundTrip / 2)) }

// Restore ends Refuse, Stall and Mute. Stalled connections go on where they were.
func (p *Proxy) Restore() error {
	p.muted.Store(false)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stalled {
		p.stalled = false
		close(p.flowing)
	}
	if p.listener != nil {
		return nil
	}
	listener, err := listenPatiently(p.addr)
	if err != nil {
		return err
	}
	p.listener = listener
	p.workers.Go(func() { p.accept(listener) })
	return nil
}

// listenPatiently allows for a child process that was forked with the old listener, and holds it
// until its exec.
func listenPatiently(addr string) (listener net.Listener, err error) {
	for range 100 {
		if listener, err = net.Listen("tcp", addr); err == nil {
			break
		}
		time.Sleep(50 * time.Millisecond)
	}
	return listener, err
}

// Close stops the proxy and waits for its goroutines.
func (p *Proxy) Close() {
	p.Refuse()
	p.workers.Wait()
}

func (p *Proxy) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		p.mu.Lock()
		uncut, refusing := p.uncut, p.listener != listener
		p.mu.Unlock()
		if refusing {
			reset(client)
			return
		}
		p.accepted.Add(1)
		p.workers.Go(func() { p.serve(uncut, client) })
	}
}

func (p *Proxy) serve(uncut context.Context, client net.Conn) {
	ctx, hangUp := context.WithCancel(uncut)
	defer hangUp()
	p.awaitFlow(ctx)
	server, err := new(net.Dialer).DialContext(ctx, "tcp", p.target)
	if err != nil {
		reset(client)
		return
	}
	var pumps sync.WaitGroup
	pumps.Go(func() { p.pump(ctx, hangUp, &mutedWriter{target: server, muted: &p.muted}, client) })
	pumps.Go(func() { p.pump(ctx, hangUp, client, server) })
	<-ctx.Done()
	for _, conn := range []net.Conn{client, server} {
		if uncut.Err() != nil {
			reset(conn)
		} else {
			_ = conn.Close() // the peer has gone, or is told so by this
		}
	}
	pumps.Wait()
}

type chunk struct {
	data []byte
	due  time.Time
}

// pump copies one direction. When its source ends, it delivers what it holds and hangs up.
func (p *Proxy) pump(ctx context.Context, hangUp func(), to io.Writer, from net.Conn) {
	chunks := make(chan chunk, chunksInFlight)
	var reader sync.WaitGroup
	reader.Go(func() { p.read(ctx, from, chunks) })
	defer reader.Wait()
	defer hangUp()
	for next := range chunks {
		if wait := time.Until(next.due); wait > 0 {
			select {
			case <-time.After(wait):
			case <-ctx.Done():
			}
		}
		if !p.awaitFlow(ctx) {
			return
		}
		p.carried.Add(int64(len(next.data)))
		if _, err := to.Write(next.data); err != nil {
			// The other direction may still hold that peer's last words. It hangs up after them.
			<-ctx.Done()
			return
		}
	}
	p.awaitFlow(ctx)
}

func (p *Proxy) read(ctx context.Context, from net.Conn, chunks chan<- chunk) {
	defer close(chunks)
	buffer := make([]byte, chunkBytes)
	for p.awaitFlow(ctx) {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		select {
		case chunks <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(time.Duration(p.oneWay.Load()))}:
		case <-ctx.Done():
		}
	}
}

// awaitFlow waits out a stall, and reports whether the connection is still wanted.
func (p *Proxy) awaitFlow(ctx context.Context) bool {
	p.mu.Lock()
	flowing := p.flowing
	p.mu.Unlock()
	select {
	case <-flowing:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// reset closes a connection with RST. Errors mean that it is gone already.
func reset(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}
