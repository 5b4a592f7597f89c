package listener

import (
	"strconv"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
)

// store is the loop's side of the Sink. Ticket 0 is always durable.
type store struct {
	sink mqtt.Sink
	// tx is open while depth is above 0.
	tx    mqtt.Tx
	depth int
	// ticket is that of the open Tx, or else of the last one.
	ticket  mqtt.Ticket
	durable mqtt.Ticket

	// awaited and patience sum up who has begun to wait since the Sink was last told.
	awaited  mqtt.Ticket
	patience time.Duration

	// latency is how long a commit usually takes. The commit being timed was awaited at timedFrom.
	latency   time.Duration
	timed     mqtt.Ticket
	timedFrom time.Duration

	scratch []byte
}

// begin opens a Tx, or joins the one that is open. Each begin needs an end.
func (s *store) begin() mqtt.Tx {
	if s.depth == 0 {
		s.tx = s.sink.Begin()
		s.ticket = s.tx.Ticket()
	}
	s.depth++
	return s.tx
}

func (s *store) end() {
	s.depth--
	if s.depth == 0 {
		s.tx.End()
	}
}

// await notes that a client waits for the ticket, and how long it can.
func (s *store) await(ticket mqtt.Ticket, patience time.Duration) {
	if ticket <= s.durable {
		return
	}
	if s.awaited == 0 || patience < s.patience {
		s.patience = patience
	}
	s.awaited = max(s.awaited, ticket)
}

// tellSink passes on all that await has noted, in one call.
func (s *store) tellSink(now time.Duration) {
	if s.awaited == 0 {
		return
	}
	if s.patience == 0 && s.timed == 0 {
		s.timed, s.timedFrom = s.awaited, now
	}
	s.sink.Await(s.awaited, s.patience)
	s.awaited = 0
}

// refresh reports whether more has become durable.
func (s *store) refresh(now time.Duration) bool {
	before := s.durable
	s.durable = s.sink.Durable()
	if s.timed != 0 && s.timed <= s.durable {
		s.latency += (min(now-s.timedFrom, longestProbe) - s.latency) / 8
		s.timed = 0
	}
	return s.durable > before
}

// put stores r for a session, or with sessionID 0 for none.
func (s *store) put(sessionID uint64, r record) {
	codec := compact.Writer(append(s.scratch[:0], formatVersion))
	compact.Uint(&codec, &sessionID)
	r.code(&codec)
	s.begin().Put(recordKey(sessionID, r), codec.Data())
	s.end()
	if len(codec.Data()) <= writeSize {
		s.scratch = codec.Data()
	}
}

// delete undoes put. Of r it needs only the name.
func (s *store) delete(sessionID uint64, r record) {
	s.begin().Delete(recordKey(sessionID, r))
	s.end()
}

func recordKey(sessionID uint64, r record) string {
	kind, name := r.name()
	return string(rune(kind)) + "/" + strconv.FormatUint(sessionID, 10) + "/" + name
}
