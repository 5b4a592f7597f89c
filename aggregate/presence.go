package aggregate

import (
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate/internal/stored"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

const (
	// minSilence is the shortest silence that disconnects a device.
	minSilence = 5 * time.Second
	// assumedInterval stands in for the usual interval until that is known.
	assumedInterval = time.Hour
	// rhythmGuess is the evidence from which silence is judged by the usual interval, and rhythmProof
	// that from which a longer gap is an outage. A gap counts 1, or rhythmGuess if it is too long to
	// be part of the messages with which a device greets.
	rhythmGuess = 5
	rhythmProof = 10
	greetingGap = 10 * time.Second
)

// presence knows whether a device is there, and how often it usually speaks.
type presence struct {
	connected bool
	serial    string
	// seen is the last sign of life.
	seen message.Instant
	// excused is the last moment at which the gateway was not listening.
	excused time.Duration
	// wasDeaf is set until a message ends the gap in which that was so.
	wasDeaf bool
	// hasLeft is set from the clean end of a connection until the next sign of life.
	hasLeft bool
	// isOnChange is set for a device that is silent while nothing changes.
	isOnChange bool
	// isOccupied is set while a command may keep the device from sending.
	isOccupied bool

	// announced counts the samples of the current message that are still to come.
	announced   int
	amidMessage bool
	lastMessage time.Duration
	rhythm      rhythm

	rate, counted float64
	countingFor   time.Duration
}

// rhythm learns the usual interval: the longest gap of late, so that bursts do not hide it.
type rhythm struct {
	evidence uint8
	usual    time.Duration
	// longest is the longest gap of the current period, which has lasted for period.
	longest, period time.Duration
	// outage is the last gap that was too long, and active is the time since.
	outage, active time.Duration
}

func (r *rhythm) isKnown() bool { return r.evidence >= rhythmProof }

func (r *rhythm) patience() time.Duration {
	if r.evidence < rhythmGuess {
		return 3 * max(r.usual, assumedInterval)
	}
	return max(3*r.usual, minSilence)
}

func (r *rhythm) learn(gap time.Duration) {
	gap = min(gap, 366*day) / time.Millisecond * time.Millisecond
	switch {
	case !r.isKnown():
		r.evidence++
		if gap >= greetingGap {
			r.evidence += rhythmGuess - 1
		}
	case gap > r.patience():
		// One long gap is an outage. A second like it, with little between, is the new rhythm.
		isRhythm := gap < 2*r.outage && r.outage < 2*gap && r.active < gap/2
		r.outage, r.active = gap, 0
		if !isRhythm {
			return
		}
	case r.outage > 0:
		r.active += gap
		if r.active > r.outage {
			r.outage, r.active = 0, 0
		}
	}
	r.usual, r.longest = max(r.usual, gap), max(r.longest, gap)
	r.period += gap
	if r.period >= 2*max(r.usual, time.Second) {
		r.usual = r.longest
		r.longest, r.period = 0, 0
	}
}

// see notes a sign of life.
func (p *presence) see(now message.Instant) { p.seen, p.hasLeft = now, false }

// announce says that the next samples came in one message.
func (p *presence) announce(samples int) { p.announced, p.amidMessage = samples, false }

// excuse says that the silence until now is not the device's.
func (p *presence) excuse(now message.Instant) { p.excused, p.wasDeaf = now.Mono, true }

// count learns from a sample. repeats is false for one that only brings new fields, as the first
// round of a device with a topic for each value does.
func (p *presence) count(at place, repeats bool, mono time.Duration) {
	if !p.amidMessage {
		gap := mono - p.lastMessage
		if at.standing == inStep {
			gap = max(gap, at.elapsed) // stored samples come faster than the device reports
		}
		if repeats && (!p.wasDeaf || !p.rhythm.isKnown()) {
			p.rhythm.learn(gap)
		}
		p.lastMessage, p.wasDeaf = mono, false
	}
	p.announced = max(p.announced-1, 0)
	p.amidMessage = p.announced > 0
	if at.standing != inStep || !repeats {
		return
	}
	if p.rhythm.isKnown() && at.elapsed > p.rhythm.patience() {
		p.counted, p.countingFor = 0, 0
		return
	}
	p.counted++
	p.countingFor += at.elapsed
	if p.countingFor >= 2*time.Second {
		p.rate = p.counted / p.countingFor.Seconds()
		p.counted, p.countingFor = 0, 0
	}
}

// samplesPerSecond is the usual rate, or 0 while that is not known. spacing is the clock's.
func (p *presence) samplesPerSecond(spacing time.Duration) float64 {
	switch {
	case p.rate > 0:
		return p.rate
	case p.countingFor > 0:
		return p.counted / p.countingFor.Seconds()
	case spacing > 0: // just after a restart
		return 1 / spacing.Seconds()
	}
	return 0
}

// patience is the silence that disconnects the device, or never.
func (p *presence) patience(c *call) time.Duration {
	switch rule := c.settings.Weighing.Rule; {
	case !p.connected || c.settings.DisconnectAfter == Never:
		return never
	case c.settings.DisconnectAfter > 0:
		return time.Duration(c.settings.DisconnectAfter)
	case !c.clock.started || p.isOnChange || rule == RuleEach || rule == RulePrint:
		return never
	case p.hasLeft:
		return max(3*p.rhythm.usual, minSilence)
	}
	return p.rhythm.patience()
}

func (p *presence) due(c *call) time.Duration {
	patience := p.patience(c)
	if patience == never || p.isOccupied {
		return never
	}
	return max(p.seen.Mono, p.excused) + patience
}

// code dates the last sign of life by the wall clock when reading, which shows now.
func (p *presence) code(c *compact.Codec, present message.Time, now message.Instant) {
	hasSerial, hasOutage := p.serial != "", p.rhythm.outage > 0
	stored.Flags(c, &p.connected, &p.hasLeft, &hasSerial, &hasOutage, &p.isOnChange)
	p.codeSeen(c, present, now)
	p.rhythm.code(c, hasOutage)
	if hasSerial {
		compact.Text(c, &p.serial)
	}
}

func (p *presence) codeSeen(c *compact.Codec, present message.Time, now message.Instant) {
	stored.Time(c, &p.seen.Wall, present)
	if c.Reading() {
		p.seen.Mono = now.Mono - min(max(now.Wall.Sub(p.seen.Wall), 0), 366*day)
	}
}

func (r *rhythm) code(c *compact.Codec, hasOutage bool) {
	stored.Spans(c, &r.usual, &r.longest, &r.period)
	compact.Uint(c, &r.evidence)
	if hasOutage {
		stored.Spans(c, &r.outage, &r.active)
	}
}
