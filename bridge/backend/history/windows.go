package history

import (
	"context"
	"database/sql"

	"github.com/weighbridge-io/weighbridge/bridge/consumer"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// window is one row of a level, or what a batch adds to it.
type window struct {
	channel *channel
	part
}

// addWindows adds each part to its own window, its hour and its day. No level is ever worked out
// again from another, so each stays exact after the finer ones are pruned.
func (w writer) addWindows(ctx context.Context, channels []*channel) error {
	var parts []window
	for _, one := range channels {
		for _, part := range one.parts {
			parts = append(parts, window{one, part})
		}
	}
	for _, level := range []level{minutes, hours, days} {
		var err error
		if parts, err = level.gather(parts); err != nil {
			return consumer.Permanent(err)
		}
		if err := w.extend(ctx, level, parts); err != nil {
			return err
		}
	}
	return nil
}

// gather adds up the parts that fall into one window of the level. It changes none of them.
func (l level) gather(parts []window) ([]window, error) {
	type windowKey struct {
		channel    *channel
		start, end message.Time
	}
	gathered := make([]window, 0, len(parts))
	places := make(map[windowKey]int, len(parts))
	for _, one := range parts {
		if l.length > 0 {
			one.start = l.floor(one.start)
			one.end = one.start.Add(l.length)
		}
		key := windowKey{one.channel, one.start, one.end}
		at, known := places[key]
		if !known {
			places[key] = len(gathered)
			gathered = append(gathered, one)
			continue
		}
		sum, err := sumOf(gathered[at].totals, one.totals)
		if err != nil {
			return nil, err
		}
		gathered[at].totals = sum
	}
	return gathered, nil
}

func (l level) floor(t message.Time) message.Time { return message.TimeOf(t.Std().Truncate(l.length)) }

// extend writes the windows, with whatever was stored for them before.
func (w writer) extend(ctx context.Context, l level, windows []window) error {
	shape := l.shape()
	keys := w.db.Keys(shape)
	wholes := make([]*totals, len(windows))
	for at, one := range windows {
		wholes[at] = one.totals
		if microsOf(one.start) <= one.channel.newestStart {
			keys.Add(at, one.channel.id, w.db.Time(one.start), int64(microsOf(one.end)))
		}
	}
	err := keys.Find(ctx, w.tx, func(row *sql.Rows) (err error) {
		var at int
		var earlier totals
		if err := row.Scan(append([]any{&at}, earlier.fields()...)...); err != nil {
			return err
		}
		if wholes[at], err = sumOf(&earlier, wholes[at]); err != nil {
			return consumer.Permanent(err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	rows := w.db.Rows(shape)
	for at, one := range windows {
		if err := wholes[at].finish(); err != nil {
			return consumer.Permanent(err)
		}
		rows.Add(one.channel.id, w.db.Time(one.start), int64(microsOf(one.end)))
		rows.Add(wholes[at].values()...)
	}
	if l != minutes {
		return rows.Replace(ctx, w.tx)
	}
	// The minutes have no unique index in PostgreSQL. Few of them ever get a second part.
	for at, one := range windows {
		if wholes[at] == one.totals {
			continue
		}
		_, err := w.tx.ExecContext(ctx, "DELETE FROM "+l.table+" WHERE channel_id = $1 AND window_start = $2 AND end_micros = $3",
			one.channel.id, w.db.Time(one.start), int64(microsOf(one.end)))
		if err != nil {
			return err
		}
	}
	return rows.Insert(ctx, w.tx)
}
