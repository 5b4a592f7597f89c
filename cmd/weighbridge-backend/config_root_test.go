package main

import (
	"testing"

	"github.com/spf13/cobra"
)

// tryConfig is try for a program that has only the config command.
func tryConfig(t *testing.T, args ...string) (string, error) {
	var stdout output
	root := &cobra.Command{SilenceUsage: true, SilenceErrors: true}
	root.AddCommand(newConfigCommand(newOptions(root)))
	root.SetOut(&stdout)
	root.SetArgs(args)
	err := root.ExecuteContext(t.Context())
	return stdout.String(), err
}

func runConfig(t *testing.T, args ...string) string {
	t.Helper()
	text, err := tryConfig(t, args...)
	if err != nil {
		t.Fatalf("%s: %v\n%s", args, err, text)
	}
	return text
}

func failsConfig(t *testing.T, args ...string) string {
	t.Helper()
	text, err := tryConfig(t, args...)
	if err == nil {
		t.Fatalf("%s succeeded:\n%s", args, text)
	}
	return text + explain(err)
}
