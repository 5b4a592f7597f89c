package consumer

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/inbox"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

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
		for _, schema := range append([]sqldb.Schema{inbox.Schema}, schemas...) {
			if err := db.Migrate(ctx, schema, added.log); err != nil {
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
			added.countReused(fresh)
		}
		return pauseIfDown(err)
	}
	return nil
}

func (c *channel) countReused(fresh []Any) {
	for i := range fresh {
		if one := &fresh[i]; one.Reused {
			c.counts.reused.Add(1)
			c.once.Fail("series of "+one.Source, "a gateway uses series numbers again, so it was restored from an older image or copied; "+
				"see `weighbridge-backend history verify`", fmt.Errorf("%s: number %d came under a second id", one.Subject, one.SeriesSeq))
		}
	}
}

func pauseIfDown(err error) error {
	if errors.Is(err, sqldb.ErrDown) {
		return Unavailable(err)
	}
	return err
}

// claim records the batch's ids, and returns in their order the messages that were not recorded before.
func claim(ctx context.Context, db sqldb.DB, tx *sql.Tx, consumer string, batch []Any) ([]Any, error) {
	receipts := make([]inbox.Receipt, len(batch))
	for i := range batch {
		one := &batch[i]
		exchange := one.Type.Exchange()
		if one.Type == "" {
			exchange = message.ExchangeMQTT
		}
		receipts[i] = inbox.Receipt{
			Series: inbox.Series{
				Source: sqldb.Text("/" + one.Gateway.String()), Device: sqldb.Text(one.Subject), Exchange: exchange, ID: sqldb.Text(one.SeriesID),
			},
			Seq: one.SeriesSeq, MessageID: sqldb.Text(one.ID), Time: one.Time,
		}
	}
	outcomes, err := inbox.Claim(ctx, db, tx, consumer, receipts)
	if err != nil {
		return nil, fmt.Errorf("record ids: %w", err)
	}
	fresh := make([]Any, 0, len(batch))
	for i, one := range batch {
		if outcomes[i] != inbox.Repeat {
			one.Reused = outcomes[i] == inbox.Reused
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
