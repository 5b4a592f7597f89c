// Package control connects the terminal commands to a running agent, through a unix socket in its
// data folder. The socket serves the page's HTTP API with no login, and beside it what is only for
// those who may open the socket: reloading, the stored messages and the CPU profile.
package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weighbridge-io/weighbridge/bridge/util/logonce"
	"github.com/weighbridge-io/weighbridge/bridge/util/website"
)

const (
	socketName = "control.sock"
	// socketMode admits the agent's user and group.
	socketMode = 0o660
	retryDelay = 2 * time.Second
)

// Server owns the socket.
type Server struct {
	dataDir  string
	log      *slog.Logger
	problem  *logonce.Log
	listener net.Listener
}

// Listen makes the socket, in place of any that a crash left; so the caller must hold the buffer's
// lock. A failure, as on a full disk, must not stop the agent: it is logged, and Run tries again.
func Listen(ctx context.Context, dataDir string, log *slog.Logger) *Server {
	server := &Server{dataDir: dataDir, log: log, problem: logonce.New(log)}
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
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(retryDelay):
			s.listen(ctx)
		}
	}
	defer s.Close()
	return website.Serve(ctx, &http.Server{Handler: agent.handler(s.log)}, s.listener, s.log)
}

func socketPath(dataDir string) string { return filepath.Join(dataDir, socketName) }

// atSocket gives use an address for the socket that fits into the kernel's 108 bytes, however long
// the folder's path is.
func atSocket(dataDir string, use func(address string) error) error {
	folder, err := os.OpenFile(dataDir, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer folder.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), socketName))
}
