package port

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Beat is how often ReadOnBeat reads. The CPU time of a fast stream goes with the number of reads,
// and its delay with the time between them.
const Beat = 16 * time.Millisecond

// epoch puts every port on the same beat, so that one wake-up serves them all.
var epoch = time.Now()

var (
	// ErrHungUp means that the adapter was unplugged, or the device server closed the connection.
	ErrHungUp = errors.New("the port was closed at the other end")
	// ErrStuck means that the port takes no more bytes.
	ErrStuck = errors.New("the port takes no more bytes")
)

// Port is an open line. One goroutine owns it; any may call Interrupt.
type Port struct {
	fd       int
	terminal bool
	mismatch *Mismatch

	mu sync.Mutex
	// waiter is a duplicate of fd in the runtime's poller. It is nil during ReadOnBeat, since the
	// poller would wake a thread for every arrival.
	waiter      *os.File
	interrupted bool
}

// Mismatch is nil unless the port has other settings than it was given.
func (p *Port) Mismatch() *Mismatch { return p.mismatch }

// Read waits for bytes. It may give none, with no error, at the deadline or when interrupted.
func (p *Port) Read(buffer []byte, deadline time.Time) (int, error) {
	ready, err := p.prepareWait(deadline)
	if !ready {
		return 0, err
	}
	count, err := p.waiter.Read(buffer)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.interrupted = false
		// On a busy machine, the bytes may have come in time and we too late.
		return p.ReadNow(buffer)
	}
	return count, plain(err)
}

func (p *Port) prepareWait(deadline time.Time) (ready bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.interrupted {
		p.interrupted = false
		return false, nil
	}
	if p.waiter == nil {
		fd, err := duplicate(p.fd)
		if err != nil {
			return false, err
		}
		p.waiter = os.NewFile(uintptr(fd), "port")
	}
	err = p.waiter.SetReadDeadline(deadline)
	return err == nil, err
}

// Interrupt ends the Read in progress, or the next one.
func (p *Port) Interrupt() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.interrupted = true
	if p.waiter != nil {
		_ = p.waiter.SetReadDeadline(epoch) // It fails only on a closed file, which nobody waits on.
	}
}

// ReadOnBeat sleeps until the next beat and gives what has come. For a fast stream, that costs a
// fraction of waking for each frame.
func (p *Port) ReadOnBeat(buffer []byte) (int, error) {
	if err := p.stopWaiting(); err != nil {
		return 0, err
	}
	time.Sleep(Beat - time.Since(epoch)%Beat)
	return p.ReadNow(buffer)
}

// ReadNow gives what has come, without waiting.
func (p *Port) ReadNow(buffer []byte) (int, error) {
	// The call cannot block, and a raw one does not wake the runtime's monitor thread.
	count, _, errno := unix.RawSyscall(unix.SYS_READ, uintptr(p.fd), uintptr(unsafe.Pointer(&buffer[0])), uintptr(len(buffer)))
	switch {
	case errno == unix.EAGAIN, errno == unix.EINTR:
		return 0, nil
	case errno != 0:
		return 0, plain(errno)
	case count == 0:
		return 0, ErrHungUp
	}
	return int(count), nil
}

func (p *Port) stopWaiting() error {
	if p.waiter == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	waiter := p.waiter
	p.waiter = nil
	return waiter.Close()
}

// Write hands the bytes to the kernel at once, or fails. The count says how many went.
func (p *Port) Write(data []byte) (int, error) {
	count, err := unix.Write(p.fd, data)
	if errors.Is(err, unix.EAGAIN) || (err == nil && count < len(data)) {
		err = ErrStuck
	}
	return max(count, 0), plain(err)
}

// Backlogged reports whether written bytes have yet to leave, or to be acknowledged by the server.
func (p *Port) Backlogged() bool {
	count, err := unix.IoctlGetUint32(p.fd, unix.TIOCOUTQ)
	return err == nil && count > 0
}

// Close drops what has not been sent, rather than wait for it.
func (p *Port) Close() error {
	if p.terminal && p.Backlogged() {
		_ = unix.IoctlSetInt(p.fd, unix.TCFLSH, unix.TCOFLUSH) // It fails only if the device is gone.
	}
	return errors.Join(p.stopWaiting(), unix.Close(p.fd))
}

func plain(err error) error {
	for _, hangUp := range [...]error{io.EOF, unix.EIO, unix.ECONNRESET, unix.EPIPE} {
		if errors.Is(err, hangUp) {
			return ErrHungUp
		}
	}
	return err
}
