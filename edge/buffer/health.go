package buffer

import (
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/util/logonce"
)

// overAfter keeps a buffer that hovers at its limit from filling the log.
const overAfter = 5 * time.Second

// task is something that the buffer does with the disk, as an error message names it.
type task string

const (
	taskCommit task = "store new data"
	taskRead   task = "read stored messages"
	taskClaim  task = "claim its working space"
	taskMove   task = "move messages to the backlog"
	taskRemove task = "remove old files"
)

// health knows which tasks are failing, and logs the start and the end of each trouble.
type health struct {
	log      *slog.Logger
	failures *logonce.Log
	// lastSeen is when each logged problem last stood. It belongs to the caller of logProblems.
	lastSeen map[string]time.Time

	mu     sync.Mutex
	faults map[task]error
}

func newHealth(log *slog.Logger) *health {
	return &health{log: log, failures: logonce.New(log), lastSeen: map[string]time.Time{}, faults: map[task]error{}}
}

// report records how a task went.
func (h *health) report(what task, err error) {
	h.mu.Lock()
	failed := h.faults[what] != nil
	h.faults[what] = err
	h.mu.Unlock()
	if err != nil {
		h.failures.Fail("buffer: "+string(what), "the buffer cannot "+string(what), err)
	} else if failed {
		h.failures.Clear("buffer: "+string(what), "the buffer can "+string(what)+" again")
	}
}

func (h *health) failing(what task) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.faults[what] != nil
}

// outcomes has nil for a task that works.
func (h *health) outcomes() map[task]error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return maps.Clone(h.faults)
}

// logProblems logs the start of each problem, and its end once that has lasted.
func (h *health) logProblems(problems []message.Problem, now time.Time) {
	for _, problem := range problems {
		if problem.Code == codeFailing {
			continue // report has logged it.
		}
		if _, logged := h.lastSeen[problem.Code]; !logged {
			h.log.Warn(problem.Text, "problem", problem.Code, "next_step", problem.NextStep)
		}
		h.lastSeen[problem.Code] = now
	}
	for code, seen := range h.lastSeen {
		if now.Sub(seen) >= overAfter {
			h.log.Info("the buffer's problem is over", "problem", code)
			delete(h.lastSeen, code)
		}
	}
}
