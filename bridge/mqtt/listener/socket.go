package listener

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// firstHighFD is the first descriptor that select(2), and so the serial library, cannot use.
	// Connections live from here up, and leave the lower ones free.
	firstHighFD = 1024
	// spareFDs are kept from connections, for the rest of the agent and for handshakes.
	spareFDs = 384
)

// descriptors is how the limit on open files is shared out.
type descriptors struct {
	// lowest is where connections' descriptors start, and most is how many there may be.
	lowest, most int
}

func planDescriptors(limit uint64) descriptors {
	usable := int(min(limit, 1<<30))
	if usable >= 2*firstHighFD {
		return descriptors{lowest: firstHighFD, most: usable - firstHighFD - spareFDs}
	}
	return descriptors{most: max(min(usable, firstHighFD)-spareFDs, usable/4)}
}

func (d descriptors) duplicate(fd int) (int, error) {
	return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, d.lowest)
}

// accept returns a non-blocking socket, and its peer.
func (d descriptors) accept(listening int) (fd int, peer netip.AddrPort, err error) {
	fd, from, err := unix.Accept4(listening, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
	if err != nil {
		return -1, peer, err
	}
	switch from := from.(type) {
	case *unix.SockaddrInet4:
		peer = netip.AddrPortFrom(netip.AddrFrom4(from.Addr), uint16(from.Port))
	case *unix.SockaddrInet6:
		peer = netip.AddrPortFrom(netip.AddrFrom16(from.Addr).Unmap(), uint16(from.Port))
	}
	if fd < d.lowest {
		defer closeSocket(fd)
		fd, err = d.duplicate(fd)
	}
	return fd, peer, err
}

// listen returns a listening socket that Go's poller does not know. Connections inherit its options.
func (d descriptors) listen(address string) (fd int, bound net.Addr, err error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), "tcp", address)
	if err != nil {
		return -1, nil, err
	}
	defer func() { _ = listener.Close() }()
	raw, err := listener.(*net.TCPListener).SyscallConn()
	if err != nil {
		return -1, nil, err
	}
	var setupErr error
	err = raw.Control(func(original uintptr) {
		// TCP's keep-alive finds dead clients that have turned MQTT's off.
		setupErr = errors.Join(
			unix.SetsockoptInt(int(original), unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
			unix.SetsockoptInt(int(original), unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1))
		if setupErr == nil {
			fd, setupErr = d.duplicate(int(original))
		}
	})
	return fd, listener.Addr(), errors.Join(err, setupErr)
}

// The next three calls never block, so they skip the scheduler's bookkeeping, which would wake its
// monitor thread each time.

func receive(fd int, into []byte) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(into))), uintptr(len(into)), 0, 0, 0)
	return max(int(n), 0), errno
}

func send(fd int, data []byte) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(data))), uintptr(len(data)), unix.MSG_NOSIGNAL, 0, 0)
	return max(int(n), 0), errno
}

func epollNow(set epollSet, events []unix.EpollEvent) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(set),
		uintptr(unsafe.Pointer(unsafe.SliceData(events))), uintptr(len(events)), 0, 0, 0)
	return max(int(n), 0), errno
}

func tryAgain(errno unix.Errno) bool { return errno == unix.EAGAIN || errno == unix.EINTR }

// The calls below fail only on a broken connection, which the next read or write reports.

// ackNow sends the TCP acknowledgement that a client with Nagle's algorithm waits for.
func ackNow(fd int) { _ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1) }

// undelivered is how many written bytes the peer's TCP has not confirmed.
func undelivered(fd int) uint64 {
	count, _ := unix.IoctlGetUint32(fd, unix.SIOCOUTQ)
	return uint64(count)
}

// discardOnClose makes closing reset the connection and drop what is undelivered.
func discardOnClose(fd int) {
	_ = unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
}

func peerHasClosed(fd int) bool {
	ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0)
	return ready > 0
}

func endWriting(fd int) { _ = unix.Shutdown(fd, unix.SHUT_WR) }

func closeSocket(fd int) { _ = unix.Close(fd) }
