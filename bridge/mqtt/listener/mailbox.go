package listener

import "sync"

const (
	// mailboxBytes bounds what waits for the loop, with each task counted as taskCost and its payload.
	mailboxBytes = 4 << 20
	taskCost     = 256
)

// mailbox carries work from other goroutines to the loop. Its lock is never held around other code.
type mailbox struct {
	poller *poller
	closed chan struct{}

	mu       sync.Mutex
	tasks    []func()
	bytes    int
	woken    bool
	isClosed bool
}

// offer has the loop run task, unless the mailbox is full or closed.
func (m *mailbox) offer(size int, task func()) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.isClosed || m.bytes >= mailboxBytes {
		return false
	}
	m.bytes += taskCost + size
	m.tasks = append(m.tasks, task)
	m.wakeLocked()
	return true
}

// post is offer for senders whose number is bounded, and whose tasks must not be lost.
func (m *mailbox) post(task func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tasks = append(m.tasks, task)
	m.wakeLocked()
}

// wake makes the loop take a turn.
func (m *mailbox) wake() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.wakeLocked()
}

func (m *mailbox) wakeLocked() {
	if !m.woken && !m.isClosed {
		m.woken = true
		m.poller.wake()
	}
}

func (m *mailbox) collect() []func() {
	m.mu.Lock()
	defer m.mu.Unlock()
	tasks := m.tasks
	m.tasks, m.bytes = nil, 0
	m.woken = false
	return tasks
}

// close reports whether the mailbox was open. From then on it leaves the poller alone.
func (m *mailbox) close() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.isClosed {
		return false
	}
	m.isClosed = true
	close(m.closed)
	return true
}
