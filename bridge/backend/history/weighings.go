package history

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"

	"github.com/weighbridge-io/weighbridge/bridge/backend/sheet"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// maxScanned is how many weighings one page looks at. It bounds the time of a filter that few match.
const maxScanned = 50_000

// WeighingFilter picks weighings. A field that is not set picks all.
type WeighingFilter struct {
	Filter
	Order string
	// Check is "under", "in" or "over".
	Check string
	// Label names a label that must have LabelValue.
	Label, LabelValue string
}

func whereWeighings(db sqldb.DB, filter WeighingFilter) *sqldb.Where {
	where := filter.where(db, "time")
	where.Equal("order_id", filter.Order)
	where.Equal("limit_check", filter.Check)
	if filter.Label != "" {
		whereMayHaveLabel(db, where, filter.Label)
		where.Equal(labelExpression(db, where, filter.Label), filter.LabelValue)
	}
	return where
}

// StoredWeighing is a WEIGHT_MEASURED without its curve.
type StoredWeighing struct {
	// ID is the message's, and unique within its gateway.
	ID          string              `json:"id"`
	Site        string              `json:"site"`
	Gateway     string              `json:"gateway"`
	Device      string              `json:"device"`
	Time        message.Time        `json:"time"`
	TimeQuality message.TimeQuality `json:"timequality,omitempty"`
	message.WeightMeasured

	arrival int64
}

// WeighingPage is some of the weighings that were asked for.
type WeighingPage struct {
	Weighings []StoredWeighing `json:"weighings"`
	// Next is the cursor with which to go on.
	Next string `json:"next"`
	// More says that it is worth going on at once.
	More bool `json:"more"`
}

func (s *Store) readWeighings(ctx context.Context, where *sqldb.Where, order string, limit int) ([]StoredWeighing, error) {
	query := fmt.Sprintf("SELECT arrival, id, site, gateway, device, time, COALESCE(time_quality, ''), data FROM weighings%s ORDER BY %s LIMIT %d",
		where, order, limit)
	found := []StoredWeighing{}
	err := s.db.Select(query, where.Values...).Each(ctx, func(row *sql.Rows) error {
		var one StoredWeighing
		var at sqldb.ScannedTime
		var data sql.RawBytes
		if err := row.Scan(&one.arrival, &one.ID, &one.Site, &one.Gateway, &one.Device, &at, &one.TimeQuality, &data); err != nil {
			return err
		}
		err := json.Unmarshal(data, &one.WeightMeasured)
		one.Time, one.Curve = at.Time, nil
		found = append(found, one)
		return err
	})
	return found, err
}

// ExportWeighings is Export for what a search finds.
func (s *Store) ExportWeighings(ctx context.Context, filter WeighingFilter, out sheet.Writer) error {
	if err := filter.Validate(); err != nil {
		return err
	}
	return s.export(ctx, weighingsTable, whereWeighings(s.db, filter), out)
}
