package history

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/sqldb"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// maxOrderEvents bounds the starts and completions of one order's name.
const maxOrderEvents = 5000

// Run is an order on one device.
type Run struct {
	Order   string       `json:"order"`
	Site    string       `json:"site"`
	Gateway string       `json:"gateway"`
	Device  string       `json:"device"`
	Started message.Time `json:"started"`
	message.OrderTerms
	// Completed is when Report, the gateway's newest, was made. Only Store.Order gives the two.
	Completed message.Time                 `json:"completed,omitempty"`
	Report    *message.ProductionCompleted `json:"report,omitempty"`
}

// Order is what the history has of one order.
type Order struct {
	Order string `json:"order"`
	// Runs are in the order of their starts.
	Runs []Run `json:"runs"`
	// Units has the weighings of each unit.
	Units []Distribution `json:"units"`
}

// Runs gives the starts of orders, the latest first.
func (s *Store) Runs(ctx context.Context, filter Filter, limit int) ([]Run, error) {
	if err := filter.Validate(); err != nil {
		return nil, err
	}
	where := filter.where(s.db, "time")
	where.Equal("type", string(message.TypeOrderStarted))
	runs := []Run{}
	err := s.eachOrderEvent(ctx, where, fmt.Sprint("time DESC LIMIT ", limit), func(run Run, _ message.Type, data []byte) error {
		err := json.Unmarshal(data, &run.OrderTerms)
		runs = append(runs, run)
		return err
	})
	return runs, err
}

// eachOrderEvent gives each event as a Run that starts at its time.
func (s *Store) eachOrderEvent(ctx context.Context, where *sqldb.Where, order string, visit func(Run, message.Type, []byte) error) error {
	query := "SELECT COALESCE(order_id, ''), site, gateway, device, time, type, data FROM events" + where.String() + " ORDER BY " + order
	return s.db.Select(query, where.Values...).Each(ctx, func(row *sql.Rows) error {
		var run Run
		var at sqldb.ScannedTime
		var kind message.Type
		var data sql.RawBytes
		if err := row.Scan(&run.Order, &run.Site, &run.Gateway, &run.Device, &at, &kind, &data); err != nil {
			return err
		}
		run.Started = at.Time
		return visit(run, kind, data)
	})
}

// Order gives an order's runs, and its weighings' statistics. Both are empty for an unknown one.
func (s *Store) Order(ctx context.Context, name string, filter Filter) (Order, error) {
	if name == "" {
		return Order{}, refuse("order: name one")
	}
	totals, err := s.Totals(ctx, TotalsQuery{Filter: filter, Order: name})
	if err != nil {
		return Order{}, err
	}
	order := Order{Order: name, Units: []Distribution{}}
	if order.Runs, err = s.runsOf(ctx, name, filter); err != nil {
		return Order{}, err
	}
	for _, total := range totals {
		distribution := Distribution{Total: total}
		distribution.takeTerms(order.Runs)
		if distribution.Histogram, err = s.histogram(ctx, WeighingFilter{Filter: filter, Order: name}, total.Unit); err != nil {
			return Order{}, err
		}
		order.Units = append(order.Units, distribution)
	}
	return order, nil
}

// runsOf leaves the filter's span aside, as a run that began before it still gives its weighings their terms.
func (s *Store) runsOf(ctx context.Context, name string, filter Filter) ([]Run, error) {
	var where sqldb.Where
	filter.addDevice(&where)
	where.Equal("order_id", name)
	// The concatenation keeps the databases from the index of types, which holds every order.
	where.Add(fmt.Sprintf("type || '' IN ('%s', '%s')", message.TypeOrderStarted, message.TypeProductionCompleted))
	runs, events := []Run{}, 0
	err := s.eachOrderEvent(ctx, &where, "time, type", func(event Run, kind message.Type, data []byte) error {
		events++
		if events > maxOrderEvents {
			return refuse("the order was started or completed more than %d times; name a gateway or a device", maxOrderEvents)
		}
		if kind == message.TypeOrderStarted {
			err := json.Unmarshal(data, &event.OrderTerms)
			runs = append(runs, event)
			return err
		}
		var report message.ProductionCompleted
		if err := json.Unmarshal(data, &report); err != nil {
			return err
		}
		completeRun(runs, event, &report)
		return nil
	})
	outside := func(run Run) bool {
		endedBefore := run.Report != nil && run.Completed < filter.From
		return endedBefore || (filter.To != 0 && run.Started >= filter.To)
	}
	return slices.DeleteFunc(runs, outside), err
}

// completeRun gives a report to the last run of its device that began before it.
func completeRun(runs []Run, event Run, report *message.ProductionCompleted) {
	for i := range slices.Backward(runs) {
		run := &runs[i]
		if run.Site != event.Site || run.Gateway != event.Gateway || run.Device != event.Device {
			continue
		}
		if run.Report == nil || report.Revision >= run.Report.Revision {
			run.Completed, run.Report = event.Started, report
		}
		return
	}
}
