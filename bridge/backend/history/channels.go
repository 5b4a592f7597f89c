package history

import (
	"context"
	"database/sql"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/consumer"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// What a channel's windows sum up.
const (
	kindSamples   = "samples"
	kindWeighings = "weighings"
)

// channelKey is a row of history_channels. The unit is part of it, so kilograms are never added to pounds.
type channelKey struct {
	site, gateway, device string
	kind, channel, unit   string
}

func keyOf(one *consumer.Any, kind, name, unit string) channelKey {
	return channelKey{
		site: sqldb.Text(one.Gateway.Site), gateway: sqldb.Text(one.Gateway.Name), device: sqldb.Text(one.Subject),
		kind: kind, channel: sqldb.Text(name), unit: sqldb.Text(unit),
	}
}

func (k channelKey) values() []any {
	return []any{k.device, k.channel, k.site, k.gateway, k.kind, k.unit}
}

var (
	channelKeyColumns = sqldb.Columns(sqldb.TextType, "device", "channel", "site", "gateway", "kind", "unit")
	channelState      = slices.Concat(
		sqldb.Columns(sqldb.IntegerType, "start_micros", "value_micros"), sqldb.Columns(sqldb.DecimalType, "value"))
)

// channel is what one batch brings for one channel.
type channel struct {
	key   channelKey
	parts []part
	// latest is the newest value.
	latest timedValue

	// id and newestStart are as stored. No window starts later, so such a one need not be looked for.
	id          int64
	newestStart micros
}

type part struct {
	start, end message.Time
	*totals
}

// channelSet holds the channels of one batch.
type channelSet map[channelKey]*channel

func (set channelSet) of(key channelKey) *channel {
	if set[key] == nil {
		set[key] = &channel{key: key}
	}
	return set[key]
}

func (set channelSet) addAggregate(one *consumer.Any, aggregate message.Aggregate) {
	for name, stats := range aggregate.Channels {
		set.addPart(keyOf(one, kindSamples, name, stats.Unit), aggregate.Start, aggregate.End, totalsOf(stats))
	}
	for _, stats := range aggregate.Weighings {
		set.addPart(keyOf(one, kindWeighings, message.WeighingsNet, stats.Unit), aggregate.Start, aggregate.End, totalsOf(stats))
	}
}

func (set channelSet) addPart(key channelKey, start, end message.Time, sums *totals) {
	into := set.of(key)
	into.parts = append(into.parts, part{microsOf(start).time(), microsOf(end).time(), sums})
	into.latest.takeIfLater(&sums.last)
}

func (set channelSet) addValues(one *consumer.Any, live message.LiveValue) {
	for name, value := range live.Values {
		if value != nil {
			set.of(keyOf(one, kindSamples, name, live.UnitOf(name))).latest.takeIfLater(&timedValue{widen(value), microsOf(one.Time)})
		}
	}
}

// addChannels stores the batch's parts at every level, and its newest values.
func (w writer) addChannels(ctx context.Context, set channelSet) error {
	channels := make([]*channel, 0, len(set))
	devices := make([]string, 0, len(set))
	for _, one := range set {
		channels = append(channels, one)
		devices = append(devices, one.key.device)
	}
	// Each row below is read, changed and written back.
	if err := w.db.Lock(ctx, w.tx, "history", devices); err != nil {
		return err
	}
	if err := w.loadChannels(ctx, channels); err != nil {
		return err
	}
	if err := w.addWindows(ctx, channels); err != nil {
		return err
	}
	rows := w.db.Rows(sqldb.Table{Name: "history_channels", Key: channelKeyColumns, Columns: channelState})
	for _, one := range channels {
		for _, part := range one.parts {
			one.newestStart = max(one.newestStart, microsOf(part.start))
		}
		rows.Add(one.key.values()...)
		rows.Add(int64(one.newestStart), one.latest.storedTime(), plain(&one.latest.value))
	}
	return rows.Replace(ctx, w.tx)
}

// loadChannels gives each channel its stored state, and makes the rows that are missing.
func (w writer) loadChannels(ctx context.Context, channels []*channel) error {
	if err := w.findChannels(ctx, channels); err != nil {
		return err
	}
	missing := slices.DeleteFunc(slices.Clone(channels), func(one *channel) bool { return one.id != 0 })
	rows := w.db.Rows(sqldb.Table{Name: "history_channels", Key: channelKeyColumns})
	for _, one := range missing {
		rows.Add(one.key.values()...)
	}
	if err := rows.Insert(ctx, w.tx); err != nil {
		return err
	}
	return w.findChannels(ctx, missing)
}

func (w writer) findChannels(ctx context.Context, channels []*channel) error {
	keys := w.db.Keys(sqldb.Table{
		Name: "history_channels", Key: channelKeyColumns, Columns: slices.Concat(sqldb.Columns(sqldb.IntegerType, "id"), channelState),
	})
	for at, one := range channels {
		keys.Add(at, one.key.values()...)
	}
	return keys.Find(ctx, w.tx, func(row *sql.Rows) error {
		var at int
		var stored channel
		if err := row.Scan(&at, &stored.id, &stored.newestStart, &stored.latest.time, &stored.latest.value); err != nil {
			return err
		}
		channels[at].id, channels[at].newestStart = stored.id, stored.newestStart
		channels[at].latest.takeIfLater(&stored.latest)
		return nil
	})
}
