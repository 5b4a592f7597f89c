package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func TestWeighTakesSettingsFromTheConfigAndFlags(t *testing.T) {
	dir := t.TempDir()
	file, config, drawing := filepath.Join(dir, "bench.csv"), filepath.Join(dir, "config.yaml"), filepath.Join(dir, "bench.svg")
	rows := "weight (kg)\n"
	for _, weight := range []string{"0.00", "2.00", "5.00", "4.00", "0.00"} {
		rows += strings.Repeat(weight+"\n", 20)
	}
	servertest.Must(t, os.WriteFile(file, []byte(rows), 0o600))
	servertest.Must(t, os.WriteFile(config, []byte(`{site: a, gateway: b, mqtt: {listen: "127.0.0.1:1883"}, amqp: {urls: ["amqp://127.0.0.1/"]},
 devices: [{id: bench, weighing: {rule: last, limits: {under: 4500 g}}}]}`), 0o600))
	for want, args := range map[string][]string{
		"weighed 5.00 kg read":       {"--svg", drawing},
		"weighed 4.00 kg under":      {"--config", config},
		"weighed 2.00 kg under":      {"--config", config, "--device", "bench", "--rule", "first"},
		"0 weighings":                {"--min-load", "6000g"},
		"min_load: 1 kg":             {"--suggest"},
		`"data":{"net":5.00,`:        {"--json"},
		"must be highest, first":     {"--rule", "best"},
		"that is the recording itse": {"--svg", file},
	} {
		var out strings.Builder
		command := newWeighCommand()
		command.SetOut(&out)
		command.SetErr(&out)
		command.SetArgs(append([]string{file, "--rate", "10"}, args...))
		err := command.Execute()
		if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), want) {
			t.Errorf("%v: want %q, got %v and\n%s", args, want, err, &out)
		}
	}
	svg, err := os.ReadFile(drawing)
	if err != nil || !strings.Contains(string(svg), ">5.00<") {
		t.Errorf("the drawing lacks the weighing: %v", err)
	}
}
