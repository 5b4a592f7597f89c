package listener

import (
	"context"
	"slices"
	"time"
)

// answerWait is how long an answer is expected to a command without a deadline.
const answerWait = 10 * time.Second

// sentCommands are those of a connection that may still be on their way.
type sentCommands struct {
	// answerBy is how long an answer is expected.
	answerBy    time.Duration
	unconfirmed []sentCommand
}

type sentCommand struct {
	// end is where it ends in the connection's stream.
	end      uint64
	deadline time.Duration
}

// firstDeadline forgets the commands that have arrived, and returns the first deadline of the rest.
func (s *sentCommands) firstDeadline(on *stream) time.Duration {
	if len(s.unconfirmed) == 0 {
		return never
	}
	arrived, first := on.arrived(), never
	s.unconfirmed = slices.DeleteFunc(s.unconfirmed, func(command sentCommand) bool { return command.end <= arrived })
	for _, command := range s.unconfirmed {
		first = min(first, command.deadline)
	}
	return first
}

// sendCommand writes straight to the sockets, past the sessions' queues, and reports whether any took it.
func (s *sender) sendCommand(ctx context.Context, command *envelope, offers []offer) (sent bool) {
	// The offers are copied, as a connection that fails here has its will routed.
	for _, to := range slices.Clone(offers) {
		c := to.session.conn
		if c == nil || !c.replies.sentConnack || !c.stream.isWritable() {
			continue
		}
		if ctx.Err() != nil || s.elapsed() >= command.expiresAt {
			break
		}
		to.envelope = command
		if s.writeCommand(c, to.delivery) {
			sent = true
		}
	}
	return sent
}

func (s *sender) writeCommand(c *conn, d delivery) bool {
	to, stream := c.session, &c.stream
	d.setSequence(to.nextSequence)
	if !to.mayCarry(&d) {
		d.qos = 0
	}
	out, fits := s.appendPublish(s.buffer[:0], c, &d)
	if !fits {
		return false
	}
	before := stream.written
	s.write(c, out)
	if stream.written == before {
		// Not a byte has left, and none must leave later.
		c.withdrawCommands()
		return false
	}
	if d.qos > 0 {
		to.nextSequence++
		to.inFlight = append(to.inFlight, delivery{sequence: d.sequence, id: d.id, qos: d.qos})
	}
	c.commands.answerBy = s.now + answerWait
	if d.expiresAt != never {
		c.commands.answerBy = d.expiresAt
		c.commands.unconfirmed = append(c.commands.unconfirmed, sentCommand{end: stream.written + uint64(len(stream.unsent)), deadline: d.expiresAt})
		s.checkBy(c.commands.firstDeadline(stream))
	}
	c.rewatch()
	return true
}

// checkCommands resets c if TCP would deliver a command after its deadline. It returns when to check again.
func (c *conn) checkCommands() time.Duration {
	if first := c.commands.firstDeadline(&c.stream); first > c.table.now {
		return first
	}
	c.withdrawCommands()
	return never
}

func (c *conn) withdrawCommands() {
	c.table.report(faultLateCommand, c, "")
	c.stream.discardOnClose()
	c.abort()
}
