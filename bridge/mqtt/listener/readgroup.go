package listener

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const onceReadable = unix.EPOLLIN | unix.EPOLLONESHOT

// readGroup holds the connections that are read together at one interval. It is an epoll set that
// nobody waits on, so their messages gather without waking us. Only while the group is quiet does
// the main set watch it, and its next message is then read at once.
type readGroup struct {
	epollSet
	every   time.Duration
	members int
	// dueAt is the next read, or never while the main set watches. readAt was the last.
	dueAt, readAt time.Duration
}

// readGroups has a group for each of readIntervals.
type readGroups struct {
	main   epollSet
	groups []*readGroup
	events []unix.EpollEvent
}

func (r *readGroups) open(main epollSet) error {
	r.main = main
	for _, every := range readIntervals {
		set, err := newEpollSet()
		if err != nil {
			return err
		}
		r.groups = append(r.groups, &readGroup{epollSet: set, every: every, dueAt: never, readAt: -every})
		if err := main.watch(int(set), 0, onceReadable); err != nil {
			return err
		}
	}
	return nil
}

// forInterval returns nil for an interval of 0.
func (r *readGroups) forInterval(every time.Duration) *readGroup {
	if i := slices.Index(readIntervals, every); i >= 0 {
		return r.groups[i]
	}
	return nil
}

// schedule plans the read of the group with that descriptor, which has input again.
func (r *readGroups) schedule(fd int, now time.Duration) {
	for _, g := range r.groups {
		switch {
		case int(g.epollSet) != fd:
		case now >= g.readAt+g.every:
			g.dueAt = now
		default:
			g.dueAt = nextMultiple(now, g.every)
		}
	}
}

func (r *readGroups) nextDue() time.Duration {
	next := never
	for _, g := range r.groups {
		next = min(next, g.dueAt)
	}
	return next
}

// collect returns the events of the groups that are due. They are valid until the next call.
func (r *readGroups) collect(now time.Duration) ([]unix.EpollEvent, error) {
	var err error
	r.events = r.events[:0]
	for _, g := range r.groups {
		if g.dueAt > now {
			continue
		}
		before := len(r.events)
		r.events = slices.Grow(r.events, g.members+1)
		found, _ := epollNow(g.epollSet, r.events[before:cap(r.events)]) // What an interrupt hides is found later.
		r.events = r.events[:before+found]
		if found > 0 {
			g.readAt, g.dueAt = now, nextMultiple(now, g.every)
		} else {
			g.dueAt = never
			err = errors.Join(err, r.main.watch(int(g.epollSet), unix.EPOLLONESHOT, onceReadable))
		}
	}
	return r.events, err
}

func (r *readGroups) close() {
	for _, g := range r.groups {
		closeSocket(int(g.epollSet))
	}
}

// nextMultiple is the first multiple of step after t.
func nextMultiple(t, step time.Duration) time.Duration { return (t/step + 1) * step }
