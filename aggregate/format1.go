package aggregate

import (
	"github.com/weighbridge-io/weighbridge/aggregate/internal/stored"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

// readFormat1 reads the state of the first release, which had the rules' fields in one fixed order.
// It shares the code methods whose layout is unchanged; testdata/format1 keeps them so.
func (d *Device) readFormat1(c *compact.Codec, now message.Instant) error {
	p, k := &d.presence, &d.clock
	var hasScale, hasSerial, hasOrder, hasRules, hasPast, hasPastWeigher, hasOutage bool
	stored.Flags(c, &p.connected, &k.started, &k.present.own, &hasScale, &hasSerial, &hasOrder, &hasRules,
		&k.hasJump, &k.adjacent, &hasPast, &hasPastWeigher, &hasOutage, &p.hasLeft)

	stored.Time(c, &k.present.time, message.EarliestBelievable)
	present := k.present.time
	p.codeSeen(c, present, now)
	stored.Moment(c, &k.present.arrived, p.seen.Mono)
	stored.Spans(c, &k.spacing, &k.lent)
	p.rhythm.code(c, hasOutage)
	const provenInFormat1 = 4
	if p.rhythm.evidence >= provenInFormat1 {
		p.rhythm.evidence = rhythmProof
	}
	if hasSerial {
		compact.Text(c, &p.serial)
	}
	if k.hasJump {
		k.jump.code(c, present, p.seen.Mono)
	}
	if hasPast {
		k.past.code(c, present, now.Mono)
	}

	d.live.code(c, present)
	compact.List(c, (*[]*window)(&d.windows), func(c *compact.Codec, w **window) {
		need(w).code(c, present, now.Mono, d.live.fields.channels)
	})
	if hasScale || hasPastWeigher {
		startRule[*scaleRule](d).readFormat1(c, hasScale, hasPastWeigher, d)
	}
	if hasOrder {
		startRule[*orderRule](d).readFormat1(c, present)
	}
	if hasRules {
		compact.List(c, &startRule[*alarmRule](d).alarms, func(c *compact.Codec, a *alarm) { a.code(c, present) })
		startRule[*watchRule](d).code(c, present)
		startRule[*meterRule](d).readFormat1(c, present)
		startRule[*readingRule](d).code(c, present)
		d.events.code(c, present)
	}
	return c.Err()
}

func (r *scaleRule) readFormat1(c *compact.Codec, hasScale, hasPastWeigher bool, d *Device) {
	need(&r.scale).ReadReleased(c, hasScale, hasPastWeigher)
	if at := d.live.fields.channelIndex(message.ChannelWeight, 0); at >= 0 {
		r.unit = d.live.fields.channels[at].Unit
	}
}

func (r *orderRule) readFormat1(c *compact.Codec, present message.Time) {
	o := &order{}
	compact.Text(c, &o.name)
	stored.Time(c, &o.started, present)
	o.from = o.started
	compact.Uint(c, &o.tally.count)
	compact.List(c, &o.tally.totals, stored.Quantity)
	r.orders = []*order{o}
}

func (r *meterRule) readFormat1(c *compact.Codec, present message.Time) {
	compact.List(c, &r.meters, func(c *compact.Codec, m *meter) {
		// Readings slightly below the total were counted apart. The next ones are judged anew.
		var lowest message.Decimal
		var setbacks uint8
		c.Bool(&m.register.known)
		stored.Name(c, &m.channel)
		stored.Name(c, &m.unit)
		stored.Time(c, &m.newest, present)
		stored.Decimals(c, &m.register.total.Value, &m.register.beforeReset, &lowest)
		compact.Uint(c, &setbacks)
		m.register.total.Time, m.arrived = m.newest, m.newest
		m.register.hasCounted = m.register.known
	})
}
