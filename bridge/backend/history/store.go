package history

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"

	"github.com/weighbridge-io/weighbridge/bridge/consumer"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
)

// Channel is the kit's channel that the history reads, and the default name of its group.
const Channel = "history"

// Batch is the channel's default batch. The larger it is, the more parts share one write of a rollup.
const Batch = 1000

// Attach makes the store the handler of the kit's Channel, which reads group. Live values are
// kept only if the group's config binds them.
func (s *Store) Attach(kit *consumer.Kit, group topology.Group) error {
	keepLive := len(group.Bind.Live) > 0
	return consumer.HandleSQL(kit, Channel, s.db, func(ctx context.Context, tx *sql.Tx, fresh []consumer.Any) error {
		return writer{s.db, tx}.add(ctx, fresh, keepLive)
	}, schema)
}

// writer stores messages within one transaction.
type writer struct {
	db sqldb.DB
	tx *sql.Tx
}

func (w writer) add(ctx context.Context, fresh []consumer.Any, keepLive bool) error {
	set, err := readMarks(ctx, w.tx)
	if err != nil {
		return err
	}
	events := w.db.Rows(storedTable(w.db, eventsTable))
	live := w.db.Rows(storedTable(w.db, liveTable))
	channels := channelSet{}
	var weighings, restored []*consumer.Any
	for i := range fresh {
		one := &fresh[i]
		repeat, err := w.storedWithoutReceipt(ctx, set, one)
		if err != nil {
			return err
		}
		if repeat {
			continue
		}
		switch data := one.Data.(type) {
		case message.Aggregate:
			if one.Reused {
				restored = append(restored, one)
			} else {
				channels.addAggregate(one, data)
			}
		case message.WeightMeasured:
			weighings = append(weighings, one)
		case message.LiveValue:
			channels.addValues(one, data)
			if keepLive {
				w.addLive(live, one, data)
			}
		case consumer.Forwarded:
			return consumer.Permanent(errors.New("the history does not keep forwarded messages; take mqtt out of its group's bind"))
		default:
			w.addEnvelope(events, one)
			events.Add(sqldb.Text(string(one.Type)), sqldb.OptionalText(orderOf(data)), sqldb.JSON(one.RawData))
			if reading, isReading := data.(message.ReadingTaken); isReading {
				channels.addValues(one, message.LiveValue(reading))
			}
		}
	}
	for _, rows := range []*sqldb.Rows{events, live} {
		if err := rows.Insert(ctx, w.tx); err != nil {
			return err
		}
	}
	if err := w.addChannels(ctx, channels); err != nil {
		return err
	}
	// These come last, as each is compared with all that is stored.
	for _, one := range restored {
		if err := w.addRestored(ctx, one, one.Data.(message.Aggregate)); err != nil {
			return err
		}
	}
	return w.addWeighings(ctx, weighings)
}

func (w writer) addEnvelope(rows *sqldb.Rows, one *consumer.Any) {
	rows.Add(sqldb.Text(one.ID), sqldb.Text(one.Gateway.Site), sqldb.Text(one.Gateway.Name), sqldb.Text(one.Subject),
		w.db.Time(one.Time), sqldb.OptionalText(string(one.TimeQuality)))
}

func (w writer) addLive(rows *sqldb.Rows, one *consumer.Any, live message.LiveValue) {
	var labels driver.Value
	if len(live.Labels) > 0 {
		text, _ := json.Marshal(live.Labels) // A map of strings cannot fail.
		labels = sqldb.JSON(text)
	}
	var stable driver.Value
	if live.Stable != nil {
		stable = *live.Stable
	}
	for channel, value := range live.Values {
		w.addEnvelope(rows, one)
		rows.Add(sqldb.Text(channel), sqldb.Decimal(value), sqldb.OptionalText(live.UnitOf(channel)), stable, labels)
	}
}

func orderOf(data message.Data) string {
	switch event := data.(type) {
	case message.WeighingMissed:
		return event.Order
	case message.WeightChanged:
		return event.Order
	case message.OrderStarted:
		return event.Order
	case message.ProductionCompleted:
		return event.Order
	default:
		return ""
	}
}
