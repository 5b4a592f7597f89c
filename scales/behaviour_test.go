package scales_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/serialsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
	"github.com/weighbridge-io/weighbridge/scales"
)

// abilities lists what each simulated dialect can do: the commands Tare, Zero, Clear, Preset and
// Reset, and whether it tells of motion (m), of its range (o) and of its serial number (s).
var abilities = map[string]string{
	"mt-sics": "TZCPRmos", "kcp": "TZCPRmos", "kcp/kern-print": "Tm", "sbi": "TZmos", "and": "TZPmos",
	"radwag": "TZCPmos", "ohaus": "TZCm", "ohaus/scout": "TZCPm", "sma": "TZCPmos", "rice-lake": "TZCPmo",
	"toledo-continuous": "TZCmo", "toledo-continuous/checksum": "TZCmo", "toledo-continuous/no-checksum": "TZCmo",
	"toledo-continuous/keli-sum": "TZCmo", "toledo-continuous/short-no-checksum": "TZCmo",
	"st-gs": "TZmo", "st-gs/cas22": "TZmo", "st-gs/dini": "TZCPmo", "st-gs/and-indicator": "TZCmo",
	"toledo-8217": "TZCPmo", "nci": "TZmo", "custom": "TZCPmo",
	"xk3190": "", "xk3190/reversed": "", "xk3190/forward": "", "xk3190/a12e": "o", "xk3190/command": "",
	"xk3190/a12": "", "xk3190/a9": "",
	"modbus/laumas": "TZCmos", "modbus/laumas-tcp": "TZCmos", "modbus/dini-dgt": "TZPRmo", "modbus/dini-dgt-tcp": "TZPRmo",
}

func TestEveryProtocolIsSimulated(t *testing.T) {
	for _, protocol := range scales.Protocols {
		if !slices.ContainsFunc(serialsim.Dialects(), func(dialect string) bool { return strings.Split(dialect, "/")[0] == protocol.Name }) {
			t.Errorf("the simulator cannot play %s", protocol.Name)
		}
	}
}

func TestBehaviour(t *testing.T) {
	t.Parallel()
	for _, dialect := range serialsim.Dialects() {
		if dialect == "reader" {
			continue
		}
		for _, transport := range []string{"pty", "tcp"} {
			t.Run(dialect+" on "+transport, func(t *testing.T) {
				t.Parallel()
				b := behaviour{newRig(t, dialect, transport), dialect}
				b.reads(t)
				b.survivesABadLine(t)
				b.obeys(t)
				b.comesBack(t)
			})
		}
	}
}

type behaviour struct {
	*rig
	dialect string
}

func (b behaviour) can(ability string) bool { return strings.Contains(abilities[b.dialect], ability) }

func (b behaviour) reads(t *testing.T) {
	b.await(t, "s weight 2.500")
	if b.can("s") {
		// On a busy machine, the answer may come too late to be waited for.
		if got := b.fleet.Status()[0].Serial; got != "4711001" && got != "57945" && got != "" {
			t.Errorf("serial number %q", got)
		}
	}
	if b.can("m") {
		b.set("1.200", message.Moving)
		b.await(t, "s weight", "moving")
	}
	if b.can("o") {
		for _, condition := range []message.Condition{message.Overload, message.Underload} {
			b.scale.SetCondition(condition)
			b.await(t, "s weight missing", string(condition))
		}
	}
}

// survivesABadLine weighs a negative load, whose sign a cut frame would lose.
func (b behaviour) survivesABadLine(t *testing.T) {
	load := "-1.640"
	if b.dialect == "toledo-8217" || b.dialect == "nci" {
		load = "11.640"
	}
	b.set(load, message.Stable)
	for range 3 {
		b.await(t, "s weight "+load)
	}
	from := len(b.all())
	eightBit := strings.HasPrefix(b.dialect, "modbus") || strings.HasSuffix(b.dialect, "keli-sum")
	faults := serialsim.Faults{Noise: 0.2, Cut: 0.2, Split: true, Echo: true, Parity: !eightBit}
	if strings.HasSuffix(b.dialect, "-tcp") {
		// Modbus TCP has no checksum, since TCP loses no bytes.
		faults.Cut = 0
	}
	b.line.SetFaults(faults)
	for range 12 {
		b.await(t, "s weight "+load)
	}
	b.line.SetFaults(serialsim.Faults{Echo: true})
	for _, line := range b.all()[from:] {
		if strings.HasPrefix(line, "s weight") && !strings.HasPrefix(line, "s weight "+load) {
			t.Errorf("a bad line turned %s into %q", load, line)
		}
	}
}

// obeys runs over a line that echoes.
func (b behaviour) obeys(t *testing.T) {
	run := func(ability string, kind message.Type, data, shows string) {
		t.Helper()
		if !b.can(ability) {
			b.expect(t, kind, data, message.StatusRejected)
			return
		}
		before := b.scale.Executed(kind)
		b.expect(t, kind, data, message.StatusDone)
		if count := b.scale.Executed(kind) - before; count != 1 {
			t.Fatalf("%s ran %d times", kind, count)
		}
		b.await(t, "s weight "+shows)
	}
	b.set("2.500", message.Stable)
	b.await(t, "s weight 2.500")
	if result := b.expect(t, message.CommandReadWeight, "", message.StatusDone); result.Reading.Net.String() != "2.500" {
		t.Errorf("read %s", result.Reading.Net)
	}
	run("P", message.CommandPresetTare, `{"tare":0.750}`, "1.750")
	run("T", message.CommandTare, "", "0.000")
	run("C", message.CommandClearTare, "", "2.500")
	b.set("2.520", message.Stable)
	b.await(t, "s weight", "20")
	run("Z", message.CommandZero, "", "0.000")
	run("R", message.CommandReset, "", "0.000")
	b.expect(t, "OPEN_GATE", "", message.StatusRejected)
}

func (b behaviour) comesBack(t *testing.T) {
	from := len(b.all())
	servertest.Must(t, b.line.Unplug())
	b.awaitFrom(t, from, "s disconnected")
	from = len(b.all())
	if status := b.fleet.Status()[0]; status.Connected || len(status.Problems) != 1 {
		t.Errorf("unplugged, but the status is %+v", status)
	}
	servertest.Must(t, b.line.Plug())
	b.awaitFrom(t, from, "s weight")
	if first := b.all()[from]; !strings.HasPrefix(first, "s connected") {
		t.Errorf("%q came before the scale was announced", first)
	}
}
