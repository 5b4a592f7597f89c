package pipeline

import (
	"math"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

const (
	// stateDelay is how long a change that nobody waits for may stay in memory. With the sync, that
	// is within the second that the manual promises.
	stateDelay = 900 * time.Millisecond
	// messagePatience is how long a live value, aggregate or forwarded message can wait.
	messagePatience = 500 * time.Millisecond
	// sharedDelay is how long something waits for a commit that is probably coming anyway.
	sharedDelay = 250 * time.Millisecond
	// eventDelay lets the events of scales that are read together share a commit.
	eventDelay = 2 * time.Millisecond
	// measurementGap is the least time between two commits for weighings or meter readings. Those
	// can come many times a second, and each commit wears the card.
	measurementGap = time.Second / 3

	// Ticks fall on a grid, so that all devices share them.
	tickInterval = 250 * time.Millisecond
	// tickSlack is how late after its tick a commit may start, and still count as on the grid.
	tickSlack = 25 * time.Millisecond

	never = time.Duration(math.MaxInt64)
)

// schedule is the one place that decides when to commit. The other parts only tell it what has
// happened, and sources how long their senders can wait.
type schedule struct {
	// now is the time of the update under way.
	now message.Instant
	// senderWaits is set while the input under way has a sender who will say how long it can wait.
	senderWaits bool

	commitDue, tickDue time.Duration
	// committedAt is when the last commit started.
	committedAt time.Duration
	// lazyDue is when the changes must be saved that stay out of earlier commits.
	lazyDue time.Duration
	// measurementsDue is when the last commit for measurements was due, or the next one is.
	measurementsDue time.Duration
}

func newSchedule() *schedule {
	return &schedule{commitDue: never, tickDue: never, lazyDue: never, committedAt: -time.Hour, measurementsDue: -time.Hour}
}

func (s *schedule) nextWork() time.Duration { return min(s.commitDue, s.tickDue) }

func (s *schedule) commitWithin(delay time.Duration) {
	s.commitDue = min(s.commitDue, s.now.Mono+delay)
}

// await takes a sender's word on how long it can wait for the open batch. Waiting pays only if
// others come to share the commit, so the time is counted from the last one. A quiet gateway thus
// commits at once, and a busy one as seldom as its least patient sender allows.
func (s *schedule) await(patience time.Duration) {
	patience = min(patience, stateDelay)
	due := s.committedAt + patience
	if patience >= 2*tickInterval && due > s.now.Mono {
		// It goes on to the next tick, and shares that wake-up.
		due = (due - tickSlack).Truncate(tickInterval) + tickInterval
	}
	s.commitWithin(min(max(due-s.now.Mono, 0), patience))
}

func (s *schedule) stateChanged() { s.commitWithin(stateDelay) }

// stateChangedLazily is for input that nobody acknowledges. Its state stays out of the commits that
// others cause, which keeps those small.
func (s *schedule) stateChangedLazily() {
	s.lazyDue = min(s.lazyDue, s.now.Mono+stateDelay)
	s.stateChanged()
}

func (s *schedule) messageMade() { s.await(messagePatience) }

// eventMade commits all but at once, unless the event can share the commit that its sender waits for.
// A measurement that closely follows another waits for the end of measurementGap.
func (s *schedule) eventMade(kind message.Type) {
	switch {
	case s.senderWaits:
		s.commitWithin(sharedDelay)
	case isMeasurement(kind):
		if s.measurementsDue < s.now.Mono {
			s.measurementsDue = max(s.now.Mono+eventDelay, s.measurementsDue+measurementGap)
		}
		s.commitDue = min(s.commitDue, s.measurementsDue)
	default:
		s.commitWithin(eventDelay)
	}
}

func isMeasurement(kind message.Type) bool {
	return kind == message.TypeWeightMeasured || kind == message.TypeWeighingMissed ||
		kind == message.TypeWeightChanged || kind == message.TypeReadingTaken
}

// bufferChanged commits soon: that reports new losses, gives the buffer any snapshot that it wants,
// and lets stalled senders try again.
func (s *schedule) bufferChanged() { s.commitWithin(sharedDelay) }

// flush commits everything now.
func (s *schedule) flush() {
	s.lazyDue = s.now.Mono
	s.commitWithin(0)
}

func (s *schedule) isCommitDue() bool { return s.now.Mono >= s.commitDue }

// startCommit reports whether this commit is also to hold the lazy changes.
func (s *schedule) startCommit() (withLazy bool) {
	withLazy = s.now.Mono+sharedDelay >= s.lazyDue
	if withLazy {
		s.lazyDue = never
	}
	s.commitDue, s.committedAt = s.lazyDue, s.now.Mono
	return withLazy
}

// tickAfter asks for the first tick after due.
func (s *schedule) tickAfter(due time.Duration) {
	s.tickDue = min(s.tickDue, max(due, s.now.Mono).Truncate(tickInterval)+tickInterval)
}

// startTick reports whether a tick is due. Whoever wants another must ask again.
func (s *schedule) startTick() bool {
	if s.now.Mono < s.tickDue {
		return false
	}
	s.tickDue = never
	return true
}
