package listener

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"time"
)

// maxUnsentTLS bounds the answers to TLS messages that a client asks for and does not read.
const maxUnsentTLS = 1 << 20

// tlsLayer is TLS on a stream, and the net.Conn beneath crypto/tls. During the handshake it belongs
// to a worker, and blocks on a copy of the socket. Afterwards it belongs to the loop, and never blocks.
type tlsLayer struct {
	fileConn
	conn   *tls.Conn
	stream *stream
	// unsentLimit is the unsent output at which the client is given up.
	unsentLimit int

	// The handshake holds cpu only while it computes.
	cpu         cpuClaim
	established bool
	// drained is set once this turn has emptied the socket.
	drained bool
}

// fileConn is a socket as a net.Conn. Unlike net.FileConn, it takes no low descriptor.
type fileConn struct{ *os.File }

// Read gives a timeout as a net.Error, after which net/http and crypto/tls can go on.
func (c fileConn) Read(into []byte) (int, error) {
	n, err := c.File.Read(into)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return n, os.ErrDeadlineExceeded
	}
	return n, err
}

func (fileConn) LocalAddr() net.Addr  { return &net.TCPAddr{} }
func (fileConn) RemoteAddr() net.Addr { return &net.TCPAddr{} }

// wouldBlock is an error after which crypto/tls can go on reading.
type wouldBlock struct{}

func (wouldBlock) Error() string   { return "no data yet" }
func (wouldBlock) Timeout() bool   { return true }
func (wouldBlock) Temporary() bool { return true }

func (t *tlsLayer) handshake(ctx context.Context, deadline time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	t.cpu.done = ctx.Done()
	err := t.conn.HandshakeContext(ctx)
	t.cpu.release()
	_ = t.Close() // It is only the copy.
	t.established = true
	return err
}

// certifiedName is the name in a client's verified certificate, if it has one.
func certifiedName(state tls.ConnectionState) string {
	if len(state.VerifiedChains) == 0 {
		return ""
	}
	leaf := state.VerifiedChains[0][0]
	if leaf.Subject.CommonName == "" && len(leaf.DNSNames) > 0 {
		return leaf.DNSNames[0]
	}
	return leaf.Subject.CommonName
}

// read decrypts what has arrived. If that fills into, crypto/tls may be holding more.
func (t *tlsLayer) read(into []byte) (total int) {
	t.drained = false
	for total < len(into) {
		n, err := t.conn.Read(into[total:])
		total += n
		if err != nil {
			if _, isEmpty := errors.AsType[wouldBlock](err); !isEmpty {
				t.stream.atEOF = true
			}
			break
		}
	}
	return total
}

func (t *tlsLayer) write(data []byte) {
	if _, err := t.conn.Write(data); err != nil {
		t.stream.writeClosed = true
	}
}

// Read implements net.Conn.
func (t *tlsLayer) Read(into []byte) (int, error) {
	if !t.established {
		t.cpu.release()
		n, err := t.File.Read(into)
		if err == nil && !t.cpu.take() {
			return 0, os.ErrDeadlineExceeded
		}
		return n, err
	}
	if !t.drained {
		n := t.stream.readSocket(into)
		t.drained = n < len(into)
		if n > 0 {
			return n, nil
		}
	}
	if t.stream.atEOF || len(t.stream.unsent) > t.unsentLimit {
		return 0, io.EOF
	}
	return 0, wouldBlock{}
}

// Write implements net.Conn.
func (t *tlsLayer) Write(data []byte) (int, error) {
	if !t.established {
		t.cpu.release()
		return t.File.Write(data)
	}
	t.stream.writeRaw(data)
	return len(data), nil
}
