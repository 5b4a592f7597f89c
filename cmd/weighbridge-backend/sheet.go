package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/backend/sheet"
)

const (
	formatTable = "table"
	formatCSV   = "csv"
	formatJSON  = "json"
)

// formatFlags choose how rows are printed.
type formatFlags struct {
	command *cobra.Command
	name    string
	asJSON  *bool
	locale  sheet.Locale
}

func newFormatFlags(command *cobra.Command, usual, choices string) *formatFlags {
	f := &formatFlags{command: command, asJSON: jsonFlag(command)}
	command.Flags().StringVar(&f.name, "format", usual, choices)
	command.Flags().Func("locale", "write CSV for a spreadsheet in this `language`, such as de or en",
		func(text string) error { return f.locale.UnmarshalText([]byte(text)) })
	return f
}

// chosen gives one of the three formats. A locale alone means CSV.
func (f *formatFlags) chosen() (string, error) {
	flags, name := f.command.Flags(), strings.ToLower(f.name)
	switch {
	case *f.asJSON || name == "jsonl":
		name = formatJSON
	case flags.Changed("locale") && !flags.Changed("format"):
		name = formatCSV
	}
	switch {
	case !slices.Contains([]string{formatTable, formatCSV, formatJSON}, name):
		return "", fmt.Errorf("--format must be %s, not %q", flags.Lookup("format").Usage, f.name)
	case flags.Changed("locale") && name != formatCSV:
		return "", errors.New("--locale applies only to CSV")
	}
	return name, nil
}

func (f *formatFlags) writer(format string) sheet.Writer {
	switch out := f.command.OutOrStdout(); format {
	case formatCSV:
		return sheet.CSV(out, f.locale)
	case formatJSON:
		return sheet.JSONLines(out)
	default:
		return sheet.Table(out)
	}
}

// column says how to show one field of a report's rows.
type column[Row any] struct {
	name string
	kind sheet.Kind
	cell func(Row) string
}

func writeRows[Row any](out sheet.Writer, columns []column[Row], lists ...[]Row) error {
	heads := make([]sheet.Column, len(columns))
	for i, column := range columns {
		heads[i] = sheet.Column{Name: column.name, Kind: column.kind}
	}
	out.Begin(heads)
	cells := make([]sheet.Cell, len(columns))
	for _, rows := range lists {
		for _, row := range rows {
			for i, column := range columns {
				cells[i] = sheet.Optional(column.cell(row))
			}
			if err := out.Row(cells); err != nil {
				return err
			}
		}
	}
	return out.Flush()
}
