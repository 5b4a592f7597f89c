package probe

import (
	"errors"
	"flag"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/serialsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
	"github.com/weighbridge-io/weighbridge/scales/port"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so far more of them than there are cores can run at once.
	if err := flag.Set("test.parallel", "64"); err != nil {
		panic(err)
	}
	m.Run()
}

func play(t *testing.T, dialect, port string) (*serialsim.Scale, *serialsim.Line) {
	protocol, variant, _ := strings.Cut(dialect, "/")
	scale, err := serialsim.New(serialsim.Config{Protocol: protocol, Variant: variant})
	servertest.Must(t, err)
	scale.Set(message.MustDecimal("2.500"), message.Stable)
	line, err := serialsim.Open(port, scale)
	servertest.Must(t, err)
	t.Cleanup(func() { servertest.Must(t, line.Unplug()) })
	return scale, line
}

func assertUntouched(t *testing.T, scale *serialsim.Scale) {
	for _, command := range []message.Type{
		message.CommandTare, message.CommandZero, message.CommandClearTare, message.CommandPresetTare, message.CommandReset,
	} {
		if scale.Executed(command) != 0 {
			t.Errorf("the scale was made to run %s", command)
		}
	}
}

func TestEveryProtocolIsFound(t *testing.T) {
	t.Parallel()
	for _, dialect := range serialsim.Dialects() {
		if dialect == "custom" || dialect == "reader" {
			continue
		}
		t.Run(dialect, func(t *testing.T) {
			t.Parallel()
			port := filepath.Join(t.TempDir(), "tty")
			if strings.HasSuffix(dialect, "-tcp") {
				port = "tcp://127.0.0.1:0"
			}
			scale, line := play(t, dialect, port)
			want, _, _ := strings.Cut(dialect, "/")
			if dialect == "kcp" {
				want = "mt-sics"
			}
			// A busy machine may answer too late for one try.
			found, err := Port(t.Context(), line.Port(), Options{Baud: 9600})
			for tries := 0; errors.Is(err, ErrNotFound) && tries < 3; tries++ {
				found, err = Port(t.Context(), line.Port(), Options{Baud: 9600})
			}
			servertest.Must(t, err)
			if found[0].Config.Protocol != want || !slices.ContainsFunc(found, func(f Finding) bool { return f.Frame.Value.Coef == 2500 }) {
				t.Errorf("found %+v", found)
			}
			assertUntouched(t, scale)
		})
	}
}

func TestAStreamIsOnlyListenedToAndShowsItsParity(t *testing.T) {
	t.Parallel()
	_, line := play(t, "toledo-continuous", filepath.Join(t.TempDir(), "tty"))
	line.SetFaults(serialsim.Faults{Parity: true})
	found, err := Port(t.Context(), line.Port(), Options{Listen: 1 << 36})
	servertest.Must(t, err)
	if got := found[0].Settings.String(); got != "9600 7E1" || line.Heard() != "" {
		t.Errorf("found %s after sending %q", got, line.Heard())
	}
}

func TestNothingThatIsSentCanChangeAScale(t *testing.T) {
	t.Parallel()
	_, line := play(t, "custom", "tcp://127.0.0.1:0")
	if _, err := Port(t.Context(), line.Port(), Options{}); !errors.Is(err, ErrNotFound) {
		t.Fatalf("got %v", err)
	}
	sent := []byte(line.Heard())
	for i := range sent {
		sent[i] &= 0x7F
	}
	if len(sent) == 0 || strings.ContainsAny(string(sent), "TZCUVtz@") || strings.Count(string(sent), "\x1b") != strings.Count(string(sent), "\x1bP") {
		t.Errorf("sent %q", sent)
	}
	for request := range strings.FieldsSeq(string(sent)) {
		if request == "R" || request == "P" {
			t.Errorf("sent the line %q", request)
		}
	}
}

func TestAPlainWeightLineIsGivenNoMake(t *testing.T) {
	for line, want := range map[string]string{
		"   12.340 kg\r\n":     "custom",
		"+12.340kg\r\n":        "custom",
		"   0.360 kg    G\r\n": "ohaus, unsure",
		"+   1255.7 g  \r\n":   "sbi, unsure",
		"ST,GS,+  2.500kg\r\n": "st-gs",
	} {
		found := recognise([]byte(strings.Repeat(line, 3)), port.EightNone, 2)[0]
		got := found.Config.Protocol
		if found.Unsure {
			got += ", unsure"
		}
		if got != want {
			t.Errorf("%q is taken for %s", line, got)
		}
	}
}
