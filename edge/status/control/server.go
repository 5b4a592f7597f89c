package control

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weighbridge-io/weighbridge/bridge/util/logonce"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
	"github.com/weighbridge-io/weighbridge/edge/status"
)

const (
	maxConnections  = 32
	maxRequestBytes = 1 << 20
	requestTime     = 10 * time.Second
	retryDelay      = 2 * time.Second
	// socketMode admits the agent's user and group.
	socketMode = 0o660
)

// Agent is what the requests act on.
type Agent struct {
	Board      *status.Board
	Buffer     *buffer.Buffer
	ConfigPath string
	Reload     func(context.Context) error
}

// Server owns the socket.
type Server struct {
	dataDir  string
	problem  *logonce.Log
	listener net.Listener
}

// Listen makes the socket, in place of any that a crash left; so the caller must hold the buffer's
// lock. A failure, as on a full disk, must not stop the agent: it is logged, and Run tries again.
func Listen(ctx context.Context, dataDir string, log *slog.Logger) *Server {
	server := &Server{dataDir: dataDir, problem: logonce.New(log)}
	server.listen(ctx)
	return server
}

func (s *Server) listen(ctx context.Context) {
	// Linux gives the file the mode that the socket has when it is bound, so it is never too open.
	private := net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) error {
		var chmodErr error
		err := socket.Control(func(fd uintptr) { chmodErr = syscall.Fchmod(int(fd), socketMode) })
		return errors.Join(err, chmodErr)
	}}
	err := atSocket(s.dataDir, func(address string) error {
		if err := os.Remove(address); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		listener, err := private.Listen(ctx, "unix", address)
		if err != nil {
			return err
		}
		listener.(*net.UnixListener).SetUnlinkOnClose(false) // The address is void once atSocket returns.
		if err := os.Chmod(address, socketMode); err != nil {
			return errors.Join(err, listener.Close())
		}
		s.listener = listener
		return nil
	})
	s.report(err)
}

func (s *Server) report(err error) {
	if err != nil {
		s.problem.Fail(socketPath(s.dataDir), "the terminal commands cannot reach the agent", err)
	} else {
		s.problem.Clear(socketPath(s.dataDir), "the terminal commands can reach the agent again")
	}
}

// Close removes the socket. Run does so by itself.
func (s *Server) Close() {
	if s.listener != nil {
		_ = s.listener.Close()
		_ = os.Remove(socketPath(s.dataDir)) // The next start replaces one that is left.
	}
}

// Run answers requests until ctx ends.
func (s *Server) Run(ctx context.Context, agent Agent) error {
	for s.listener == nil {
		if !pause(ctx) {
			return nil
		}
		s.listen(ctx)
	}
	var work errgroup.Group
	work.SetLimit(1 + maxConnections)
	work.Go(func() error {
		<-ctx.Done()
		s.Close()
		return nil
	})
	for ctx.Err() == nil {
		conn, err := s.listener.Accept()
		if err == nil {
			s.report(nil)
			work.Go(func() error { agent.serve(ctx, conn); return nil })
		} else if ctx.Err() == nil {
			s.report(err)
			pause(ctx)
		}
	}
	return work.Wait()
}

func pause(ctx context.Context) (goOn bool) {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(retryDelay):
		return true
	}
}

// serve answers one connection. A client that has gone needs no error.
func (a Agent) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_ = conn.SetReadDeadline(time.Now().Add(requestTime))
	buffered := bufio.NewWriter(conn)
	out := json.NewEncoder(buffered)
	var request Request
	err := json.NewDecoder(io.LimitReader(conn, maxRequestBytes)).Decode(&request)
	if err == nil {
		err = a.answer(ctx, &request, out)
	}
	var last reply[struct{}]
	if err != nil {
		last.Error = err.Error()
	}
	_ = out.Encode(last)
	_ = buffered.Flush()
}

func (a Agent) answer(ctx context.Context, request *Request, out *json.Encoder) error {
	switch request.Action {
	case ActionReport:
		return send(out, a.Board.Report(request.Query), nil)
	case ActionWatch:
		trace, err := a.Board.Watch(request.Look)
		return send(out, trace, err)
	case ActionSend:
		result, err := a.Board.Send(ctx, request.Instruction)
		return send(out, &result, err)
	case ActionReload:
		return send(out, &a.ConfigPath, a.Reload(ctx))
	case ActionStats:
		return send(out, new(a.Buffer.Stats()), nil)
	case ActionWaiting:
		return list(out, request, waiting(a.Buffer, request.Exchange))
	case ActionSetAside:
		return list(out, request, setAside(a.Buffer))
	case ActionRetry:
		count, err := a.Buffer.RetrySetAside(request.Numbers...)
		return errors.Join(send(out, &count, nil), err)
	case ActionDiscard:
		count, err := a.Buffer.DiscardSetAside(request.Numbers...)
		return errors.Join(send(out, &count, nil), err)
	}
	return fmt.Errorf("the running agent does not know the request %.40q; restart it if it was upgraded", request.Action)
}

// send writes an item, unless making it failed.
func send[T any](out *json.Encoder, item *T, failure error) error {
	if failure != nil {
		return failure
	}
	return out.Encode(reply[T]{Item: item})
}
