package consumer

import (
	"errors"
	"time"
)

const (
	// retryHold is how long prefetched messages may wait behind others' retries.
	retryHold = 30 * time.Second
	// recoveryRun is how many messages must pass without a retry before the full prefetch returns.
	recoveryRun = 100
)

// errResubscribe asks for a new subscription with another prefetch. It is no failure.
var errResubscribe = errors.New("the prefetch must change")

// holding keeps one queue's messages from being held until RabbitMQ's consumer timeout, which counts
// from their delivery. When prefetched messages have waited too long, they go back once, and are then
// taken one at a time until all is well again. A nil holding allows everything.
type holding struct {
	maxHold time.Duration
	single  bool
	// retriedAt is when a retry last waited in place, and run counts the messages since.
	retriedAt time.Time
	run       int
}

func (h *holding) prefetch(full int) int {
	if h.single {
		return 1
	}
	return full
}

// admit is asked before the handler gets a batch, or a part of one.
func (h *holding) admit(batch []*item) error {
	if h == nil || h.single {
		return nil
	}
	received := batch[0].received
	// Going back counts toward the delivery limit, so a handler that works is given its time.
	limit := max(h.maxHold, retryHold)
	if h.retriedAt.After(received) {
		limit = min(h.maxHold, retryHold)
	}
	if time.Since(received) <= limit {
		return nil
	}
	h.single, h.run = true, 0
	return errResubscribe
}

// waited notes a retry that holds up the queue.
func (h *holding) waited() {
	if h != nil {
		h.retriedAt, h.run = time.Now(), 0
	}
}

// settled is told of each batch that is acknowledged.
func (h *holding) settled() error {
	h.run++
	if h.single && h.run > recoveryRun {
		h.single = false
		return errResubscribe
	}
	return nil
}
