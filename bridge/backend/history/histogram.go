package history

import (
	"cmp"
	"context"
	"database/sql"
	"math"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

const (
	maxBins = 40
	// maxDistinctWeights bounds a histogram's memory.
	maxDistinctWeights = 200_000
	// binDigits is how many leading digits of a weight count for its bin. A float64 holds them exactly.
	binDigits = 14
)

// Distribution is an order's weighings in one unit.
type Distribution struct {
	Total
	// Terms are in this unit. They are nil if the order has none, or if its runs disagree.
	Terms      *message.OrderTerms `json:"terms,omitempty"`
	MixedTerms bool                `json:"mixedterms,omitempty"`
	Histogram
}

// Histogram counts weighings by their net weight.
type Histogram struct {
	// Step is the scale's, as far as the weights tell. Each is a multiple of it.
	Step message.Decimal `json:"step"`
	// Bins are equally wide, and leave no gap.
	Bins []Bin `json:"bins"`
}

// Bin counts the weighings from From up to, and not including, To. Under and Over count those among
// them that the gateway found so.
type Bin struct {
	From  message.Decimal `json:"from"`
	To    message.Decimal `json:"to"`
	Count int64           `json:"count"`
	Under int64           `json:"under"`
	Over  int64           `json:"over"`
}

func (d *Distribution) takeTerms(runs []Run) {
	var agreed [3]*message.Decimal
	for i, run := range runs {
		limits := cmp.Or(run.Limits, &message.Limits{})
		own := [3]*message.Decimal{convert(run.Target, run.Unit, d.Unit), convert(limits.Under, run.Unit, d.Unit), convert(limits.Over, run.Unit, d.Unit)}
		if i > 0 && !slices.EqualFunc(own[:], agreed[:], sameWeight) {
			d.MixedTerms = true
			return
		}
		agreed = own
	}
	target, limits := agreed[0], message.Limits{Under: agreed[1], Over: agreed[2]}
	switch {
	case limits != message.Limits{}:
		d.Terms = &message.OrderTerms{Target: target, Limits: &limits, Unit: d.Unit}
	case target != nil:
		d.Terms = &message.OrderTerms{Target: target, Unit: d.Unit}
	}
}

// convert gives nil for no weight, and for units that do not convert.
func convert(weight *message.Decimal, from, to string) *message.Decimal {
	if weight == nil {
		return nil
	}
	converted, ok := message.Quantity{Value: *weight, Unit: from}.In(to)
	if !ok {
		return nil
	}
	return &converted
}

func sameWeight(a, b *message.Decimal) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Cmp(*b) == 0
}

// tally counts the weighings of one weight.
type tally struct {
	weight             message.Decimal
	count, under, over int64
}

func (s *Store) histogram(ctx context.Context, filter WeighingFilter, unit string) (Histogram, error) {
	where := whereWeighings(s.db, filter)
	where.Add("COALESCE(unit, '') = " + where.Parameter(sqldb.Text(unit)))
	query := "SELECT " + exactColumn(s.db, "net") + ", COUNT(*), COUNT(*) FILTER (WHERE limit_check = 'under'), COUNT(*) FILTER (WHERE limit_check = 'over')" +
		" FROM weighings" + where.String() + " GROUP BY 1"
	var tallies []tally
	err := s.db.Select(query, where.Values...).Each(ctx, func(row *sql.Rows) (err error) {
		if len(tallies) == maxDistinctWeights {
			return refuse("the order has more than %d different weights; narrow its span or its devices", maxDistinctWeights)
		}
		var one tally
		var net sql.RawBytes
		if err := row.Scan(&net, &one.count, &one.under, &one.over); err != nil {
			return err
		}
		one.weight, err = message.ParseDecimal([]byte(net))
		tallies = append(tallies, one)
		return err
	})
	return histogramOf(tallies), err
}

// histogramOf makes each bin a whole number of the scale's steps wide. Otherwise some bins would hold more
// of the possible weights than others, and show peaks that are not there.
func histogramOf(tallies []tally) Histogram {
	if len(tallies) == 0 {
		return Histogram{Bins: []Bin{}}
	}
	exponent, largest := tallies[0].weight.Exp, 0.0
	for _, one := range tallies {
		exponent = min(exponent, one.weight.Exp)
		largest = max(largest, math.Abs(one.weight.Float()))
	}
	if largest > 0 {
		exponent = max(exponent, int32(math.Log10(largest))-binDigits)
	}
	ticks := make([]int64, len(tallies))
	for i, one := range tallies {
		ticks[i] = int64(math.Round(message.Decimal{Coef: one.weight.Coef, Exp: one.weight.Exp - exponent}.Float()))
	}
	lowest, highest := slices.Min(ticks), slices.Max(ticks)
	var step int64
	for _, tick := range ticks {
		step = greatestCommonDivisor(step, max(tick, -tick))
	}
	if lowest == highest {
		step = 1
	}
	width := step * ((highest-lowest)/step/maxBins + 1)
	bins := make([]Bin, (highest-lowest)/width+1)
	for i := range bins {
		from := lowest + int64(i)*width
		bins[i] = Bin{From: message.Decimal{Coef: from, Exp: exponent}, To: message.Decimal{Coef: from + width, Exp: exponent}}
	}
	for i, one := range tallies {
		bin := &bins[(ticks[i]-lowest)/width]
		bin.Count += one.count
		bin.Under += one.under
		bin.Over += one.over
	}
	return Histogram{Step: message.Decimal{Coef: step, Exp: exponent}, Bins: bins}
}

func greatestCommonDivisor(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
