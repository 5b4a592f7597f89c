package subscriber

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/packet"
)

// withheld is a ticket that never becomes durable.
const withheld mqtt.Ticket = math.MaxUint64

// owedAcks are the acknowledgements of the messages that the Sink has taken, oldest first.
type owedAcks []owedAck

// owedAck is due once its ticket is durable.
type owedAck struct {
	ticket mqtt.Ticket
	id     uint16
}

// add withholds the acknowledgement of a message in that commit, and releases the one before.
func (o *owedAcks) add(id uint16, ticket mqtt.Ticket) {
	o.release(ticket)
	*o = append(*o, owedAck{ticket: withheld, id: id})
}

// release makes the withheld acknowledgement due with that commit.
func (o *owedAcks) release(ticket mqtt.Ticket) {
	if last := len(*o) - 1; last >= 0 && (*o)[last].ticket == withheld {
		(*o)[last].ticket = ticket
	}
}

func (o *owedAcks) hasOnlyWithheld() bool { return len(*o) == 1 && (*o)[0].ticket == withheld }

// appendDue encodes and takes out those that are due.
func (o *owedAcks) appendDue(out []byte, durable mqtt.Ticket) []byte {
	count := 0
	for _, ack := range *o {
		if ack.ticket > durable {
			break
		}
		out = packet.Ack{Type: packet.TypePuback, ID: ack.id}.Append(out, packet.V5)
		count++
	}
	*o = slices.Delete(*o, 0, count)
	return out
}

// acknowledge sends the acknowledgements of each commit in one write, until ctx ends or one fails.
func (in *intake) acknowledge(ctx context.Context, to *wire) error {
	quiet := time.NewTimer(quietTime)
	defer quiet.Stop()
	var out []byte
	for {
		select {
		case <-in.durable:
		case <-quiet.C:
		case <-ctx.Done():
			return ctx.Err()
		}
		out = in.appendDue(out[:0], quiet)
		if err := in.tendOvertakers(quiet); err != nil {
			return err
		}
		if len(out) > 0 {
			to.Lock()
			_, err := to.Write(out)
			to.Unlock()
			if err != nil {
				return err
			}
		}
		in.mu.Lock()
		if len(in.held) > 0 && !in.finished && !in.expectsNewest {
			in.retryLocked()
		}
		close(in.progress)
		in.progress = make(chan struct{})
		in.mu.Unlock()
	}
}

// appendDue encodes what is to be sent now, and sets quiet for when to look again.
func (in *intake) appendDue(out []byte, quiet *time.Timer) []byte {
	in.mu.Lock()
	defer in.mu.Unlock()
	now, owedBefore := time.Now(), len(in.owed)
	out = in.owed.appendDue(out, in.sink.Durable())
	if count := owedBefore - len(in.owed); count > 0 {
		in.lastSent = now
		in.window.committed(owedBefore, now)
		in.acknowledged.Add(uint64(count))
	}
	untilQuiet := in.lastHeard.Add(quietTime).Sub(now)
	cannotWait := in.finished || in.window.carriesOne()
	switch {
	case in.owed.hasOnlyWithheld() && !in.pinged && (untilQuiet <= 0 || cannotWait):
		// The answer shows that the acknowledgements before the withheld one have arrived.
		in.pinged = true
		out = packet.AppendPingreq(out)
	case untilQuiet > 0:
		quiet.Reset(untilQuiet)
	case len(in.held) > 0:
		in.expectsNewest = false
	}
	return out
}

// pong releases the withheld acknowledgement, if that is what the ping was for.
func (in *intake) pong() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.pinged {
		return
	}
	in.pinged = false
	in.window.fellQuiet = true
	in.owed.release(in.forgetNewestLocked())
}
