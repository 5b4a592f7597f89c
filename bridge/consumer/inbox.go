package consumer

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// The inbox keeps each message's place in its series too, so that any consumer can prove that it
// has everything.
var inboxSchema = sqldb.Schema{Name: "inbox", Migrations: []string{`
CREATE TABLE weighbridge_inbox (
	consumer   TEXT NOT NULL,
	source     {key} NOT NULL,
	id         {key} NOT NULL,
	subject    TEXT NOT NULL,
	exchange   TEXT NOT NULL,
	series_id  TEXT,
	series_seq BIGINT,
	time       {time} NOT NULL,
	PRIMARY KEY (id, source, consumer)
) {clustered};
CREATE TABLE weighbridge_bookmarks (
	name        TEXT PRIMARY KEY,
	next_offset BIGINT NOT NULL
)`}}

var inboxTable = sqldb.Table{
	Name:    "weighbridge_inbox",
	Columns: []string{"consumer", "source", "id", "subject", "exchange", "series_id", "series_seq", "time"},
}

// SQLHandler writes messages that are new to its group. The kit commits or rolls back tx.
type SQLHandler[D message.Data] func(ctx context.Context, tx *sql.Tx, fresh []Message[D]) error

// HandleSQL gives a channel a handler whose effect counts once: the ids are recorded in the
// handler's own transaction, and a repeat never reaches it. A database that is down, full or
// locked pauses the channel. The kit keeps its tables, all named weighbridge_*, in db; it
// migrates those, and any schemas of the handler's, before it takes a message.
func HandleSQL[D message.Data](kit *Kit, channel string, db sqldb.DB, handle SQLHandler[D], schemas ...sqldb.Schema) error {
	added, err := register[D](kit, channel)
	if err != nil {
		return err
	}
	added.prepare = func(ctx context.Context) error {
		for _, schema := range append([]sqldb.Schema{inboxSchema}, schemas...) {
			if err := db.Migrate(ctx, schema); err != nil {
				return pauseIfDown(err)
			}
		}
		return nil
	}
	added.bookmarks = sqlBookmarks{db}
	added.handle = func(ctx context.Context, batch []Any) error {
		var fresh []Any
		err := db.Transact(ctx, func(tx *sql.Tx) (err error) {
			if fresh, err = claim(ctx, db, tx, added.group.Name, batch); err != nil || len(fresh) == 0 {
				return err
			}
			return handle(ctx, tx, typed[D](fresh))
		})
		if err == nil {
			added.counts.repeats.Add(uint64(len(batch) - len(fresh)))
		}
		return pauseIfDown(err)
	}
	return nil
}

func pauseIfDown(err error) error {
	if errors.Is(err, sqldb.ErrDown) {
		return Unavailable(err)
	}
	return err
}

// claim records the batch's ids, and returns in their order the messages that were not recorded
// before. Where another instance is claiming the same id, the insert waits for its outcome.
func claim(ctx context.Context, db sqldb.DB, tx *sql.Tx, consumer string, batch []Any) ([]Any, error) {
	type identity struct{ source, id string }
	sorted := make([]*Any, len(batch))
	for i := range batch {
		sorted[i] = &batch[i]
	}
	// All instances lock in one order, and so cannot deadlock.
	slices.SortStableFunc(sorted, func(a, b *Any) int { return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Source, b.Source)) })
	rows := db.Rows(inboxTable)
	for _, one := range sorted {
		exchange := one.Type.Exchange()
		if one.Type == "" {
			exchange = message.ExchangeMQTT
		}
		rows.Add(consumer, sqldb.Text("/"+one.Gateway.String()), sqldb.Text(one.ID), sqldb.Text(one.Subject), exchange,
			sqldb.OptionalText(one.SeriesID), int64(one.SeriesSeq), db.Time(one.Time))
	}
	claimed := make(map[identity]bool, len(batch))
	err := rows.InsertNew(ctx, tx, "source, id", func(row *sql.Rows) error {
		var key identity
		err := row.Scan(&key.source, &key.id)
		claimed[key] = true
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("record ids: %w", err)
	}
	fresh := make([]Any, 0, len(claimed))
	for _, one := range batch {
		if key := (identity{sqldb.Text("/" + one.Gateway.String()), sqldb.Text(one.ID)}); claimed[key] {
			delete(claimed, key)
			fresh = append(fresh, one)
		}
	}
	return fresh, nil
}

type sqlBookmarks struct{ db sqldb.DB }

func (b sqlBookmarks) Load(ctx context.Context, name string) (next int64, err error) {
	err = b.db.QueryRowContext(ctx, "SELECT next_offset FROM weighbridge_bookmarks WHERE name = $1", name).Scan(&next)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, nil
	}
	return next, err
}

func (b sqlBookmarks) Save(ctx context.Context, name string, next int64) error {
	_, err := b.db.ExecContext(ctx, `INSERT INTO weighbridge_bookmarks (name, next_offset) VALUES ($1, $2)
		ON CONFLICT (name) DO UPDATE SET next_offset = excluded.next_offset`, name, next)
	return err
}
