package sqldb

import (
	"context"
	"database/sql"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// sqliteRows weighs the cost of each call against that of compiling a long statement.
const sqliteRows = 16

// batch is rows of values, which it gives to a statement as a table.
type batch struct {
	dialect Dialect
	columns []Column
	values  []any
}

// add doubles the room, where append would copy a large batch many times over.
func (b *batch) add(values ...any) {
	if len(b.values)+len(values) > cap(b.values) {
		b.values = slices.Grow(b.values, len(b.values)+len(values))
	}
	b.values = append(b.values, values...)
}

// run runs the statement over all rows. scan is nil for one that returns none.
func (b *batch) run(ctx context.Context, tx *sql.Tx, statement func(rows string) string, scan func(*sql.Rows) error) error {
	switch {
	case len(b.values) == 0:
		return nil
	case b.dialect == SQLite:
		return b.runInChunks(ctx, tx, statement, scan)
	}
	// One array for each column makes one short statement. It is not prepared, as a pooler such as
	// PgBouncer may give the next transaction another session.
	arrays, parameters := make([]any, len(b.columns)), make([]string, len(b.columns))
	for i, column := range b.columns {
		literal, err := b.array(i)
		if err != nil {
			return err
		}
		arrays[i], parameters[i] = literal, fmt.Sprintf("$%d::text::%s[]", i+1, column.Type)
	}
	rows, err := tx.QueryContext(ctx, statement("SELECT * FROM unnest("+strings.Join(parameters, ", ")+")"), arrays...)
	if err != nil {
		return err
	}
	return Each(rows, scan)
}

func (b *batch) runInChunks(ctx context.Context, tx *sql.Tx, statement func(string) string, scan func(*sql.Rows) error) error {
	width := len(b.columns)
	row := "(" + strings.Repeat("?,", width-1) + "?)"
	rest := b.values
	for _, count := range []int{sqliteRows, 1} {
		size := count * width
		whole := len(rest) / size * size
		if whole == 0 {
			continue
		}
		text := statement("VALUES " + strings.Repeat(row+",", count-1) + row)
		if err := runPrepared(ctx, tx, text, rest[:whole], size, scan); err != nil {
			return err
		}
		rest = rest[whole:]
	}
	return nil
}

func runPrepared(ctx context.Context, tx *sql.Tx, text string, values []any, size int, scan func(*sql.Rows) error) error {
	prepared, err := tx.PrepareContext(ctx, text)
	if err != nil {
		return err
	}
	defer func() { _ = prepared.Close() }()
	// A context that can end costs the driver a goroutine for each call. The transaction still ends with ctx.
	ctx = context.WithoutCancel(ctx)
	for ; len(values) > 0 && err == nil; values = values[size:] {
		if scan == nil {
			_, err = prepared.ExecContext(ctx, values[:size]...)
			continue
		}
		var rows *sql.Rows
		if rows, err = prepared.QueryContext(ctx, values[:size]...); err == nil {
			err = Each(rows, scan)
		}
	}
	return err
}

// array writes one column as PostgreSQL's text for an array, which every driver can pass.
func (b *batch) array(column int) (string, error) {
	text := make([]byte, 0, 16*len(b.values)/len(b.columns))
	separator := byte('{')
	for at := column; at < len(b.values); at += len(b.columns) {
		text = append(text, separator)
		separator = ','
		switch value := b.values[at].(type) {
		case nil:
			text = append(text, "NULL"...)
		case string:
			text = appendQuoted(text, value)
		case int64:
			text = strconv.AppendInt(text, value, 10)
		case float64:
			text = strconv.AppendFloat(text, value, 'g', -1, 64)
		case bool:
			text = strconv.AppendBool(text, value)
		case time.Time:
			text = value.AppendFormat(text, time.RFC3339Nano)
		case []byte:
			text = hex.AppendEncode(append(text, `\\x`...), value)
		default:
			return "", fmt.Errorf("column %s cannot take a %T", b.columns[column].Name, value)
		}
	}
	return string(append(text, '}')), nil
}

func appendQuoted(text []byte, value string) []byte {
	text = append(text, '"')
	for i := range len(value) {
		if value[i] == '"' || value[i] == '\\' {
			text = append(text, '\\')
		}
		text = append(text, value[i])
	}
	return append(text, '"')
}
