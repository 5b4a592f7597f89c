// Package inbox records which messages a consumer has handled, in the consumer's own database.
//
// A receipt holds a message's whole id, its place in its series and its time. Those of one series
// share rows, at about ten bytes each, so there is never a need to prune them.
package inbox

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Series names one device's series on one exchange.
type Series struct {
	// Source is /SITE/GATEWAY, with the names as people write them.
	Source   string `json:"source"`
	Device   string `json:"device"`
	Exchange string `json:"exchange"`
	// ID is empty for a message that belongs to no series.
	ID string `json:"seriesid"`
}

// Receipt is the record of one message. A resend gives an equal one.
type Receipt struct {
	Series
	Seq       uint64
	MessageID string
	// Time is kept to the millisecond.
	Time message.Time
}

// unnumbered is the block of a message without a series. Its id then stands in for the series'.
const unnumbered = -1

type blockKey struct {
	consumer string
	Series
	block int64
}

func (k blockKey) values() []any {
	return []any{k.Source, k.Device, k.Exchange, k.ID, k.block, k.consumer}
}

var table = sqldb.Table{
	Name: "weighbridge_receipts",
	Key: slices.Concat(sqldb.Columns(sqldb.TextType, "source", "subject", "exchange", "series_id"),
		sqldb.Columns(sqldb.IntegerType, "block"), sqldb.Columns(sqldb.TextType, "consumer")),
	Columns: sqldb.Columns(sqldb.BytesType, "receipts"),
}

func (r Receipt) blockKey(consumer string) blockKey {
	key := blockKey{consumer, r.Series, int64(r.Seq / blockSize)}
	if r.ID == "" {
		key.ID, key.block = r.MessageID, unnumbered
	}
	return key
}

// Outcome is what Claim made of a receipt.
type Outcome uint8

const (
	// Fresh is a message that was not recorded before.
	Fresh Outcome = iota
	// Repeat is one that was.
	Repeat
	// Reused is a fresh one whose series number was recorded under another id.
	Reused
)

// Claim records the receipts that are no Repeat. Where another instance is claiming for the same
// device, it waits for that one's commit.
func Claim(ctx context.Context, db sqldb.DB, tx *sql.Tx, consumer string, receipts []Receipt) ([]Outcome, error) {
	devices := make([]string, len(receipts))
	for i, receipt := range receipts {
		devices[i] = receipt.Device
		if receipt.Device == "" {
			devices[i] = receipt.MessageID
		}
	}
	if err := db.Lock(ctx, tx, "inbox "+consumer, devices); err != nil {
		return nil, fmt.Errorf("lock the receipts: %w", err)
	}
	return record(ctx, db, tx, consumer, receipts)
}

type block struct {
	key     blockKey
	entries []entry
	changed bool
}

func (b *block) add(receipt Receipt) Outcome {
	added := entry{receipt.Seq % blockSize, pack(receipt.MessageID), receipt.Time.Std().UnixMilli()}
	outcome := Fresh
	for _, known := range b.entries {
		if known.id == added.id {
			return Repeat
		}
		if known.place == added.place && receipt.Seq > 0 {
			outcome = Reused
		}
	}
	b.entries = append(b.entries, added)
	b.changed = true
	return outcome
}

func record(ctx context.Context, db sqldb.DB, tx *sql.Tx, consumer string, receipts []Receipt) ([]Outcome, error) {
	blocks := make([]block, 0, len(receipts))
	blockOf := make([]int, len(receipts))
	numbers := make(map[blockKey]int, len(receipts))
	keys := db.Keys(table)
	for i, receipt := range receipts {
		key := receipt.blockKey(consumer)
		number, listed := numbers[key]
		if !listed {
			number = len(blocks)
			numbers[key] = number
			keys.Add(number, key.values()...)
			blocks = append(blocks, block{key: key})
		}
		blockOf[i] = number
	}
	err := keys.Find(ctx, tx, func(row *sql.Rows) (err error) {
		var at int
		var encoded sql.RawBytes
		if err := row.Scan(&at, &encoded); err != nil {
			return err
		}
		blocks[at].entries, err = decodeBlock(make([]entry, 0, 4+len(encoded)/4), encoded)
		return err
	})
	if err != nil {
		return nil, err
	}

	outcomes := make([]Outcome, len(receipts))
	for i, receipt := range receipts {
		outcomes[i] = blocks[blockOf[i]].add(receipt)
	}
	rows := db.Rows(table)
	for _, block := range blocks {
		if block.changed {
			rows.Add(block.key.values()...)
			rows.Add(encodeBlock(block.entries))
		}
	}
	return outcomes, rows.Replace(ctx, tx)
}

// Filter picks receipts. A field that is empty picks all.
type Filter struct {
	Consumer, Source, Device, Exchange string
}

// Each gives the receipts by source, device, exchange and series, and within a series by number.
// A message that several consumers have comes once. visit must not use the database.
func Each(ctx context.Context, db sqldb.DB, filter Filter, visit func(Receipt)) error {
	var where sqldb.Where
	where.Equal("consumer", filter.Consumer)
	where.Equal("source", filter.Source)
	where.Equal("subject", filter.Device)
	where.Equal("exchange", filter.Exchange)
	var current block
	flush := func() {
		slices.SortStableFunc(current.entries, func(a, b entry) int { return int(a.place) - int(b.place) })
		start := 0 // of the entries with this one's number
		for i, one := range current.entries {
			if one.place != current.entries[start].place {
				start = i
			}
			if !slices.Contains(current.entries[start:i], one) {
				visit(current.key.receipt(one))
			}
		}
	}
	err := db.Select("SELECT source, subject, exchange, series_id, block, receipts FROM weighbridge_receipts"+where.String()+
		" ORDER BY source, subject, exchange, series_id, block", where.Values...).Each(ctx, func(row *sql.Rows) (err error) {
		var key blockKey
		var encoded sql.RawBytes
		if err := row.Scan(&key.Source, &key.Device, &key.Exchange, &key.ID, &key.block, &encoded); err != nil {
			return err
		}
		if key != current.key {
			flush()
			current.key, current.entries = key, current.entries[:0]
		}
		current.entries, err = decodeBlock(current.entries, encoded)
		return err
	})
	if err == nil {
		flush()
	}
	return err
}

func (k blockKey) receipt(one entry) Receipt {
	receipt := Receipt{Series: k.Series, MessageID: one.id.String(), Time: message.TimeOf(time.UnixMilli(one.millis))}
	if k.block == unnumbered {
		receipt.ID = ""
	} else {
		receipt.Seq = uint64(k.block)*blockSize + one.place
	}
	return receipt
}

// Consumers lists the groups that have receipts.
func Consumers(ctx context.Context, db sqldb.DB) (names []string, err error) {
	err = db.Select("SELECT DISTINCT consumer FROM weighbridge_receipts ORDER BY consumer").Each(ctx, func(row *sql.Rows) error {
		names = append(names, "")
		return row.Scan(&names[len(names)-1])
	})
	return names, err
}
