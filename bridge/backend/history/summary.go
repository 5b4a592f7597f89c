package history

import (
	"context"
	"database/sql"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// DeviceSummary counts what is kept of one device.
type DeviceSummary struct {
	Site      string `json:"site"`
	Gateway   string `json:"gateway"`
	Device    string `json:"device"`
	Weighings int64  `json:"weighings"`
	Events    int64  `json:"events"`
	// Windows and Samples are those of the busiest channel. Samples includes those of pruned windows.
	Windows int64        `json:"windows"`
	Samples int64        `json:"samples"`
	Newest  message.Time `json:"newest"`
}

// Summary lists all devices.
func (s *Store) Summary(ctx context.Context) ([]DeviceSummary, error) {
	rows := s.db.Select(`
		SELECT site, gateway, device, SUM(weighing), SUM(event), SUM(windows), SUM(samples), MAX(time) FROM (
			SELECT site, gateway, device, 1 AS weighing, 0 AS event, 0 AS windows, 0 AS samples, time FROM weighings
			UNION ALL SELECT site, gateway, device, 0, 1, 0, 0, time FROM events
			UNION ALL SELECT site, gateway, device, 0, 0, MAX(windows), MAX(samples), MAX(time) FROM (
				SELECT site, gateway, device, MAX(last_time) AS time, SUM(count) AS samples, 0 AS windows
				FROM aggregates_daily GROUP BY site, gateway, device, channel
				UNION ALL SELECT site, gateway, device, NULL, 0, SUM((SELECT COUNT(*) FROM history_minutes WHERE channel_id = c.id))
				FROM history_channels AS c GROUP BY site, gateway, device, kind, channel
			) AS channels GROUP BY site, gateway, device
		) AS kept GROUP BY site, gateway, device ORDER BY site, gateway, device`)
	devices := []DeviceSummary{}
	err := rows.Each(ctx, func(row *sql.Rows) error {
		var one DeviceSummary
		var newest sqldb.ScannedTime
		err := row.Scan(&one.Site, &one.Gateway, &one.Device, &one.Weighings, &one.Events, &one.Windows, &one.Samples, &newest)
		one.Newest = newest.Time
		devices = append(devices, one)
		return err
	})
	return devices, err
}
