package modbus_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func TestAgainstPymodbus(t *testing.T) {
	t.Parallel()
	for name, port := range map[string]string{"tcp": "tcp://" + servers.FreeAddr(), "rtu": filepath.Join(t.TempDir(), "tty")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servertest.Start(t, "/usr/bin/python3", "testdata/server.py", port)
			readAndWrite(t, port)
		})
	}
}

func readAndWrite(t *testing.T, port string) {
	var text strings.Builder
	device := func(id, keys string) {
		fmt.Fprintf(&text, "- {id: %s, port: '%s', unit_id: 7, timeout: 5s, %s}\n", id, port, keys)
	}
	orders := []string{"ABCD", "CDAB", "BADC", "DCBA"}
	for place, order := range orders {
		var channels, commands string
		for kind, at := range map[string]int{"uint16": 0, "int16": 1, "uint32": 2, "int32": 4, "float32": 6, "uint64": 8, "int64": 12, "float64": 16} {
			channels += fmt.Sprintf("%s: {register: %d, type: %[1]s}, ", kind, 40001+100*place+at)
			commands += fmt.Sprintf("set_%s: {register: %d, type: %[1]s}, ", kind, 40001+100*place+at)
		}
		device(order, fmt.Sprintf("byte_order: %s, channels: {%s}, commands: {%s}", order, channels, commands))
	}
	device("rest", `commands: {OPEN: {register: 00002, value: on}}, channels: {
    energy: {register: 30009, type: uint64, scale: 0.001, unit: kWh}, kelvin: {register: input 1, type: int16, scale: 0.1, offset: 273.15},
    last: {register: 465536}, absent: {register: 30021}, nibble: {register: 30001, bit: 4, bit_count: 4}, top: {register: 30001, bit: 15},
    unset: {register: 30002, type: int16, missing: -1234}, serial: {register: 30501, type: text, length: 5},
    gate: {register: 00002}, lamp: {register: 00001}, door: {register: 10010}, shut: {register: 10011}}`)
	r := run(t, "modbus:\n"+text.String())

	for _, order := range orders {
		r.await(t, order+": float32 230.1, float64 -0.000123456789, int16 -1234, int32 -123456789, int64 -98765432109876, "+
			"uint16 65000, uint32 4000000001, uint64 123456789012345678,")
	}
	r.await(t, "rest:", "energy 123456789012345.678 kWh,", "kelvin 149.75,", "last 777,", "absent missing,", "nibble 14,", "top 1,",
		"unset missing,", "serial SN-0042,", "gate 0,", "lamp 1,", "door 1,", "shut 0,")

	r.expect(t, "rest", "OPEN", "", message.StatusDone)
	r.await(t, "gate 1,")
	for _, order := range orders {
		var want []string
		for kind, value := range map[string]string{
			"uint16": "258", "int16": "-2", "uint32": "70000", "int32": "-70000", "float32": "1.5", "uint64": "5000000000", "int64": "-5000000000", "float64": "0.1",
		} {
			r.expect(t, order, "SET_"+kind, `{"value":`+value+`}`, message.StatusDone)
			want = append(want, " "+kind+" "+value+",")
		}
		r.await(t, append(want, order+":")...)
	}
}
