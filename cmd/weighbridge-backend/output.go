package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/weighbridge-io/weighbridge/bridge/util/printable"
)

func jsonFlag(command *cobra.Command) *bool {
	return command.Flags().Bool("json", false, "print JSON")
}

func printJSON[T any](command *cobra.Command, value T) error {
	encoder := json.NewEncoder(command.OutOrStdout())
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// say prints one line for people. It may hold a device's text.
func say(command *cobra.Command, format string, values ...any) {
	_, _ = fmt.Fprintln(command.OutOrStdout(), printable.Text(fmt.Sprintf(format, values...)))
}

// table lines up columns for people.
type table struct{ *tabwriter.Writer }

func newTable(command *cobra.Command) table {
	return table{tabwriter.NewWriter(command.OutOrStdout(), 0, 0, 2, ' ', 0)}
}

// row leaves any error to Flush.
func (t table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = printable.Text(fmt.Sprint(cell))
	}
	_, _ = io.WriteString(t, strings.Join(texts, "\t")+"\n")
}
