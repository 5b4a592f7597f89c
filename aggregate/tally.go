package aggregate

import (
	"cmp"
	"math"
	"slices"

	"github.com/weighbridge-io/weighbridge/aggregate/internal/stored"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

// maxOrderUnits bounds an order's totals. Weighings in yet more units are only counted.
const maxOrderUnits = 16

// tally sums up the weighings of one order.
type tally struct {
	count, missed    uint64
	under, over      uint64
	belowT1, belowT2 uint64
	// totals has the order's unit first, or else that of the first weighing.
	totals []message.Quantity
	// nets has the weighings that could be converted to that unit.
	nets distribution
}

func (t *tally) add(net message.Quantity, check string, terms *message.OrderTerms) {
	t.count++
	switch check {
	case checkUnder:
		t.under++
	case checkOver:
		t.over++
	}
	if len(t.totals) == 0 {
		t.totals = append(t.totals, message.Quantity{Unit: cmp.Or(terms.Unit, net.Unit)})
	}
	unit := t.totals[0].Unit
	value, converts := net.In(unit)
	if converts && terms.Unit != "" {
		net = message.Quantity{Value: value, Unit: unit}
	}
	if at := slices.IndexFunc(t.totals, func(total message.Quantity) bool { return total.Unit == net.Unit }); at >= 0 {
		t.totals[at].Value = t.totals[at].Value.Add(net.Value)
	} else if len(t.totals) < maxOrderUnits {
		t.totals = append(t.totals, net)
	}
	if !converts {
		return
	}
	t.nets.add(value)
	t1, t2, hasTolerance := tolerances(terms.Target, unit)
	if hasTolerance && value.Cmp(t1) < 0 {
		t.belowT1++
	}
	if hasTolerance && value.Cmp(t2) < 0 {
		t.belowT2++
	}
}

func (t *tally) summary(terms *message.OrderTerms) message.ProductionCompleted {
	done := message.ProductionCompleted{
		Count: t.count, Missed: t.missed, Under: t.under, Over: t.over, Target: terms.Target, Unit: terms.Unit,
	}
	for i, total := range t.totals {
		if i == 0 {
			done.Total, done.Unit = total.Value, total.Unit
			continue
		}
		if done.OtherTotals == nil {
			done.OtherTotals = map[string]message.Decimal{}
		}
		done.OtherTotals[total.Unit] = total.Value
	}
	// Figures that leave out some of the weighings would mislead.
	if t.nets.count != t.count {
		return done
	}
	if t1, t2, hasTolerance := tolerances(terms.Target, done.Unit); hasTolerance {
		done.T1, done.T2 = &t1, &t2
		done.BelowT1, done.BelowT2 = new(t.belowT1), new(t.belowT2)
	}
	if t.count == 0 {
		return done
	}
	done.Min, done.Max = new(t.nets.min), new(t.nets.max)
	done.Mean = new(t.nets.mean())
	if variance, ok := t.nets.variance(); ok && t.count > 1 {
		done.StdDev = new(math.Sqrt(variance * float64(t.count) / float64(t.count-1)))
	}
	if terms.Target != nil {
		done.GiveAway = new(t.nets.sum.Sub(terms.Target.Mul(message.Decimal{Coef: int64(t.count)})))
	}
	return done
}

// tolerableErrors is the table in Annex I, 2.4 of Directive 76/211/EEC, which begins at 5 g. Each row
// reaches up to a nominal quantity in grams, and gives the error in tenths of a percent or of a gram.
var tolerableErrors = []struct{ upTo, perMille, decigrams int64 }{
	{upTo: 50, perMille: 90},
	{upTo: 100, decigrams: 45},
	{upTo: 200, perMille: 45},
	{upTo: 300, decigrams: 90},
	{upTo: 500, perMille: 30},
	{upTo: 1000, decigrams: 150},
	{upTo: 10000, perMille: 15},
}

// tolerances gives the weights one and two tolerable negative errors below a target, which may be nil.
func tolerances(target *message.Decimal, unit string) (t1, t2 message.Decimal, ok bool) {
	if target == nil || unit == "" {
		return t1, t2, false
	}
	grams, isMass := message.Quantity{Value: *target, Unit: unit}.In("g")
	if !isMass || grams.Cmp(message.Decimal{Coef: 5}) < 0 {
		return t1, t2, false
	}
	for _, row := range tolerableErrors {
		if grams.Cmp(message.Decimal{Coef: row.upTo}) > 0 {
			continue
		}
		// The directive rounds a percentage up to a tenth of a gram.
		exact := grams.Mul(message.Decimal{Coef: row.perMille, Exp: -3}).Add(message.Decimal{Coef: row.decigrams, Exp: -1})
		rounded := exact.Round(-1)
		if rounded.Cmp(exact) < 0 {
			rounded.Coef++
		}
		tolerable, _ := message.Quantity{Value: rounded, Unit: "g"}.In(unit)
		return target.Sub(tolerable), target.Sub(tolerable).Sub(tolerable), true
	}
	return t1, t2, false
}

func (t *tally) code(c *compact.Codec) {
	for _, count := range [...]*uint64{&t.count, &t.missed, &t.under, &t.over, &t.belowT1, &t.belowT2, &t.nets.count} {
		compact.Uint(c, count)
	}
	compact.List(c, &t.totals, stored.Quantity)
	if t.nets.count > 0 {
		stored.Decimals(c, &t.nets.sum, &t.nets.min, &t.nets.max, &t.nets.origin)
		c.Float(&t.nets.offsets)
		c.Float(&t.nets.squares)
	}
}
