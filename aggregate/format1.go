package aggregate

import (
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

// readFormat1 reads the state of the first release, which had the rules' fields in one fixed order.
// It shares the move methods whose layout is unchanged; testdata/format1 keeps them so.
func (d *Device) readFormat1(c *compact.Codec, now message.Instant) error {
	p, k := &d.presence, &d.clock
	var hasScale, hasSerial, hasOrder, hasRules, hasPast, hasPastWeigher, hasOutage bool
	moveFlags(c, &p.connected, &k.started, &k.present.own, &hasScale, &hasSerial, &hasOrder, &hasRules,
		&k.hasJump, &k.adjacent, &hasPast, &hasPastWeigher, &hasOutage, &p.hasLeft)

	moveTime(c, &k.present.time, message.EarliestBelievable)
	present := k.present.time
	p.moveSeen(c, present, now)
	moveArrival(c, &k.present.arrived, p.seen.Mono)
	moveSpans(c, &k.spacing, &k.lent)
	p.rhythm.move(c, hasOutage)
	const provenInFormat1 = 4
	if p.rhythm.evidence >= provenInFormat1 {
		p.rhythm.evidence = rhythmProof
	}
	if hasSerial {
		compact.Text(c, &p.serial)
	}
	if k.hasJump {
		k.jump.move(c, present, p.seen.Mono)
	}
	if hasPast {
		k.past.move(c, present, now.Mono)
	}

	d.live.move(c, present)
	compact.List(c, (*[]*window)(&d.windows), func(c *compact.Codec, w **window) {
		need(w).move(c, present, now.Mono, d.live.fields.channels)
	})
	if hasScale || hasPastWeigher {
		startRule[*scaleRule](d).readFormat1(c, hasScale, hasPastWeigher, d)
	}
	if hasOrder {
		startRule[*orderRule](d).readFormat1(c, present)
	}
	if hasRules {
		compact.List(c, &startRule[*alarmRule](d).alarms, func(c *compact.Codec, a *alarm) { a.move(c, present) })
		startRule[*watchRule](d).move(c, present)
		startRule[*meterRule](d).readFormat1(c, present)
		startRule[*readingRule](d).move(c, present)
		d.events.move(c, present)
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
	moveTime(c, &o.started, present)
	o.from = o.started
	compact.Uint(c, &o.tally.count)
	compact.List(c, &o.tally.totals, moveQuantity)
	r.orders = []*order{o}
}

func (r *meterRule) readFormat1(c *compact.Codec, present message.Time) {
	compact.List(c, &r.meters, func(c *compact.Codec, m *meter) {
		// Readings slightly below the total were counted apart. The next ones are judged anew.
		var lowest message.Decimal
		var setbacks uint8
		c.Bool(&m.register.known)
		moveName(c, &m.channel)
		moveName(c, &m.unit)
		moveTime(c, &m.newest, present)
		moveDecimals(c, &m.register.total.Value, &m.register.beforeReset, &lowest)
		compact.Uint(c, &setbacks)
		m.register.total.Time, m.arrived = m.newest, m.newest
		m.register.hasCounted = m.register.known
	})
}
