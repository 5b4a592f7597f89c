package history

import (
	"database/sql"
	"database/sql/driver"
	"math"
	"time"

	"github.com/cockroachdb/apd/v3"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

var (
	// exact never rounds.
	exact = apd.BaseContext
	// fine has digits enough that the spread survives subtracting the squared mean.
	fine = apd.BaseContext.WithPrecision(36)
)

// totals is one channel over some time. Adding parts gives the same digits in whatever order they
// come, so a replay gives the same rows.
type totals struct {
	parts, count, missing        int64
	sum                          apd.Decimal
	min, max                     apd.NullDecimal
	mean, stddev                 sql.NullFloat64
	first, last                  timedValue
	consumption, inflow, outflow apd.NullDecimal
	// squares is set once there is more than one part.
	squares apd.NullDecimal
}

// micros is a time as the databases keep it. NULL reads as 0.
type micros int64

func microsOf(t message.Time) micros { return micros(t.Std().UnixMicro()) }

func (m micros) time() message.Time { return message.Time(m) * message.Time(time.Microsecond) }

// Scan implements sql.Scanner.
func (m *micros) Scan(source any) error {
	var number sql.NullInt64
	err := number.Scan(source)
	*m = micros(number.Int64)
	return err
}

type timedValue struct {
	value apd.NullDecimal
	time  micros
}

// before breaks a tie by value, so that the order of arrival never decides.
func (v *timedValue) before(other *timedValue) bool {
	if v.time != other.time {
		return v.time < other.time
	}
	return v.value.Decimal.CmpTotal(&other.value.Decimal) < 0
}

func (v *timedValue) takeIfLater(other *timedValue) {
	if other.value.Valid && (!v.value.Valid || v.before(other)) {
		*v = *other
	}
}

func (v *timedValue) storedTime() driver.Value {
	if !v.value.Valid {
		return nil
	}
	return int64(v.time)
}

func totalsOf(stats message.ChannelStats) *totals {
	part := &totals{
		parts: 1, count: int64(stats.Count), missing: int64(stats.Missing),
		consumption: widen(stats.Consumption), inflow: widen(stats.Inflow), outflow: widen(stats.Outflow),
	}
	if stats.Count == 0 {
		return part
	}
	part.sum = widen(&stats.Sum).Decimal
	part.min, part.max = widen(stats.Min), widen(stats.Max)
	part.first = timedValue{widen(&stats.First.Value), microsOf(stats.First.Time)}
	part.last = timedValue{widen(&stats.Last.Value), microsOf(stats.Last.Time)}
	part.mean = finite(stats.Sum.Float() / float64(stats.Count))
	if stats.Mean != nil {
		part.mean = finite(*stats.Mean)
	}
	if stats.StdDev != nil {
		part.stddev = finite(*stats.StdDev)
	}
	return part
}

func widen(value *message.Decimal) (wide apd.NullDecimal) {
	if value != nil {
		wide.Valid = true
		wide.Decimal.SetFinite(value.Coef, value.Exp)
	}
	return wide
}

// finite is NULL past float64's range, which no database needs to be given.
func finite(value float64) sql.NullFloat64 {
	return sql.NullFloat64{Float64: value, Valid: !math.IsInf(value, 0)}
}

// sumOf changes neither. Call finish on the last sum.
func sumOf(a, b *totals) (*totals, error) {
	sum := &totals{parts: a.parts + b.parts, count: a.count + b.count, missing: a.missing + b.missing}
	work := apd.MakeErrDecimal(&exact)
	work.Add(&sum.sum, &a.sum, &b.sum)
	add := func(into, amount *apd.NullDecimal) {
		if amount.Valid {
			into.Valid = true
			work.Add(&into.Decimal, &into.Decimal, &amount.Decimal)
		}
	}
	for _, part := range [...]*totals{a, b} {
		squares, err := part.sumOfSquares()
		if err != nil {
			return nil, err
		}
		add(&sum.squares, &squares)
		add(&sum.consumption, &part.consumption)
		add(&sum.inflow, &part.inflow)
		add(&sum.outflow, &part.outflow)
		if part.count > 0 {
			sum.takeExtremes(part)
		}
	}
	return sum, work.Err()
}

func (t *totals) takeExtremes(part *totals) {
	if !t.min.Valid || part.min.Decimal.CmpTotal(&t.min.Decimal) < 0 {
		t.min = part.min
	}
	if !t.max.Valid || part.max.Decimal.CmpTotal(&t.max.Decimal) > 0 {
		t.max = part.max
	}
	if !t.first.value.Valid || part.first.before(&t.first) {
		t.first = part.first
	}
	t.last.takeIfLater(&part.last)
}

// sumOfSquares works a single part's out from its spread: count × stddev² + sum² / count.
func (t *totals) sumOfSquares() (apd.NullDecimal, error) {
	if t.squares.Valid || t.count == 0 {
		return apd.NullDecimal{Decimal: t.squares.Decimal, Valid: true}, nil
	}
	var spread, level apd.Decimal
	if _, err := spread.SetFloat64(t.stddev.Float64); err != nil {
		return apd.NullDecimal{}, err
	}
	work, count := apd.MakeErrDecimal(fine), apd.New(t.count, 0)
	work.Mul(&spread, work.Mul(&spread, &spread, &spread), count)
	work.Quo(&level, work.Mul(&level, &t.sum, &t.sum), count)
	work.Add(&level, &level, &spread)
	return apd.NullDecimal{Decimal: level, Valid: true}, work.Err()
}

// finish works out the mean and the spread of several parts.
func (t *totals) finish() (err error) {
	if t.squares.Valid && t.count > 0 {
		t.mean, t.stddev, err = t.spread(t.count)
	}
	return err
}

// spread divides the squared deviations by degrees: the count for a population, one less for a sample.
func (t *totals) spread(degrees int64) (mean, stddev sql.NullFloat64, err error) {
	var scaled, square apd.Decimal
	work := apd.MakeErrDecimal(&exact)
	work.Mul(&scaled, &t.squares.Decimal, apd.New(t.count, 0))
	work.Sub(&scaled, &scaled, work.Mul(&square, &t.sum, &t.sum))
	var deviations float64
	if scaled.Sign() > 0 && t.min.Decimal.Cmp(&t.max.Decimal) != 0 {
		deviations, _ = scaled.Float64() // Past float64's range it is infinite.
	}
	var quotient apd.Decimal
	if _, err := fine.Quo(&quotient, &t.sum, apd.New(t.count, 0)); err != nil {
		return mean, stddev, err
	}
	average, _ := quotient.Float64()
	return finite(average), finite(math.Sqrt(deviations / float64(t.count) / float64(degrees))), work.Err()
}

// fields and values follow the columns of level.shape.
func (t *totals) fields() []any {
	return []any{
		&t.parts, &t.count, &t.missing, &t.first.time, &t.last.time, &t.mean, &t.stddev,
		&t.sum, &t.min, &t.max, &t.first.value, &t.last.value, &t.consumption, &t.inflow, &t.outflow, &t.squares,
	}
}

func (t *totals) values() []any {
	// Their Value cannot fail.
	mean, _ := t.mean.Value()
	stddev, _ := t.stddev.Value()
	return []any{
		t.parts, t.count, t.missing, t.first.storedTime(), t.last.storedTime(), mean, stddev,
		t.sum.Text('f'), plain(&t.min), plain(&t.max), plain(&t.first.value), plain(&t.last.value),
		plain(&t.consumption), plain(&t.inflow), plain(&t.outflow), plain(&t.squares),
	}
}

func plain(value *apd.NullDecimal) driver.Value {
	if !value.Valid {
		return nil
	}
	return value.Decimal.Text('f')
}
