package listener

import "time"

const (
	// round is how often a connection is read when nothing calls for more.
	round = 180 * time.Millisecond
	// watchedInterval is for single messages that a local subscriber gets, or that get their time of receipt.
	watchedInterval = 15 * time.Millisecond
	// streamInterval is for a stream of those, and for a subscriber's acknowledgements.
	streamInterval = 45 * time.Millisecond
	// longestWait is for a client that will not need its acknowledgement for most of a second.
	longestWait = round + 500*time.Millisecond

	// nagleDelay is how long a client's TCP may hide messages from us while ours delays its ACK.
	nagleDelay = 40 * time.Millisecond
	// longestGap is where all senders are equally slow.
	longestGap = time.Second
	// shortestSample is the least time over which a gap is measured, as reads by the clock blur less.
	shortestSample = 100 * time.Millisecond

	// widestBacklog is the window up to which a backlog is limited by commits rather than by the CPU.
	widestBacklog = 64
	// backlogSlack is allowed for a backlog's way through the network.
	backlogSlack = time.Millisecond

	longestProbe = 300 * time.Millisecond
	// probeGrace is for a client that pauses with less in flight than it has had before.
	probeGrace       = 50 * time.Millisecond
	firstProbePause  = 500 * time.Millisecond
	longestProbeRest = 5 * time.Minute
)

// waits are the delays below longestWait that a client can be given, longest first. Each divides the
// one before, so that connections are read at the same moments and share their commits.
var waits = []time.Duration{round, round / 2, round / 6, round / 12, round / 24, round / 48}

// readIntervals are those at which connections can be read.
var readIntervals = append([]time.Duration{streamInterval}, waits...)

// reading is what one read of a connection found.
type reading struct {
	publishes int
	// trips is how many acknowledgements those will need: one at QoS 1, two at QoS 2.
	trips int
	// unacked is how many acknowledgements the client is now waiting for.
	unacked int
	// delay is the longest that they can have waited to be read.
	delay time.Duration
	// behind is set if we could not take all that it had sent.
	behind bool
	// untimed is set if a sample was given its time of receipt, and relayed if a subscriber got a message.
	untimed, relayed bool
	// pubacks is how many deliveries the client acknowledged.
	pubacks int
}

// pace measures how long one client can wait. It does no I/O, and is told the time.
//
// A client sends until its window of unacknowledged messages is full. The time that takes is its
// lap, and it can wait for most of a lap without being slowed. If it is slowed all the same, its lap
// equals our delay, so the next delay is shorter, until it is free.
//
// MQTT does not tell us the window. It is at least the most that we ever saw in flight, and a probe
// finds the rest: we hold the acknowledgements back until the client falls silent.
type pace struct {
	// wait is how long after a message arrives its commit may start.
	wait time.Duration
	// every is how often to read the socket: one of readIntervals, or 0 for whenever data arrives.
	every time.Duration

	window int
	// gap is the usual time between two trips, or 0 before it is known. Each lap gives a sample.
	gap, lastSample time.Duration
	// lapTrips have been counted since lapFrom.
	lapFrom  time.Duration
	lapTrips int
	// lastTrips came in the read at heardAt.
	heardAt   time.Duration
	lastTrips int
	// busyUntil is a round after we were last behind.
	busyUntil time.Duration
	// speedingUp is set while the gap is falling, as it does when we stop holding a client up.
	speedingUp bool

	// probing means that acknowledgements are to be held until probeEnd.
	probing bool
	// probeAt is when the probe began, or when the last one ended.
	probeAt   time.Duration
	probeRest time.Duration
	// windowBefore is the window at the probe's start, and inFlight what the probe has seen.
	windowBefore, inFlight int
	// provenGap was the gap when a probe last settled the window; 0 means that none has.
	provenGap time.Duration

	// turnaround is how long the client takes to answer an acknowledgement when it has more to send,
	// as it does after a probe. timingTurnaround is set from the probe's end until that answer.
	turnaround       time.Duration
	timingTurnaround bool
}

// observe takes in a read. latency is how long a commit takes.
func (p *pace) observe(now time.Duration, r reading, latency time.Duration) {
	if r.trips > 0 {
		if p.timingTurnaround {
			sample := min(now-p.probeAt-latency, p.gap)
			p.turnaround = max(sample, (p.turnaround+sample)/2, 0)
			p.timingTurnaround = false
		}
		p.measure(now, r)
		p.wait = p.chooseWait(latency)
		if p.speedingUp && r.delay > 0 && r.trips >= p.window {
			p.wait = 0 // A whole window since the last read: it has a backlog.
		}
		if !p.probing && p.wantsProbe(now) {
			p.probing = true
			p.probeAt, p.windowBefore = now, p.window
		}
		p.inFlight = r.unacked
	} else if r.publishes > 0 {
		p.timingTurnaround = false // It has gone on at QoS 0.
	}
	if r.behind {
		p.busyUntil = now + round
		if p.probing {
			p.endProbe(now, latency)
		}
	}
	p.chooseReads(now, r)
}

func (p *pace) measure(now time.Duration, r reading) {
	isFirst := p.window == 0
	if !p.probing && 2*r.unacked > 3*p.window {
		p.provenGap, p.probeRest = 0, 0 // It behaves in a new way.
	}
	p.window = max(p.window, r.unacked, 1)
	p.heardAt, p.lastTrips = now, r.trips
	if isFirst {
		p.lapFrom = now
		return
	}
	p.lapTrips += r.trips
	elapsed := now - p.lapFrom
	lapIsOver := p.lapTrips >= p.window && (elapsed >= shortestSample || p.speedingUp)
	if !lapIsOver && elapsed < longestGap {
		return
	}
	sample := min(max(elapsed/time.Duration(p.lapTrips), 1), longestGap)
	p.lapFrom, p.lapTrips = now, 0
	p.speedingUp = sample < p.gap*2/3
	switch {
	case p.speedingUp || p.gap == 0:
		p.gap = sample
	case sample < 2*p.gap:
		p.gap = (p.gap + sample) / 2
	default:
		// One pause must not make a fast client wait; two in a row are its new rate.
		p.gap = max(p.gap, min(sample, p.lastSample))
	}
	p.lastSample = sample
}

func (p *pace) chooseWait(latency time.Duration) time.Duration {
	spare := p.gap*time.Duration(p.window)*9/10 - latency
	if spare >= longestWait+nagleDelay {
		return longestWait
	}
	allowed := spare / 2
	if p.window > 1 {
		allowed = max(allowed, spare-nagleDelay)
	}
	for _, wait := range waits {
		// One connection that leaves the round doubles the commits of all, so jitter must not move it.
		staysInRound := wait == round && p.wait >= round && allowed >= round*3/4
		// Read at that interval, even a client with one in flight gets a message through in each cycle.
		cycle := nextMultiple((latency+p.turnaround)*9/8, wait)
		if staysInRound || cycle <= p.gap*9/10 || (wait >= watchedInterval && wait <= allowed) {
			return wait
		}
	}
	return 0
}

func (p *pace) wantsProbe(now time.Duration) bool {
	switch {
	case p.gap == 0 || p.gap >= longestProbe || p.speedingUp:
		return false
	case p.doubtsWindow():
		return p.probeAt == 0 || now >= p.probeAt+firstProbePause
	}
	return p.wait < round && p.window < maxUnacked && now >= p.probeAt+p.probeRest
}

// doubtsWindow is true once the client has become much slower: it may now keep fewer in flight.
func (p *pace) doubtsWindow() bool { return p.gap > 2*p.provenGap }

// probeEnd is when to call endProbe, unless more is read before.
func (p *pace) probeEnd() time.Duration {
	silence := 2*p.gap*time.Duration(p.lastTrips) + 5*time.Millisecond
	if p.inFlight < p.window && !p.doubtsWindow() {
		silence += probeGrace
	}
	return min(p.heardAt+silence, p.probeAt+longestProbe)
}

func (p *pace) endProbe(now, latency time.Duration) {
	if p.doubtsWindow() || now >= p.heardAt+probeGrace {
		p.window = max(p.inFlight, 1)
	}
	// A full window gives the same count each time. A busy client or network pauses anywhere.
	if p.window != p.windowBefore {
		p.probeRest = 0
	}
	p.probeRest = min(max(4*p.probeRest, firstProbePause), longestProbeRest)
	p.probing, p.timingTurnaround = false, true
	p.probeAt, p.provenGap = now, p.gap
	p.wait = p.chooseWait(latency)
}

// dropProbe ends a probe that has shown nothing yet.
func (p *pace) dropProbe(now time.Duration) {
	if p.probing {
		p.probing, p.probeAt = false, now
	}
}

func (p *pace) chooseReads(now time.Duration, r reading) {
	switch {
	case p.probing || p.timingTurnaround || now < p.busyUntil:
		p.every = 0
		return
	case r.publishes == 0:
		if r.pubacks > 0 && p.window == 0 {
			p.every = streamInterval
		}
		return
	case p.window == 0 || now-p.heardAt > longestGap:
		p.every = round // It is at QoS 0.
	default:
		p.every = min(p.wait, round)
	}
	switch {
	case !r.untimed && !r.relayed:
	case r.publishes == 1: // A lone message may be a request that awaits its answer.
		p.every = min(p.every, watchedInterval)
	default:
		p.every = min(p.every, streamInterval)
	}
}

// hasBacklog reports whether the client sends each window as fast as commits allow.
func (p *pace) hasBacklog(latency time.Duration) bool {
	lap := p.gap * time.Duration(p.window)
	return p.wait == 0 && p.window > 2 && p.window <= widestBacklog && lap > 0 && lap < 3*latency+backlogSlack
}
