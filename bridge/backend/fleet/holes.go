package fleet

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/backend/history"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

const (
	maxHoles = 100
	// Verifying reads every receipt, so it pauses for pauseFactor times as long as it took, and at least shortestPause.
	pauseFactor   = 100
	shortestPause = 15 * time.Second
)

// Verification is what `history verify` finds within the Horizon.
type Verification struct {
	Time message.Time `json:"time"`
	// Missing, Dropped and Reused count messages, as in history.Verdict.
	Missing uint64 `json:"missing"`
	Dropped uint64 `json:"dropped"`
	Reused  uint64 `json:"reused"`
	// Gaps and Reuses have the latest few. Gaps without a reason come first.
	Gaps   []history.Gap   `json:"gaps"`
	Reuses []history.Reuse `json:"reuses"`
}

// holeFinder keeps the last Verification, as one takes too long for a request to wait.
type holeFinder struct {
	mu sync.Mutex
	// last is nil until the first has ended.
	last *Verification
	err  error
}

func (h *holeFinder) find(ctx context.Context, database *Database) (pause time.Duration) {
	store, err := database.Open(ctx)
	if err != nil {
		return time.Second
	}
	began := time.Now()
	verdict, err := store.Verify(ctx, message.TimeOf(began.Add(-Horizon)))
	h.mu.Lock()
	defer h.mu.Unlock()
	h.err = err
	if err != nil {
		return shortestPause
	}
	h.last = summarise(verdict, message.TimeOf(began))
	return max(shortestPause, pauseFactor*time.Since(began))
}

func (h *holeFinder) result() (*Verification, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.last, h.err
}

func summarise(verdict history.Verdict, at message.Time) *Verification {
	slices.SortFunc(verdict.Gaps, func(a, b history.Gap) int {
		return cmp.Or(cmp.Compare(a.Reason, b.Reason), cmp.Compare(b.Before, a.Before))
	})
	slices.SortFunc(verdict.Reuses, func(a, b history.Reuse) int { return cmp.Compare(b.Time, a.Time) })
	return &Verification{
		Time: at, Missing: verdict.Missing, Dropped: verdict.Dropped, Reused: verdict.Reused,
		Gaps:   slices.Clone(verdict.Gaps[:min(len(verdict.Gaps), maxHoles)]),
		Reuses: slices.Clone(verdict.Reuses[:min(len(verdict.Reuses), maxHoles)]),
	}
}
