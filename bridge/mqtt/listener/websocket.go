package listener

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"

	"github.com/coder/websocket"
	"golang.org/x/sys/unix"
)

const (
	webSocketPath = "/mqtt"
	// maxWebSockets is lower than the limit on all connections, as each takes goroutines and buffers.
	maxWebSockets  = 500
	maxHeaderBytes = 16 << 10
	relayBytes     = 8 << 10
)

// webSocket relays between a client's WebSocket and a socket pair, on goroutines of its own. The loop
// has the pair's other end, and treats it like any connection.
type webSocket struct {
	client, pair *os.File
	setup        *setup
	// proof is stored before the first byte is relayed.
	proof atomic.Pointer[transportProof]
	// refuse reports why the client was turned away.
	refuse func(fault, string)
}

// transportProof is what is known of a client before its CONNECT.
type transportProof struct {
	// certifiedName is from its verified certificate, if it has one.
	certifiedName string
	// needsPassword is set for a page that any site could have made a browser run.
	needsPassword bool
}

// newWebSocket takes over the client's socket, and returns the descriptor for the loop.
func newWebSocket(client int, fds descriptors, with *setup) (*webSocket, int, error) {
	ends, err := fds.pair()
	if err != nil {
		closeSocket(client)
		return nil, -1, err
	}
	return &webSocket{client: os.NewFile(uintptr(client), "websocket"), pair: os.NewFile(uintptr(ends[0]), "relay"), setup: with}, ends[1], nil
}

// serve returns when the client has gone, or soon after close. The loop keeps all timeouts.
func (w *webSocket) serve() {
	defer control(w.pair, endWriting)
	var proof transportProof
	var conn net.Conn = fileConn{w.client}
	if w.setup.webSocket.TLS {
		secured := tls.Server(conn, w.setup.tls)
		if err := secured.HandshakeContext(context.Background()); err != nil {
			if !errors.Is(err, io.EOF) && !errors.Is(err, os.ErrClosed) {
				w.refuse(faultTLS, err.Error())
			}
			return
		}
		conn, proof.certifiedName = secured, certifiedName(secured.ConnectionState())
	}
	only := &singleListener{conn: conn, done: make(chan struct{})}
	server := http.Server{
		MaxHeaderBytes: maxHeaderBytes, ErrorLog: log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
			if upgraded := w.upgrade(response, request, proof); upgraded != nil {
				defer close(only.done)
				w.relay(upgraded)
			}
		}),
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				close(only.done)
			}
		},
	}
	server.SetKeepAlivesEnabled(false)
	_ = server.Serve(only) // It always ends with the listener's error.
}

// upgrade returns nil if it has refused the request.
func (w *webSocket) upgrade(response http.ResponseWriter, request *http.Request, proof transportProof) *websocket.Conn {
	origin := request.Header.Get("Origin")
	switch {
	case request.URL.Path != webSocketPath:
		w.refuse(faultWebSocket, fmt.Sprintf("it asked for the path %.100q", request.URL.Path))
		http.Error(response, "MQTT over WebSocket is at "+webSocketPath, http.StatusNotFound)
		return nil
	case !w.setup.webSocket.allows(origin, request.Host):
		w.refuse(faultOrigin, fmt.Sprintf("its page is from %.100q", nameOfOrigin(origin)))
		http.Error(response, "this page's origin is not in mqtt.websocket.origins", http.StatusForbidden)
		return nil
	}
	proof.needsPassword = nameOfOrigin(origin) == fileOrigin
	w.proof.Store(&proof)
	// The library's own check of the origin trusts the Host header, and is replaced by the one above.
	upgraded, err := websocket.Accept(response, request, &websocket.AcceptOptions{Subprotocols: []string{"mqtt", "mqttv3.1"}, InsecureSkipVerify: true})
	if err != nil {
		w.refuse(faultWebSocket, fmt.Sprintf("%.200s", err))
	}
	return upgraded
}

// relay copies both ways. Each side sees any error as the end of its input.
func (w *webSocket) relay(upgraded *websocket.Conn) {
	conn := websocket.NetConn(context.Background(), upgraded, websocket.MessageBinary)
	var inbound sync.WaitGroup
	inbound.Go(func() {
		copyStream(w.pair, conn)
		control(w.pair, endWriting)
	})
	copyStream(conn, w.pair)
	copyStream(io.Discard, w.pair) // What a client sent before it left is still to be handled.
	_ = conn.Close()
	inbound.Wait()
}

// copyStream hides the files' own ways to copy, which would take more descriptors and memory.
func copyStream(to io.Writer, from io.Reader) {
	_, _ = io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, relayBytes))
}

// undelivered is at least how many relayed bytes the client's TCP has not confirmed.
func (w *webSocket) undelivered() (count uint64) {
	control(w.client, func(fd int) { count = undelivered(fd) })
	return count
}

func (w *webSocket) close() {
	_ = w.client.Close()
	_ = w.pair.Close()
}

// control runs use on the file's descriptor, unless that is closed.
func control(file *os.File, use func(fd int)) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}

// pair returns two connected, non-blocking sockets.
func (d descriptors) pair() (ends [2]int, err error) {
	low, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return ends, err
	}
	defer closeSocket(low[0])
	defer closeSocket(low[1])
	ends[0], err = d.duplicate(low[0])
	if err != nil {
		return ends, err
	}
	ends[1], err = d.duplicate(low[1])
	if err != nil {
		closeSocket(ends[0])
	}
	return ends, err
}

// singleListener gives an HTTP server one connection, and ends when done closes.
type singleListener struct {
	conn net.Conn
	done chan struct{}
}

func (l *singleListener) Accept() (net.Conn, error) {
	if conn := l.conn; conn != nil {
		l.conn = nil
		return conn, nil
	}
	<-l.done
	return nil, net.ErrClosed
}

func (l *singleListener) Close() error   { return nil }
func (l *singleListener) Addr() net.Addr { return &net.TCPAddr{} }
