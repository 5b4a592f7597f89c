package scales

import (
	"time"

	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// prompter decides when and how to ask a scale for weights. It asks for a stream where the protocol
// has one, falls back on each kind of poll until one is answered, and leaves alone a scale that
// sends by itself. It does no I/O.
type prompter struct {
	protocol *wire.Protocol
	interval time.Duration
	// mayStream is false if the user asked for polling.
	mayStream bool

	// choice is the request in use: an index into the protocol's polls, or streamChoice.
	choice int
	// proven is set once it has worked, after which a miss is the line's fault.
	proven bool
	// sent is when the last request went. answers counts the live frames since then that came with no
	// pause of replyPatience, the last of them at answered.
	sent, answered time.Time
	answers        int
	// outstanding is set from a request until its answer, which is given up at answerBy.
	outstanding bool
	answerBy    time.Time
	// askedForStream is set once the scale may be streaming because of us.
	askedForStream bool
	// restart is set when another request may have ended the stream.
	restart   bool
	holdUntil time.Time
	// unasked counts live frames in a row that answered no request.
	unasked int
}

const (
	streamChoice = -1
	// afterNoise is how long a poll is still waited for once something else has come.
	afterNoise = 200 * time.Millisecond
)

func newPrompter(protocol *wire.Protocol, config *Config, now time.Time) prompter {
	p := prompter{
		protocol: protocol, interval: max(config.pollInterval(), protocol.Gap),
		mayStream: protocol.Stream != "" && config.PollInterval == 0 && !config.Quiet,
		holdUntil: now.Add(firstListen), unasked: 1,
	}
	if p.mayStream {
		p.choice = streamChoice
	}
	return p
}

// awaiting reports whether a poll is in flight, so that nothing else may be sent.
func (p *prompter) awaiting(now time.Time) bool { return p.outstanding && now.Before(p.answerBy) }

// heard takes note of a frame, and reports whether it answers a request.
func (p *prompter) heard(kind wire.Kind, now time.Time) (asked bool) {
	asked = p.awaiting(now)
	switch {
	case kind.Live():
		if p.choice == streamChoice && now.Sub(p.answered) > replyPatience {
			p.answers = 0
		}
		p.answers++
		p.answered, p.outstanding = now, false
		p.unasked++
		if asked {
			p.unasked = 0
		}
		if p.unasked > 1 && p.choice != streamChoice {
			p.holdUntil = now.Add(replyPatience)
		}
	case !asked:
	case kind == wire.Busy:
		p.answers++
		p.outstanding = false
	case kind == wire.Refused:
		p.outstanding = false
	case p.proven:
		// This may be noise ahead of the answer, or an answer that cannot be read.
		p.answerBy = earliest(p.answerBy, now.Add(afterNoise))
	}
	return asked
}

// interrupted takes note that some other request was sent.
func (p *prompter) interrupted() { p.restart, p.unasked = true, 0 }

// hurry makes the next poll due as soon as the scale can take it.
func (p *prompter) hurry() {
	if p.choice != streamChoice && !p.sent.IsZero() {
		p.sent = earliest(p.sent, time.Now().Add(-p.interval))
	}
}

// next gives the request to send now, if any, and the time at which to call again.
func (p *prompter) next(now, lastSent, lastLive time.Time) (request string, again time.Time) {
	if len(p.protocol.Polls) == 0 {
		return "", now.Add(time.Second)
	}
	due := p.sent.Add(p.interval)
	switch {
	case p.outstanding:
		due = p.answerBy
	case p.choice != streamChoice:
	case p.restart:
		due = now
	case p.answers > 0:
		due = lastLive.Add(replyPatience)
	}
	due = latest(latest(due, p.holdUntil), lastSent.Add(p.protocol.Gap))
	if now.Before(due) {
		return "", due
	}
	wasStream := p.choice == streamChoice
	if !p.sent.IsZero() && !p.proven {
		p.judgeChoice()
	}
	// A stream that we give up may only be slow. It must not go on, since after a crash its frames
	// could not be told from prints.
	if wasStream && p.choice != streamChoice && !p.protocol.StopIsPoll() {
		p.sent, p.holdUntil = time.Time{}, now.Add(stopDelay)
		p.outstanding = false
		return p.protocol.StopStream, p.holdUntil
	}
	p.sent, p.answerBy = now, now.Add(replyPatience)
	p.outstanding, p.restart = true, false
	p.answers = 0
	if p.choice == streamChoice {
		p.askedForStream = true
		return p.protocol.Stream, now.Add(replyPatience)
	}
	return p.protocol.Polls[p.choice%len(p.protocol.Polls)], now.Add(replyPatience)
}

// judgeChoice moves on from a request that did not do its job. One frame is no stream.
func (p *prompter) judgeChoice() {
	p.proven = p.answers > 1 || (p.answers == 1 && p.choice != streamChoice)
	if p.proven || (p.answers == 1 && p.restart) {
		return
	}
	p.choice++
	if p.choice >= len(p.protocol.Polls) {
		p.choice = 0
		if p.mayStream {
			p.choice = streamChoice
		}
	}
}
