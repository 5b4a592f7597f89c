package weighing

import (
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

func TestATareIsNeverAWeighing(t *testing.T) {
	const hidden = " gross=null tare=null"
	runScripts(t, map[string]scriptTest{
		"drop first":         {script: "0.00, 1.20, adjusting, 1.20, 0.00, tared 1.20, 0.50, -1.20", want: "tared 1.20 c|0.50"},
		"confirmation first": {script: "0.00, 1.20, adjusting, tared, 1.20, 0.00, 0.50, -1.20", want: "tared <nil> c|0.50"},
		"across a restart":   {script: "0.00, 1.20, adjusting, restart, 0.00, failed, 0.50, 0.00", want: "0.50"},
		"zero, drop first":   {script: "0.00, 0.40, adjusting, 0.00, zeroed, 3.00, 0.00", want: "zeroed|3.00"},
		"zero, drop after":   {script: "0.00, 0.40, adjusting, zeroed, 0.40, 0.00, 3.00, 0.00", want: "zeroed|3.00"},
		"preset, drop first": {script: "0.00, 12.00, adjusting, 10.80, tared 1.20, 10.80, -1.20", want: "tared 1.20 c|10.80"},
		"preset, drop after": {script: "0.00, 12.00, adjusting, tared 1.20, 12.00, 10.80, -1.20", want: "tared 1.20 c|10.80"},
		"clear, rise first":  {script: "0.00, adjusting, 1.20, tared 0, 1.20, 0.00, 2.00, 0.00", want: "tared 0 c|2.00"},
		"clear, rise after": {
			script: "0.00, tared 1.20, 0.00, adjusting, tared 0, 0.00, 1.20, 0.00, 1.20, 0.00", want: "tared 1.20 c|tared 0 c|1.20",
		},
		"refused":           {script: "0.00, 5.00, adjusting, 5.00, failed, 0.00", want: "5.00"},
		"refused in motion": {script: "0.00, 5.00, adjusting, 3.00 moving, 0.00, failed", want: "5.00"},
		"key":               {script: "0.00 tare=0, 1.20 tare=0, 0.00 tare=1.20, 5.00 tare=1.20, -1.20 tare=1.20", want: "tared 1.20|5.00"},
		"key, by gross":     {script: "0.00 gross=0.00, 1.20 gross=1.20, 0.00 gross=1.20, 5.00 gross=6.21, 0.00 gross=1.20", want: "tared 1.20|5.00"},
		"key, tare unknown": {
			script: "0.00 tare=0, 1.20 tare=0, 0.00" + hidden + ", 5.00" + hidden + ", 0.00" + hidden + ", 1.20 tare=0, 0.00 tare=0",
			want:   "tared <nil>|5.00|tared 0",
		},
		"key and its notice":              {script: "0.00 tare=0, 1.20 tare=0, 0.00 tare=1.20, notified 1.20", want: "tared 1.20"},
		"shown, then told":                {script: "0.00 tare=0, 1.20 tare=0, adjusting, 0.00 tare=1.20, tared", want: "tared 1.20 c"},
		"told, then shown":                {script: "0.00 tare=0, 1.20 tare=0, adjusting, tared 1.20, 1.20 tare=0, 0.00 tare=1.20", want: "tared 1.20 c"},
		"shown, never told":               {script: "0.00 tare=0, 1.20 tare=0, adjusting, 0.00 tare=1.20, failed", want: "tared 1.20"},
		"cleared by itself":               {script: "0.00 tare=1.20, 5.00 tare=1.20, 0.00 tare=0", want: "tared 0|5.00"},
		"a tare for each item":            {script: "0.00 tare=1.20, 5.00 tare=0.80, 0.00 tare=0.80", want: "tared 0.80|5.00"},
		"one missing tare":                {script: "0.00 tare=0, 5.00 tare=0, 5.00 tare=null, 0.00 tare=0", want: "5.00"},
		"silo, drop first":                {settings: Settings{Rule: Silo}, script: "900, adjusting, 0, tared, 0, 300", want: "tared <nil> c|0 to 300 by 300"},
		"silo, drop after":                {settings: Settings{Rule: Silo}, script: "900, adjusting, tared, 900, 0, 300, 900", want: "tared <nil> c|0 to 300 by 300|300 to 900 by 600"},
		"first, after a tare":             {settings: Settings{Rule: First}, script: "0.00, 1.20, adjusting, tared, 1.20, 0.00, 4.00", want: "1.20|tared <nil> c|4.00"},
		"no outcome":                      {script: "0.00, adjusting, restart, every 1s, 0.00 for 61s, every 10ms, 5.00, 0.00", want: "5.00"},
		"stored, then cleared":            {script: "0, 38400, adjusting, 24400, tared 14000, 24400, adjusting, tared 0, 24400, 38400, 0", want: "tared 14000 c|tared 0 c|38400"},
		"stored and cleared at the scale": {script: "0 tare=0, 38400 tare=0, 24400 tare=14000, 38400 tare=0, 0 tare=0", want: "tared 14000|tared 0|38400"},
		"a recipe by key": {
			script: "0.00 tare=0, 1.20 tare=0, 0.00 tare=1.20, 5.00 tare=1.20, 0.00 tare=6.20, 3.00 tare=6.20, -6.20 tare=6.20", want: "tared 1.20|5.00|tared 6.20|3.00",
		},
		"a recipe by command": {
			script: "0.00, 1.20, adjusting, tared, 1.20, 0.00, 5.00, adjusting, 0.00, tared, 0.00, 3.00, -6.20", want: "tared <nil> c|5.00|tared <nil> c|3.00",
		},
		"a heavier container": {
			script: "0.00 tare=0, 1.20 tare=0, 0.00 tare=1.20, -1.20 tare=1.20, 0.80 tare=1.20, 0.00 tare=2.00", want: "tared 1.20|tared 2.00",
		},
		"filled, then cleared": {script: "0.00 tare=0, 1.20 tare=0, 0.00 tare=1.20, 5.00 tare=1.20, 6.20 tare=0, 0.00 tare=0", want: "tared 1.20|5.00|tared 0"},
	}, message.Stable, message.StabilityUnknown)
}
