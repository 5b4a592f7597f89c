package history

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

const (
	// pruneRows keeps each transaction short, so that storing goes on in between.
	pruneRows     = 5000
	pruneInterval = time.Hour
	shortestKeep  = time.Hour
)

// Keep is how long each kind of data is kept, by its own time. Zero keeps it for ever.
type Keep struct {
	Live      time.Duration `yaml:"live"`
	Minutes   time.Duration `yaml:"minutes"`
	Hours     time.Duration `yaml:"hours"`
	Days      time.Duration `yaml:"days"`
	Events    time.Duration `yaml:"events"`
	Weighings time.Duration `yaml:"weighings"`
}

// prunable is one kind of data.
type prunable struct {
	name string
	keep time.Duration
	// A kind has either a table with a time column, or a level.
	table string
	level level
}

func (k Keep) kinds() []prunable {
	return []prunable{
		{name: "live", keep: k.Live, table: liveTable.name},
		{name: minutes.name, keep: k.Minutes, level: minutes},
		{name: hours.name, keep: k.Hours, level: hours},
		{name: days.name, keep: k.Days, level: days},
		{name: "events", keep: k.Events, table: eventsTable.name},
		{name: "weighings", keep: k.Weighings, table: weighingsTable.name},
	}
}

// Validate refuses a time so short that it must be a slip, such as 12m for twelve months.
func (k Keep) Validate() error {
	for _, kind := range k.kinds() {
		if kind.keep != 0 && kind.keep < shortestKeep {
			return fmt.Errorf("%s: must be at least 1h; write days as in 90d", kind.name)
		}
	}
	return nil
}

// Pruned is what Prune did to one kind of data.
type Pruned struct {
	Kind   string       `json:"kind"`
	Before message.Time `json:"before"`
	Rows   int64        `json:"rows"`
}

// Prune deletes what is older than keep allows. Receipts stay, so nothing can count twice. So do the
// DATA_DROPPED events that Verify needs, and rows from a clock that was not set, whose age is unknown.
func (s *Store) Prune(ctx context.Context, keep Keep, now time.Time) ([]Pruned, error) {
	all := []Pruned{}
	for _, kind := range keep.kinds() {
		if kind.keep == 0 {
			continue
		}
		// No row is cut in the middle.
		before := now.Add(-kind.keep).Truncate(max(kind.level.length, time.Hour))
		p := pruning{s.db, Pruned{Kind: kind.name, Before: message.TimeOf(before)}}
		var err error
		if kind.table != "" {
			err = p.pruneTable(ctx, kind.table)
		} else {
			err = p.pruneLevel(ctx, kind.level)
		}
		all = append(all, p.Pruned)
		if err != nil {
			return all, fmt.Errorf("prune %s: %w", kind.name, err)
		}
	}
	return all, nil
}

// KeepPruning prunes once an hour until ctx ends. It waits until ready, which says that the tables are there.
func (s *Store) KeepPruning(ctx context.Context, keep Keep, ready func() bool, log *slog.Logger) {
	for wait := time.Second; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		if !ready() {
			continue
		}
		wait = pruneInterval
		all, err := s.Prune(ctx, keep, time.Now())
		for _, done := range all {
			if done.Rows > 0 {
				log.Info("pruned", "kind", done.Kind, "before", done.Before, "rows", done.Rows)
			}
		}
		if err != nil && !errors.Is(err, context.Canceled) {
			log.Error("cannot prune, and will try again in an hour", "error", err)
		}
	}
}

// rowID names the column by which a row can be found again within a transaction.
func rowID(db sqldb.DB) string {
	if db.Dialect == sqldb.Postgres {
		return "ctid"
	}
	return "rowid"
}

// pruning deletes one kind of data, and counts its rows.
type pruning struct {
	db sqldb.DB
	Pruned
}

func (p *pruning) pruneTable(ctx context.Context, table string) error {
	where := Filter{From: message.EarliestBelievable, To: p.Before}.where(p.db, "time")
	if table == eventsTable.name {
		where.Add("type <> " + where.Parameter(string(message.TypeDataDropped)))
	}
	some := fmt.Sprintf("SELECT %s FROM %s%s LIMIT %d", rowID(p.db), table, where, pruneRows)
	statement := "DELETE FROM " + table + " WHERE rowid IN (" + some + ")"
	if p.db.Dialect == sqldb.Postgres {
		statement = "DELETE FROM " + table + " WHERE ctid = ANY (ARRAY(" + some + "))"
	}
	return p.deleteAll(ctx, statement, where.Values)
}

func (p *pruning) pruneLevel(ctx context.Context, l level) error {
	var channels []int64
	err := p.db.Select("SELECT id FROM history_channels").Each(ctx, func(row *sql.Rows) error {
		channels = append(channels, 0)
		return row.Scan(&channels[len(channels)-1])
	})
	if err != nil {
		return err
	}
	statement := fmt.Sprintf(`DELETE FROM %s WHERE channel_id = $1 AND window_start IN (
		SELECT window_start FROM %[1]s WHERE channel_id = $1 AND window_start >= $2 AND window_start < $3 LIMIT %d)`, l.table, pruneRows)
	for _, id := range channels {
		if err := p.deleteAll(ctx, statement, []any{id, p.db.Time(message.EarliestBelievable), p.db.Time(p.Before)}); err != nil {
			return err
		}
	}
	return nil
}

// deleteAll repeats a statement that deletes up to pruneRows, and marks how far the kind is pruned.
func (p *pruning) deleteAll(ctx context.Context, statement string, values []any) error {
	for deleted := int64(pruneRows); deleted >= pruneRows; {
		began := time.Now()
		err := p.db.Transact(ctx, func(tx *sql.Tx) error {
			result, err := tx.ExecContext(ctx, statement, values...)
			if err == nil {
				deleted, err = result.RowsAffected()
			}
			if err != nil || deleted == 0 {
				return err
			}
			return setMark(ctx, p.db, tx, p.Kind, p.Before)
		})
		if err != nil {
			return err
		}
		p.Rows += deleted
		if deleted >= pruneRows && p.db.Dialect == sqldb.SQLite {
			// Another process finds SQLite's one write lock free only by trying again and again.
			time.Sleep(min(time.Since(began), time.Second))
		}
	}
	return nil
}
