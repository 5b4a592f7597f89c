package history

import (
	"context"
	"database/sql"
	"encoding/json"

	"github.com/cockroachdb/apd/v3"

	"github.com/weighbridge-io/weighbridge/bridge/consumer"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// TypeDoubleBookingRemoved is the type of the row in events that records a correction. No gateway sends it.
const TypeDoubleBookingRemoved = "DOUBLE_BOOKING_REMOVED"

// correction is the data of such a row: what was left out of one channel's window.
type correction struct {
	Channel     string      `json:"channel"`
	Unit        string      `json:"unit,omitempty"`
	Samples     int64       `json:"samples,omitempty"`
	Weighings   int64       `json:"weighings,omitempty"`
	Consumption json.Number `json:"consumption,omitempty"`
}

// addRestored stores an aggregate whose series number another has had, which proves that its gateway
// went on from an older image. Such a gateway sends the window that was open in the image once more,
// and counts each meter's rise from the image's reading. It leaves out both, and records that.
func (w writer) addRestored(ctx context.Context, one *consumer.Any, aggregate message.Aggregate) error {
	channels := channelSet{}
	channels.addAggregate(one, aggregate)
	records := w.db.Rows(storedTable(w.db, eventsTable))
	for key, brought := range channels {
		removed, err := w.removeDoubleBooking(ctx, brought)
		if err != nil {
			return err
		}
		if removed == (correction{}) {
			continue
		}
		removed.Channel, removed.Unit = key.channel, key.unit
		data, _ := json.Marshal(removed) // Texts and numbers cannot fail.
		w.addEnvelope(records, one)
		records.Add(TypeDoubleBookingRemoved, nil, sqldb.JSON(data))
	}
	if err := records.Insert(ctx, w.tx); err != nil {
		return err
	}
	return w.addChannels(ctx, channels)
}

// removeDoubleBooking changes or removes the channel's one part.
func (w writer) removeDoubleBooking(ctx context.Context, brought *channel) (correction, error) {
	added := brought.parts[0]
	stored, err := w.newestWindow(ctx, brought.key, "window_start = $7", added.start)
	if err != nil {
		return correction{}, err
	}
	if added.isStartOf(stored) {
		brought.parts = nil
		if brought.key.kind == kindWeighings {
			return correction{Weighings: added.count}, nil
		}
		return correction{Samples: added.count, Consumption: number(&added.consumption)}, nil
	}
	if added.consumption.Decimal.Sign() <= 0 {
		return correction{}, nil
	}
	// Late readings book nothing, so the newest window with consumption shows how far the meter is booked.
	booked, err := w.newestWindow(ctx, brought.key, "window_start < $7 AND CAST(consumption AS NUMERIC) > 0", added.start)
	if err != nil {
		return correction{}, err
	}
	whole, err := sumOf(stored, added.totals)
	if err != nil {
		return correction{}, consumer.Permanent(err)
	}
	excess := whole.consumptionBelow(booked.last.value)
	if excess.Sign() <= 0 {
		return correction{}, nil
	}
	if _, err := exact.Sub(&added.consumption.Decimal, &added.consumption.Decimal, &excess); err != nil {
		return correction{}, consumer.Permanent(err)
	}
	return correction{Consumption: json.Number(excess.Text('f'))}, nil
}

// isStartOf reports whether the samples begin with the very same one as the other's, and end no later.
func (t *totals) isStartOf(other *totals) bool {
	if t.count == 0 || t.count > other.count {
		return false
	}
	sameFirst := !t.first.before(&other.first) && !other.first.before(&t.first)
	return sameFirst && t.last.time <= other.last.time
}

// consumptionBelow is how much of a window's consumption lies below an earlier reading. It is 0 where a
// reset or a rollover could explain that, which is if any value of the window is below the reading.
func (t *totals) consumptionBelow(reading apd.NullDecimal) (below apd.Decimal) {
	if !reading.Valid || !t.min.Valid || t.min.Decimal.Cmp(&reading.Decimal) < 0 {
		return below
	}
	work := apd.MakeErrDecimal(&exact)
	work.Sub(&below, &t.consumption.Decimal, work.Sub(&below, &t.max.Decimal, &reading.Decimal))
	if work.Err() != nil {
		return apd.Decimal{}
	}
	return below
}

// newestWindow gives the channel's newest window that meets a condition on the time $7, or empty totals.
func (w writer) newestWindow(ctx context.Context, key channelKey, condition string, at message.Time) (*totals, error) {
	query := "SELECT " + minutes.shape().ColumnNames() + ` FROM history_minutes WHERE channel_id = (SELECT id FROM history_channels
		WHERE device = $1 AND channel = $2 AND site = $3 AND gateway = $4 AND kind = $5 AND unit = $6)
		AND ` + condition + " ORDER BY window_start DESC LIMIT 1"
	found := &totals{}
	err := sqldb.SelectFrom(w.tx, query, append(key.values(), w.db.Time(at))...).Each(ctx, func(row *sql.Rows) error {
		return row.Scan(found.fields()...)
	})
	return found, err
}
