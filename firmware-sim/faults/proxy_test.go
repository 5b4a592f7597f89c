package faults_test

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/firmware-sim/faults"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func proxiedEcho(t *testing.T) *faults.Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	servertest.Must(t, err)
	var echoes sync.WaitGroup
	echoes.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			echoes.Go(func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		echoes.Wait()
	})
	return servertest.Proxy(t, listener.Addr().String())
}

func dial(t *testing.T, proxy *faults.Proxy) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", proxy.Addr())
	servertest.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	servertest.Must(t, ping(conn))
	return conn
}

func ping(conn net.Conn) error {
	if _, err := conn.Write([]byte{1}); err != nil {
		return err
	}
	_, err := conn.Read(make([]byte, 1))
	return err
}

func TestCutEndsOnlyOpenConnections(t *testing.T) {
	proxy := proxiedEcho(t)
	conn := dial(t, proxy)
	proxy.Cut()
	if err := ping(conn); err == nil {
		t.Error("a cut connection still works")
	}
	dial(t, proxy)
	if got := proxy.Accepted(); got != 2 {
		t.Errorf("accepted %d connections, want 2", got)
	}
}

func TestRefuseUntilRestored(t *testing.T) {
	proxy := proxiedEcho(t)
	proxy.Refuse()
	if _, err := net.Dial("tcp", proxy.Addr()); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("dial gave %v, want a refusal", err)
	}
	servertest.Must(t, proxy.Restore())
	dial(t, proxy)
}

func TestStallBlocksTheSenderAndLosesNothing(t *testing.T) {
	proxy := proxiedEcho(t)
	conn := dial(t, proxy)
	proxy.Stall()
	servertest.Must(t, conn.SetDeadline(time.Now().Add(500*time.Millisecond)))
	sent, err := conn.Write(make([]byte, 64<<20))
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a write into the stall gave %v after %d bytes", err, sent)
	}
	servertest.Must(t, conn.SetDeadline(time.Now().Add(50*time.Millisecond)))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a read from the stall gave %v", err)
	}
	servertest.Must(t, proxy.Restore())
	servertest.Must(t, conn.SetDeadline(time.Now().Add(servertest.Patience)))
	_, err = io.CopyN(io.Discard, conn, int64(sent))
	servertest.Must(t, err)
}

func TestAMutedConnectionNeverResumesAfterAHole(t *testing.T) {
	proxy := proxiedEcho(t)
	conn := dial(t, proxy)
	proxy.Mute()
	carried := proxy.Carried()
	for range 2 { // The second is counted only after the first is lost.
		_, err := conn.Write([]byte{1})
		servertest.Must(t, err)
		carried++
		servertest.Eventually(t, "the byte", func() bool { return proxy.Carried() == carried })
	}
	servertest.Must(t, proxy.Restore())
	servertest.Must(t, conn.SetDeadline(time.Now().Add(50*time.Millisecond)))
	if err := ping(conn); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("after Restore, the muted connection gave %v", err)
	}
	dial(t, proxy)
}

func TestDelayHoldsBackEachRoundTrip(t *testing.T) {
	const roundTrip = 100 * time.Millisecond
	proxy := proxiedEcho(t)
	conn := dial(t, proxy)
	proxy.Delay(roundTrip)
	start := time.Now()
	servertest.Must(t, ping(conn))
	if took := time.Since(start); took < roundTrip {
		t.Errorf("the round trip took only %v", took)
	}
}
