package history

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/backend/sheet"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
)

// Tables lists what can be exported.
var Tables = []string{"weighings", "events", "aggregates", "hourly", "daily", "weighing-aggregates", "latest", "live"}

var tablesByName = map[string]table{
	"weighings": weighingsTable, "events": eventsTable, "live": liveTable, "latest": latestView,
	"aggregates": windowsView("aggregates"), "hourly": windowsView("aggregates_hourly"), "daily": windowsView("aggregates_daily"),
	"weighing-aggregates": windowsView("weighing_aggregates"),
}

// Query picks rows. A field that is not set picks all.
type Query struct {
	// Table is one of Tables.
	Table string
	Filter
	Order string
	Type  string
}

// Export writes the rows, oldest first, as text that is the same from both databases.
func (s *Store) Export(ctx context.Context, query Query, out sheet.Writer) error {
	table, known := tablesByName[strings.ToLower(query.Table)]
	switch {
	case !known:
		return fmt.Errorf("%q is not one of %s", query.Table, strings.Join(Tables, ", "))
	case query.Order != "" && !table.has("order_id"):
		return fmt.Errorf("%s have no order to filter by", query.Table)
	case query.Type != "" && !table.has("type"):
		return fmt.Errorf("%s have no type to filter by", query.Table)
	}
	if err := query.Validate(); err != nil {
		return err
	}
	where := query.where(s.db, table.sortedBy[0])
	where.Equal("order_id", query.Order)
	where.Equal("type", query.Type)
	return s.export(ctx, table, where, out)
}

func (s *Store) export(ctx context.Context, table table, where *sqldb.Where, out sheet.Writer) error {
	columns := make([]sheet.Column, len(table.columns))
	selected := make([]string, len(table.columns))
	for i, stored := range storedTable(s.db, table).Columns {
		columns[i] = sheet.Column{Name: table.columns[i].Name, Kind: sheetKinds[stored.Type]}
		selected[i] = stored.Name
	}
	rows := s.db.Select("SELECT "+strings.Join(selected, ", ")+" FROM "+table.name+where.String()+
		" ORDER BY "+strings.Join(table.sortedBy, ", "), where.Values...)
	out.Begin(columns)
	cells := make([]sheet.Cell, len(columns))
	fields := make([]any, len(columns))
	for i, column := range columns {
		fields[i] = &cellScanner{&cells[i], column.Kind}
	}
	err := rows.Each(ctx, func(row *sql.Rows) error {
		if err := row.Scan(fields...); err != nil {
			return err
		}
		return out.Row(cells)
	})
	if err != nil {
		return err
	}
	return out.Flush()
}

type cellScanner struct {
	cell *sheet.Cell
	kind sheet.Kind
}

// Scan implements sql.Scanner.
func (c *cellScanner) Scan(source any) (err error) {
	*c.cell = sheet.Cell{Valid: source != nil}
	switch {
	case source == nil:
	case c.kind == sheet.Time:
		var at sqldb.ScannedTime
		err = at.Scan(source)
		c.cell.String = at.String()
	case c.kind == sheet.Flag:
		var flag sql.NullBool
		err = flag.Scan(source)
		c.cell.String = strconv.FormatBool(flag.Bool)
	default:
		err = (*sql.NullString)(c.cell).Scan(source)
	}
	return err
}
