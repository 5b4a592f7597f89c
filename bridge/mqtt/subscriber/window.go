package subscriber

import "time"

const (
	// widePatience is how long a broker can wait while its window has room.
	widePatience = 200 * time.Millisecond
	// smallestWindow is the least that we take for a broker's limit. RabbitMQ's default is 10.
	smallestWindow = 8
	// retestAfter is how long a guess at that limit is trusted.
	retestAfter = 10 * time.Second
)

// window measures how long the broker can wait. It does not tell how many unacknowledged messages
// it allows, and RabbitMQ allows far fewer than we ask for. So a count at which the stream stops
// twice running is taken for its window, and with that many out it cannot wait at all.
type window struct {
	// peak is the most that were unacknowledged, and stops how often a commit found just so many.
	peak, stops int
	guessed     time.Time
	// fellQuiet is set once the broker has sent nothing more while an acknowledgement was withheld.
	fellQuiet bool
}

// patience is how long it can wait with that many unacknowledged.
func (w *window) patience(unacknowledged int) time.Duration {
	if unacknowledged > w.peak {
		w.peak, w.stops = unacknowledged, 0
	}
	if unacknowledged >= ReceiveMaximum/2 || (w.limited() && unacknowledged == w.peak) {
		return 0
	}
	return widePatience
}

// committed notes how many were unacknowledged when a commit ended.
func (w *window) committed(unacknowledged int, now time.Time) {
	switch {
	case w.limited() && now.Sub(w.guessed) > retestAfter:
		// Steady traffic can look like a window. One unhurried commit shows which it is.
		w.stops = 1
	case !w.limited() && unacknowledged == w.peak:
		w.stops++
		w.guessed = now
	}
}

// carriesOne reports whether the broker seems to send nothing until its one message is acknowledged.
func (w *window) carriesOne() bool { return w.fellQuiet && w.peak == 1 }

func (w *window) limited() bool { return w.stops >= 2 && w.peak >= smallestWindow }
