package history

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

const (
	// DefaultStay is how long a truck may take from its first weighing to its second.
	DefaultStay = 12 * time.Hour
	longestStay = 366 * 24 * time.Hour
)

// TicketsQuery asks for weighings in pairs.
type TicketsQuery struct {
	Filter
	// Label names the label that tells the trucks apart, such as plate.
	Label string
	// Within is DefaultStay if it is 0.
	Within time.Duration
	// MaxWeighings, if set, refuses a span with more weighings that have the label.
	MaxWeighings int
}

// Weighing is one of a ticket's two.
type Weighing struct {
	ID      string          `json:"id"`
	Gateway string          `json:"gateway"`
	Device  string          `json:"device"`
	Time    message.Time    `json:"time"`
	Weight  message.Decimal `json:"weight"`
}

// Ticket is a pair of weighings, or a First that has no Second.
type Ticket struct {
	Site string `json:"site"`
	// Label is the label's value.
	Label  string    `json:"label"`
	Unit   string    `json:"unit"`
	First  Weighing  `json:"first"`
	Second *Weighing `json:"second,omitempty"`
	// Net is the heavier weight less the lighter.
	Net *message.Decimal `json:"net,omitempty"`
	// Direction is "in" if the truck left lighter, "out" if it left heavier, and else empty.
	Direction string `json:"direction,omitempty"`
	// Doubtful says that the truck missed a weighing before or after this pair, with no break longer
	// than a stay between. If it was before, the two do not belong together.
	Doubtful bool `json:"doubtful,omitempty"`
}

// time is when the ticket was complete.
func (t *Ticket) time() message.Time {
	if t.Second != nil {
		return t.Second.Time
	}
	return t.First.Time
}

// Tickets has a span's tickets by the time of their second weighing, and the weighings left over.
type Tickets struct {
	Paired   []Ticket `json:"tickets"`
	Unpaired []Ticket `json:"unpaired"`
}

type truck struct{ site, label, unit string }

// Tickets pairs each weighing that has the label with the next one of the same site, value and unit,
// on whichever scale, if that comes within the time. The span never changes which two are paired.
func (s *Store) Tickets(ctx context.Context, query TicketsQuery) (Tickets, error) {
	query.Within = cmp.Or(query.Within, DefaultStay)
	switch {
	case query.Label == "":
		return Tickets{}, refuse("name the label that tells the trucks apart, such as plate")
	case query.Within < 0 || query.Within > longestStay:
		return Tickets{}, refuse("within: must be from 1s to 366d")
	}
	if err := errors.Join(query.Validate(), s.refusePruned(ctx, query.From)); err != nil {
		return Tickets{}, err
	}
	weighings, err := s.readVisits(ctx, query)
	if err != nil {
		return Tickets{}, err
	}
	var mostPairs int
	for _, ofTruck := range weighings {
		mostPairs += len(ofTruck) / 2
	}
	tickets := Tickets{Paired: make([]Ticket, 0, mostPairs), Unpaired: []Ticket{}}
	now := message.TimeOf(time.Now())
	for truck, rest := range weighings {
		for len(rest) > 0 {
			length := 1
			for length < len(rest) && rest[length].Time.Sub(rest[length-1].Time) <= query.Within {
				length++
			}
			tickets.addRun(query, truck, rest[:length], now)
			rest = rest[length:]
		}
	}
	for _, list := range [][]Ticket{tickets.Paired, tickets.Unpaired} {
		slices.SortFunc(list, func(a, b Ticket) int {
			if a.time() != b.time() {
				return cmp.Compare(a.time(), b.time())
			}
			return cmp.Or(cmp.Compare(a.Site, b.Site), cmp.Compare(a.First.ID, b.First.ID))
		})
	}
	return tickets, nil
}

// addRun pairs a run: weighings of one truck with no break longer than a stay between them.
func (t *Tickets) addRun(query TicketsQuery, of truck, run []Weighing, now message.Time) {
	last := run[len(run)-1].Time
	// A run that goes on past the span has not been read to its end.
	hasEnded := now.Sub(last) > query.Within && (query.To == 0 || last < query.To)
	for pair := range slices.Chunk(run, 2) {
		ticket := Ticket{Site: of.site, Label: of.label, Unit: of.unit, First: pair[0]}
		list := &t.Unpaired
		if len(pair) == 2 {
			ticket.complete(&pair[1])
			ticket.Doubtful = hasEnded && len(run)%2 == 1
			list = &t.Paired
		}
		if query.includes(ticket.time()) {
			*list = append(*list, ticket)
		}
	}
}

func (t *Ticket) complete(second *Weighing) {
	gained := second.Weight.Sub(t.First.Weight)
	t.Second, t.Net = second, new(gained.Abs())
	switch gained.Sign() {
	case -1:
		t.Direction = "in"
	case 1:
		t.Direction = "out"
	}
}

// readVisits gives each truck's weighings in order, from the start of a run. It reads back
// before the span, ever further, until each truck has had a break longer than a stay.
func (s *Store) readVisits(ctx context.Context, query TicketsQuery) (map[truck][]Weighing, error) {
	span := query.Filter
	if span.To != 0 {
		span.To = span.To.Add(query.Within)
	}
	visits, err := s.readLabelled(ctx, query, span)
	if err != nil || query.From == 0 {
		return visits, err
	}
	for reach := query.Within; span.From > 1; reach = min(2*reach, longestStay) {
		var unsure []truck
		for truck, weighings := range visits {
			if weighings[0].Time.Sub(span.From) < query.Within {
				unsure = append(unsure, truck)
			}
		}
		if len(unsure) == 0 {
			break
		}
		span.From, span.To = max(span.From.Add(-reach), 1), span.From
		earlier, err := s.readLabelled(ctx, query, span)
		if err != nil {
			return nil, err
		}
		for _, truck := range unsure {
			before, next := earlier[truck], visits[truck][0].Time
			start := len(before)
			for ; start > 0 && next.Sub(before[start-1].Time) <= query.Within; start-- {
				next = before[start-1].Time
			}
			visits[truck] = slices.Concat(before[start:], visits[truck])
		}
	}
	return visits, nil
}

// readLabelled gives each truck's weighings of the span, in order.
func (s *Store) readLabelled(ctx context.Context, query TicketsQuery, span Filter) (map[truck][]Weighing, error) {
	var count atomic.Int64
	admit := func() error {
		if most := cmp.Or(query.MaxWeighings, maxReportRows); count.Add(1) > int64(most) {
			return refuse("more than %d weighings have that label; narrow the span or the devices", most)
		}
		return nil
	}
	parts, err := inSlices(ctx, s, span, func(ctx context.Context, slice Filter) (map[truck][]Weighing, error) {
		return s.readSlice(ctx, query.Label, slice, admit)
	})
	if err != nil {
		return nil, err
	}
	found := parts[0]
	for _, part := range parts[1:] {
		for truck, weighings := range part {
			found[truck] = append(found[truck], weighings...)
		}
	}
	return found, nil
}

// readSlice calls admit for each weighing before it keeps it.
func (s *Store) readSlice(ctx context.Context, label string, slice Filter, admit func() error) (map[truck][]Weighing, error) {
	where := slice.where(s.db, "time")
	labelled := labelExpression(s.db, where, label)
	whereMayHaveLabel(s.db, where, label)
	query := "SELECT site, " + labelled + ", unit, id, gateway, device, time, " + exactColumn(s.db, "net") + " FROM weighings" + where.String()
	found := map[truck][]Weighing{}
	var site string
	var value, unit sql.NullString
	var one Weighing
	var at sqldb.ScannedTime
	var net sql.RawBytes
	fields := []any{&site, &value, &unit, &one.ID, &one.Gateway, &one.Device, &at, &net}
	err := s.db.Select(query, where.Values...).Each(ctx, func(row *sql.Rows) (err error) {
		if err := row.Scan(fields...); err != nil || value.String == "" {
			return err
		}
		if err := admit(); err != nil {
			return err
		}
		one.Time = at.Time
		one.Weight, err = message.ParseDecimal([]byte(net))
		key := truck{site, value.String, unit.String}
		found[key] = append(found[key], one)
		return err
	})
	for _, weighings := range found {
		slices.SortFunc(weighings, func(a, b Weighing) int {
			if a.Time != b.Time {
				return cmp.Compare(a.Time, b.Time)
			}
			return cmp.Compare(a.ID, b.ID)
		})
	}
	return found, err
}
