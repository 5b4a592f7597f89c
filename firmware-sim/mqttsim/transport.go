package mqttsim

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"

	"github.com/coder/websocket"
)

// dial opens a connection, which may use ctx for as long as it lasts.
func (c *Config) dial(ctx context.Context) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: c.KeepAlive}
	switch {
	case c.WebSocket:
		return c.dialWebSocket(ctx)
	case c.TLS != nil:
		return (&tls.Dialer{NetDialer: dialer, Config: c.TLS}).DialContext(ctx, "tcp", c.Addr)
	default:
		return dialer.DialContext(ctx, "tcp", c.Addr)
	}
}

func (c *Config) dialWebSocket(ctx context.Context) (net.Conn, error) {
	scheme := "ws://"
	if c.TLS != nil {
		scheme = "wss://"
	}
	transport := &http.Transport{TLSClientConfig: c.TLS}
	defer transport.CloseIdleConnections()
	options := &websocket.DialOptions{Subprotocols: []string{"mqtt"}, HTTPClient: &http.Client{Transport: transport, Timeout: c.KeepAlive}}
	conn, _, err := websocket.Dial(ctx, scheme+c.Addr+"/mqtt", options) //nolint:bodyclose // the library closes it
	if err != nil {
		return nil, err
	}
	return abruptSocket{Conn: websocket.NetConn(ctx, conn, websocket.MessageBinary), socket: conn}, nil
}

// abruptSocket closes without WebSocket's handshake, as a device does that is unplugged.
type abruptSocket struct {
	net.Conn
	socket *websocket.Conn
}

func (s abruptSocket) Close() error { return s.socket.CloseNow() }
