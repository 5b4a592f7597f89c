package scales_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
	"github.com/weighbridge-io/weighbridge/scales"
)

func load(items ...string) ([]scales.Config, error) {
	var file struct {
		Scales []scales.Config `yaml:"scales"`
	}
	if err := settings.Parse("test.yaml", []byte("scales: [{"+strings.Join(items, "}, {")+"}]"), &file); err != nil {
		return nil, err
	}
	return file.Scales, scales.CheckAll(file.Scales)
}

func TestConfig(t *testing.T) {
	target, link := filepath.Join(t.TempDir(), "tty"), filepath.Join(t.TempDir(), "link")
	servertest.Must(t, os.WriteFile(target, nil, 0o600))
	servertest.Must(t, os.Symlink(target, link))
	const a, b = "id: a, port: /dev/one, protocol: ", "id: b, port: /dev/one, protocol: "
	for _, each := range []struct {
		want  string
		items []string
	}{
		{"", []string{a + "MT-SICS, parity: E, data_bits: 7"}},
		{"", []string{a + "st-gs, variant: Dini, address: 1"}},
		{"", []string{a + "modbus, modbus: {preset: laumas}", b + "modbus, modbus: {preset: laumas, unit_id: 2}"}},
		{"", []string{a + "modbus, modbus: {net: 30001, type: float32, decimals: 0}"}},
		{"", []string{"id: a, port: 'TCP://[::1]:4001', protocol: sbi, poll_interval: 5ms"}},
		{"is not one of and, custom", []string{a + "mettler"}},
		{"must be a path", []string{"id: a, port: COM3, protocol: sbi"}},
		{"must be like tcp://", []string{"id: a, port: 'tcp://moxa', protocol: sbi"}},
		{"it has stx, reversed", []string{a + "xk3190, variant: backwards"}},
		{"none, even or odd", []string{a + "sbi, parity: mark"}},
		{"sends by itself", []string{a + "rice-lake, poll_interval: 1s"}},
		{"210ms or more", []string{a + "toledo-8217, poll_interval: 50ms"}},
		{"1200 8O1 cannot carry it", []string{a + "sbi, baud: 1200, poll_interval: 100ms"}},
		{"up to six letters", []string{a + `sbi, unit: "g\r\nZ"`}},
		{"must be like [0-9]{2}", []string{a + `st-gs, address: "Z\r"`}},
		{"must hold {value}", []string{a + "sbi, commands: {preset_tare: T}"}},
		{"bad escape", []string{a + `sbi, commands: {tare: '\q'}`}},
		{"needs the setting custom.pattern", []string{a + "custom"}},
		{"needs a group named weight", []string{a + `custom, custom: {pattern: '(\d+)'}`}},
		{"ends a line", []string{a + `custom, custom: {pattern: '(?P<weight>\d+)\r\n'}`}},
		{"7-bit text", []string{a + `custom, custom: {pattern: '(?P<weight>\d+) µg'}`}},
		{"the only one is code", []string{a + `reader, reader: {pattern: '(?P<id>.+)'}`}},
		{"only for protocol: reader", []string{a + `sbi, reader: {label: truck}`}},
		{"from 0s to 5s", []string{a + `sbi, write_gap: 1m`}},
		{"unknown group", []string{a + `custom, custom: {pattern: '(?P<wieght>\d+)'}`}},
		{"needs the setting modbus.preset", []string{a + "modbus"}},
		{"count the places", []string{a + "modbus, modbus: {preset: dini-dgt}"}},
		{"is no register", []string{a + "modbus, modbus: {net: 9, decimals: 1}"}},
		{"within 125", []string{a + "modbus, modbus: {net: 30001, gross: 40001, decimals: 1}"}},
		{"every unit", []string{a + "modbus, modbus: {preset: laumas, unit_id: 0}"}},
		{"used twice", []string{a + "sbi", "id: a, port: /dev/two, protocol: sbi"}},
		{"only Modbus units", []string{"id: a, protocol: sbi, port: " + target, "id: b, protocol: sbi, port: " + link}},
		{"has unit 1", []string{a + "modbus, modbus: {preset: laumas}", b + "modbus, modbus: {preset: laumas}"}},
		{"must be the same", []string{a + "modbus, modbus: {preset: laumas}", b + "modbus, baud: 19200, modbus: {preset: laumas, unit_id: 2}"}},
		{"cannot carry it", []string{
			a + "modbus, poll_interval: 50ms, modbus: {preset: laumas}", b + "modbus, poll_interval: 50ms, modbus: {preset: laumas, unit_id: 2}",
		}},
	} {
		_, err := load(each.items...)
		if (err == nil) != (each.want == "") || err != nil && !strings.Contains(err.Error(), each.want) {
			t.Errorf("%q gave %v, want %q", each.items, err, each.want)
		}
	}
}

func TestCommandsMayBeSpeltInAnyWay(t *testing.T) {
	for _, spelling := range []string{`"\eT\r\n"`, `'\x1bT\r\n'`, `'\eT\r\n'`, `<ESC>T<CR><LF>`} {
		configs, err := load("id: a, port: /dev/one, protocol: sbi, commands: {tare: " + spelling + "}")
		if err != nil || configs[0].Commands.Tare != "\x1bT\r\n" {
			t.Errorf("%s gave %+v, %v", spelling, configs, err)
		}
	}
}
