package sparkplug

import (
	"maps"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

const (
	// ReorderTime is how long a message may come after a later one without counting as lost.
	ReorderTime = 2 * time.Second
	// gapInterval is the least time between two reports of one node's gaps.
	gapInterval = time.Minute
	// The time between two rebirth requests to a node doubles from the first of these to the second.
	firstRequestInterval, lastRequestInterval = 5 * time.Second, 5 * time.Minute
)

// sequence follows a node's seq, which its devices share and which wraps at 256.
type sequence struct {
	last      uint8
	isStarted bool
	// newest is the latest time of any payload.
	newest uint64
	// skipped marks the numbers that the latest round has left out, and missing counts those not yet reported.
	skipped [256]bool
	missing uint64
	// noticed is when the first of those was skipped.
	noticed, reported message.Time
}

// restart begins anew at a node's birth or death.
func (s *sequence) restart(h header) {
	s.last, s.isStarted = h.seq, h.hasSeq
	s.newest = h.millis
	clear(s.skipped[:])
}

func (s *sequence) follow(h header, now message.Time) {
	ahead := h.seq - s.last
	switch isOld := ahead > 128 && h.millis <= s.newest; {
	case !h.hasSeq, s.isStarted && ahead == 0:
		return
	case !s.isStarted:
	case isOld:
		// It is a resend, or has been overtaken.
		if s.skipped[h.seq] && s.missing > 0 {
			s.missing--
		}
		s.skipped[h.seq] = false
		return
	case ahead > 1:
		if s.missing == 0 {
			s.noticed = now
		}
		s.missing += uint64(ahead - 1)
		for seq := s.last + 1; seq != h.seq; seq++ {
			s.skipped[seq] = true
		}
	}
	s.last, s.isStarted = h.seq, true
	s.skipped[h.seq], s.newest = false, max(s.newest, h.millis)
}

// takeLost gives the count of lost messages once it is time to report them, and else 0.
func (s *sequence) takeLost(now message.Time) uint64 {
	isTooSoon := s.reported != 0 && now.Sub(s.reported).Abs() < gapInterval
	if s.missing == 0 || isTooSoon || now.Sub(s.noticed).Abs() < ReorderTime {
		return 0
	}
	lost := s.missing
	s.missing, s.reported = 0, now
	clear(s.skipped[:])
	return lost
}

// requests paces the rebirth requests to one node. Every host hears the births, so they must not become a flood.
type requests struct {
	wanted, forbidden bool
	last              message.Time
	interval          time.Duration
}

// take reports whether to send a request now. One is wanted for as long as data waits.
func (r *requests) take(now message.Time, dataWaits bool) bool {
	r.wanted = r.wanted && !r.forbidden
	since := now.Sub(r.last).Abs()
	if r.forbidden || (!r.wanted && !dataWaits) || since < r.interval {
		return false
	}
	if since > 2*lastRequestInterval {
		r.interval = 0
	}
	r.interval = min(max(2*r.interval, firstRequestInterval), lastRequestInterval)
	r.last, r.wanted = now, false
	return true
}

// agenda has the nodes that may have a task. Each is looked at after its own message, and once a second.
type agenda struct {
	waiting map[*node]bool
	due     []*node
	swept   message.Time
}

func (a *agenda) add(n *node) {
	if a.waiting == nil {
		a.waiting = map[*node]bool{}
	}
	a.waiting[n] = true
	if len(a.due) == 0 || a.due[len(a.due)-1] != n {
		a.due = append(a.due, n)
	}
}

// first is the next node to look at, or nil.
func (a *agenda) first(now message.Time) *node {
	if len(a.waiting) > 0 && now.Sub(a.swept).Abs() >= time.Second {
		a.due, a.swept = slices.AppendSeq(a.due[:0], maps.Keys(a.waiting)), now
	}
	if len(a.due) == 0 {
		return nil
	}
	return a.due[len(a.due)-1]
}

// done takes the first node off, until the next second if it is still waiting.
func (a *agenda) done(n *node, isWaiting bool) {
	a.due = a.due[:len(a.due)-1]
	if !isWaiting {
		delete(a.waiting, n)
	}
}
