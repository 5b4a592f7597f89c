package history

import (
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/backend/sheet"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
)

// table is a documented table or view, with its columns in the order in which they are exported.
type table struct {
	name    string
	columns []sqldb.Column
	// sortedBy starts with the column that a time filter applies to.
	sortedBy []string
}

var deviceColumns = sqldb.Columns(sqldb.TextType, "site", "gateway", "device")

func withEnvelope(columns ...[]sqldb.Column) []sqldb.Column {
	return slices.Concat(sqldb.Columns(sqldb.TextType, "id"), deviceColumns,
		sqldb.Columns(sqldb.TimeType, "time"), sqldb.Columns(sqldb.TextType, "time_quality"), slices.Concat(columns...))
}

var (
	eventsTable = table{
		name: "events", sortedBy: []string{"time", "id"},
		columns: withEnvelope(sqldb.Columns(sqldb.TextType, "type", "order_id"), sqldb.Columns(sqldb.JSONType, "data")),
	}
	weighingsTable = table{
		name: "weighings", sortedBy: []string{"time", "id"},
		columns: withEnvelope(
			sqldb.Columns(sqldb.DecimalType, "net", "gross", "tare"), sqldb.Columns(sqldb.TextType, "unit", "limit_check", "order_id"),
			sqldb.Columns(sqldb.BoolType, "order_unconfirmed"), sqldb.Columns(sqldb.JSONType, "data")),
	}
	liveTable = table{
		name: "live_values", sortedBy: []string{"time", "id", "channel"},
		columns: withEnvelope(
			sqldb.Columns(sqldb.TextType, "channel"), sqldb.Columns(sqldb.DecimalType, "value"), sqldb.Columns(sqldb.TextType, "unit"),
			sqldb.Columns(sqldb.BoolType, "stable"), sqldb.Columns(sqldb.JSONType, "labels")),
	}
	latestView = table{
		name: "latest_values", sortedBy: []string{"time", "site", "gateway", "device", "channel", "unit"},
		columns: slices.Concat(deviceColumns, sqldb.Columns(sqldb.TextType, "channel", "unit"),
			sqldb.Columns(sqldb.TimeType, "time"), sqldb.Columns(sqldb.DecimalType, "value")),
	}
)

// windowsView is one of the views on a level.
func windowsView(name string) table {
	return table{
		name: name, sortedBy: []string{"window_start", "site", "gateway", "device", "channel", "window_end", "unit"},
		columns: slices.Concat(deviceColumns,
			sqldb.Columns(sqldb.TimeType, "window_start", "window_end"), sqldb.Columns(sqldb.TextType, "channel", "unit"),
			sqldb.Columns(sqldb.IntegerType, "parts", "count", "missing"), sqldb.Columns(sqldb.DecimalType, "sum", "min", "max"),
			sqldb.Columns(sqldb.FloatType, "mean", "stddev"),
			sqldb.Columns(sqldb.DecimalType, "first"), sqldb.Columns(sqldb.TimeType, "first_time"),
			sqldb.Columns(sqldb.DecimalType, "last"), sqldb.Columns(sqldb.TimeType, "last_time"),
			sqldb.Columns(sqldb.DecimalType, "consumption", "inflow", "outflow")),
	}
}

func (t table) has(name string) bool {
	return slices.ContainsFunc(t.columns, func(column sqldb.Column) bool { return column.Name == name })
}

// exactColumn names the column that has a decimal's own digits. In SQLite the plain name is the nearest
// float, so that SQL compares it as a number.
func exactColumn(db sqldb.DB, name string) string {
	if db.Dialect == sqldb.SQLite {
		return name + "_exact"
	}
	return name
}

// storedTable gives the table's columns under the names that hold their values whole.
func storedTable(db sqldb.DB, t table) sqldb.Table {
	columns := slices.Clone(t.columns)
	for i, column := range columns {
		if column.Type == sqldb.DecimalType {
			columns[i].Name = exactColumn(db, column.Name)
		}
	}
	return sqldb.Table{Name: t.name, Columns: columns}
}

var sheetKinds = map[sqldb.ColumnType]sheet.Kind{
	sqldb.TextType: sheet.Text, sqldb.TimeType: sheet.Time, sqldb.BoolType: sheet.Flag, sqldb.JSONType: sheet.JSON,
	sqldb.IntegerType: sheet.Number, sqldb.FloatType: sheet.Number, sqldb.DecimalType: sheet.Number,
}

// level is one resolution at which windows are kept. All have tables of one shape.
type level struct {
	// name is its key under keep, and table where it is stored.
	name, table string
	// length is 0 for the gateways' own windows. Longer ones start on the hour or day in UTC.
	length time.Duration
}

var (
	minutes = level{"minutes", "history_minutes", 0}
	hours   = level{"hours", "history_hours", time.Hour}
	days    = level{"days", "history_days", 24 * time.Hour}
)

// shape has the columns of totals.fields.
func (l level) shape() sqldb.Table {
	return sqldb.Table{
		Name: l.table,
		Key: []sqldb.Column{
			{Name: "channel_id", Type: sqldb.IntegerType}, {Name: "window_start", Type: sqldb.TimeType}, {Name: "end_micros", Type: sqldb.IntegerType},
		},
		Columns: slices.Concat(
			sqldb.Columns(sqldb.IntegerType, "parts", "count", "missing", "first_micros", "last_micros"),
			sqldb.Columns(sqldb.FloatType, "mean", "stddev"),
			sqldb.Columns(sqldb.DecimalType, "sum", "min", "max", "first", "last", "consumption", "inflow", "outflow", "sum_squares")),
	}
}
