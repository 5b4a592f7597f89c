package aggregate

import (
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/settings"
)

func parse(t *testing.T, text string) (parsed Settings) {
	t.Helper()
	if err := settings.Parse("test.yaml", []byte(text), &parsed); err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestBadSettingsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"window: 7s":                                               "divide a day",
		"live_interval: 1ms":                                       "live_interval",
		"max_channels: 100000":                                     "max_channels",
		"disconnect_after: soon":                                   "never, or a duration",
		"weighing: {rule: best}":                                   "highest, first",
		"weighing: {step: -1}":                                     "step",
		"weighing: {limits: {under: 3, over: 2}}":                  "at least under",
		"alarms: [{channel: t}]":                                   "above, below or both",
		"alarms: [{above: 1}]":                                     "name the channel",
		"alarms: [{channel: t, above: 1, below: 2}]":               "every value is an alarm",
		"alarms: [{channel: t, above: 1}, {channel: t, above: 1}]": `"t above 1"`,
		"states: [door, door]":                                     "listed twice",
		"counters: [{rollover: 10}]":                               "name the channel",
		"live_heartbeat: 25h":                                      "at most 24h",
		"live_deadband: -1":                                        "not be negative",
		"weighing: {min_load: 5 stone}":                            "not a unit of weight",
		"weighing: {limits: {under: 1 kg, over: 900 g}}":           "at least under",
		"weighing: {labels_from: [a, a]}":                          "listed twice",
		"weighing: {labels_from: {device: a, as: truck}}":          "needs field",
		"curve: {after: 1m}":                                       "from 0s to 10s",
	} {
		if err := settings.Parse("test.yaml", []byte(text), &Settings{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestOverKeepsWhatIsNotSet(t *testing.T) {
	base := parse(t, `{live_interval: 2s, window: 10s, disconnect_after: Never, max_channels: 9, each: true, states: [door],
live_heartbeat: 1m, live_deadband: 5 g,
weighing: {rule: LAST, step: 0.005, min_load: 1, band: 0.02, settle: 1s, limits: {under: 0}, ignore_flag: true, labels_from: gate},
alarms: [{channel: t, below: 0}], counters: [energy], curve: {alarms: true, weighings: true, before: 1s, after: 0s}}`)
	if got := (Settings{}).Over(base); !reflect.DeepEqual(got, base) {
		t.Errorf("got %+v", got)
	}
	got := parse(t, "{each: false, alarms: [], weighing: {settle: 2s}}").Over(base).WithDefaults()
	if *got.Each || len(got.Alarms) > 0 || got.Weighing.Settle != 2*time.Second || got.Weighing.Rule != RuleLast ||
		*got.Curve.After != 0 || got.Counters[0].Channel != "energy" {
		t.Errorf("got %+v", got)
	}
}

func TestTheManualsExamplesAreValid(t *testing.T) {
	page, err := os.ReadFile("../docs/reducing.md")
	examples := strings.Split(string(page), "```yaml\n")[1:]
	if err != nil || len(examples) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	for _, example := range examples {
		text, _, _ := strings.Cut(example, "```")
		var config struct {
			Reduce  Settings `yaml:"reduce"`
			Devices []struct {
				ID       string `yaml:"id"`
				Settings `yaml:",inline"`
			} `yaml:"devices"`
		}
		if err := settings.Parse("reducing.md", []byte(text), &config); err != nil {
			t.Error(err)
		}
	}
}
