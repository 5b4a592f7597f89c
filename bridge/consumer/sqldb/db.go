// Package sqldb lets one body of code write to SQLite and PostgreSQL through database/sql: batched
// inserts, versioned schemas, and the line between a database that is down and a row that is bad.
// It links no driver.
package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Dialect is the kind of database.
type Dialect uint8

// The databases that are supported.
const (
	Postgres Dialect = iota
	SQLite
)

// DB is a database with its dialect. Both take $1, $2 as placeholders.
type DB struct {
	*sql.DB
	Dialect Dialect
}

// ErrDown marks a failure that is the database's and not the data's: the same work may succeed later.
var ErrDown = errors.New("the database is not available")

// Transact runs work in a transaction, and commits if it returns nil. If the database is to blame
// for the error, that wraps ErrDown. The commit is synced whatever the database's setting, or a power
// cut would lose what we have acknowledged. Any stricter setting stays.
func (db DB) Transact(ctx context.Context, work func(*sql.Tx) error) error {
	begin := db.BeginTx
	if db.Dialect == SQLite {
		conn, err := db.syncedSQLite(ctx)
		if err != nil {
			return down(err)
		}
		defer func() { _ = conn.Close() }() // That returns it to the pool.
		begin = conn.BeginTx
	}
	tx, err := begin(ctx, nil)
	if err != nil {
		return down(err)
	}
	defer func() { _ = tx.Rollback() }() // In case work panics.
	if db.Dialect == Postgres {
		// It is set for the transaction, since behind a pooler the session is not ours.
		const synced = "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"
		if _, err := tx.ExecContext(ctx, synced); err != nil {
			return down(err)
		}
	}
	if err := work(tx); err != nil {
		// A rollback fails if the connection is lost.
		if tx.Rollback() != nil || ctx.Err() != nil || blameFor(err) == blameDatabase {
			return down(err)
		}
		return err
	}
	if err = tx.Commit(); err != nil && blameFor(err) != blameData {
		return down(err)
	}
	return err
}

// syncedSQLite gives a connection that syncs each commit. That cannot be set within a transaction.
func (db DB) syncedSQLite(ctx context.Context) (*sql.Conn, error) {
	const full = 2
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	var level int
	err = conn.QueryRowContext(ctx, "PRAGMA synchronous").Scan(&level)
	if err == nil && level < full {
		_, err = conn.ExecContext(ctx, "PRAGMA synchronous = FULL")
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

func down(err error) error { return fmt.Errorf("%w: %w", ErrDown, err) }

type blame uint8

const (
	blameUnknown blame = iota
	blameData
	blameDatabase
)

var (
	// Cardinality, data, constraint, trigger, view check, size limit, and a procedure's own error.
	// Every other class, such as a missing table or right, would fail all messages alike.
	postgresDataClasses = []string{"21", "22", "23", "27", "44", "54", "P0"}
	// TOOBIG, CONSTRAINT, MISMATCH and RANGE.
	sqliteDataCodes = []int{18, 19, 20, 25}
)

// sqliteLastCode is NOTADB, the highest of SQLite's primary error codes.
const sqliteLastCode = 26

type postgresError interface {
	error
	SQLState() string
}

type sqliteError interface {
	error
	Code() int
}

func blameFor(err error) blame {
	var isData bool
	if failure, ok := errors.AsType[postgresError](err); ok {
		isData = slices.ContainsFunc(postgresDataClasses, func(class string) bool { return strings.HasPrefix(failure.SQLState(), class) })
	} else if failure, ok := errors.AsType[sqliteError](err); ok && failure.Code()&0xff <= sqliteLastCode {
		isData = slices.Contains(sqliteDataCodes, failure.Code()&0xff)
	} else {
		return blameUnknown
	}
	if isData {
		return blameData
	}
	return blameDatabase
}

// Querier is a database or a transaction.
type Querier interface {
	QueryContext(ctx context.Context, query string, values ...any) (*sql.Rows, error)
}

// Selection is a query that has not run yet.
type Selection struct {
	from   Querier
	query  string
	values []any
}

// Select binds a query to its values.
func (db DB) Select(query string, values ...any) Selection { return Selection{db, query, values} }

// SelectFrom is Select for a transaction too.
func SelectFrom(from Querier, query string, values ...any) Selection {
	return Selection{from, query, values}
}

// Each runs the query, and calls scan for every row.
func (s Selection) Each(ctx context.Context, scan func(*sql.Rows) error) error {
	rows, err := s.from.QueryContext(ctx, s.query, s.values...)
	if err != nil {
		return err
	}
	return Each(rows, scan)
}

// Each calls scan for every row of a query's result, and closes it.
func Each(rows *sql.Rows, scan func(*sql.Rows) error) error {
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}
