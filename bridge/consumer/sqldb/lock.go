package sqldb

import (
	"context"
	"database/sql"
	"hash/fnv"
	"strconv"
)

// lockSlots bounds the locks of one transaction, which PostgreSQL keeps in a table of fixed size. As
// a multiple of message.Partitions, it never gives one slot to devices of different partitions.
const lockSlots = 128

// Lock makes other transactions wait that name any of the same devices in the same scope, until this
// one ends. All lock in one order, and so cannot deadlock. SQLite has only one writer anyway.
func (db DB) Lock(ctx context.Context, tx *sql.Tx, scope string, devices []string) error {
	if db.Dialect == SQLite || len(devices) == 0 {
		return nil
	}
	var wanted [lockSlots]bool
	for _, device := range devices {
		wanted[hash(device)%lockSlots] = true
	}
	var slots []byte
	for slot, isWanted := range wanted {
		if isWanted {
			slots = strconv.AppendInt(append(slots, ','), int64(slot), 10)
		}
	}
	_, err := tx.ExecContext(ctx, "SELECT COUNT(pg_advisory_xact_lock($1::int, slot)) FROM unnest($2::text::int[]) AS slot",
		int64(int32(hash(scope))), "{"+string(slots[1:])+"}")
	return err
}

func hash(text string) uint32 {
	sum := fnv.New32a()
	_, _ = sum.Write([]byte(text))
	return sum.Sum32()
}
