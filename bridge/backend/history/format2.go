package history

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/inbox"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// convertFormat1 fills format 2's tables, and puts a view where the table of aggregates was.
func convertFormat1(ctx context.Context, c sqldb.Conversion) error {
	if err := c.Exec(ctx, minutesTable[c.DB.Dialect]); err != nil {
		return err
	}
	steps := []func(context.Context, sqldb.Conversion) error{markPrunedInbox, moveAggregates, mendStoredJSON, numberWeighings, addNumericColumns}
	for _, step := range steps {
		if err := step(ctx, c); err != nil {
			return err
		}
	}
	views, names := viewsOfFormat2(c.DB.Dialect)
	if err := c.Exec(ctx, "ALTER TABLE aggregates RENAME TO aggregates_format1;"+views); err != nil {
		return err
	}
	names = append(names, "history_channels", "history_marks", "history_arrivals", "history_gateways", minutes.table, hours.table, days.table)
	if err := c.CopyGrants(ctx, "aggregates_format1", names...); err != nil {
		return err
	}
	return c.Exec(ctx, "DROP TABLE aggregates_format1")
}

// markPrunedInbox notes if there are rows that are older than every receipt.
func markPrunedInbox(ctx context.Context, c sqldb.Conversion) error {
	oldest, err := inbox.OldestOfVersion1(ctx, c.Tx)
	if err != nil {
		return err
	}
	if oldest == 0 {
		oldest = math.MaxInt64
	}
	var newest sqldb.ScannedTime
	err = c.Tx.QueryRowContext(ctx, `SELECT MAX(time) FROM (
		SELECT MAX(time) AS time FROM weighings WHERE time >= $1 AND time < $2
		UNION ALL SELECT MAX(time) FROM events WHERE time >= $1 AND time < $2
		UNION ALL SELECT MAX(window_end) FROM aggregates WHERE window_start >= $1 AND window_end <= $2) AS unreceipted`,
		c.DB.Time(message.EarliestBelievable), c.DB.Time(oldest)).Scan(&newest)
	if err != nil || newest.Time == 0 {
		return err
	}
	if oldest == math.MaxInt64 {
		oldest = newest.Add(1000)
	}
	return setMark(ctx, c.DB, c.Tx, markUnreceipted, oldest)
}

func moveAggregates(ctx context.Context, c sqldb.Conversion) error {
	page := channelSet{}
	return c.ReadTable(ctx, "aggregates", `
		SELECT site, gateway, device, channel, unit, window_start, window_end, parts, count, missing, first_time, last_time,
			mean, stddev, sum, min, max, first, last, consumption, sum_squares
		FROM aggregates ORDER BY device, window_start`,
		func(row *sql.Rows) error {
			key := channelKey{kind: kindSamples}
			var start, end, first, last sqldb.ScannedTime
			var t totals
			err := row.Scan(&key.site, &key.gateway, &key.device, &key.channel, &key.unit, &start, &end, &t.parts, &t.count, &t.missing,
				&first, &last, &t.mean, &t.stddev, &t.sum, &t.min, &t.max, &t.first.value, &t.last.value, &t.consumption, &t.squares)
			t.first.time, t.last.time = microsOf(first.Time), microsOf(last.Time)
			page.addPart(key, start.Time, end.Time, &t)
			return err
		},
		func() error {
			defer clear(page)
			return writer{c.DB, c.Tx}.addChannels(ctx, page)
		})
}

func mendStoredJSON(ctx context.Context, c sqldb.Conversion) error {
	for _, target := range [][2]string{{"events", "data"}, {"weighings", "data"}, {"live_values", "labels"}} {
		table, column := target[0], target[1]
		rowID := rowID(c.DB)
		rows := sqldb.SelectFrom(c.Tx, fmt.Sprintf(`SELECT CAST(%s AS TEXT), CAST(%s AS TEXT) FROM %s
			WHERE CAST(%[2]s AS TEXT) LIKE '%%\u%%' ESCAPE '!'`, rowID, column, table))
		mended := map[string]string{}
		err := rows.Each(ctx, func(row *sql.Rows) error {
			var id, text string
			err := row.Scan(&id, &text)
			if storable := sqldb.JSON([]byte(text)); storable != text {
				mended[id] = storable
			}
			return err
		})
		if err != nil {
			return err
		}
		for id, text := range mended {
			if _, err := c.Tx.ExecContext(ctx, fmt.Sprintf("UPDATE %s SET %s = $1 WHERE %s = $2", table, column, rowID), text, id); err != nil {
				return err
			}
		}
	}
	return nil
}

// numberWeighings gives those of format 1 their arrivals, in the order in which the table holds them.
func numberWeighings(ctx context.Context, c sqldb.Conversion) error {
	return c.Exec(ctx, fmt.Sprintf(`
		UPDATE weighings SET arrival = numbered.arrival
			FROM (SELECT %s AS place, ROW_NUMBER() OVER (ORDER BY %[1]s) AS arrival FROM weighings) AS numbered
			WHERE weighings.%[1]s = numbered.place;
		CREATE UNIQUE INDEX weighings_by_arrival ON weighings (arrival);
		INSERT INTO history_arrivals (id, newest) SELECT 1, COUNT(*) FROM weighings`, rowID(c.DB)))
}

// addNumericColumns lets SQLite compare decimals as numbers. It rewrites no row.
func addNumericColumns(ctx context.Context, c sqldb.Conversion) error {
	if c.DB.Dialect != sqldb.SQLite {
		return nil
	}
	var statements strings.Builder
	for _, target := range [][2]string{{"weighings", "net"}, {"weighings", "gross"}, {"weighings", "tare"}, {"live_values", "value"}} {
		fmt.Fprintf(&statements, `ALTER TABLE %s RENAME COLUMN %s TO %[2]s_exact;
			ALTER TABLE %[1]s ADD COLUMN %[2]s NUMERIC AS (CAST(%[2]s_exact AS NUMERIC));`, target[0], target[1])
	}
	return c.Exec(ctx, statements.String())
}

// viewWords are the expressions in which the views differ between the databases.
type viewWords struct {
	// In each, %[1]s is the column. decimal also gets its bare name as %[2]s.
	fromMicros, decimal, grafanaTime string
}

var viewWordsOf = map[sqldb.Dialect]viewWords{
	sqldb.Postgres: {
		fromMicros:  "TIMESTAMPTZ 'epoch' + %[1]s * INTERVAL '1 microsecond'",
		decimal:     "%[1]s AS %[2]s",
		grafanaTime: "%[1]s",
	},
	sqldb.SQLite: {
		fromMicros:  "strftime('%%Y-%%m-%%dT%%H:%%M:%%S', %[1]s / 1000000, 'unixepoch') || printf('.%%06dZ', %[1]s %% 1000000)",
		decimal:     "CAST(%[1]s AS NUMERIC) AS %[2]s, %[1]s AS %[2]s_exact",
		grafanaTime: "CAST(strftime('%%s', %[1]s) AS INTEGER)",
	},
}

func viewsOfFormat2(dialect sqldb.Dialect) (statements string, names []string) {
	words := viewWordsOf[dialect]
	view := func(name, query string) {
		statements += "CREATE VIEW " + name + " AS SELECT " + query + ";\n"
		names = append(names, name)
	}
	timeOf := func(column, name string) string { return fmt.Sprintf(words.fromMicros, column) + " AS " + name }
	decimals := func(table string, columns ...string) string {
		for i, column := range columns {
			columns[i] = fmt.Sprintf(words.decimal, table+"."+column, column)
		}
		return strings.Join(columns, ", ")
	}
	const metric = "site || '/' || gateway || '/' || device"
	for _, each := range []struct {
		level
		suffix string
	}{{minutes, ""}, {hours, "_hourly"}, {days, "_daily"}} {
		columns := strings.Join([]string{
			"c.site, c.gateway, c.device, w.window_start", timeOf("w.end_micros", "window_end"), "c.channel, c.unit, w.parts, w.count, w.missing",
			decimals("w", "sum", "min", "max"), "w.mean, w.stddev",
			decimals("w", "first"), timeOf("w.first_micros", "first_time"), decimals("w", "last"), timeOf("w.last_micros", "last_time"),
			decimals("w", "consumption"), "w.sum_squares", decimals("w", "inflow", "outflow"),
		}, ", ")
		// SQLite takes the left table of a CROSS JOIN first, and so finds each channel's windows by their key.
		from := " FROM history_channels AS c CROSS JOIN " + each.table + " AS w WHERE w.channel_id = c.id AND c.kind = "
		view("aggregates"+each.suffix, columns+from+"'"+kindSamples+"'")
		view("weighing_aggregates"+each.suffix, columns+from+"'"+kindWeighings+"'")
		view("grafana_"+each.name, fmt.Sprintf(words.grafanaTime, "window_start")+" AS time, "+metric+" || ' ' || channel || ' ' || unit AS metric, "+
			"site, gateway, device, channel, unit, window_start, count, mean, min, max, last, consumption FROM aggregates"+each.suffix)
	}
	view("latest_values", "c.site, c.gateway, c.device, c.channel, c.unit, "+timeOf("c.value_micros", "time")+", "+decimals("c", "value")+
		" FROM history_channels AS c WHERE c.kind = '"+kindSamples+"' AND c.value IS NOT NULL")
	view("grafana_weighings", fmt.Sprintf(words.grafanaTime, "w.time")+" AS time, "+metric+" || ' ' || COALESCE(unit, '') AS metric, "+
		"site, gateway, device, unit, w.time AS weighed_at, net, order_id, limit_check, data -> 'labels' AS labels, data -> 'doubts' AS doubts "+
		"FROM weighings AS w")
	return statements, names
}
