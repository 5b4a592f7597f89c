package history

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/consumer"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// ErrForeignCursor means that a cursor's place is not the same in this database as where it was made.
var ErrForeignCursor = errors.New("the cursor is from another database, or this one was rebuilt or restored since; " +
	"start again without a cursor, and pass over the ids that you have")

// addWeighings numbers the weighings 1, 2, 3… in the order of their commits. The counter's row stays
// locked until the commit, so whoever sees a number also sees all lower ones. A sequence would not do:
// a lower number could commit later, behind a reader's cursor. Call it last, to hold that lock briefly.
func (w writer) addWeighings(ctx context.Context, weighings []*consumer.Any) error {
	if len(weighings) == 0 {
		return nil
	}
	var newest int64
	err := w.tx.QueryRowContext(ctx, "UPDATE history_arrivals SET newest = newest + $1 RETURNING newest", int64(len(weighings))).Scan(&newest)
	if err != nil {
		return err
	}
	table := storedTable(w.db, weighingsTable)
	table.Columns = append(table.Columns, sqldb.Column{Name: "arrival", Type: sqldb.IntegerType})
	rows := w.db.Rows(table)
	first := newest - int64(len(weighings)) + 1
	for i, one := range weighings {
		data := one.Data.(message.WeightMeasured)
		w.addEnvelope(rows, one)
		rows.Add(data.Net.String(), sqldb.Decimal(data.Gross), sqldb.Decimal(data.Tare), sqldb.OptionalText(data.Unit),
			sqldb.OptionalText(data.Check), sqldb.OptionalText(data.Order), data.OrderUnconfirmed, sqldb.JSON(one.RawData), first+int64(i))
	}
	return rows.Insert(ctx, w.tx)
}

// Arrivals is a page of weighings in the order in which they were stored.
type Arrivals struct {
	WeighingPage
	// Pruned counts the weighings between the two cursors that retention has deleted, whatever the filter.
	Pruned int64 `json:"pruned"`
}

// Arrivals gives up to limit weighings that were stored after the cursor, which is empty at first.
// Going on with each Next gives every weighing exactly once, however late it is stored.
func (s *Store) Arrivals(ctx context.Context, filter WeighingFilter, cursor string, limit int) (page Arrivals, err error) {
	if err := filter.Validate(); err != nil {
		return page, err
	}
	var newest int64
	if err := s.db.QueryRowContext(ctx, "SELECT newest FROM history_arrivals").Scan(&newest); err != nil {
		return page, err
	}
	after, err := s.placeOf(ctx, cursor, newest)
	if err != nil {
		return page, err
	}
	end := min(after+maxScanned, newest)
	where := whereWeighings(s.db, filter)
	where.Add("arrival > " + where.Parameter(after) + " AND arrival <= " + where.Parameter(end))
	if page.Weighings, err = s.readWeighings(ctx, where, "arrival", limit); err != nil {
		return page, err
	}
	if len(page.Weighings) == limit {
		end = page.Weighings[limit-1].arrival
	}
	var kept int64
	if err := s.db.QueryRowContext(ctx, "SELECT COUNT(*) FROM weighings WHERE arrival > $1 AND arrival <= $2", after, end).Scan(&kept); err != nil {
		return page, err
	}
	page.Pruned, page.More = end-after-kept, end < newest
	checksum, err := s.checksumAt(ctx, end)
	page.Next = strconv.FormatInt(end, 10) + "-" + checksum
	return page, err
}

// placeOf reads a cursor: the number of the last weighing that was passed, and a checksum of its id.
func (s *Store) placeOf(ctx context.Context, cursor string, newest int64) (int64, error) {
	if cursor == "" {
		return 0, nil
	}
	number, checksum, isCut := strings.Cut(cursor, "-")
	place, err := strconv.ParseInt(number, 10, 64)
	if err != nil || !isCut {
		return 0, refuse("cursor: %.60q is not the `next` of an earlier answer", cursor)
	}
	stored, err := s.checksumAt(ctx, place)
	if err != nil {
		return 0, err
	}
	isAnother := stored != noChecksum && stored != checksum
	if place > newest || isAnother {
		return 0, ErrForeignCursor
	}
	return place, nil
}

// noChecksum stands for a weighing that was pruned, and for the place before the first.
const noChecksum = "0"

func (s *Store) checksumAt(ctx context.Context, arrival int64) (string, error) {
	var id []byte
	err := s.db.QueryRowContext(ctx, "SELECT id FROM weighings WHERE arrival = $1", arrival).Scan(&id)
	if errors.Is(err, sql.ErrNoRows) {
		return noChecksum, nil
	}
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(id)), err
}
