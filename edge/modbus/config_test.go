package modbus_test

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func TestAMistakeNamesItsLine(t *testing.T) {
	const head = "modbus:\n- id: d\n  port: /dev/one\n  channels:\n    ok: {register: 30001}\n"
	for mistake, want := range map[string]string{
		"    a: {register: 3}":                                                     "is no register",
		"    a: {register: 40000}":                                                 "is no register",
		"    a: {register: 465537}":                                                "is no register",
		"    a: {register: holding 65536}":                                         "is no register",
		"    a:":                                                                   "register: is needed",
		"  commands: {GO: }":                                                       "register: is needed",
		"    a: {type: int16}":                                                     "register: is needed",
		"    a: {register: 465536, type: int32}":                                   "past the end",
		"    a: {register: 40001, type: int}":                                      "is not int16",
		"    a: {register: 00001, type: int16}":                                    "single bit",
		"    a: {register: 40001, type: bool}":                                     "which bit",
		"    a: {register: 40001, bit: 16}":                                        "from 0 to 15",
		"    a: {register: 40001, type: float, bit: 1}":                            "only for the integers",
		"    a: {register: 40001, type: text}":                                     "number of registers",
		"    a: {register: 40001, scale: 0}":                                       "cannot be 0",
		"    a: {register: 40001, missing: 65536}":                                 "does not fit",
		"    a: {register: 40001, byte_order: big}":                                "is not ABCD",
		"    a: {register: 40001, scael: 2}":                                       "scale",
		"    stable: {register: 40001}":                                            "at rest",
		"  unit_id: 0":                                                             "every unit",
		"  timeout: 1m":                                                            "from 10ms to 5s",
		"  max_registers: 126":                                                     "from 1 to 125",
		"  poll_interval: 10ms":                                                    "cannot carry it",
		"  profile: none":                                                          "no profile",
		"  commands: {GO: {register: 30001, value: 1}}":                            "must be a holding register",
		"  commands: {GO: {register: 40001, value: 65536}}":                        "does not fit",
		"  commands: {GO: {register: 00001, value: 2}}":                            "does not fit",
		"  commands: {start_order: {register: 40001, value: 1}}":                   "choose another",
		"- {id: d, port: /dev/two, channels: {a: {register: 30001}}}":              "already the id",
		"- {id: e, port: /dev/two}":                                                "needs at least one",
		"- {id: e, port: /dev/one, baud: 19200, channels: {a: {register: 30001}}}": "must be the same: 9600 8N1",
	} {
		_, err := parse(head + mistake)
		if err == nil || !strings.Contains(err.Error(), "line 7: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", mistake, err, want)
		}
	}
}

func TestListedChannelsRaiseTheLimit(t *testing.T) {
	cfg, err := parse("modbus: [{id: d, port: 'tcp://127.0.0.1:502', channels: {" + row(2000) + "}}]")
	servertest.Must(t, err)
	if limit := cfg.Roster().Settings("d", "").MaxChannels; limit != 2000 {
		t.Errorf("the limit is %d", limit)
	}
}

// FuzzCommandData checks that whatever a command's data holds, a write is of its type's size and within its bounds.
func FuzzCommandData(f *testing.F) {
	for _, seed := range []string{`{"value":12.5}`, `{"value":"0x1F"}`, `{"value":true}`, `{"value":-1e400}`, `{"value":null}`} {
		f.Add(seed)
	}
	cfg, err := parse("modbus: [{id: d, port: /dev/one, channels: {a: {register: 30001}}, commands: {SET: {register: 40001, scale: 0.1, min: 5, max: 50}}}]")
	servertest.Must(f, err)
	f.Fuzz(func(t *testing.T, data string) {
		write, err := cfg.Modbus[0].Link.Command(message.Command{Type: "SET", Data: []byte(data)})
		if err != nil {
			return
		}
		if tenths := binary.BigEndian.Uint16(write.Data); len(write.Data) != 2 || tenths < 50 || tenths > 500 {
			t.Errorf("%q writes %x", data, write.Data)
		}
	})
}
