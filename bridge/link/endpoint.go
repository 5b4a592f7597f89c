package link

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/settings"
)

// stepTimeout bounds each of connecting, the TLS handshake and the login.
const stepTimeout = 10 * time.Second

// Stage names a step on the way to a working connection.
type Stage string

// The steps, in order.
const (
	StageLookup    Stage = "name lookup"
	StageTCP       Stage = "TCP"
	StageTLS       Stage = "TLS"
	StageLogin     Stage = "login"
	StageExchanges Stage = "exchanges"
	StageRights    Stage = "rights"
)

// DialError says how far a connection got.
type DialError struct {
	Stage Stage
	// Address is host:port.
	Address string
	Err     error
}

func (e *DialError) Error() string { return e.Address + ": " + string(e.Stage) + ": " + e.Err.Error() }
func (e *DialError) Unwrap() error { return e.Err }

// Endpoint is where a broker listens.
type Endpoint struct {
	Host, Port string
	// TLS is nil for plain TCP.
	TLS *settings.ClientTLS
}

// Address is host:port.
func (e Endpoint) Address() string { return net.JoinHostPort(e.Host, e.Port) }

// Open connects, reading any certificates afresh. Its error is a *DialError.
func (e Endpoint) Open(ctx context.Context) (net.Conn, error) {
	// Both protocols have heartbeats of their own.
	dialer := net.Dialer{Timeout: stepTimeout, KeepAlive: -1}
	conn, err := dialer.DialContext(ctx, "tcp", e.Address())
	if err != nil {
		if is[*net.DNSError](err) {
			return nil, &DialError{StageLookup, e.Address(), err}
		}
		return nil, &DialError{StageTCP, e.Address(), err}
	}
	if e.TLS == nil {
		return conn, nil
	}
	secured, err := e.secure(ctx, conn)
	if err != nil {
		Sever(conn)
		return nil, &DialError{StageTLS, e.Address(), err}
	}
	return secured, nil
}

func (e Endpoint) secure(ctx context.Context, conn net.Conn) (net.Conn, error) {
	config, err := e.TLS.Build()
	if err != nil {
		return nil, err
	}
	config.ServerName = cmp.Or(config.ServerName, e.Host)
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	secured := tls.Client(conn, config)
	return secured, secured.HandshakeContext(ctx)
}

// Sever closes a connection from Open without waiting. What the kernel has not sent yet is
// discarded, so it cannot reach the broker later, behind what the next connection sends.
func Sever(conn net.Conn) {
	conn = belowTLS(conn)
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // Fails only if it is closed already.
	}
	_ = conn.Close()
}

func belowTLS(conn net.Conn) net.Conn {
	if secured, ok := conn.(*tls.Conn); ok {
		return secured.NetConn()
	}
	return conn
}
