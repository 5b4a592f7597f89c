// Package history keeps events, weighings, aggregates and live values in SQLite or PostgreSQL,
// each counted once, and reports on, exports and verifies what it has kept.
package history

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/inbox"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
)

// DefaultFile is the SQLite database that is used if no other is named.
const DefaultFile = "weighbridge-history.db"

const maxConnections = 8

// Location names the database, by at most one of its fields.
type Location struct {
	SQLite   settings.Path `yaml:"sqlite"`
	Postgres settings.URL  `yaml:"postgres"`
}

// Validate refuses two databases.
func (l Location) Validate() error {
	if l.SQLite != "" && l.Postgres != "" {
		return errors.New("postgres: cannot be set together with sqlite")
	}
	return nil
}

// ParseLocation reads a postgres:// URL or a file's path. Its error never quotes the text.
func ParseLocation(text string) (Location, error) {
	switch scheme, path, isURL := strings.Cut(text, "://"); {
	case isURL && strings.HasPrefix(strings.ToLower(scheme), "postgres"):
		return Location{Postgres: settings.URL("postgres://" + path)}, nil
	case isURL && strings.EqualFold(scheme, "sqlite"):
		return Location{SQLite: settings.Path(path)}, nil
	case isURL || strings.Contains(text, "host=") || strings.Contains(text, "dbname="):
		return Location{}, errors.New("the database must be an SQLite file's path, or postgres://user:password@host/name")
	}
	return Location{SQLite: settings.Path(text)}, nil
}

func (l Location) String() string {
	if l.Postgres != "" {
		return l.Postgres.String()
	}
	return cmp.Or(string(l.SQLite), DefaultFile)
}

// Store is an open history database.
type Store struct {
	db sqldb.DB
}

// SQLite's cache for each connection, in KiB. The driver takes twice that in memory.
const (
	// writeCache holds the pages that a full batch of some hundred devices changes.
	writeCache = "cache_size(-6000)"
	// readCache is small, as reports read most pages once, and the system's cache has them.
	readCache = "cache_size(-1000)"
)

// Open makes an SQLite file if there is none. It does not wait for PostgreSQL, and makes no tables.
func Open(ctx context.Context, location Location) (*Store, error) {
	return open(ctx, location, writeCache, "journal_mode(WAL)", "wal_autocheckpoint(8000)", "journal_size_limit(67108864)")
}

func open(ctx context.Context, location Location, sqlitePragmas ...string) (*Store, error) {
	if location.Postgres != "" {
		return openPostgres(location.Postgres)
	}
	path, err := filepath.Abs(location.String())
	if err != nil {
		return nil, err
	}
	address := url.URL{Scheme: "file", Path: path, RawQuery: url.Values{
		"_txlock": {"immediate"},
		"_pragma": append([]string{"busy_timeout(10000)"}, sqlitePragmas...),
	}.Encode()}
	db, err := sql.Open("sqlite", address.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1) // SQLite has one writer, and waiting here is cheaper than waiting there.
	// A file that another instance has locked is waited for later, like any database that is down.
	err = db.PingContext(ctx)
	if refusal, ok := errors.AsType[*sqlite.Error](err); err != nil && (!ok || refusal.Code()&0xff != sqlite3.SQLITE_BUSY) {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}
	return &Store{sqldb.DB{DB: db, Dialect: sqldb.SQLite}}, nil
}

func openPostgres(address settings.URL) (*Store, error) {
	if _, err := address.Parse(); err != nil {
		return nil, fmt.Errorf("the PostgreSQL address: %w", err)
	}
	config, err := pgx.ParseConfig(address.Reveal())
	if err != nil {
		// The library's own text quotes the whole address.
		return nil, fmt.Errorf("the PostgreSQL address %s: %w", address, cmp.Or(errors.Unwrap(err), errors.New("has an option that is not valid")))
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 10*time.Second)
	// Nothing is kept in a session, so that a pooler such as PgBouncer may hand them around.
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	db := stdlib.OpenDB(*config)
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	return &Store{sqldb.DB{DB: db, Dialect: sqldb.Postgres}}, nil
}

func (l Location) requireFile() error {
	if l.Postgres != "" {
		return nil
	}
	_, err := os.Stat(l.String())
	return err
}

func openToRead(ctx context.Context, location Location) (*Store, error) {
	if err := location.requireFile(); err != nil {
		return nil, err
	}
	store, err := open(ctx, location, readCache, "query_only(true)")
	if err == nil && location.Postgres == "" {
		store.db.SetMaxOpenConns(maxReaders)
	}
	return store, err
}

// OpenExisting opens a history to read. It creates and migrates nothing.
func OpenExisting(ctx context.Context, location Location) (*Store, error) {
	return openCurrent(ctx, location, openToRead)
}

// OpenToServe is OpenExisting for a process that answers many queries in little memory, and saves health reports.
func OpenToServe(ctx context.Context, location Location) (*Store, error) {
	return openCurrent(ctx, location, func(ctx context.Context, location Location) (*Store, error) {
		if err := location.requireFile(); err != nil {
			return nil, err
		}
		store, err := open(ctx, location, readCache)
		if err == nil {
			store.db.SetMaxOpenConns(maxConnections)
		}
		return store, err
	})
}

// openCurrent refuses a database that has not this version's format.
func openCurrent(ctx context.Context, location Location, connect func(context.Context, Location) (*Store, error)) (*Store, error) {
	store, err := connect(ctx, location)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("no history to read; name it with --database: %w", err)
	}
	if err != nil {
		return nil, err
	}
	err = store.db.Require(ctx, schema)
	if errors.Is(err, sqldb.ErrOutdated) {
		err = fmt.Errorf("%w; run `weighbridge-backend history migrate`, or start the history", err)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot read %s as a history: %w", location, err), store.Close())
	}
	return store, nil
}

// OpenToChange opens a history that exists, and migrates it if it has an older format.
func OpenToChange(ctx context.Context, location Location, log *slog.Logger) (*Store, error) {
	reader, err := OpenExisting(ctx, location)
	if err == nil {
		err = reader.Close()
	}
	if err != nil && !errors.Is(err, sqldb.ErrOutdated) {
		return nil, err
	}
	store, err := Open(ctx, location)
	if err != nil {
		return nil, err
	}
	if err := store.migrate(ctx, log); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return store, nil
}

func (s *Store) migrate(ctx context.Context, log *slog.Logger) error {
	if err := s.db.Migrate(ctx, inbox.Schema, log); err != nil {
		return err
	}
	return s.db.Migrate(ctx, schema, log)
}

// Compact gives an SQLite file's free room back to the disk. PostgreSQL needs no help with that.
func (s *Store) Compact(ctx context.Context) error {
	if s.db.Dialect != sqldb.SQLite {
		return nil
	}
	_, err := s.db.ExecContext(ctx, "VACUUM")
	return err
}

// Close closes the database.
func (s *Store) Close() error { return s.db.Close() }
