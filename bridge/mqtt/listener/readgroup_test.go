package listener

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestAQuietGroupIsReadAtOnceAndABusyOneByTheClock(t *testing.T) {
	t.Parallel()
	main, err := newPoller()
	check(t, err)
	defer main.close()
	var groups readGroups
	check(t, groups.open(main.epollSet))
	defer groups.close()
	ends, err := descriptors{}.pair()
	check(t, err)
	defer closeSocket(ends[0])
	defer closeSocket(ends[1])
	check(t, groups.forInterval(round).watch(ends[0], 0, unix.EPOLLIN))

	// turn reports whether the loop was woken, and whether it then read.
	turn := func(now time.Duration, sends bool) [2]bool {
		if sends {
			send(ends[1], []byte{1})
		}
		wakes, err := main.poll()
		check(t, err)
		for _, wake := range wakes {
			groups.schedule(int(wake.Fd), now)
		}
		due, err := groups.collect(now)
		check(t, err)
		if len(due) > 0 {
			receive(ends[0], make([]byte, 16))
		}
		return [2]bool{len(wakes) > 0, len(due) > 0}
	}
	const start = 10 * round
	equal(t, "the first message", turn(start+1, true), [2]bool{true, true})
	equal(t, "the second", turn(start+2, true), [2]bool{false, false})
	equal(t, "the round", turn(start+round, false), [2]bool{false, true})
	equal(t, "an empty round", turn(start+2*round, false), [2]bool{false, false})
	equal(t, "the next read", groups.nextDue(), never)
	equal(t, "after a pause", turn(start+5*round+1, true), [2]bool{true, true})
}
