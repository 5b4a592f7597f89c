package history

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/inbox"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Series names one device's series on one exchange.
type Series = inbox.Series

// Gap is a run of series numbers that the history lacks.
type Gap struct {
	Series
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
	// Before is the time of the next message that is there.
	Before message.Time `json:"before"`
	// Reason is that of the DATA_DROPPED that names these messages. It is empty if none does.
	Reason message.DropReason `json:"reason,omitempty"`
}

// Reuse is a run of series numbers that each stand for more than one message: the gateway went on
// from an earlier state of its data folder. Both are kept, less what TypeDoubleBookingRemoved records.
type Reuse struct {
	Series
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
	// Time is that of the later message with the number First.
	Time message.Time `json:"time"`
}

// Ending is a series that another has replaced, because its gateway lost its state. Nobody can
// know whether it made messages after Last, or what its open minute held.
type Ending struct {
	Series
	Last uint64       `json:"last"`
	Time message.Time `json:"time"`
}

// Drop is a DATA_DROPPED that names no series, so that it cannot be matched to a gap.
type Drop struct {
	Source string       `json:"source"`
	Device string       `json:"device"`
	Time   message.Time `json:"time"`
	message.DataDropped
}

// Verdict is what the series numbers prove. They cannot show messages after a series' newest.
type Verdict struct {
	Series   int    `json:"series"`
	Messages uint64 `json:"messages"`
	// Missing counts the messages of the gaps without a reason, and Dropped those of the others.
	Missing uint64 `json:"missing"`
	Dropped uint64 `json:"dropped"`
	// Reused counts the messages whose number another has too.
	Reused  uint64   `json:"reused"`
	Reuses  []Reuse  `json:"reuses"`
	Gaps    []Gap    `json:"gaps"`
	Endings []Ending `json:"endings"`
	Drops   []Drop   `json:"drops"`
}

// dropped is a range that a DATA_DROPPED names.
type dropped struct {
	message.SeriesRange
	reason message.DropReason
}

// Verify checks the series numbers. It leaves out what lies before from, which may be 0.
func (s *Store) Verify(ctx context.Context, from message.Time) (Verdict, error) {
	verdict := Verdict{Gaps: []Gap{}, Reuses: []Reuse{}, Endings: []Ending{}, Drops: []Drop{}}
	ranges, err := s.readDrops(ctx, from, &verdict)
	if err != nil {
		return verdict, err
	}
	walk := seriesWalk{verdict: &verdict, from: from, dropped: ranges}
	err = inbox.Each(ctx, s.db, inbox.Filter{}, walk.visit)
	walk.endDevice()
	return verdict, err
}

// readDrops returns the named ranges by series id, in order, and adds the other reports to the verdict.
func (s *Store) readDrops(ctx context.Context, from message.Time, verdict *Verdict) (map[string][]dropped, error) {
	rows := s.db.Select("SELECT site, gateway, device, time, data FROM events WHERE type = $1 ORDER BY time",
		string(message.TypeDataDropped))
	ranges := map[string][]dropped{}
	err := rows.Each(ctx, func(row *sql.Rows) error {
		var (
			drop    Drop
			gateway message.Gateway
			at      sqldb.ScannedTime
			data    []byte
		)
		if err := row.Scan(&gateway.Site, &gateway.Name, &drop.Device, &at, &data); err != nil {
			return err
		}
		if err := json.Unmarshal(data, &drop.DataDropped); err != nil {
			return err
		}
		for _, named := range drop.Series {
			ranges[named.SeriesID] = append(ranges[named.SeriesID], dropped{named, cmp.Or(drop.Reason, "unknown")})
		}
		drop.Source, drop.Time = "/"+gateway.String(), at.Time
		if len(drop.Series) == 0 && drop.Time >= from {
			verdict.Drops = append(verdict.Drops, drop)
		}
		return nil
	})
	for _, list := range ranges {
		slices.SortFunc(list, func(a, b dropped) int { return cmp.Compare(a.First, b.First) })
	}
	return ranges, err
}

// explain cuts a gap into the parts that the ranges cover and those that they do not.
func (v *Verdict) explain(gap Gap, ranges []dropped) {
	next, end := gap.First, gap.Last
	take := func(last uint64, reason message.DropReason) {
		last = min(last, end)
		if last < next {
			return
		}
		if reason == "" {
			v.Missing += last - next + 1
		} else {
			v.Dropped += last - next + 1
		}
		if next > gap.First && v.Gaps[len(v.Gaps)-1].Reason == reason {
			v.Gaps[len(v.Gaps)-1].Last = last
		} else {
			v.Gaps = append(v.Gaps, Gap{Series: gap.Series, First: next, Last: last, Before: gap.Before, Reason: reason})
		}
		next = last + 1
	}
	for _, named := range ranges {
		take(max(named.First, 1)-1, "")
		take(named.Last, named.reason)
	}
	take(end, "")
}
