// Package port opens serial lines and device servers as one kind of thing, whose reads can be
// interrupted and whose writes never block.
package port

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"go.bug.st/serial"
	"golang.org/x/sys/unix"
)

// ErrInUse means that another program holds the port.
var ErrInUse = errors.New("the port is in use by another program")

// TCPAddress gives the host and port of a "tcp://" name.
func TCPAddress(name string) (address string, ok bool) {
	const scheme = "tcp://"
	if len(name) < len(scheme) || !strings.EqualFold(name[:len(scheme)], scheme) {
		return "", false
	}
	return strings.TrimSuffix(name[len(scheme):], "/"), true
}

// Open opens a device path or a "tcp://host:port".
func Open(ctx context.Context, name string, settings Settings) (*Port, error) {
	if address, ok := TCPAddress(name); ok {
		return dial(ctx, address)
	}
	fd, err := unix.Open(name, unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err == nil {
		err = claim(fd, name, settings)
		if err != nil {
			err = errors.Join(err, unix.Close(fd))
		}
	}
	switch {
	case errors.Is(err, unix.EBUSY), errors.Is(err, unix.EWOULDBLOCK):
		return nil, ErrInUse
	case err != nil:
		return nil, fmt.Errorf("open %s: %w", name, err)
	}
	return &Port{fd: fd, terminal: true, mismatch: readBack(fd, settings)}, nil
}

// claim locks the line and has the serial library set it up. The bytes then go through our own
// descriptor, which keeps the settings alive: the library's Read panics on descriptors from 1024
// up, and its Write cannot be interrupted.
func claim(fd int, path string, settings Settings) error {
	// The kernel lets root open a port that another program has marked as its own.
	if exclusive, _ := unix.IoctlGetUint32(fd, unix.TIOCGEXCL); exclusive != 0 {
		return unix.EBUSY
	}
	if err := unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return err
	}
	mode := serial.Mode{BaudRate: settings.Baud, DataBits: settings.DataBits}
	mode.Parity = map[Parity]serial.Parity{Even: serial.EvenParity, Odd: serial.OddParity}[settings.Parity]
	if settings.StopBits == 2 {
		mode.StopBits = serial.TwoStopBits
	}
	line, err := serial.Open(path, &mode)
	if err != nil {
		return err
	}
	// Whatever waited in the kernel is of unknown age.
	if err := errors.Join(line.ResetInputBuffer(), line.Close()); err != nil {
		return err
	}
	if isPseudo(fd) {
		// There the flag would outlive a killed agent, and lock out the next one.
		return nil
	}
	return unix.IoctlSetInt(fd, unix.TIOCEXCL, 0)
}

func isPseudo(fd int) bool {
	const firstMajor, lastMajor = 136, 143
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && unix.Major(stat.Rdev) >= firstMajor && unix.Major(stat.Rdev) <= lastMajor
}

func dial(ctx context.Context, address string) (*Port, error) {
	const patience = 3 * time.Second
	dialer := net.Dialer{
		Timeout:         patience,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: patience, Interval: time.Second, Count: 3},
	}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	raw, err := conn.(*net.TCPConn).SyscallConn()
	if err != nil {
		return nil, err
	}
	port := &Port{}
	var dupErr error
	err = raw.Control(func(fd uintptr) {
		// With no lingering, a command still queued when we close or die is not delivered later.
		dupErr = unix.SetsockoptLinger(int(fd), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
		if dupErr == nil {
			port.fd, dupErr = duplicate(int(fd))
		}
	})
	if err := errors.Join(err, dupErr); err != nil {
		return nil, err
	}
	return port, nil
}

func duplicate(fd int) (int, error) { return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) }
