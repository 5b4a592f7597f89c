package link

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/settings"
)

// closeTimeout is how long a goodbye may take. A blocked broker never answers one.
const closeTimeout = 500 * time.Millisecond

// ErrClosed is Conn.Err after Close.
var ErrClosed = errors.New("the connection was closed")

// Conn is an AMQP connection that can always be ended. Ending it frees every call that waits on it.
type Conn struct {
	*amqp.Connection
	// URL is the node that answered.
	URL settings.URL

	socket  *socket
	life    context.Context
	watched chan struct{}
	// blocked holds the broker's reason while it blocks publishers.
	blocked atomic.Pointer[string]
}

// Dial tries each URL once, in order, and returns the first connection that opens. The name
// shows in RabbitMQ's list of connections. ctx bounds only the dialling.
func Dial(ctx context.Context, config Config, name string) (*Conn, error) {
	conn, _, err := dialFrom(ctx, config, name, 0)
	return conn, err
}

// dialFrom is Dial starting at URL number first. It also returns the number of the URL that answered.
func dialFrom(ctx context.Context, config Config, name string, first int) (*Conn, int, error) {
	failures := make([]error, len(config.URLs))
	for turn := range config.URLs {
		at := (first + turn) % len(config.URLs)
		conn, err := dialOne(ctx, config, config.URLs[at], name)
		if err == nil {
			return conn, at, nil
		}
		failures[at] = err
	}
	if len(failures) == 0 {
		return nil, 0, config.Validate()
	}
	return nil, first, errors.Join(failures...)
}

func dialOne(ctx context.Context, config Config, address settings.URL, name string) (*Conn, error) {
	node, err := config.node(address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", address, err)
	}
	transport, err := node.Open(ctx)
	if err != nil {
		return nil, err
	}
	life, end := context.WithCancelCause(context.Background())
	context.AfterFunc(life, func() { Sever(transport) })
	c := &Conn{
		URL: address, life: life, watched: make(chan struct{}),
		socket: &socket{conn: transport, silence: 2 * node.heartbeat, fail: end},
	}
	if err := c.logIn(ctx, node, name); err != nil {
		c.Abort(err)
		return nil, &DialError{StageLogin, node.Address(), err}
	}
	go c.watch(c.NotifyClose(make(chan *amqp.Error, 1)), c.NotifyBlocked(make(chan amqp.Blocking, 1)))
	return c, nil
}

func (c *Conn) logIn(ctx context.Context, node node, name string) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, stepTimeout, ErrSilent)
	defer cancel()
	defer context.AfterFunc(ctx, func() { c.Abort(context.Cause(ctx)) })()

	properties := amqp.Table{"product": "Weighbridge", "connection_name": name}
	credentials := login{node.uri.PlainAuth(), properties}
	if node.auth == AuthExternal {
		credentials.Authentication = &amqp.ExternalAuth{}
	}
	c.Connection, err = amqp.Open(c.socket, amqp.Config{
		SASL: []amqp.Authentication{credentials}, Vhost: node.uri.Vhost, Heartbeat: node.heartbeat,
		FrameSize: 128 << 10, Properties: properties, Locale: "en_US",
	})
	if err != nil && Refusal(err) == nil && c.Err() != nil {
		// The library would blame the password for a network failure.
		return c.Err()
	}
	return err
}

// login asks the broker to say so when it refuses the credentials, rather than just hang up.
// The library replaces the capabilities just before it calls Response, so only there can one be added.
type login struct {
	amqp.Authentication
	properties amqp.Table
}

func (l login) Response() string {
	if capabilities, ok := l.properties["capabilities"].(amqp.Table); ok {
		capabilities["authentication_failure_close"] = true
	}
	return l.Authentication.Response()
}

func (c *Conn) watch(closed <-chan *amqp.Error, blocks <-chan amqp.Blocking) {
	defer close(c.watched)
	for {
		select {
		case reason := <-closed:
			if reason != nil {
				c.Abort(reason)
			}
			c.Abort(ErrClosed)
			return
		case block := <-blocks:
			if block.Active {
				c.blocked.Store(&block.Reason)
			} else {
				c.blocked.Store(nil)
			}
		}
	}
}

// Blocked reports whether the broker has stopped reading what we publish, and its reason. The
// broker tells us only once we have published.
func (c *Conn) Blocked() (reason string, blocked bool) {
	if reason := c.blocked.Load(); reason != nil {
		return *reason, true
	}
	return "", false
}

// Batch gathers all that publish sends into few writes. publish must not wait for the broker.
func (c *Conn) Batch(publish func()) {
	c.socket.beginBatch()
	defer c.socket.endBatch()
	publish()
}

// TCP is the connection's socket, below any TLS. It is only for setting options.
func (c *Conn) TCP() (socket *net.TCPConn, isTCP bool) {
	socket, isTCP = belowTLS(c.socket.conn).(*net.TCPConn)
	return socket, isTCP
}

// Done is closed when the connection has ended, for whatever reason.
func (c *Conn) Done() <-chan struct{} { return c.life.Done() }

// Err is the first reason why the connection ended, or nil while it lives.
func (c *Conn) Err() error { return context.Cause(c.life) }

// Abort drops the connection at once. Any goroutine may call it, any number of times.
func (c *Conn) Abort(reason error) { c.socket.fail(reason) }

// Close says goodbye if the broker listens, and ends the connection within a second if not.
// It may be called more than once.
func (c *Conn) Close() error {
	var err error
	if c.Err() == nil {
		giveUp := time.AfterFunc(closeTimeout, func() { c.Abort(ErrClosed) })
		err = c.Connection.Close()
		giveUp.Stop()
		c.Abort(ErrClosed)
	}
	<-c.watched
	return err
}

// Refusal is the broker's own answer within err, or nil if err did not come from the broker.
func Refusal(err error) *amqp.Error {
	if refusal, ok := errors.AsType[*amqp.Error](err); ok && refusal != nil && refusal.Server {
		return refusal
	}
	return nil
}
