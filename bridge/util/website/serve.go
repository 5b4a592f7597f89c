package website

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	maxConnections = 64
	maxHeaderBytes = 16 << 10
	idleTime       = 75 * time.Second
)

// Serve runs server with limits on its connections, until ctx ends. It returns once every handler has.
func Serve(ctx context.Context, server *http.Server, listener net.Listener, log *slog.Logger) error {
	open := &connections{idle: map[net.Conn]bool{}}
	server.BaseContext = func(net.Listener) context.Context { return ctx }
	server.ConnState = open.track
	server.ReadHeaderTimeout = readTime
	server.IdleTimeout = idleTime
	server.MaxHeaderBytes = maxHeaderBytes
	// What a stranger's connection does wrong must not fill the log.
	server.ErrorLog = slog.NewLogLogger(log.Handler(), slog.LevelDebug)

	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	err := server.Serve(listener)
	_ = server.Close()
	open.serving.Wait()
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

type connections struct {
	serving sync.WaitGroup

	mu sync.Mutex
	// idle says of each open connection whether it is between requests.
	idle map[net.Conn]bool
}

// track bounds the connections. At the limit an idle one makes room, or else the new one is closed.
func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch state {
	case http.StateNew:
		c.serving.Add(1)
		c.idle[conn] = false
		if len(c.idle) > maxConnections {
			c.evictLocked(conn)
		}
	case http.StateClosed, http.StateHijacked:
		delete(c.idle, conn)
		c.serving.Done()
	default:
		if _, open := c.idle[conn]; open {
			c.idle[conn] = state == http.StateIdle
		}
	}
}

func (c *connections) evictLocked(victim net.Conn) {
	for conn, idle := range c.idle {
		if idle {
			victim = conn
			break
		}
	}
	delete(c.idle, victim)
	if secured, ok := victim.(*tls.Conn); ok {
		victim = secured.NetConn() // Its own Close could wait to say goodbye.
	}
	_ = victim.Close()
}
