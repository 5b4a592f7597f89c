package commission_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt/access"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
	"github.com/weighbridge-io/weighbridge/edge/commission"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

const unusedURL = "amqp://gw1:hunter2@127.0.0.1:1/"

// check examines a config made of the URL and the further keys.
func check(t *testing.T, url, keys string, options commission.Options) commission.Report {
	t.Helper()
	path := filepath.Join(t.TempDir(), "weighbridge.yaml")
	text := fmt.Sprintf("site: plant1\ngateway: gw1\namqp: {urls: [%q]}\n%s\n", url, keys)
	if !strings.Contains(keys, "data_dir") {
		text += "data_dir: data\n"
	}
	servertest.Must(t, os.WriteFile(path, []byte(text), 0o600))
	cfg, err := config.Load(path)
	if err != nil {
		return commission.Refused(err)
	}
	return commission.Check(t.Context(), path, cfg, options)
}

// failures lists "subject code" for each failure.
func failures(t *testing.T, report commission.Report) (list []string) {
	t.Helper()
	for _, finding := range report.Findings {
		if finding.Result == commission.Failed {
			list = append(list, finding.Subject+" "+finding.Code)
		}
		if finding.Result != commission.Passed && finding.Code != "config_invalid" && finding.NextStep == "" {
			t.Errorf("no next step: %+v", finding)
		}
	}
	if report.OK != (len(list) == 0) || strings.Contains(fmt.Sprint(report), "hunter2") {
		t.Errorf("got %+v", report)
	}
	return list
}

func TestMistakesAreFoundWithoutConnecting(t *testing.T) {
	for keys, want := range map[string][]string{
		"mqtt: {listen: '127.0.0.1:1883'}":                                         nil,
		"mqtt: {listen: '127.0.0.1:1883'}\nhttp: {listen: '127.0.0.2:1883'}":       nil,
		"mqtt: {listen: '127.0.0.1:0'}\nhttp: {listen: '127.0.0.1:0'}":             nil,
		"mqtt: {listen: '127.0.0.1:1883'}\nhttp: {listen: 'localhost:1883'}":       {"http.listen port_used_twice"},
		"mqtt: {listen: ':80', allow_anonymous: true}\nhttp: {listen: '[::1]:80'}": {"http.listen port_used_twice"},
		"mqtt: {listen: '127.0.0.1:1883'}\nbufer: {}\nlog: {level: loud}":          {"config config_invalid", "config config_invalid"},

		"scales: [{id: a, port: /dev/ttyS7, protocol: sbi}, {id: b, port: /dev/ttyS7, protocol: sbi}]": {"config config_invalid"},
		"scales: [{id: a, port: /dev/ttyS7, protocol: sbi, baud: 1200, poll_interval: 10ms}]":          {"config config_invalid"},
	} {
		if report := check(t, unusedURL, keys, commission.Options{}); !slices.Equal(failures(t, report), want) {
			t.Errorf("%s\ngot %+v", keys, report.Findings)
		}
	}
}

func TestADataFolderInMemoryIsAWarning(t *testing.T) {
	report := check(t, unusedURL, "mqtt: {listen: '127.0.0.1:1883'}\ndata_dir: /dev/shm/none/yet", commission.Options{})
	if !report.OK || !slices.ContainsFunc(report.Findings, func(f commission.Finding) bool { return f.Code == "data_dir_in_memory" }) {
		t.Errorf("got %+v", report.Findings)
	}
}

func TestOutageFollowsTheConfig(t *testing.T) {
	room := (&buffer.Config{MaxSize: 1 << 20}).Capacity()
	const listen = "mqtt: {listen: '127.0.0.1:1883'}\n"
	load := commission.Load{Devices: 10, Channels: 1, EventsPerMinute: 4}
	for keys, perMinute := range map[string]struct{ live, kept int64 }{
		listen: {10 * 60 * 24, 10 * (100 + 4*45)},
		listen + "reduce: {live_interval: 10s, window: 30s}":                                          {10 * 6 * 24, 10 * (2*100 + 4*45)},
		"modbus: [{id: a, port: /dev/ttyS7, channels: {x: {register: 40001}, y: {register: 40002}}}]": {60 * 28, 150 + 4*45},
		"scales: [{id: a, port: /dev/ttyS7, protocol: sbi, window: 10m}]":                             {60 * 32, 200/10 + 4*45},
	} {
		got := check(t, unusedURL, keys+"\nbuffer: {max_size: 1MiB}", commission.Options{Load: load}).Outage
		whole, kept := room*60/(perMinute.live+perMinute.kept), room*60/perMinute.kept
		if got.RoomBytes != room || max(got.WholeSeconds-whole, whole-got.WholeSeconds, got.KeptSeconds-kept, kept-got.KeptSeconds) > 1 {
			t.Errorf("%s\ngot %+v, want %d s and %d s", keys, got, whole, kept)
		}
	}
}

func TestConnectNamesEachFailure(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	servertest.Must(t, err)
	defer taken.Close()
	keys := fmt.Sprintf(`data_dir: weighbridge.yaml/data
http: {listen: %q}
mqtt: {subscribe: {url: "mqtt://gw1:hunter2@%s"}}
scales: [{id: gone, port: /dev/serial/by-id/none, protocol: sbi}, {id: far, port: "tcp://%s", protocol: sbi}]`,
		taken.Addr(), servers.FreeAddr(), servers.FreeAddr())
	report := check(t, servertest.Rabbit(t).URLAs("nobody", "hunter2"), keys, commission.Options{Connect: true})
	want := []string{
		"data_dir data_dir_not_writable", "http.listen listen_in_use", "scale gone scale_port_missing", "scale far scale_port",
		"mqtt.subscribe subscriber_unreachable", "amqp login uplink_login_refused",
	}
	if !slices.Equal(failures(t, report), want) {
		t.Errorf("got %+v", report.Findings)
	}
}

func TestARouteThatNoMessageCanReachGetsAWarning(t *testing.T) {
	hash, err := access.HashPassword("secret")
	servertest.Must(t, err)
	withUser := fmt.Sprintf("listen: '127.0.0.1:1883', users: [{name: a, password_hash: %q}]", hash)
	for keys, want := range map[string]string{
		"mqtt: {listen: '127.0.0.1:1883'}":                                      "",
		"mqtt: {" + withUser + "}":                                              "mqtt.rights",
		"mqtt: {" + withUser + ", rights: [{users: [a], publish: ['tele/#']}]}": "",
		"mqtt: {subscribe: {url: 'mqtt://127.0.0.1:1'}}":                        "mqtt.subscribe.topics",
		"mqtt: {subscribe: {url: 'mqtt://127.0.0.1:1', topics: ['tele/a/#']}}":  "",
		"scales: [{id: a, port: /dev/ttyS7, protocol: sbi}]":                    "mqtt.listen",
	} {
		report := check(t, unusedURL, keys+"\nroutes: [{topic: 'tele/{device}/SENSOR'}]", commission.Options{})
		var advice string
		for _, finding := range report.Findings {
			if finding.Code == "route_unreachable" && finding.Result == commission.Warning {
				advice += finding.NextStep
			}
		}
		if !report.OK || !strings.Contains(advice, want) || (want == "") != (advice == "") {
			t.Errorf("%s\ngot %+v", keys, report.Findings)
		}
	}
}

func TestTheUplinksMonthFollowsTheConfig(t *testing.T) {
	const listen, gigabyte = "mqtt: {listen: '127.0.0.1:1883'}\n", 1e9
	options := commission.Options{Load: commission.Load{Devices: 100, Channels: 1}}
	// An idle scale was measured at 471 bytes a second, or 1.22 GB a month.
	usual := check(t, unusedURL, listen, options).Uplink
	if usual.IdleBytesPerMonth < 115*gigabyte || usual.IdleBytesPerMonth > 130*gigabyte || usual.BusyBytesPerMonth != usual.IdleBytesPerMonth {
		t.Errorf("by default: %+v", usual)
	}
	onChange := check(t, unusedURL, listen+"reduce: {live_heartbeat: 60s}", options).Uplink
	if onChange.IdleBytesPerMonth > usual.IdleBytesPerMonth/20 || onChange.BusyBytesPerMonth != usual.BusyBytesPerMonth {
		t.Errorf("with a heartbeat: %+v", onChange)
	}
}
