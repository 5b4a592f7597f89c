package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/backend/history"
	"github.com/weighbridge-io/weighbridge/bridge/backend/sheet"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
)

// reportFlags are those that all reports have. parse fills in the rest.
type reportFlags struct {
	filters *filterFlags
	formats *formatFlags

	filter   history.Filter
	calendar history.Calendar
	format   string
}

func newReportFlags(command *cobra.Command) *reportFlags {
	return &reportFlags{
		filters: newFilterFlags(command, "of days, shifts and all times"),
		formats: newFormatFlags(command, formatTable, "table, csv or json"),
	}
}

func (f *reportFlags) addShifts(command *cobra.Command) {
	command.Flags().Func("shifts", "when each shift `begins` (default "+history.DefaultShifts+")",
		func(text string) error { return f.calendar.Shifts.UnmarshalText([]byte(text)) })
}

// run makes the body of a report's command.
func (f *reportFlags) run(o *options, report func(context.Context, *history.Store, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) (err error) {
		if f.filter, f.calendar.Zone, err = f.filters.parse(); err != nil {
			return err
		}
		if f.format, err = f.formats.chosen(); err != nil {
			return err
		}
		return reading(o, report)(command, args)
	}
}

// statistic has all its digits for a program, and few enough to read in a table.
func (f *reportFlags) statistic(value *float64) string {
	if value == nil {
		return ""
	}
	shown := *value
	if f.format == formatTable {
		shown, _ = strconv.ParseFloat(strconv.FormatFloat(shown, 'e', 6, 64), 64) // It reads what it wrote.
	}
	return strconv.FormatFloat(shown, 'f', -1, 64)
}

func periodColumns[Row any](step history.Step, period func(Row) history.Period) []column[Row] {
	name := column[Row]{string(step), sheet.Time, func(row Row) string { return period(row).Name }}
	switch step {
	case "", history.Whole:
		return nil
	case history.Shift:
		name.name = string(history.Day)
		return []column[Row]{name, {"shift", sheet.Text, func(row Row) string { return period(row).Shift }}}
	default:
		return []column[Row]{name}
	}
}

func newReportCommand(o *options) *cobra.Command {
	command := &cobra.Command{
		Use:   "report",
		Short: "Total the weighings; or show a channel's curve, or truck tickets",
		Example: `  weighbridge-backend history report --by order
  weighbridge-backend history report --by shift,label:article --from 2027-01-01 --to 2027-02-01 --zone Europe/Berlin
  weighbridge-backend history report curve energy --device meter1 --step day
  weighbridge-backend history report tickets plate --from 2027-01-02`,
		Args: cobra.NoArgs,
	}
	flags := newReportFlags(command)
	flags.addShifts(command)
	var query history.TotalsQuery
	by := command.Flags().StringSlice("by", []string{"device"}, "a row for each of these `groups`: order, device, site, label:NAME, hour, shift, day, month; or all")
	command.Flags().StringVar(&query.Order, "order", "", "only this `order`")
	command.RunE = flags.run(o, func(ctx context.Context, store *history.Store, _ []string) error {
		query.Filter, query.Calendar = flags.filter, flags.calendar
		for _, word := range *by {
			if err := query.By.Add(word); err != nil {
				return fmt.Errorf("--by: %w", err)
			}
		}
		totals, err := store.Totals(ctx, query)
		if err != nil {
			return err
		}
		if len(totals) == 0 {
			command.PrintErrln("note: no weighing matches; letter case counts, and `history summary` lists the devices")
		}
		if flags.format == formatJSON {
			return printJSON(command, totals)
		}
		return writeRows(flags.formats.writer(flags.format), totalColumns(flags, query.By), totals)
	})
	command.AddCommand(newCurveCommand(o), newTicketsCommand(o))
	return command
}

func totalColumns(flags *reportFlags, by history.Grouping) []column[history.Total] {
	type total = history.Total
	columns := periodColumns(by.Step, func(t total) history.Period { return t.Period })
	text := func(name string, cell func(total) string) {
		columns = append(columns, column[total]{name, sheet.Text, cell})
	}
	if by.Site || by.Device {
		text("site", func(t total) string { return t.Site })
	}
	if by.Device {
		text("gateway", func(t total) string { return t.Gateway })
		text("device", func(t total) string { return t.Device })
	}
	if by.Order {
		text("order", func(t total) string { return t.Order })
	}
	for _, label := range by.Labels {
		text(label, func(t total) string { return t.Labels[label] })
	}
	text("unit", func(t total) string { return t.Unit })
	return append(columns, []column[total]{
		{"count", sheet.Number, func(t total) string { return strconv.FormatInt(t.Count, 10) }},
		{"total", sheet.Number, func(t total) string { return t.Total.String() }},
		{"mean", sheet.Number, func(t total) string { return flags.statistic(t.Mean) }},
		{"stddev", sheet.Number, func(t total) string { return flags.statistic(t.StdDev) }},
		{"min", sheet.Number, func(t total) string { return t.Min.String() }},
		{"max", sheet.Number, func(t total) string { return t.Max.String() }},
	}...)
}

func newCurveCommand(o *options) *cobra.Command {
	command := &cobra.Command{Use: "curve CHANNEL", Short: "Show one channel over time, at a resolution that fits the span", Args: cobra.ExactArgs(1)}
	flags := newReportFlags(command)
	flags.addShifts(command)
	var query history.CurveQuery
	command.Flags().Func("step", "the `period` of a row: minute, hour, shift, day, month or all (default one that fits)", func(text string) (err error) {
		query.Step, err = history.ParseStep(text)
		return err
	})
	command.RunE = flags.run(o, func(ctx context.Context, store *history.Store, args []string) error {
		query.Filter, query.Calendar = flags.filter, flags.calendar
		query.Channel = args[0]
		curve, err := store.Curve(ctx, query)
		if err != nil {
			return err
		}
		if curve.Zone != query.Zone.String() {
			command.PrintErrf("note: only whole days in %s are still kept for this span\n", curve.Zone)
		}
		if flags.format == formatJSON {
			return printJSON(command, curve)
		}
		return writeRows(flags.formats.writer(flags.format), pointColumns(flags, curve), curve.Points)
	})
	return command
}

func pointColumns(flags *reportFlags, curve history.Curve) []column[history.Point] {
	type point = history.Point
	amounts := []column[point]{
		{"consumption", sheet.Number, func(p point) string { return p.Consumption.String() }},
		{"inflow", sheet.Number, func(p point) string { return p.Inflow.String() }},
		{"outflow", sheet.Number, func(p point) string { return p.Outflow.String() }},
	}
	// Only meters and silos have them. A program gets the same columns every time.
	if flags.format == formatTable {
		amounts = slices.DeleteFunc(amounts, func(amount column[point]) bool {
			return !slices.ContainsFunc(curve.Points, func(p point) bool { return amount.cell(p) != "" })
		})
	}
	return slices.Concat(periodColumns(curve.Step, func(p point) history.Period { return p.Period }), []column[point]{
		{"site", sheet.Text, func(p point) string { return p.Site }},
		{"gateway", sheet.Text, func(p point) string { return p.Gateway }},
		{"device", sheet.Text, func(p point) string { return p.Device }},
		{"unit", sheet.Text, func(p point) string { return p.Unit }},
		{"count", sheet.Number, func(p point) string { return strconv.FormatInt(p.Count, 10) }},
		{"mean", sheet.Number, func(p point) string { return flags.statistic(p.Mean) }},
		{"stddev", sheet.Number, func(p point) string { return flags.statistic(p.StdDev) }},
		{"min", sheet.Number, func(p point) string { return p.Min.String() }},
		{"max", sheet.Number, func(p point) string { return p.Max.String() }},
		{"last", sheet.Number, func(p point) string { return p.Last.String() }},
	}, amounts)
}

func newTicketsCommand(o *options) *cobra.Command {
	command := &cobra.Command{
		Use: "tickets LABEL", Short: "Pair weighings with the same label into net weights, and list those left unpaired", Args: cobra.ExactArgs(1),
	}
	flags := newReportFlags(command)
	var query history.TicketsQuery
	command.Flags().Func("within", "the longest `time` from a first weighing to its second (default 12h)", func(text string) (err error) {
		query.Within, err = settings.ParseDuration(text)
		if err == nil && query.Within == 0 {
			return errors.New("must be from 1s to 366d")
		}
		return err
	})
	command.RunE = flags.run(o, func(ctx context.Context, store *history.Store, args []string) error {
		query.Filter, query.Label = flags.filter, args[0]
		tickets, err := store.Tickets(ctx, query)
		if err != nil {
			return err
		}
		if len(tickets.Paired)+len(tickets.Unpaired) == 0 {
			command.PrintErrf("note: no weighing of these devices in this span has the label %.80q; letter case counts\n", query.Label)
		}
		if flags.format == formatJSON {
			return printJSON(command, tickets)
		}
		return writeRows(flags.formats.writer(flags.format), ticketColumns(flags, query.Label), tickets.Paired, tickets.Unpaired)
	})
	return command
}

func ticketColumns(flags *reportFlags, label string) []column[history.Ticket] {
	type ticket = history.Ticket
	local := func(t message.Time) string { return t.Std().In(flags.calendar.Zone).Format(time.RFC3339) }
	paired := func(cell func(ticket) string) func(ticket) string {
		return func(t ticket) string {
			if t.Second == nil {
				return ""
			}
			return cell(t)
		}
	}
	return []column[ticket]{
		{"site", sheet.Text, func(t ticket) string { return t.Site }},
		{label, sheet.Text, func(t ticket) string { return t.Label }},
		{"status", sheet.Text, func(t ticket) string {
			switch {
			case t.Second == nil:
				return "unpaired"
			case t.Doubtful:
				return "doubtful"
			default:
				return "paired"
			}
		}},
		{"first_time", sheet.Time, func(t ticket) string { return local(t.First.Time) }},
		{"first_device", sheet.Text, func(t ticket) string { return t.First.Device }},
		{"first", sheet.Number, func(t ticket) string { return t.First.Weight.String() }},
		{"second_time", sheet.Time, paired(func(t ticket) string { return local(t.Second.Time) })},
		{"second_device", sheet.Text, paired(func(t ticket) string { return t.Second.Device })},
		{"second", sheet.Number, paired(func(t ticket) string { return t.Second.Weight.String() })},
		{"net", sheet.Number, paired(func(t ticket) string { return t.Net.String() })},
		{"unit", sheet.Text, func(t ticket) string { return t.Unit }},
		{"direction", sheet.Text, func(t ticket) string { return t.Direction }},
	}
}
