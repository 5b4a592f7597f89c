// Package resend recognises a message that is sent again because its acknowledgement went missing.
//
// To drop a message takes proof. A resend repeats the topic and bytes of a stored message, and either
// the protocol says so or its time is unique. When in doubt the answer is no: a repeat is better than
// a loss. docs/guarantees.md gives the rules for users.
package resend

import (
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/input"
)

const (
	// catchUpMessages is how many new messages a connection may bring before its resends.
	catchUpMessages = 32
	// halfOfNumbers separates a packet id that has advanced from one that has gone back.
	halfOfNumbers = 1 << 15
	// distinctReach is how many of the newest messages are compared with each other.
	distinctReach = 1024
	// runningClock is how close to ours a device's clock must be to count as running by one reading.
	runningClock = time.Minute
)

// Memory is what one device, or one sender of messages without a device, has sent of late.
// Its zero value is ready for use.
type Memory struct {
	recent recent
	// numbers follows the packet ids, and times the device's clock.
	numbers, times trend
	// stay counts the messages since the last goodbye.
	stay trend
	// newest is the latest time, which came on the topic with the sum newestTopic.
	newest      message.Time
	newestTopic uint64
	// followsFraction is set if the time before newest came on the same topic, and was no whole second.
	followsFraction bool
	// closed is set when the last connection ended with a goodbye.
	closed bool
	// unsaved is set while a change is in no commit yet.
	unsaved bool
	// savedTopic is newestTopic as of the last chunk.
	savedTopic uint64

	connection uint64
	// followsBreak is set when the connection before this one broke, or we have restarted since.
	followsBreak bool
	// fresh counts the new messages of this connection, up to catchUpMessages.
	fresh int
	// excused is the sum of the last message that its time excused, until anything else comes.
	excused uint64
}

// arrival is a delivery with its sums.
type arrival struct {
	*input.Proof
	sum, topic uint64
	relayed    bool
}

func arrivalOf(delivery *input.Delivery) arrival {
	const oddMultiplier = 0x9E3779B97F4A7C15
	topic := xxhash.Sum64String(delivery.Topic)
	sum := xxhash.Sum64(delivery.Payload) ^ topic*oddMultiplier
	return arrival{Proof: delivery.Proof, sum: sum, topic: topic, relayed: delivery.Relayed}
}

// Repeats reports whether the delivery, which must have a Proof, is a resend. If it is not, it is
// remembered. connection tells the connections of all sources apart, and is never 0.
func (m *Memory) Repeats(delivery *input.Delivery, connection uint64, now message.Instant) bool {
	m.use(connection)
	next := arrivalOf(delivery)
	m.recent.laps.count(next.Lap, m.recent.count())
	if next.Redelivered && m.recent.find(0, maxKept, next.hasSum) >= 0 {
		return true
	}
	if next.Repeat && m.protocolProves(next, now.Wall) {
		return true
	}
	if m.timeProves(next) {
		m.excused = next.sum
		return true
	}
	m.remember(next, now.Mono)
	return false
}

// Closed notes that a connection ended with a goodbye, so that its client missed no acknowledgement.
func (m *Memory) Closed(connection uint64) {
	if connection == m.connection {
		m.closed = true
		m.stay = trend{}
		m.unsaved = true
	}
}

func (m *Memory) use(connection uint64) {
	if connection == m.connection {
		return
	}
	m.connection = connection
	m.followsBreak = !m.closed
	m.unsaved = m.unsaved || m.closed
	m.closed = false
	m.fresh = 0
	m.excused = 0
}

// protocolProves judges a message that its sender has marked as a repeat.
func (m *Memory) protocolProves(next arrival, now message.Time) bool {
	age := m.findNumbered(next)
	switch {
	case age < 0:
		return false
	case m.numbers.holds(2) && age < int(m.stay.run):
		return true
	case m.recent.count() == 1:
		// One message shows neither that the ids advance nor that the times rise, so it takes both.
		return next.First != 0 && now.Sub(next.Last).Abs() < runningClock
	}
	// Its ids have started again before, or it has said goodbye since. So this one may belong to
	// a new round.
	return m.numbers.run >= 2 && m.bytesIdentify(next)
}

func (a arrival) hasSum(p fingerprint) bool { return p.sum() == a.sum }

// findNumbered gives the age of the message under its packet id, or -1. It looks as far back as the
// ids have advanced.
func (m *Memory) findNumbered(next arrival) int {
	distance := 0
	for age := range min(int(m.numbers.run), m.recent.count()) {
		stored := m.recent.at(age)
		if age > 0 {
			distance += int(m.recent.at(age-1).number() - stored.number())
		}
		if distance >= halfOfNumbers {
			break
		}
		if stored.number() == next.Number && next.hasSum(stored) {
			return age
		}
	}
	return -1
}

// bytesIdentify reports whether the device has shown that it never sends the same bytes twice. A few
// messages differ by chance, as a door's "open" and "closed" do, so it takes a long run or a clock that runs.
func (m *Memory) bytesIdentify(next arrival) bool {
	sums := make([]uint64, min(m.recent.count(), distinctReach))
	risingTimes := 0
	for age := range sums {
		stored := m.recent.at(age)
		sums[age] = stored.sum()
		if stored.kind() == uniqueTime {
			risingTimes++
		}
	}
	hasRunningClock := next.First != 0 && risingTimes >= 2
	if len(sums) < longRun && !hasRunningClock {
		return false
	}
	slices.Sort(sums)
	return len(slices.Compact(sums)) == len(sums)
}

// timeProves reports whether a stored message has these bytes, with a time that its device gives only once.
func (m *Memory) timeProves(next arrival) bool {
	if next.First == 0 || next.First > m.newest {
		return false
	}
	if next.sum == m.excused && !m.wasHeldBack(next) {
		return false // Twice in a row is a clock that has stopped.
	}
	hasUniqueTime := func(p fingerprint) bool {
		return (p.kind() == uniqueTime && next.hasSum(p)) || p.matchesFormat1(next)
	}
	if !next.relayed {
		isCatchingUp := m.followsBreak && m.fresh < catchUpMessages
		return isCatchingUp && m.times.holds(2) && m.recent.find(m.fresh, maxKept, hasUniqueTime) >= 0
	}
	// With no broken connection to go by, a coarse clock must be ruled out. Its first two readings
	// may fall on both sides of a tick, and its present second may not be over.
	mayBeCoarse := isWholeSecond(next.First) && isWholeSecond(next.Last) && !m.followsFraction
	if mayBeCoarse && next.Last == m.newest {
		return false
	}
	return m.times.holds(3) && m.recent.find(0, maxKept, hasUniqueTime) >= 0
}

func isWholeSecond(t message.Time) bool { return t%message.Time(time.Second) == 0 }

// wasHeldBack reports whether the message is old because of its broker. Then it says nothing about the device's clock.
func (m *Memory) wasHeldBack(next arrival) bool { return next.Requeued && next.Last < m.newest }

func (m *Memory) remember(next arrival, now time.Duration) {
	m.stay.rise()
	m.followNumber(next)
	m.recent.add(newFingerprint(next.sum, next.Number, m.followTime(next)), now)
	m.fresh = min(m.fresh+1, catchUpMessages)
	m.excused = 0
	m.unsaved = true
}

func (m *Memory) followNumber(next arrival) {
	if m.numbers.run == 0 {
		m.numbers.rise()
		return
	}
	step := next.Number - m.recent.at(0).number()
	if step > 0 && step < halfOfNumbers {
		m.numbers.rise()
		return
	}
	// After a long run, a new start is a reboot and not a habit.
	m.numbers.restart(m.numbers.run < longRun)
}

// followTime reports whether the message's time is the device's latest, and so its own.
func (m *Memory) followTime(next arrival) kind {
	switch {
	case next.First == 0:
		return plain
	case next.First > m.newest:
		m.times.rise()
	case m.wasHeldBack(next):
		return uniqueTime
	case next.topic == m.newestTopic:
		m.times.restart(true)
	default:
		// An event may have the time of a sample. That proves nothing, for or against.
		return plain
	}
	m.followsFraction = next.topic == m.newestTopic && !isWholeSecond(m.newest)
	m.newest = next.Last
	m.newestTopic = next.topic
	return uniqueTime
}
