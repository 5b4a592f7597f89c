package history

import (
	"context"
	"database/sql"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// These marks bound the latest time during which somebody listened to the health reports without a break.
const (
	markListeningSince = "listening since"
	markListeningUntil = "listening until"
)

// HealthReport is a gateway's last, with when it arrived. Heard is 0 for a gateway that was never heard.
type HealthReport struct {
	Heard  message.Time
	Health message.GatewayHealth
	// Forgotten marks a gateway that was taken off the list at the time Heard.
	Forgotten bool
}

// HealthReports is what a listener knows of the gateways.
type HealthReports struct {
	Gateways map[message.Gateway]HealthReport
	// Pushed has the time of the newest settings that were pushed to each.
	Pushed map[message.Gateway]message.Time
	// Since and Until bound the time during which no report was missed. They are 0 if there was none.
	Since, Until message.Time
}

const keepLaterReport = `INSERT INTO history_gateways (site, gateway, heard, health) VALUES ($1, $2, $3, $4)
	ON CONFLICT (site, gateway) DO UPDATE SET heard = excluded.heard, health = excluded.health
	WHERE history_gateways.heard < excluded.heard`

// SaveHealth keeps each report, unless a later one of its gateway is kept.
func (s *Store) SaveHealth(ctx context.Context, reports HealthReports) error {
	// Two listeners lock the rows in one order, and so cannot deadlock.
	gateways := slices.SortedFunc(maps.Keys(reports.Gateways), func(a, b message.Gateway) int { return strings.Compare(a.Key(), b.Key()) })
	return s.db.Transact(ctx, func(tx *sql.Tx) error {
		for _, gateway := range gateways {
			report := reports.Gateways[gateway]
			health, _ := json.Marshal(report.Health) // Numbers and strings cannot fail.
			_, err := tx.ExecContext(ctx, keepLaterReport, sqldb.Text(gateway.Site), sqldb.Text(gateway.Name), s.db.Time(report.Heard), sqldb.JSON(health))
			if err != nil {
				return err
			}
		}
		if err := setMark(ctx, s.db, tx, markListeningSince, reports.Since); err != nil {
			return err
		}
		return setMark(ctx, s.db, tx, markListeningUntil, reports.Until)
	})
}

// LoadHealth gives the gateways that have a report or a value from since on.
func (s *Store) LoadHealth(ctx context.Context, since message.Time) (HealthReports, error) {
	set, err := readMarks(ctx, s.db)
	if err != nil {
		return HealthReports{}, err
	}
	reports := HealthReports{Gateways: map[message.Gateway]HealthReport{}, Since: set[markListeningSince], Until: set[markListeningUntil]}
	withValues := s.db.Select("SELECT DISTINCT site, gateway FROM history_channels WHERE value_micros >= $1", int64(microsOf(since)))
	err = withValues.Each(ctx, func(row *sql.Rows) error {
		var gateway message.Gateway
		err := row.Scan(&gateway.Site, &gateway.Name)
		reports.Gateways[gateway] = HealthReport{}
		return err
	})
	if err != nil {
		return HealthReports{}, err
	}
	err = s.db.Select("SELECT site, gateway, heard, health FROM history_gateways").Each(ctx, func(row *sql.Rows) (err error) {
		var gateway message.Gateway
		var heard sqldb.ScannedTime
		var health sql.RawBytes
		if err := row.Scan(&gateway.Site, &gateway.Name, &heard, &health); err != nil {
			return err
		}
		if _, hasValues := reports.Gateways[gateway]; heard.Time < since && !hasValues {
			return nil
		}
		report := HealthReport{Heard: heard.Time, Forgotten: health == nil}
		if !report.Forgotten {
			err = json.Unmarshal(health, &report.Health)
		}
		reports.Gateways[gateway] = report
		return err
	})
	if err != nil {
		return HealthReports{}, err
	}
	reports.Pushed, err = s.newestPushes(ctx)
	return reports, err
}

// newestPushes leaves out those that lie in the future, as their pusher's clock was ahead.
func (s *Store) newestPushes(ctx context.Context) (map[message.Gateway]message.Time, error) {
	pushed := map[message.Gateway]message.Time{}
	// The concatenation keeps the databases to the index of types.
	rows := s.db.Select("SELECT site, gateway, MAX(time) FROM events WHERE type = $1 AND device || '' = $2 AND time <= $3 GROUP BY site, gateway",
		string(message.TypeConfigPushed), message.GatewaySubject, s.db.Time(message.TimeOf(time.Now())))
	err := rows.Each(ctx, func(row *sql.Rows) error {
		var gateway message.Gateway
		var at sqldb.ScannedTime
		err := row.Scan(&gateway.Site, &gateway.Name, &at)
		pushed[gateway] = at.Time
		return err
	})
	return pushed, err
}

// Forget puts a mark in the place of a gateway's report, which its next one replaces.
func (s *Store) Forget(ctx context.Context, gateway message.Gateway, now message.Time) error {
	known, err := s.LoadHealth(ctx, 0)
	if err != nil {
		return err
	}
	if _, isKnown := known.Gateways[gateway]; !isKnown {
		return refuse("the history knows no gateway %.200q", gateway)
	}
	_, err = s.db.ExecContext(ctx, keepLaterReport, gateway.Site, gateway.Name, s.db.Time(now), nil)
	return err
}
