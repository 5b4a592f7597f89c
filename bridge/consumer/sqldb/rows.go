package sqldb

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
)

// ColumnType is a column's type, by its name in PostgreSQL.
type ColumnType string

// The types that Rows can write.
const (
	TextType    ColumnType = "text"
	IntegerType ColumnType = "bigint"
	FloatType   ColumnType = "float8"
	DecimalType ColumnType = "numeric"
	BoolType    ColumnType = "boolean"
	TimeType    ColumnType = "timestamptz"
	JSONType    ColumnType = "json"
	BytesType   ColumnType = "bytea"
)

// Column is one column of a Table.
type Column struct {
	Name string
	Type ColumnType
}

// Columns makes columns of one type.
func Columns(kind ColumnType, names ...string) []Column {
	columns := make([]Column, len(names))
	for i, name := range names {
		columns[i] = Column{name, kind}
	}
	return columns
}

// Table names the columns that are written or read together. Key is a unique index, and may be
// empty for a table that is only inserted into.
type Table struct {
	Name         string
	Key, Columns []Column
}

// ColumnNames lists Columns for a query.
func (t Table) ColumnNames() string { return names("", t.Columns) }

func names(prefix string, columns []Column) string {
	list := make([]string, len(columns))
	for i, column := range columns {
		list[i] = prefix + column.Name
	}
	return strings.Join(list, ", ")
}

// Rows gathers rows for one table, and writes many with each statement.
type Rows struct {
	table Table
	batch
}

// Rows starts an empty batch.
func (db DB) Rows(table Table) *Rows {
	return &Rows{table, batch{dialect: db.Dialect, columns: slices.Concat(table.Key, table.Columns)}}
}

// Add takes the next values, in the order of the key and then the columns. A row may take several
// calls. Each is nil, a string, int64, float64, bool or []byte, or comes from DB.Time.
func (r *Rows) Add(values ...any) { r.add(values...) }

// Insert writes the rows. After an error, the transaction must be rolled back.
func (r *Rows) Insert(ctx context.Context, tx *sql.Tx) error { return r.write(ctx, tx, "") }

// Replace writes the rows, over any with the same key. No two of them may have one key.
func (r *Rows) Replace(ctx context.Context, tx *sql.Tx) error {
	assignments := make([]string, len(r.table.Columns))
	for i, column := range r.table.Columns {
		assignments[i] = column.Name + " = excluded." + column.Name
	}
	return r.write(ctx, tx, " ON CONFLICT ("+names("", r.table.Key)+") DO UPDATE SET "+strings.Join(assignments, ", "))
}

func (r *Rows) write(ctx context.Context, tx *sql.Tx, suffix string) error {
	verb := "INSERT INTO "
	if r.dialect == SQLite {
		// The whole transaction is rolled back after an error, so a statement needs no journal of its own.
		verb = "INSERT OR FAIL INTO "
	}
	statement := func(rows string) string {
		return verb + r.table.Name + " (" + names("", r.columns) + ") " + rows + suffix
	}
	if err := r.run(ctx, tx, statement, nil); err != nil {
		return fmt.Errorf("write to %s: %w", r.table.Name, err)
	}
	return nil
}

// Keys gathers keys of one table, and looks many up with each statement.
type Keys struct {
	table Table
	batch
}

// Keys starts an empty batch.
func (db DB) Keys(table Table) *Keys {
	return &Keys{table, batch{dialect: db.Dialect, columns: append([]Column{{"at", IntegerType}}, table.Key...)}}
}

// Add takes one key, and a number by which the caller knows it.
func (k *Keys) Add(at int, key ...any) {
	k.add(int64(at))
	k.add(key...)
}

// Find calls scan for each key that has a row. That holds the key's number, and then the table's Columns.
func (k *Keys) Find(ctx context.Context, tx *sql.Tx, scan func(*sql.Rows) error) error {
	conditions := make([]string, len(k.table.Key))
	for i, column := range k.table.Key {
		conditions[i] = "found." + column.Name + " = wanted." + column.Name
	}
	match, columns := strings.Join(conditions, " AND "), names("found.", k.table.Columns)
	// Either form makes the database use the index, whatever it believes of the table's size.
	join := k.table.Name + " AS found ON " + match
	if k.dialect == Postgres {
		join = "LATERAL (SELECT " + columns + " FROM " + k.table.Name + " AS found WHERE " + match + " LIMIT 1) AS found"
	}
	statement := func(rows string) string {
		return "WITH wanted (" + names("", k.columns) + ") AS (" + rows + ") SELECT wanted.at, " + columns + " FROM wanted CROSS JOIN " + join
	}
	if err := k.run(ctx, tx, statement, scan); err != nil {
		return fmt.Errorf("read from %s: %w", k.table.Name, err)
	}
	return nil
}
