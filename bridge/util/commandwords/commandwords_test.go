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
		"start-order":          "the order's name",
		"start-order A 500 g":  `START_ORDER {"order":"A","target":500,"unit":"g"}`,
		"start-order A B":      "the target after",
		`START_ORDER {"order":"A","target":500,"unit":"g"}`:                  `START_ORDER {"order":"A","target":500,"unit":"g"}`,
		`START_ORDER {"order":7,"target":"0.5kg","limits":{"under":"485g"}}`: `START_ORDER {"order":"7","target":0.5,"limits":{"under":0.485},"unit":"kg"}`,
		`START_ORDER {order:A}`:                                   "write the order as in",
		`START_ORDER {"target":500}`:                              "needs data such as",
		`START_ORDER {"order":"A","target":"500,5"}`:              "decimal point",
		`START_ORDER {"order":"A","target":0}`:                    "above 0",
		`START_ORDER {"order":"A","limits":[1,2]}`:                "cannot be a JSON array",
		`START_ORDER {"order":"A","limits":{"min":1}}`:            "under, over or both",
		`START_ORDER {"order":"A","limits":{"under":2,"over":1}}`: "at least under",
		`COMPLETE_ORDER {"order":"A","devices":["b"]}`:            `COMPLETE_ORDER {"order":"A","devices":["b"]}`,
		"tare 5":      "too many",
		"tar":         "not one of",
		"BLINK three": "in JSON",
	} {
		words := strings.Fields(typed)
		kind, data, err := commandwords.Parse(words[0], words[1:]...)
		if got := string(kind) + " " + string(data); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %q, %v; want %q", typed, got, err, want)
		}
	}
}
