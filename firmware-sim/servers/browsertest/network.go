package browsertest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// The addresses of the two machines of a Network. They are reserved for documentation.
const (
	ServerIP = "192.0.2.1"
	LaptopIP = "192.0.2.2"
)

// PageAddr is where the server of a Network has to listen.
const PageAddr = ServerIP + ":8443"

// Network is a server and a laptop, each in a network namespace that has only a loopback device.
// The test passes the TCP bytes between them, so the server sees LaptopIP as its peer and no packet
// can leave. It needs root.
type Network struct {
	t                   testing.TB
	own, server, laptop namespace
}

// NewNetwork lets the server reach the given loopback addresses of the test, such as RabbitMQ's.
func NewNetwork(t testing.TB, reachable ...string) *Network {
	n := &Network{t: t, server: newNamespace(t), laptop: newNamespace(t)}
	n.forward(PageAddr, n.laptop, n.server, net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(LaptopIP)}})
	for _, address := range reachable {
		n.forward(address, n.server, n.own, net.Dialer{})
	}
	return n
}

// Start runs a program on the server, as servertest.Start does.
func (n *Network) Start(program string, args ...string) *servers.Process {
	return servertest.Start(n.t, servertest.Tool(n.t, "nsenter"), append([]string{"--net=" + n.server.path, program}, args...)...)
}

// Open starts a browser on the laptop, and loads the server's page over HTTPS.
func (n *Network) Open() *Tab {
	devTools := servers.FreeAddr()
	n.forward(devTools, n.own, n.laptop, net.Dialer{})
	_, port, _ := net.SplitHostPort(devTools)
	script := fmt.Sprintf("#!/bin/sh\nexec nsenter --net=%s %q \"$@\"\n", n.laptop.path, servertest.Tool(n.t, "chromium"))
	program := n.t.TempDir() + "/chromium"
	servertest.Must(n.t, os.WriteFile(program, []byte(script), 0o700))
	return open(n.t, newLauncher(program, ServerIP).Set("remote-debugging-port", port), "https://"+PageAddr+"/")
}

// forward accepts connections at an address in one namespace, and joins each to the same address in another.
func (n *Network) forward(address string, from, to namespace, dialer net.Dialer) {
	ctx := n.t.Context()
	var listener net.Listener
	servertest.Must(n.t, from.enter(func() (err error) {
		listener, err = new(net.ListenConfig).Listen(ctx, "tcp", address)
		return err
	}))
	var passing sync.WaitGroup
	n.t.Cleanup(func() {
		_ = listener.Close()
		passing.Wait()
	})
	passing.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			var far net.Conn
			err = to.enter(func() (err error) {
				far, err = dialer.DialContext(ctx, "tcp", address)
				return err
			})
			if err != nil {
				_ = near.Close()
				continue
			}
			passing.Go(func() { pass(ctx, near, far) })
			passing.Go(func() { pass(ctx, far, near) })
		}
	})
}

// pass copies until either connection or ctx ends.
func pass(ctx context.Context, from, to net.Conn) {
	defer context.AfterFunc(ctx, func() { _ = from.Close() })()
	_, _ = io.Copy(to, from)
	_ = to.Close()
}

// namespace is a network namespace. The zero value is the test's own.
type namespace struct{ path string }

// newNamespace has both addresses, as the test stands in there for the other machine.
func newNamespace(t testing.TB) namespace {
	const setUp = `set -e; PATH=$PATH:/usr/sbin:/sbin
		ip link set lo up
		ip address add ` + ServerIP + ` dev lo
		ip address add ` + LaptopIP + ` dev lo
		echo ready
		exec sleep infinity`
	holder := servertest.Start(t, servertest.Tool(t, "unshare"), "--net", "sh", "-c", setUp)
	servertest.Must(t, holder.AwaitLog(t.Context(), "ready"))
	return namespace{fmt.Sprintf("/proc/%d/ns/net", holder.PID())}
}

// enter runs work in the namespace. The sockets that it makes stay there.
func (n namespace) enter(work func() error) error {
	if n.path == "" {
		return work()
	}
	runtime.LockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer home.Close()
	there, err := os.Open(n.path)
	if err != nil {
		return err
	}
	defer there.Close()
	if err := unix.Setns(int(there.Fd()), unix.CLONE_NEWNET); err != nil {
		return err
	}
	failure := work()
	// After any error of ours the thread stays locked, so that no other goroutine runs in the wrong namespace.
	if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
		return errors.Join(failure, err)
	}
	runtime.UnlockOSThread()
	return failure
}
