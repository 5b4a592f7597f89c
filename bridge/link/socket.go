package link

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"
)

// batchBytes is how much a batch gathers before it is written anyway.
const batchBytes = 32 << 10

// ErrSilent means that the broker's side of a link stopped answering.
var ErrSilent = errors.New("the link fell silent")

// socket is the transport that the AMQP library gets. It offers no deadlines: the library would
// renew them only for each whole frame, which a slow link may take longer to carry.
type socket struct {
	conn    net.Conn
	silence time.Duration
	// fail ends the connection. The library cannot: it hangs on a write to a dead link.
	fail context.CancelCauseFunc

	mu       sync.Mutex
	batching int
	gathered []byte
}

func (s *socket) Read(into []byte) (int, error) {
	_ = s.conn.SetReadDeadline(time.Now().Add(s.silence)) // If it is closed, Read says so.
	count, err := s.conn.Read(into)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		s.fail(fmt.Errorf("%w for %s", ErrSilent, s.silence))
	} else if err != nil && count == 0 {
		s.fail(err)
	}
	return count, err
}

func (s *socket) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.batching > 0 && len(data) < batchBytes {
		s.gathered = append(s.gathered, data...)
		if len(s.gathered) < batchBytes {
			return len(data), nil
		}
		return len(data), s.flushLocked()
	}
	if err := s.flushLocked(); err != nil {
		return 0, err
	}
	return len(data), s.writeLocked(data)
}

// Close leaves the closing to Conn, which first learns the reason.
func (s *socket) Close() error { return nil }

func (s *socket) beginBatch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.batching++
}

func (s *socket) endBatch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.batching--
	_ = s.flushLocked() // A failure has ended the connection, which is how its users learn of it.
}

func (s *socket) flushLocked() error {
	if len(s.gathered) == 0 {
		return nil
	}
	err := s.writeLocked(s.gathered)
	s.gathered = s.gathered[:0]
	return err
}

func (s *socket) writeLocked(data []byte) error {
	_, err := s.conn.Write(data)
	if err != nil {
		s.fail(err)
	}
	return err
}
