// Package website is what our pages have in common: the HTTP server with its limits, the guards
// against other sites, logins and rights, and the files that give them one look.
package website

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt/access"
)

const (
	maxBodyBytes = 8 << 10

	readTime  = 10 * time.Second
	writeTime = 20 * time.Second
)

// Access is the part of the config that a reload can change.
type Access struct {
	// Users is nil if nobody can sign in.
	Users    *access.Policy
	ReadOnly []string
	// TLS is nil for plain HTTP.
	TLS *tls.Config
}

// Server owns the address.
type Server struct {
	listener net.Listener
	loopback bool
	access   func() Access
	log      *slog.Logger
	logins   *logins
}

// Listen binds the address. access is called for each connection and request, and must be cheap.
func Listen(ctx context.Context, address string, access func() Access, log *slog.Logger) (*Server, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return &Server{
		listener: listener, loopback: listener.Addr().(*net.TCPAddr).IP.IsLoopback(), access: access, log: log,
		logins: newLogins(log),
	}, nil
}

// URL is the page's address.
func (s *Server) URL() string {
	if s.access().TLS != nil {
		return "https://" + s.listener.Addr().String() + "/"
	}
	return "http://" + s.listener.Addr().String() + "/"
}

// Close frees the address. Run does so by itself.
func (s *Server) Close() { _ = s.listener.Close() }

// Run serves the site until ctx ends.
func (s *Server) Run(ctx context.Context, site Site) error {
	server := &http.Server{Handler: s.handler(site), ReadTimeout: readTime, WriteTimeout: writeTime}
	return Serve(ctx, server, securing{s.listener, s.access}, s.log)
}

// securing puts TLS on each new connection if the config then asks for it.
type securing struct {
	net.Listener
	access func() Access
}

func (s securing) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	if config := s.access().TLS; err == nil && config != nil {
		conn = tls.Server(conn, config)
	}
	return conn, err
}
