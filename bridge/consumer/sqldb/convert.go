package sqldb

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"strings"
	"time"
)

const (
	pageRows       = 5000
	reportInterval = 2 * time.Second
)

// Conversion is a migration under way, for the steps that SQL alone cannot make.
type Conversion struct {
	DB DB
	Tx *sql.Tx

	log *slog.Logger
}

// Exec runs statements, which may name column types as a Schema's do.
func (c Conversion) Exec(ctx context.Context, statements string) error {
	_, err := c.Tx.ExecContext(ctx, columnTypes[c.DB.Dialect].Replace(statements))
	return err
}

// ReadTable calls scan for each row of a query over the whole table, and logs its progress. It calls
// flush after every few thousand rows and after the last. Only flush may use the transaction.
func (c Conversion) ReadTable(ctx context.Context, table, query string, scan func(*sql.Rows) error, flush func() error) error {
	var total, done int64
	if err := c.Tx.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+table).Scan(&total); err != nil || total == 0 {
		return err
	}
	var reported time.Time
	report := func() {
		if done == total || time.Since(reported) >= reportInterval {
			reported = time.Now()
			c.log.Info("migrating", "table", table, "done", fmt.Sprintf("%d%%", 100*done/total), "rows", done, "of", total)
		}
	}
	report()
	count := func(row *sql.Rows) error {
		done++
		return scan(row)
	}
	endPage := func() error {
		defer report()
		return flush()
	}

	// SQLite can write while it reads. PostgreSQL needs a cursor for that.
	if c.DB.Dialect == SQLite {
		return SelectFrom(c.Tx, query).Each(ctx, func(row *sql.Rows) error {
			if err := count(row); err != nil || (done%pageRows != 0 && done != total) {
				return err
			}
			return endPage()
		})
	}
	if err := c.Exec(ctx, "DECLARE conversion NO SCROLL CURSOR FOR "+query); err != nil {
		return err
	}
	for before := int64(-1); before < done && done < total; {
		before = done
		if err := SelectFrom(c.Tx, fmt.Sprintf("FETCH %d FROM conversion", pageRows)).Each(ctx, count); err != nil {
			return err
		}
		if err := endPage(); err != nil {
			return err
		}
	}
	return c.Exec(ctx, "CLOSE conversion")
}

// Exclude keeps all others from a table until the migration ends. SQLite has only one writer anyway.
func (c Conversion) Exclude(ctx context.Context, table string) error {
	if c.DB.Dialect == SQLite {
		return nil
	}
	return c.Exec(ctx, "LOCK TABLE "+table)
}

// CopyGrants lets PostgreSQL's users do with the new tables or views what they could with the old table.
// Whoever could insert may now update too.
func (c Conversion) CopyGrants(ctx context.Context, from string, to ...string) error {
	if c.DB.Dialect == SQLite {
		return nil
	}
	return c.Exec(ctx, `DO $$ DECLARE given record; BEGIN
		FOR given IN SELECT grantee, privilege_type FROM pg_class, aclexplode(relacl)
			WHERE oid = '`+from+`'::regclass AND grantee <> relowner LOOP
			EXECUTE format('GRANT %s ON `+strings.Join(to, ", ")+` TO %s', replace(given.privilege_type, 'INSERT', 'INSERT, UPDATE'),
				CASE given.grantee WHEN 0 THEN 'PUBLIC' ELSE given.grantee::regrole::text END);
		END LOOP; END $$`)
}
