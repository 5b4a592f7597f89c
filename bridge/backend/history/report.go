package history

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cockroachdb/apd/v3"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// maxReportRows bounds a report's memory.
const maxReportRows = 1_000_000

var errTooManyRows = refuse("the report would have more than %d rows; narrow its span or its devices, or make it coarser", maxReportRows)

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
	switch strings.ToLower(kind) {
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
	parts, err := inSlices(ctx, s, query.Filter, func(ctx context.Context, slice Filter) (*weighingGroups, error) {
		return s.groupWeighings(ctx, query, slice)
	})
	if err != nil {
		return nil, err
	}
	whole := newWeighingGroups(query)
	for _, part := range parts {
		if err := whole.merge(part); err != nil {
			return nil, err
		}
	}
	return whole.totals()
}

func (s *Store) groupWeighings(ctx context.Context, query TotalsQuery, slice Filter) (*weighingGroups, error) {
	where := slice.where(s.db, "time")
	where.Equal("order_id", query.Order)
	groups := newWeighingGroups(query)
	columns := []string{exactColumn(s.db, "net"), "unit"}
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
		columns = append(columns, labelExpression(s.db, where, label))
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
	return groups, err
}

// refusePruned keeps a report from passing off what is left of a span as all of it. Without a start,
// a report is of what is kept.
func (s *Store) refusePruned(ctx context.Context, from message.Time) error {
	set, err := readMarks(ctx, s.db)
	if before := set["weighings"]; from != 0 && from < before {
		return refuse("weighings before %s have been pruned; start there or later", before)
	}
	return err
}

// labelExpression is the expression for a weighing's label. The name goes in as a value.
func labelExpression(db sqldb.DB, where *sqldb.Where, name string) string {
	if db.Dialect == sqldb.Postgres {
		return "data -> 'labels' ->> " + where.Parameter(sqldb.Text(name)) + "::text"
	}
	quoted, _ := json.Marshal(name) // A string cannot fail.
	return "data ->> " + where.Parameter("$.labels."+string(quoted))
}

// whereMayHaveLabel passes over most weighings that lack the label, by a search of their text, which
// is several times quicker than reading their JSON.
func whereMayHaveLabel(db sqldb.DB, where *sqldb.Where, name string) {
	// Other characters have more than one spelling in JSON.
	plainStart := name[:len(name)-len(strings.TrimLeft(name, plainInJSON))]
	search := "instr(data, %s) > 0"
	if db.Dialect == sqldb.Postgres {
		search = "strpos(data::text, %s::text) > 0"
	}
	where.Add(fmt.Sprintf(search, where.Parameter(`"`+plainStart)))
}

const plainInJSON = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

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
