package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/edge/config"
)

// least has seven lines.
const least = `site: plant1
gateway: gw1
data_dir: data
amqp:
  urls: ["amqp://gw1:secret@127.0.0.1/"]
mqtt:
  listen: 127.0.0.1:1883
`

func load(t *testing.T, text string) (*config.Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "weighbridge.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return config.Load(path)
}

func TestMistakesAreNamedWithLineAndFix(t *testing.T) {
	changed := func(old, with string) string { return strings.Replace(least, old, with, 1) }
	const scale = "scales:\n- {id: a, port: /dev/ttyS0, protocol: mt-sics}\n"
	for text, want := range map[string]string{
		"":                        "site: is missing",
		changed("gw1\n", "a/b\n"): "line 2: gateway: \"a/b\" may hold neither a slash",
		changed("plant1", strings.Repeat(".", 14)):                                   "line 1: site: may have 40 bytes",
		changed("urls", "url"):                                                       `line 5: amqp: unknown key "url"; did you mean "urls"?`,
		changed("amqp://", "http://"):                                                "line 5: amqp.urls",
		changed("127.0.0.1:1883", ":1883"):                                           "line 7: mqtt.listen: other machines can reach :1883",
		changed("127.0.0.1:1883", "1883"):                                            `line 7: mqtt.listen: "1883" is not HOST:PORT`,
		changed("  listen: 127.0.0.1:1883", ""):                                      "nothing would come in",
		least + "max_size: 1GiB":                                                     `line 8: unknown key "max_size"; indent it under buffer`,
		least + "reduce:\n  window: 7s":                                              "line 9: reduce.window: must be at least 1s and divide a day",
		least + "profiles: {truck: {}}\ndevices:\n- id: a\n  profile: truk":          `line 11: devices[0].profile: there is no profile "truk"; did you mean "truck"?`,
		least + "profiles: {silo: {}}\ndevices: [{id: a, profile: SILO}]":            `did you mean "silo"?`,
		least + "routes:\n- topic: a/{device}\n  profile: none":                      "line 10: routes[0].profile",
		least + scale + "devices:\n- id: a":                                          `line 11: devices[0].id: "a" is already the id of scales[0]`,
		least + scale + "- {id: b, port: /dev/ttyS0, protocol: sbi}":                 "line 10: scales[1].port",
		least + "scales:\n- id: a\n  port: /dev/ttyS0\n  protocol: mtsics-2":         "line 11: scales[0].protocol",
		least + "scales:\n- {id: _gateway, port: /dev/ttyS0, protocol: sbi}":         "stands for the gateway itself",
		least + "devices:\n- id: a\n  weighing:\n    step: 0,5":                      `line 11: devices[0].weighing.step: "0,5": not a number`,
		least + "devices:\n- id: a\n  alarms:\n  - channel: weight\n    hold: 300ms": "line 11: devices[0].alarms[0].above",
	} {
		_, err := load(t, text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s\ngot %v\nwant %s", text, err, want)
		}
	}
}

func TestSettingsComeFromEntryThenProfileThenGateway(t *testing.T) {
	cfg, err := load(t, least+`
reduce: {window: 10s, live_interval: 2s}
profiles:
  silo: {window: 5m, weighing: {rule: silo}}
  meter: {window: 15m}
devices:
- {id: "silo*", profile: silo}
- {id: silo9, live_interval: 5s}
scales:
- {id: lab, port: /dev/ttyS0, protocol: sbi, weighing: {rule: each}}
`)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		id, routeProfile string
		window, live     time.Duration
	}{
		{"other", "", 10 * time.Second, 2 * time.Second},
		{"other", "meter", 15 * time.Minute, 2 * time.Second},
		{"silo/1", "meter", 5 * time.Minute, 2 * time.Second},
		{"silo9", "", 10 * time.Second, 5 * time.Second},
	} {
		if got := cfg.Roster().Settings(c.id, c.routeProfile); got.Window != c.window || got.LiveInterval != c.live {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
	if cfg.Roster().Settings("silo1", "").Weighing.Rule != aggregate.RuleSilo || !cfg.ScaleLinks()[0].Quiet || !filepath.IsAbs(cfg.BufferDir()) {
		t.Errorf("got %+v", cfg)
	}
}

func TestSubscribingToOurOwnListenerIsRefused(t *testing.T) {
	cfg, err := load(t, least+"  subscribe: {url: 'mqtt://127.0.0.1:1883'}")
	if err != nil {
		t.Fatal(err)
	}
	if err := cfg.CheckLoop(t.Context()); err == nil {
		t.Error("the loop was accepted")
	}
}
