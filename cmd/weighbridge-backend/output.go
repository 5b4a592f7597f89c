package main

import (
	"encoding/json"
	"fmt"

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
