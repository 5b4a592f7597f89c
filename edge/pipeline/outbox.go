package pipeline

import (
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/util/logonce"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
	"github.com/weighbridge-io/weighbridge/edge/input"
)

// maxOpenBatch bounds the messages that wait in memory for a commit. Each class of input stops at
// its own fraction of it, so that a flood of one cannot stall the others.
const maxOpenBatch = 4 << 20

// outbox turns facts into numbered messages, and gathers them for the next commit.
type outbox struct {
	buffer   *buffer.Buffer
	schedule *schedule
	observer Observer
	display  Display
	problem  *logonce.Log
	counters *Counters

	mint    mint
	lineage lineage
	// envelope is that of the last message made.
	envelope message.Envelope
	// batch is open, and ticket names the commit that it will become.
	batch  *buffer.Batch
	ticket input.Ticket
	// liveSince is when the oldest live value in batch was made, or never.
	liveSince time.Duration
}

// hasRoom reports whether input of that class can be stored now.
func (o *outbox) hasRoom(class buffer.Class) bool {
	limit := maxOpenBatch / 4
	switch class {
	case buffer.ClassReserve:
		limit = maxOpenBatch
	case buffer.ClassSamples:
		limit = maxOpenBatch * 3 / 4
	default:
	}
	return o.batch.Size() < limit && o.buffer.HasRoom(class)
}

func (o *outbox) hasRoomForAll() bool {
	return o.hasRoom(buffer.ClassSamples) && o.hasRoom(buffer.ClassForwarded) && o.hasRoom(buffer.ClassInvalid)
}

// hasOnlyInvalidFilledUp reports whether unreadable messages have used up their share of the buffer.
func (o *outbox) hasOnlyInvalidFilledUp() bool {
	return !o.buffer.HasRoom(buffer.ClassInvalid) && o.buffer.HasRoom(buffer.ClassSamples)
}

// encode makes a fact the next message of its series, or with nil a series by itself. The envelope
// and the parcel's body are valid until the next message is made.
func (o *outbox) encode(of *series, subject string, fact message.Fact) (*message.Envelope, message.Parcel, error) {
	which := seriesOf(fact.Data.Type())
	event := &o.envelope
	*event = o.mint.envelope(subject, fact)
	event.SeriesID, event.SeriesSeq = event.ID, 1
	if of != nil {
		event.SeriesID, event.SeriesSeq = o.lineage.seriesID(of, which), of.last[which]+1
	}
	parcel, err := o.mint.parcel(event, fact.Data)
	if err != nil {
		o.problem.Fail("encode "+string(event.Type), "cannot encode a message", err)
	} else if of != nil {
		of.last[which]++
	}
	return event, parcel, err
}

// post encodes a fact and adds it to the open batch.
func (o *outbox) post(of *series, subject string, fact message.Fact) (message.Parcel, error) {
	envelope, parcel, err := o.encode(of, subject, fact)
	if err != nil {
		return parcel, err
	}
	o.add(&parcel)
	switch seriesOf(envelope.Type) {
	case seriesLive:
		o.liveSince = min(o.liveSince, o.schedule.now.Mono)
	case seriesEvents:
		o.counters.Events++
		o.schedule.eventMade(envelope.Type)
	}
	o.observer.Message(envelope, parcel.Body)
	o.display(envelope, parcel.Body, o.ticket)
	return parcel, nil
}

// hold encodes a fact for the operator to send or discard.
func (o *outbox) hold(of *series, subject string, fact message.Fact) {
	_, parcel, err := o.encode(of, subject, fact)
	if err == nil {
		o.batch.Hold(&parcel)
	}
}

func (o *outbox) forward(parcel *message.Parcel) {
	parcel.ID = o.mint.nextID()
	o.add(parcel)
	o.counters.Forwarded++
}

func (o *outbox) add(parcel *message.Parcel) {
	o.batch.Add(parcel)
	// One message of stored samples can close thousands of minutes.
	if o.batch.Size() > maxOpenBatch {
		o.buffer.Pack(o.batch)
	}
	o.schedule.messageMade()
}

// sealed is a batch on its way to the disk.
type sealed struct {
	batch     *buffer.Batch
	ticket    input.Ticket
	liveSince time.Duration
}

// seal closes the open batch, and opens next.
func (o *outbox) seal(next *buffer.Batch) sealed {
	closed := sealed{batch: o.batch, ticket: o.ticket, liveSince: o.liveSince}
	o.batch = next
	o.ticket++
	o.liveSince = never
	return closed
}
