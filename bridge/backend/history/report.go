package history

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cockroachdb/apd/v3"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// maxReportRows bounds a report's memory.
const maxReportRows = 1_000_000

var errTooManyRows = fmt.Errorf("the report would have more than %d rows; narrow its span or its devices, or make it coarser", maxReportRows)

// Grouping says what gets a row of its own. Each unit always does.
type Grouping struct {
	// Step is empty for no periods.
	Step          Step
	Site          bool
	Device, Order bool
	Labels        []string
}

// Add takes a word of a command line: order, device, site, label:NAME or a step.
func (g *Grouping) Add(word string) error {
	kind, label, _ := strings.Cut(strings.TrimSpace(word), ":")
	switch kind = strings.ToLower(kind); kind {
	case "site":
		g.Site = true
	case "device":
		g.Device = true
	case "order":
		g.Order = true
	case "label":
		if label == "" {
			return errors.New("name the label, as in label:article")
		}
		g.Labels = append(g.Labels, label)
	default:
		step, err := ParseStep(kind)
		if err != nil {
			return fmt.Errorf("%.40q is not one of order, device, site, label:NAME, hour, shift, day, month", word)
		}
		// The shorter period tells the longer one too.
		if g.Step == "" || slices.Index(steps, step) < slices.Index(steps, g.Step) {
			g.Step = step
		}
	}
	return nil
}

// TotalsQuery asks for the weighings' totals.
type TotalsQuery struct {
	Filter
	Calendar
	// Order picks one order.
	Order string
	By    Grouping
}

// Total sums up the net weights of one group, in one unit. What the report is not grouped by is empty.
type Total struct {
	Period
	Site    string            `json:"site,omitempty"`
	Gateway string            `json:"gateway,omitempty"`
	Device  string            `json:"device,omitempty"`
	Order   string            `json:"order,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`
	Unit    string            `json:"unit"`

	Count int64       `json:"count"`
	Total json.Number `json:"total"`
	Mean  *float64    `json:"mean"`
	// StdDev is that of a sample, and nil for a single weighing.
	StdDev *float64    `json:"stddev"`
	Min    json.Number `json:"min"`
	Max    json.Number `json:"max"`
}

// Totals gives a row for each group that has weighings, in the order of Total's fields.
func (s *Store) Totals(ctx context.Context, query TotalsQuery) ([]Total, error) {
	if err := query.Validate(); err != nil {
		return nil, err
	}
	if err := s.refusePruned(ctx, query.From); err != nil {
		return nil, err
	}
	where := query.where(s.db, "time")
	where.Equal("order_id", query.Order)
	groups := newWeighingGroups(query)
	columns := []string{s.exact("net"), "unit"}
	if query.By.Site || query.By.Device {
		columns = append(columns, "site")
	}
	if query.By.Device {
		columns = append(columns, "gateway", "device")
	}
	if query.By.Order {
		columns = append(columns, "order_id")
	}
	for _, label := range query.By.Labels {
		columns = append(columns, s.label(where, label))
	}
	texts := make([]sql.RawBytes, len(columns))
	var fields []any
	for i := range texts {
		fields = append(fields, &texts[i])
	}
	var at sqldb.ScannedTime
	if query.By.Step != "" {
		columns, fields = append(columns, "time"), append(fields, &at)
	}
	err := s.db.Select("SELECT "+strings.Join(columns, ", ")+" FROM weighings"+where.String(), where.Values...).Each(ctx, func(row *sql.Rows) error {
		if err := row.Scan(fields...); err != nil {
			return err
		}
		return groups.add(at.Time, texts[0], texts[1:])
	})
	if err != nil {
		return nil, err
	}
	return groups.totals()
}

// refusePruned keeps a report from passing off what is left of a span as all of it. Without a start,
// a report is of what is kept.
func (s *Store) refusePruned(ctx context.Context, from message.Time) error {
	set, err := readMarks(ctx, s.db)
	if before := set["weighings"]; from != 0 && from < before {
		return fmt.Errorf("weighings before %s have been pruned; start there or later", before)
	}
	return err
}

// label is the expression for a weighing's label. The name goes in as a value.
func (s *Store) label(where *sqldb.Where, name string) string {
	if s.db.Dialect == sqldb.Postgres {
		return "data -> 'labels' ->> " + where.Parameter(sqldb.Text(name)) + "::text"
	}
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	_ = encoder.Encode(name) // A string cannot fail.
	return "data ->> " + where.Parameter("$.labels."+strings.TrimSpace(quoted.String()))
}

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
		sums = &totals{min: widen(&value), max: widen(&value)}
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

func number(value *apd.NullDecimal) json.Number {
	if !value.Valid {
		return ""
	}
	return json.Number(value.Decimal.Text('f'))
}

func optional(value sql.NullFloat64) *float64 {
	if !value.Valid {
		return nil
	}
	return &value.Float64
}
