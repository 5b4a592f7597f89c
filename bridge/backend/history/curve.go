package history

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// fittingPoints is about what a screen can show of one curve.
const fittingPoints = 1500

// ErrPruned means that a report needs a resolution that is no longer kept for its span.
var ErrPruned = errors.New("have been pruned")

// CurveQuery asks for one channel over time. A window counts in the period in which it starts.
type CurveQuery struct {
	Filter
	Calendar
	Channel string
	// Step, if empty, is the shortest that gives about a screenful of points, and is still kept.
	Step Step
}

// Curve is a channel of each device that was asked for.
type Curve struct {
	Step Step `json:"step"`
	// Zone is UTC if only whole days in UTC are kept.
	Zone string `json:"zone"`
	// Points are by device, then unit, then time. A period without windows has none.
	Points []Point `json:"points"`
}

// Point sums up one device's channel over one period, in one unit.
type Point struct {
	Site    string `json:"site"`
	Gateway string `json:"gateway"`
	Device  string `json:"device"`
	Unit    string `json:"unit"`
	Period

	Count   int64    `json:"count"`
	Missing int64    `json:"missing"`
	Mean    *float64 `json:"mean,omitempty"`
	// StdDev is that of the population.
	StdDev      *float64    `json:"stddev,omitempty"`
	Min         json.Number `json:"min,omitempty"`
	Max         json.Number `json:"max,omitempty"`
	First       json.Number `json:"first,omitempty"`
	Last        json.Number `json:"last,omitempty"`
	Sum         json.Number `json:"sum"`
	Consumption json.Number `json:"consumption,omitempty"`
	Inflow      json.Number `json:"inflow,omitempty"`
	Outflow     json.Number `json:"outflow,omitempty"`
}

// Curve reads whole days and hours from the rollups, and only the rest from the minutes.
func (s *Store) Curve(ctx context.Context, query CurveQuery) (Curve, error) {
	if err := query.Validate(); err != nil {
		return Curve{}, err
	}
	channels, err := s.findCurves(ctx, query)
	if err != nil {
		return Curve{}, err
	}
	set, err := readMarks(ctx, s.db)
	if err != nil {
		return Curve{}, err
	}
	query.Zone = cmp.Or(query.Zone, time.UTC)
	if query.Filter, err = s.bound(ctx, query.Filter, channels); err != nil {
		return Curve{}, err
	}
	plan, err := planCurve(query, set)
	if err != nil {
		return Curve{}, err
	}
	curve := Curve{Step: plan.step, Zone: plan.zone.String(), Points: []Point{}}
	for _, one := range channels {
		if curve.Points, err = s.appendPoints(ctx, curve.Points, one, plan); err != nil {
			return Curve{}, err
		}
		if len(curve.Points) > maxReportRows {
			return Curve{}, errTooManyRows
		}
	}
	return curve, nil
}

func (s *Store) findCurves(ctx context.Context, query CurveQuery) ([]channel, error) {
	var where sqldb.Where
	query.addDevice(&where)
	where.Equal("kind", kindSamples)
	var found []channel
	var others []string
	err := s.db.Select("SELECT id, site, gateway, device, channel, unit, start_micros FROM history_channels"+where.String()+
		" ORDER BY site, gateway, device, unit", where.Values...).Each(ctx, func(row *sql.Rows) error {
		var one channel
		key := &one.key
		err := row.Scan(&one.id, &key.site, &key.gateway, &key.device, &key.channel, &key.unit, &one.newestStart)
		if key.channel == query.Channel {
			found = append(found, one)
		} else {
			others = append(others, key.channel)
		}
		return err
	})
	switch {
	case err != nil || len(found) > 0:
		return found, err
	case len(others) == 0:
		return nil, refuse("the history has no aggregates of such a device; `history summary` lists the devices")
	}
	slices.Sort(others)
	return nil, refuse("there is no channel %.80q; there are: %.500s", query.Channel, strings.Join(slices.Compact(others), ", "))
}

// bound narrows an open span to the days that have windows. Those from an unset clock are left out.
func (s *Store) bound(ctx context.Context, filter Filter, channels []channel) (Filter, error) {
	var newest message.Time
	for _, one := range channels {
		newest = max(newest, one.newestStart.time())
	}
	end := days.floor(newest).Add(days.length)
	filter.To = cmp.Or(filter.To, end)
	if filter.From != 0 {
		return filter, nil
	}
	filter.From = filter.To
	for _, one := range channels {
		var oldest sqldb.ScannedTime
		err := s.db.QueryRowContext(ctx, "SELECT MIN(window_start) FROM history_days WHERE channel_id = $1 AND window_start >= $2",
			one.id, s.db.Time(message.EarliestBelievable)).Scan(&oldest)
		if err != nil {
			return filter, err
		}
		filter.From = min(filter.From, cmp.Or(oldest.Time, filter.From))
	}
	return filter, nil
}

// curvePlan has a curve's periods, and the stretches of each level that cover them, both in order.
type curvePlan struct {
	step      Step
	zone      *time.Location
	periods   []Period
	stretches []stretch
}

type stretch struct {
	level    level
	from, to message.Time
}

func planCurve(query CurveQuery, set marks) (curvePlan, error) {
	if query.Step != "" {
		return planSteps(query, set)
	}
	lengths := map[Step]time.Duration{Minute: time.Minute, Hour: time.Hour, Day: days.length, Month: 30 * days.length}
	zones := []*time.Location{query.Zone, time.UTC}
	var err error
	for _, zone := range zones {
		for _, step := range []Step{Minute, Hour, Day, Month} {
			if step != Month && query.To.Sub(query.From)/lengths[step] > fittingPoints {
				continue
			}
			// The ends are rounded outward, so that every point stands for a whole period.
			attempt := query
			attempt.Step, attempt.Zone = step, zone
			attempt.From, attempt.To = attempt.period(step, query.From).Start, attempt.period(step, query.To-1).End
			var plan curvePlan
			if plan, err = planSteps(attempt, set); !errors.Is(err, ErrPruned) {
				return plan, err
			}
		}
	}
	return curvePlan{}, err
}

func planSteps(query CurveQuery, set marks) (curvePlan, error) {
	plan := curvePlan{step: query.Step, zone: query.Zone}
	for at := query.From; at < query.To; {
		if len(plan.periods) == maxReportRows {
			return plan, errTooManyRows
		}
		period := query.period(query.Step, at)
		plan.periods = append(plan.periods, period)
		end := min(period.end(), query.To)
		plan.cover(at, end, days, hours)
		at = end
	}
	for _, one := range plan.stretches {
		if before := set[one.level.name]; one.from < before {
			return plan, refuse("%s before %s %w; choose a later start or a longer step, and periods that begin on the hour, or on the day in UTC",
				one.level.name, before, ErrPruned)
		}
	}
	return plan, nil
}

// cover takes what it can of a span from the first of the rollups, and its ends from the finer levels.
func (p *curvePlan) cover(from, to message.Time, rollups ...level) {
	if from >= to {
		return
	}
	if len(rollups) == 0 {
		p.take(minutes, from, to)
		return
	}
	coarse := rollups[0]
	first, end := coarse.floor(from.Add(coarse.length-1)), coarse.floor(to)
	if first >= end {
		p.cover(from, to, rollups[1:]...)
		return
	}
	p.cover(from, first, rollups[1:]...)
	p.take(coarse, first, end)
	p.cover(end, to, rollups[1:]...)
}

func (p *curvePlan) take(l level, from, to message.Time) {
	if last := len(p.stretches) - 1; last >= 0 && p.stretches[last].level == l {
		p.stretches[last].to = to
		return
	}
	p.stretches = append(p.stretches, stretch{l, from, to})
}

func (s *Store) appendPoints(ctx context.Context, points []Point, of channel, plan curvePlan) ([]Point, error) {
	periods := plan.periods
	var sum *totals
	endPeriod := func() error {
		if sum == nil {
			return nil
		}
		err := sum.finish()
		points = append(points, pointOf(of.key, periods[0], sum))
		sum = nil
		return err
	}
	for _, one := range plan.stretches {
		query := "SELECT window_start, " + one.level.shape().ColumnNames() + " FROM " + one.level.table +
			" WHERE channel_id = $1 AND window_start >= $2 AND window_start < $3 ORDER BY window_start"
		err := s.db.Select(query, of.id, s.db.Time(one.from), s.db.Time(one.to)).Each(ctx, func(row *sql.Rows) (err error) {
			var start sqldb.ScannedTime
			window := &totals{}
			if err := row.Scan(append([]any{&start}, window.fields()...)...); err != nil {
				return err
			}
			for ; start.Time >= periods[0].end(); periods = periods[1:] {
				if err := endPeriod(); err != nil {
					return err
				}
			}
			if sum == nil {
				sum = window
			} else {
				sum, err = sumOf(sum, window)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	err := endPeriod()
	return points, err
}

func pointOf(key channelKey, period Period, sum *totals) Point {
	return Point{
		Site: key.site, Gateway: key.gateway, Device: key.device, Unit: key.unit, Period: period,
		Count: sum.count, Missing: sum.missing, Mean: optional(sum.mean), StdDev: optional(sum.stddev),
		Min: number(&sum.min), Max: number(&sum.max), First: number(&sum.first.value), Last: number(&sum.last.value),
		Sum: json.Number(sum.sum.Text('f')), Consumption: number(&sum.consumption), Inflow: number(&sum.inflow), Outflow: number(&sum.outflow),
	}
}
