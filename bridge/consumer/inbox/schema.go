package inbox

import (
	"context"
	"database/sql"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Schema has the kit's own tables.
var Schema = sqldb.Schema{Name: "inbox", Migrations: []string{`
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
)`, `
CREATE TABLE weighbridge_receipts (
	source    {key} NOT NULL,
	subject   {key} NOT NULL,
	exchange  {key} NOT NULL,
	series_id {key} NOT NULL,
	block     BIGINT NOT NULL,
	consumer  {key} NOT NULL,
	receipts  {bytes} NOT NULL,
	PRIMARY KEY (source, subject, exchange, series_id, block, consumer)
) {updated};
CREATE TABLE weighbridge_version1 (oldest {time})`},
	Conversions: map[int]func(context.Context, sqldb.Conversion) error{2: packVersion1},
}

// packVersion1 drops the old table, so that an instance of the old version pauses rather than count twice.
func packVersion1(ctx context.Context, c sqldb.Conversion) error {
	if err := c.Exclude(ctx, "weighbridge_inbox"); err != nil {
		return err
	}
	page := map[string][]Receipt{}
	err := c.ReadTable(ctx, "weighbridge_inbox", `
		SELECT consumer, source, subject, exchange, COALESCE(series_id, ''), COALESCE(series_seq, 0), id, time
		FROM weighbridge_inbox ORDER BY series_id, series_seq`,
		func(row *sql.Rows) error {
			var consumer string
			var one Receipt
			var at sqldb.ScannedTime
			err := row.Scan(&consumer, &one.Source, &one.Device, &one.Exchange, &one.ID, &one.Seq, &one.MessageID, &at)
			one.Time = at.Time
			page[consumer] = append(page[consumer], one)
			return err
		},
		func() error {
			defer clear(page)
			for consumer, receipts := range page {
				if _, err := record(ctx, c.DB, c.Tx, consumer, receipts); err != nil {
					return err
				}
			}
			return nil
		})
	if err != nil {
		return err
	}
	_, err = c.Tx.ExecContext(ctx, `INSERT INTO weighbridge_version1 (oldest)
		SELECT MIN(time) FROM weighbridge_inbox WHERE time >= $1`, c.DB.Time(message.EarliestBelievable))
	if err != nil {
		return err
	}
	if err := c.CopyGrants(ctx, "weighbridge_inbox", "weighbridge_receipts"); err != nil {
		return err
	}
	return c.Exec(ctx, "DROP TABLE weighbridge_inbox")
}

// OldestOfVersion1 is the time of the oldest receipt that version 1 held, or 0 if it held none. Its
// users could prune their receipts, so a message from before then may have been handled without one.
func OldestOfVersion1(ctx context.Context, tx *sql.Tx) (message.Time, error) {
	var oldest sqldb.ScannedTime
	err := tx.QueryRowContext(ctx, "SELECT MIN(oldest) FROM weighbridge_version1").Scan(&oldest)
	return oldest.Time, err
}
