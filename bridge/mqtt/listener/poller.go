package listener

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// epollSet is the descriptor of an epoll set.
type epollSet int

func newEpollSet() (epollSet, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return -1, fmt.Errorf("create an epoll set: %w", err)
	}
	return epollSet(fd), nil
}

// watch changes the events that are reported for fd. With none, fd leaves the set, as hang-ups
// cannot be masked.
func (set epollSet) watch(fd int, before, after uint32) error {
	operation := unix.EPOLL_CTL_MOD
	switch {
	case before == after:
		return nil
	case before == 0:
		operation = unix.EPOLL_CTL_ADD
	case after == 0:
		operation = unix.EPOLL_CTL_DEL
	}
	return unix.EpollCtl(int(set), operation, fd, &unix.EpollEvent{Events: after, Fd: int32(fd)})
}

// poller waits on the loop's main epoll set. Go's own poller watches the set and not the sockets in
// it, so data for a socket that we are not asking about wakes nobody.
type poller struct {
	epollSet
	// wakeFD is an eventfd by which other goroutines end a wait.
	wakeFD   int
	file     *os.File
	raw      syscall.RawConn
	deadline time.Time

	events [connsPerTurn]unix.EpollEvent
	found  int
	err    error
	// checkFunc is the method value check, made once so that waiting does not allocate.
	checkFunc func(uintptr) bool
}

func newPoller() (*poller, error) {
	set, err := newEpollSet()
	if err != nil {
		return nil, err
	}
	p := &poller{epollSet: set}
	p.checkFunc = p.check
	nonblockErr := unix.SetNonblock(int(set), true)
	p.file = os.NewFile(uintptr(set), "epoll")
	var rawErr, wakeErr error
	p.raw, rawErr = p.file.SyscallConn()
	p.wakeFD, wakeErr = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if wakeErr == nil {
		// Edge-triggered, it fires for each write and never has to be read.
		wakeErr = p.watch(p.wakeFD, 0, unix.EPOLLIN|unix.EPOLLET)
	}
	if err := errors.Join(nonblockErr, rawErr, wakeErr); err != nil {
		p.close()
		return nil, fmt.Errorf("set up the epoll set: %w", err)
	}
	return p, nil
}

// poll returns the events that are ready now. They are valid until the next poll or wait.
func (p *poller) poll() ([]unix.EpollEvent, error) {
	p.check(0)
	return p.events[:p.found], p.err
}

// wait is poll, but waits for an event until deadline, or for ever if that is zero.
func (p *poller) wait(deadline time.Time) ([]unix.EpollEvent, error) {
	if !deadline.Equal(p.deadline) {
		if err := p.file.SetReadDeadline(deadline); err != nil {
			return nil, err
		}
		p.deadline = deadline
	}
	if err := p.raw.Read(p.checkFunc); errors.Is(err, os.ErrDeadlineExceeded) {
		return p.poll()
	} else if err != nil {
		return nil, err
	}
	return p.events[:p.found], p.err
}

func (p *poller) check(uintptr) (done bool) {
	found, errno := epollNow(p.epollSet, p.events[:])
	p.found, p.err = found, nil
	if errno != 0 && errno != unix.EINTR {
		p.err = errno
	}
	return found > 0 || errno != 0
}

func (p *poller) wake() {
	one := uint64(1)
	// It never blocks, and fails only after 2^64 writes.
	_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(p.wakeFD), uintptr(unsafe.Pointer(&one)), unsafe.Sizeof(one))
}

func (p *poller) close() {
	_ = p.file.Close()
	closeSocket(p.wakeFD)
}
