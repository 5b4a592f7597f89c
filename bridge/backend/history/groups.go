package history

import (
	"cmp"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cockroachdb/apd/v3"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// weighingGroups adds up in decimals, which SQLite cannot.
type weighingGroups struct {
	query TotalsQuery
	// period is that of the last weighing, which is most often the next one's too.
	period  Period
	current map[string]*totals
	// byPeriod has each period's groups under their unit and further texts, each ended by a NUL.
	byPeriod map[Period]map[string]*totals
	rows     int

	key         []byte
	net, square apd.Decimal
}

func newWeighingGroups(query TotalsQuery) *weighingGroups {
	current := map[string]*totals{}
	return &weighingGroups{query: query, current: current, byPeriod: map[Period]map[string]*totals{{}: current}}
}

func (g *weighingGroups) add(at message.Time, net []byte, texts []sql.RawBytes) error {
	if step := g.query.By.Step; step != "" && step != Whole && !g.period.includes(at) {
		g.period = g.query.period(step, at)
		if g.byPeriod[g.period] == nil {
			g.byPeriod[g.period] = map[string]*totals{}
		}
		g.current = g.byPeriod[g.period]
	}
	g.key = g.key[:0]
	for _, text := range texts {
		g.key = append(append(g.key, text...), 0)
	}
	value, err := message.ParseDecimal(net)
	if err != nil {
		return fmt.Errorf("a net weight of %.40q: %w", net, err)
	}
	g.net.SetFinite(value.Coef, value.Exp)
	sums := g.current[string(g.key)]
	if sums == nil {
		if g.rows == maxReportRows {
			return errTooManyRows
		}
		g.rows++
		sums = &totals{min: widen(&value), max: widen(&value), squares: apd.NullDecimal{Valid: true}}
		g.current[string(g.key)] = sums
	}
	sums.count++
	if g.net.CmpTotal(&sums.min.Decimal) < 0 {
		sums.min = widen(&value)
	}
	if g.net.CmpTotal(&sums.max.Decimal) > 0 {
		sums.max = widen(&value)
	}
	work := apd.MakeErrDecimal(&exact)
	work.Add(&sums.sum, &sums.sum, &g.net)
	work.Add(&sums.squares.Decimal, &sums.squares.Decimal, work.Mul(&g.square, &g.net, &g.net))
	return work.Err()
}

func (g *weighingGroups) merge(other *weighingGroups) (err error) {
	for period, groups := range other.byPeriod {
		if g.byPeriod[period] == nil {
			g.byPeriod[period] = map[string]*totals{}
		}
		for key, sums := range groups {
			if own := g.byPeriod[period][key]; own == nil {
				g.rows++
			} else if sums, err = sumOf(own, sums); err != nil {
				return err
			}
			g.byPeriod[period][key] = sums
		}
	}
	if g.rows > maxReportRows {
		return errTooManyRows
	}
	return nil
}

func (g *weighingGroups) totals() ([]Total, error) {
	all := make([]Total, 0, g.rows)
	for _, period := range slices.SortedFunc(maps.Keys(g.byPeriod), func(a, b Period) int { return cmp.Compare(a.Start, b.Start) }) {
		groups := g.byPeriod[period]
		// The unit comes first in a key, and last in the order.
		keys := slices.SortedFunc(maps.Keys(groups), func(a, b string) int {
			_, restA, _ := strings.Cut(a, "\x00")
			_, restB, _ := strings.Cut(b, "\x00")
			return cmp.Or(cmp.Compare(restA, restB), cmp.Compare(a, b))
		})
		for _, key := range keys {
			sums := groups[key]
			mean, stddev, err := sums.spread(max(sums.count-1, 1))
			if err != nil {
				return nil, err
			}
			total := g.describe(key)
			total.Period = period
			total.Count, total.Total = sums.count, json.Number(sums.sum.Text('f'))
			total.Min, total.Max = number(&sums.min), number(&sums.max)
			total.Mean = optional(mean)
			if sums.count > 1 {
				total.StdDev = optional(stddev)
			}
			all = append(all, total)
		}
	}
	return all, nil
}

// describe reads a key, whose texts are in the order in which Totals selects them.
func (g *weighingGroups) describe(key string) Total {
	next := func() (text string) {
		text, key, _ = strings.Cut(key, "\x00")
		return text
	}
	total, by := Total{Unit: next()}, g.query.By
	if by.Site || by.Device {
		total.Site = next()
	}
	if by.Device {
		total.Gateway = next()
		total.Device = next()
	}
	if by.Order {
		total.Order = next()
	}
	if len(by.Labels) > 0 {
		total.Labels = map[string]string{}
	}
	for _, label := range by.Labels {
		total.Labels[label] = next()
	}
	return total
}
