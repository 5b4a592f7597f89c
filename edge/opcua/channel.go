package opcua

import (
	"context"
	"fmt"
	"net"
	"syscall"
	"time"

	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uacp"
	"github.com/gopcua/opcua/uasc"
	"golang.org/x/sys/unix"
)

const (
	// requestPatience bounds each request but Publish, and closePatience the goodbye.
	requestPatience = 15 * time.Second
	closePatience   = time.Second
	// sessionTimeout is how soon a server frees what a killed agent left. Small PLCs have few sessions.
	sessionTimeout = time.Minute
	// keyLifetime is how often the library renews a channel's keys.
	keyLifetime = time.Hour
)

// channel is one connection with its secure channel.
//
// The library's Client is not used. When a channel fails to open, it closes the socket but not the channel,
// whose reader then spins on a whole core for ever.
type channel struct {
	conn   *uacp.Conn
	secure *uasc.SecureChannel
}

// plainChannel is the config of a channel without security.
func plainChannel() *uasc.Config {
	return &uasc.Config{
		SecurityPolicyURI: ua.SecurityPolicyURINone, SecurityMode: ua.MessageSecurityModeNone,
		Lifetime: uint32(keyLifetime.Milliseconds()), RequestTimeout: sessionTimeout,
	}
}

// openChannel leaves nothing behind if it fails.
func openChannel(ctx context.Context, endpoint string, config *uasc.Config) (*channel, error) {
	ctx, cancel := context.WithTimeout(ctx, requestPatience)
	defer cancel()
	conn, err := dial(ctx, endpoint)
	if err != nil {
		return nil, err
	}
	// Nobody reads these errors: the next request fails too.
	secure, err := uasc.NewSecureChannel(endpoint, conn, config, make(chan error))
	if err != nil {
		_ = conn.Close() // Nothing waits to be sent.
		return nil, err
	}
	opened := &channel{conn, secure}
	if err := secure.Open(ctx); err != nil {
		opened.close()
		return nil, err
	}
	return opened, nil
}

// dial connects, and shakes hands. The library's handshake ignores cancellation, so that shuts its socket down.
func dial(ctx context.Context, endpoint string) (*uacp.Conn, error) {
	release := func() {}
	defer func() { release() }()
	watch := func(_, _ string, socket syscall.RawConn) error {
		stop := context.AfterFunc(ctx, func() {
			_ = socket.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_RDWR) }) // It may be closed already.
		})
		release = func() { stop() }
		return nil
	}
	limits := *uacp.DefaultClientACK
	dialer := uacp.Dialer{Dialer: &net.Dialer{Control: watch}, ClientACK: &limits}
	return dialer.Dial(ctx, endpoint)
}

// close ignores errors: a server that misses the goodbye frees the channel by itself.
func (c *channel) close() {
	_ = c.conn.SetWriteDeadline(time.Now().Add(closePatience))
	_ = c.secure.Close()
	_ = c.conn.Close()
}

// call sends one request, and waits for requestPatience unless ctx has a deadline.
func call[Response ua.Response](ctx context.Context, s *session, request ua.Request) (response Response, err error) {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, requestPatience)
		defer cancel()
	}
	err = s.channel.secure.SendRequest(ctx, request, s.token, func(answer ua.Response) error {
		var expected bool
		response, expected = answer.(Response)
		if !expected {
			return fmt.Errorf("the server answered with a %T", answer)
		}
		return nil
	})
	return response, err
}
