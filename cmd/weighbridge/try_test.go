package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func runTry(body string, args ...string) (string, error) {
	var out strings.Builder
	command := newTryCommand()
	command.SilenceUsage, command.SilenceErrors = true, true
	command.SetIn(strings.NewReader(body))
	command.SetOut(&out)
	command.SetArgs(append([]string{"--config", "../../configs/routes/tasmota.yaml", "--now", "2027-01-01T00:01:00Z"}, args...))
	err := command.Execute()
	return out.String(), err
}

func TestTryShowsSamples(t *testing.T) {
	got, err := runTry(`[{"ts":1798761600120,"seq":7,"weight":12.340,"unit":"kg","stable":true},{"ts":412,"t":nan,"by":"A"}]`, "--topic", "devices/floor1/raw")
	const want = `route             built in: devices/{device}/raw
device            floor1
seq               7
sample 1          2027-01-01T00:00:00.120Z
  channel weight  12.340 kg
  stable          true
sample 2          the time of receipt, flagged timequality: replaced
  device's time   412
  channel t       missing
  label by        "A"
`
	if err != nil || got != want {
		t.Errorf("got %v and\n%s", err, got)
	}
}

func TestTryShowsEachKind(t *testing.T) {
	for _, c := range []struct{ topic, body, want string }{
		{"tele/pump/SENSOR", `{"Time":"2026-05-04T08:30:00","P":1}`, "routes[0]: tele/{device}/SENSOR device pump sample 1 2026-05-04T06:30:00.000Z"},
		{"tele/pump/LWT", "Offline", "status offline"},
		{"devices/a/event", `{"type":"OPENED"}`, `event OPENED time the time of receipt data {"type":"OPENED"}`},
		{"devices/a/reply", `{"id":"c1","status":"ok"}`, "reply to c1 status done"},
		{"devices/a/raw", `{"\u001b[2J":1}`, `channel \x1b[2J 1`},
		{"devices/a/cmd", "{}", "nothing leaves the gateway"},
		{"x/y.z", "1", "forward to weighbridge.mqtt routing key plant1.gw1.x.y%2Ez"},
	} {
		got, err := runTry(c.body, "--topic", c.topic)
		if err != nil || !strings.Contains(strings.Join(strings.Fields(got), " "), c.want) {
			t.Errorf("%s: got %v and\n%s", c.topic, err, got)
		}
	}
}

func TestTryFailsWithTheCause(t *testing.T) {
	for args, want := range map[string]string{
		"--topic devices/a/raw":             "set decimal_comma",
		"--topic devices/+/raw":             "no + or #",
		"--topic a --encoding hex":          "read the payload",
		"--topic a --after b":               "TOPIC=FILE",
		"--retain":                          "--topic",
		"--topic a --now noon":              "--now",
		"--topic a --config not-there.yaml": "not-there.yaml",
	} {
		if _, err := runTry("21,5", strings.Fields(args)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestTryReadsEveryFormatAndShowsCommands(t *testing.T) {
	birth := filepath.Join(t.TempDir(), "birth.hex")
	if err := os.WriteFile(birth, []byte("12 09 0a0174 1005 2002 5000\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	const (
		cbor      = "--config ../../configs/routes/cbor.yaml --topic cbor/s1/data "
		sparkplug = "--config ../../configs/routes/sparkplug.yaml --encoding hex --topic spBv1.0/g/NDATA/n "
		data      = "12 06 1005 50ffff03"
	)
	for _, c := range []struct{ args, body, want string }{
		{cbor, "\xa1\x61x\x20", "device s1 sample 1 the time of receipt channel x -1"},
		{cbor + "--encoding base64", "oWF4IA==\n", "channel x -1"},
		{sparkplug, data, "kept until a birth comes, as no birth has given a name for the alias 5"},
		{sparkplug + "--after spBv1.0/g/NBIRTH/n=" + birth, data, "device g/n sample 1 the time of receipt channel t -1"},
		{`--topic tele/pump/LWT --command SWITCH --data {"relay":2,"state":"ON"}`, "Online", "command to cmnd/pump/POWER2 payload ON"},
	} {
		got, err := runTry(c.body, strings.Fields(c.args)...)
		if err != nil || !strings.Contains(strings.Join(strings.Fields(got), " "), c.want) {
			t.Errorf("%s: got %v and\n%s", c.args, err, got)
		}
	}
}
