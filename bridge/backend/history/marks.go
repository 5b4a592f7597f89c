package history

import (
	"context"
	"database/sql"

	"github.com/weighbridge-io/weighbridge/bridge/consumer"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// markUnreceipted is the time before which a message may be stored without a receipt, because the
// inbox was pruned under format 1. Each other mark has the name of a kind of data under keep, and is
// the time before which that has been pruned.
const markUnreceipted = "unreceipted"

// marks holds those that are set.
type marks map[string]message.Time

func readMarks(ctx context.Context, from sqldb.Querier) (marks, error) {
	all := marks{}
	return all, sqldb.SelectFrom(from, "SELECT name, time FROM history_marks").Each(ctx, func(row *sql.Rows) error {
		var name string
		var at sqldb.ScannedTime
		err := row.Scan(&name, &at)
		all[name] = at.Time
		return err
	})
}

// setMark never moves a mark back.
func setMark(ctx context.Context, db sqldb.DB, tx *sql.Tx, name string, at message.Time) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO history_marks (name, time) VALUES ($1, $2)
		ON CONFLICT (name) DO UPDATE SET time = excluded.time WHERE history_marks.time < excluded.time`, name, db.Time(at))
	return err
}

// storedWithoutReceipt looks for a message from before markUnreceipted in the tables. An aggregate has
// no id there, so any part of its window counts as it.
func (w writer) storedWithoutReceipt(ctx context.Context, set marks, one *consumer.Any) (found bool, err error) {
	if one.Time >= set[markUnreceipted] || !one.Time.Believable() {
		return false, nil
	}
	var where sqldb.Where
	Filter{Gateway: one.Gateway, Device: one.Subject}.addDevice(&where)
	table := eventsTable.name
	switch data := one.Data.(type) {
	case message.Aggregate:
		if data.Start < set[minutes.name] {
			return true, nil
		}
		table = "aggregates"
		where.Add("window_start = " + where.Parameter(w.db.Time(data.Start)))
	case message.WeightMeasured:
		table = weighingsTable.name
	}
	if one.Type != message.TypeAggregate {
		where.Add("time = " + where.Parameter(w.db.Time(one.Time)))
		where.Equal("id", one.ID)
	}
	err = w.tx.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM "+table+where.String()+")", where.Values...).Scan(&found)
	return found, err
}
