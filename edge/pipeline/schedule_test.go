package pipeline

import (
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// play has something arrive every gap, for ten seconds.
func play(gap time.Duration, arrive func(*schedule)) (commits int, longestWait time.Duration) {
	s, oldest := newSchedule(), never
	for ; s.now.Mono < 10*time.Second; s.now.Mono += time.Millisecond {
		if s.now.Mono%gap == 0 {
			oldest = min(oldest, s.now.Mono)
			s.stateChanged()
			arrive(s)
		}
		if s.isCommitDue() {
			s.startCommit()
			commits++
			longestWait = max(longestWait, s.now.Mono-oldest)
			oldest = never
		}
	}
	return commits, longestWait
}

func TestOnlyMeasurementsThatFollowCloselyWaitToShareACommit(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		kind        message.Type
		gap         time.Duration
		commits     int
		longestWait time.Duration
	}{
		{message.TypeWeightMeasured, 2000 * ms, 5, eventDelay},
		{message.TypeWeightMeasured, 400 * ms, 25, eventDelay},
		{message.TypeWeightMeasured, 10 * ms, 30, 332 * ms},
		{message.TypeReadingTaken, 100 * ms, 30, 302 * ms},
		{message.TypeAlarmRaised, 10 * ms, 1000, eventDelay},
	} {
		commits, longestWait := play(c.gap, func(s *schedule) { s.eventMade(c.kind) })
		if commits != c.commits || longestWait != c.longestWait {
			t.Errorf("%+v: %d commits, and a wait of %v", c, commits, longestWait)
		}
	}
}

func TestCommitsAreAsRareAsSendersAllowAndAtOnceWhenQuiet(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		gap, patience time.Duration
		commits       int
		longestWait   time.Duration
	}{
		{2000 * ms, 500 * ms, 5, 0},
		{20 * ms, 500 * ms, 20, 480 * ms},
		{ms, 100 * ms, 100, 99 * ms},
		{10 * ms, 0, 1000, 0},
		{ms, time.Minute, 20, 499 * ms},
	} {
		commits, longestWait := play(c.gap, func(s *schedule) {
			s.messageMade()
			s.await(c.patience)
		})
		if commits != c.commits || longestWait != c.longestWait {
			t.Errorf("%+v: %d commits, and a wait of %v", c, commits, longestWait)
		}
	}
}

func TestAfterAnEventSendersWaitAsLongAsTheyCanAndNoLonger(t *testing.T) {
	const ms, patience = time.Millisecond, 500 * time.Millisecond
	for event := 1000 * ms; event < 1250*ms; event += 10 * ms {
		for arrival := event; arrival < event+patience; arrival += 10 * ms {
			s := newSchedule()
			s.now.Mono = event
			s.startCommit()
			s.now.Mono = arrival
			s.await(patience)
			if s.commitDue < event+patience-tickSlack || s.commitDue > arrival+patience {
				t.Fatalf("after a commit at %v, what comes at %v is due at %v", event, arrival, s.commitDue)
			}
		}
	}
}
