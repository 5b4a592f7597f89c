package aggregate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate/internal/stored"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

const (
	// orderGrace is how long a completed order's report waits for a load that is still on the
	// scale, and a revision for further late weighings.
	orderGrace = 5 * time.Second
	// A completed order is remembered for late weighings until the device has sent only newer
	// samples for orderMemory, and while it is among the last maxOrders.
	orderMemory = time.Hour
	maxOrders   = 16
)

// orderRule gives each weighing the order that ran when it settled, and sums up each order.
type orderRule struct {
	ruleDefaults
	// orders are in the order of their start. Only the last can be running.
	orders []*order
}

// order has all its times by the gateway's clock.
type order struct {
	name    string
	terms   message.OrderTerms
	started message.Time
	tally   tally

	// It ran from from up to until. Unlike started, these follow a clock that is set back.
	from, until message.Time
	isCompleted bool
	command     string
	// reports counts those sent. One more is owed since owedSince, unless that is 0.
	reports   uint32
	owedSince message.Time
	// caughtUp is since when the device has sent only samples newer than until, or 0.
	caughtUp message.Time
}

// Order is the running order, or empty.
func (d *Device) Order() string {
	if running := ruleOf[*orderRule](d).running(); running != nil {
		return running.name
	}
	return ""
}

// CheckOrder gives the error that BeginOrder would, and changes nothing.
func (d *Device) CheckOrder(next message.Order) error {
	if err := next.Validate(); err != nil {
		return err
	}
	if running := ruleOf[*orderRule](d).running(); running != nil && running.name == next.Order && !sameTerms(running.terms, next.OrderTerms) {
		return fmt.Errorf("the order %q is already running with another target or limits: complete it first", next.Order)
	}
	if next.Unit == "" || strings.EqualFold(next.Unit, ruleOf[*scaleRule](d).unit) {
		return nil
	}
	return message.CheckMassUnit(next.Unit)
}

// BeginOrder gives an order to the weighings that settle from now on. It first completes another
// that is running; starting the running one again changes nothing.
func (d *Device) BeginOrder(next message.Order, commandID string, now message.Instant, emit Emit) error {
	if err := d.CheckOrder(next); err != nil || next.Order == d.Order() {
		return err
	}
	c, r := d.begin(now, emit), startRule[*orderRule](d)
	if running := r.running(); running != nil {
		running.complete(commandID, c)
	}
	if len(r.orders) > maxOrders {
		r.orders[0].reportIfOwed(c)
		r.orders = slices.Delete(r.orders, 0, 1)
	}
	r.orders = append(r.orders, &order{name: next.Order, terms: next.OrderTerms, started: now.Wall, from: now.Wall})
	c.report(c.at, message.OrderStarted{Order: next.Order, OrderTerms: next.OrderTerms, Command: commandID})
	d.reschedule()
	return nil
}

// CheckCompletion gives the error that CompleteOrder would, and changes nothing.
func (d *Device) CheckCompletion(name string) error {
	switch running := d.Order(); {
	case running == "":
		return errors.New("no order is running")
	case name != "" && name != running:
		return fmt.Errorf("the running order is %q, not %.256q", running, name)
	}
	return nil
}

// CompleteOrder ends the running order and reports its figures. An empty name means whichever runs.
func (d *Device) CompleteOrder(name, commandID string, now message.Instant, emit Emit) error {
	if err := d.CheckCompletion(name); err != nil {
		return err
	}
	ruleOf[*orderRule](d).running().complete(commandID, d.begin(now, emit))
	d.reschedule()
	return nil
}

// running gives the order that runs, or nil. r may be nil.
func (r *orderRule) running() *order {
	if r == nil || len(r.orders) == 0 || r.orders[len(r.orders)-1].isCompleted {
		return nil
	}
	return r.orders[len(r.orders)-1]
}

func (o *order) complete(commandID string, c *call) {
	o.isCompleted, o.command = true, commandID
	o.until, o.owedSince = c.now.Wall, c.now.Wall
	if settled, isPending := ruleOf[*scaleRule](c.Device).pending(); !isPending || settled < o.from {
		o.report(c)
	}
}

func (o *order) reportIfOwed(c *call) {
	if o.owedSince != 0 {
		o.report(c)
	}
}

func (o *order) report(c *call) {
	done := o.tally.summary(&o.terms)
	done.Order, done.Started = o.name, o.started
	done.Command, done.Revision = o.command, o.reports
	o.reports, o.owedSince = o.reports+1, 0
	c.report(gatewayMoment(c.now), done)
}

func (r *orderRule) add(s *message.Sample, c *call) {
	wall, stamp := c.now.Wall, c.clock.stamp(s, c.now.Wall)
	for _, o := range r.orders {
		o.from, o.until = min(o.from, wall), min(o.until, wall)
		o.owedSince = min(o.owedSince, wall)
		switch {
		case !o.isCompleted:
		case stamp < o.until || c.at.isLate:
			o.caughtUp = 0
		case o.caughtUp == 0 || o.caughtUp > wall:
			o.caughtUp = wall
		}
	}
	if len(r.orders) > 0 && r.orders[0].isForgotten(c) {
		r.orders = slices.Delete(r.orders, 0, 1)
	}
}

func (o *order) isForgotten(c *call) bool {
	if o.caughtUp == 0 || o.owedSince != 0 || c.now.Wall.Sub(o.caughtUp) < orderMemory {
		return false
	}
	settled, isPending := ruleOf[*scaleRule](c.Device).pending()
	return !isPending || settled > o.until
}

// at gives the order that ran at a time, or nil.
func (r *orderRule) at(t message.Time) *order {
	for _, o := range slices.Backward(r.orders) {
		if t < o.from {
			continue
		}
		if o.isCompleted && t >= o.until {
			return nil
		}
		return o
	}
	return nil
}

func (r *orderRule) weighed(out *outcome, c *call) {
	o := r.at(out.Settled)
	if o == nil {
		return
	}
	out.order = o.name
	switch data := out.Data.(type) {
	case message.WeightMeasured:
		if o.terms.Limits != nil {
			out.check = limitsOf(&o.terms).check(&data)
		}
		o.tally.add(message.Quantity{Value: data.Net, Unit: data.Unit}, out.check, &o.terms)
	case message.WeighingMissed:
		o.tally.missed++
	default:
		return
	}
	switch {
	case !o.isCompleted:
	case o.reports == 0:
		o.owedSince = c.now.Wall.Add(-orderGrace) // This is the load that it waited for.
	default:
		o.owedSince = c.now.Wall
	}
}

func (o *order) due(c *call) time.Duration {
	if o.owedSince == 0 {
		return never
	}
	return c.afterWall(o.owedSince, orderGrace)
}

func (r *orderRule) due(c *call) time.Duration {
	due := never
	for _, o := range r.orders {
		due = min(due, o.due(c))
	}
	return due
}

func (r *orderRule) tick(c *call) {
	for _, o := range r.orders {
		if c.now.Mono >= o.due(c) {
			o.report(c)
		}
	}
}

func (r *orderRule) flush(c *call) {
	for _, o := range r.orders {
		o.reportIfOwed(c)
	}
}

func (r *orderRule) isBlank() bool { return len(r.orders) == 0 }

func (r *orderRule) code(c *compact.Codec, present message.Time) {
	compact.List(c, &r.orders, func(c *compact.Codec, o **order) { need(o).code(c, present) })
}

func (o *order) code(c *compact.Codec, present message.Time) {
	hasLimits := o.terms.Limits != nil
	stored.Flags(c, &o.isCompleted, &hasLimits)
	compact.Text(c, &o.name)
	stored.Time(c, &o.started, present)
	stored.Time(c, &o.from, o.started)
	stored.Name(c, &o.terms.Unit)
	stored.Optional(c, &o.terms.Target, (*compact.Codec).Decimal)
	if hasLimits {
		stored.Optional(c, &need(&o.terms.Limits).Under, (*compact.Codec).Decimal)
		stored.Optional(c, &o.terms.Limits.Over, (*compact.Codec).Decimal)
	}
	o.tally.code(c)
	if o.isCompleted {
		compact.Text(c, &o.command)
		compact.Uint(c, &o.reports)
		stored.Time(c, &o.until, present)
		compact.Int(c, &o.owedSince)
		compact.Int(c, &o.caughtUp)
	}
}

func sameTerms(a, b message.OrderTerms) bool {
	same := func(a, b *message.Decimal) bool {
		if a == nil || b == nil {
			return a == b
		}
		return a.Cmp(*b) == 0
	}
	limitsA, limitsB := cmp.Or(a.Limits, &message.Limits{}), cmp.Or(b.Limits, &message.Limits{})
	return a.Unit == b.Unit && same(a.Target, b.Target) && same(limitsA.Under, limitsB.Under) && same(limitsA.Over, limitsB.Over)
}
