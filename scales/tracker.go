package scales

import (
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Status is a snapshot of one device that the gateway reads itself.
type Status struct {
	ID       string `json:"id"`
	Port     string `json:"port"`
	Protocol string `json:"protocol"`
	// Kind is scale, reader or device.
	Kind      string `json:"kind"`
	Connected bool   `json:"connected"`
	Serial    string `json:"serial,omitempty"`
	Model     string `json:"model,omitempty"`
	// Frames counts those that were read, and InvalidFrames those dropped as noise, cut or damaged.
	Frames        uint64 `json:"frames"`
	InvalidFrames uint64 `json:"invalidframes"`
	// LastInvalid says why the newest of those was dropped, and InvalidAt when.
	InvalidAt   message.Time `json:"invalidat,omitempty"`
	LastInvalid string       `json:"lastinvalid,omitempty"`
	// Overflows counts the times that the device itself dropped values, as its queue was full.
	Overflows   uint64            `json:"-"`
	Disconnects uint64            `json:"disconnects"`
	Problems    []message.Problem `json:"problems,omitempty"`
}

// Tracker keeps one device's Status across connections, and tells the log and the Handler when it
// changes. Any goroutine may use Snapshot and Watched. The rest is for the one that reads the device.
type Tracker struct {
	// Watched is set while people look at the device's raw frames.
	Watched           atomic.Bool
	Frames, Overflows atomic.Uint64

	handler Handler
	log     *slog.Logger

	// mu is held to write status, and by other goroutines to read it.
	mu     sync.Mutex
	status Status
}

// NewTracker takes a Status with the device's ID, Port, Protocol and Kind.
func NewTracker(device Status, handler Handler, log *slog.Logger) *Tracker {
	return &Tracker{status: device, handler: handler, log: log.With(device.Kind, device.ID, "port", device.Port)}
}

// Snapshot gives the present state.
func (t *Tracker) Snapshot() Status {
	t.mu.Lock()
	defer t.mu.Unlock()
	status := t.status
	status.Frames, status.Overflows = t.Frames.Load(), t.Overflows.Load()
	return status
}

func (t *Tracker) update(change func(*Status)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.status)
}

// isStarting reports whether the device has neither answered nor failed yet.
func (t *Tracker) isStarting() bool { return !t.status.Connected && len(t.status.Problems) == 0 }

// Connect announces the device and clears its problems, unless it is connected and still the same one.
func (t *Tracker) Connect(serial, model string) {
	if t.status.Connected && (serial == "" || serial == t.status.Serial) {
		return
	}
	if previous := t.status.Serial; previous != "" && serial != "" && serial != previous {
		t.log.Warn("another scale now answers on the port", "serial", serial, "previous", previous)
	} else {
		t.log.Info(t.status.Kind+" connected", "serial", serial, "model", model)
	}
	t.update(func(status *Status) {
		status.Connected, status.Problems = true, nil
		status.Serial, status.Model = serial, model
	})
	t.handler.Connected(t.status.ID, serial, model)
}

// Disconnect does nothing unless the device is connected.
func (t *Tracker) Disconnect(reason string) {
	if t.status.Connected {
		t.update(func(status *Status) { status.Connected, status.Disconnects = false, status.Disconnects+1 })
		t.handler.Disconnected(t.status.ID, reason)
	}
}

// Lose disconnects the device, for a problem that stands until it connects again.
func (t *Tracker) Lose(problem message.Problem) {
	t.Report(problem)
	t.Disconnect(problem.Text)
}

// LoseQuiet is Lose for a device whose silence is normal. It also tells the Handler of one that is
// missing from the start: the agent's last run may have left it connected, and no silence would end that.
func (t *Tracker) LoseQuiet(problem message.Problem) {
	if t.isStarting() {
		t.handler.Disconnected(t.status.ID, problem.Text)
	}
	t.Lose(problem)
}

// Report replaces the device's problems. It logs each once, however long it lasts.
func (t *Tracker) Report(problems ...message.Problem) {
	if slices.Equal(problems, t.status.Problems) {
		return
	}
	for _, problem := range problems {
		if !t.hasProblem(problem.Code) {
			t.log.Warn(problem.Text, "next_step", problem.NextStep)
		}
	}
	t.update(func(status *Status) { status.Problems = slices.Clone(problems) })
}

func (t *Tracker) hasProblem(code string) bool {
	return slices.ContainsFunc(t.status.Problems, func(known message.Problem) bool { return known.Code == code })
}

// dropped counts an invalid frame. It keeps no cause from before the first good frame, as the port
// was most likely opened in the middle of one.
func (t *Tracker) dropped(cause string) {
	t.update(func(status *Status) {
		status.InvalidFrames++
		if !t.isStarting() {
			status.LastInvalid, status.InvalidAt = cause, message.TimeOf(time.Now())
		}
	})
}
