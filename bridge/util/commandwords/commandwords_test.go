package commandwords_test

import (
	"strings"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/util/commandwords"
)

func TestParse(t *testing.T) {
	for typed, want := range map[string]string{
		"tare":                 "TARE_SCALE ",
		"Zero":                 "ZERO_SCALE ",
		"READ_WEIGHT":          "READ_WEIGHT ",
		"preset-tare 1.200 kg": `PRESET_TARE {"tare":1.200,"unit":"kg"}`,
		"preset_tare 1.200kg":  `PRESET_TARE {"tare":1.200,"unit":"kg"}`,
		"preset-tare 5":        `PRESET_TARE {"tare":5}`,
		"start-order A-1":      `START_ORDER {"order":"A-1"}`,
		"complete-order":       "COMPLETE_ORDER ",
		`BLINK {"times":3}`:    `BLINK {"times":3}`,
		"preset-tare 1,200":    "decimal point",
		"preset-tare 1 200":    "decimal point",
		"preset-tare":          "decimal point",
		"start-order":          "one argument",
		"tare 5":               "too many",
		"tar":                  "not one of",
		"BLINK three":          "in JSON",
	} {
		words := strings.Fields(typed)
		kind, data, err := commandwords.Parse(words[0], words[1:]...)
		if got := string(kind) + " " + string(data); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %q, %v; want %q", typed, got, err, want)
		}
	}
}
