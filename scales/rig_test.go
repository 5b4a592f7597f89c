package scales_test

import (
	"context"
	"encoding/json"
	"flag"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/serialsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
	"github.com/weighbridge-io/weighbridge/scales"
	"github.com/weighbridge-io/weighbridge/scales/custom"
	"github.com/weighbridge-io/weighbridge/scales/modbus"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so far more of them than there are cores can run at once.
	if err := flag.Set("test.parallel", "64"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

const patience = time.Minute

// recorder is a Handler that keeps what it is told as text.
type recorder struct {
	mu    sync.Mutex
	lines []string
}

func (r *recorder) add(words ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines, strings.TrimSpace(strings.Join(words, " ")))
}

func (r *recorder) Sample(id string, s *message.Sample) { r.add(id, s.String()) }
func (r *recorder) Connected(id, serial, _ string)      { r.add(id, "connected", serial) }
func (r *recorder) Disconnected(id, reason string)      { r.add(id, "disconnected", reason) }
func (r *recorder) Frame(id string, raw []byte, meaning string) {
	r.add(id, "frame", strings.TrimSpace(string(raw)), "=", meaning)
}

func (r *recorder) all() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.lines)
}

func (r *recorder) with(prefix string) []string {
	return slices.DeleteFunc(r.all(), func(line string) bool { return !strings.HasPrefix(line, prefix) })
}

// await waits for a new line that starts with the first part and holds the others.
func (r *recorder) await(t *testing.T, prefix string, parts ...string) {
	t.Helper()
	r.awaitFrom(t, len(r.all()), prefix, parts...)
}

func (r *recorder) awaitFrom(t *testing.T, from int, prefix string, parts ...string) {
	t.Helper()
	matches := func(line string) bool {
		return strings.HasPrefix(line, prefix) && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
	}
	for deadline := time.Now().Add(patience); !slices.ContainsFunc(r.all()[from:], matches); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("no %q with %q in %q", prefix, parts, slices.Compact(r.all()))
		}
	}
}

// rig is a running fleet, and the simulated scale "s" that it reads.
type rig struct {
	recorder
	fleet  *scales.Fleet
	config scales.Config
	scale  *serialsim.Scale
	line   *serialsim.Line
}

func runFleet(t testing.TB, handler scales.Handler, configs ...scales.Config) *scales.Fleet {
	t.Helper()
	for i := range configs {
		servertest.Must(t, configs[i].Validate())
	}
	servertest.Must(t, scales.CheckAll(configs))
	fleet := scales.NewFleet(handler, slog.New(slog.DiscardHandler))
	fleet.Apply(configs)
	stopped := make(chan error, 1)
	go func() { stopped <- fleet.Run(t.Context()) }()
	t.Cleanup(func() { servertest.Must(t, <-stopped) })
	return fleet
}

func simulate(t testing.TB, config serialsim.Config, load string) *serialsim.Scale {
	t.Helper()
	scale, err := serialsim.New(config)
	servertest.Must(t, err)
	scale.Set(message.MustDecimal(load), message.Stable)
	return scale
}

func play(t testing.TB, transport string, simulated ...*serialsim.Scale) *serialsim.Line {
	t.Helper()
	port := filepath.Join(t.TempDir(), "tty")
	if transport == "tcp" {
		// An address of its own keeps the port free while it is unplugged.
		port = "tcp://127.0.0.2:0"
	}
	line, err := serialsim.Open(port, simulated...)
	servertest.Must(t, err)
	t.Cleanup(func() { servertest.Must(t, line.Unplug()) })
	return line
}

// configFor is what a user would write for a simulated dialect.
func configFor(dialect, port string) scales.Config {
	config := scales.Config{ID: "s", Port: port}
	config.Protocol, config.Variant, _ = strings.Cut(dialect, "/")
	switch config.Protocol {
	case "xk3190":
		config.Variant = strings.NewReplacer("a12e", "a12e", "a12", "", "a9", "reversed").Replace(config.Variant)
	case "modbus":
		preset, isTCP := strings.CutSuffix(config.Variant, "-tcp")
		config.Variant, config.Modbus = "", &modbus.Config{Preset: preset, Unit: modbus.Unit{Framing: "rtu"}}
		if isTCP {
			config.Modbus.Unit.Framing = "tcp"
		}
		if preset == modbus.DiniDGT {
			config.Modbus.Decimals = new(3)
		}
	case "custom":
		config.Custom = &custom.Config{
			Pattern:  `W=(?P<weight>\S+) (?P<unit>kg);T=(?P<tare>[\d.]+);(?:(?P<stable>S)|M)`,
			Overload: "^OVER$", Underload: "^UNDER$", Done: "^OK$", Refused: "^NO$",
		}
		config.Commands = scales.Commands{
			Read: "GET\r\n", Tare: "TARE\r\n", Zero: "ZERO\r\n", ClearTare: "CLEAR\r\n", PresetTare: "SET {value}\r\n",
		}
	}
	return config
}

// newRig starts with 2.500 kg on the scale.
func newRig(t *testing.T, dialect, transport string, changes ...func(*scales.Config)) *rig {
	t.Helper()
	r := &rig{config: configFor(dialect, "")}
	for _, change := range changes {
		change(&r.config)
	}
	protocol, variant, _ := strings.Cut(dialect, "/")
	r.scale = simulate(t, serialsim.Config{
		Protocol: protocol, Variant: variant, PrintOnly: r.config.Quiet && protocol != "toledo-continuous",
	}, "2.500")
	r.line = play(t, transport, r.scale)
	r.config.Port = r.line.Port()
	r.fleet = runFleet(t, &r.recorder, r.config)
	r.awaitFrom(t, 0, "s connected")
	return r
}

func (r *rig) set(load string, stability message.Stability) {
	r.scale.Set(message.MustDecimal(load), stability)
}

func (r *rig) execute(t *testing.T, kind message.Type, data string, life time.Duration) message.CommandResult {
	ctx, cancel := context.WithTimeout(t.Context(), life)
	defer cancel()
	return r.fleet.Execute(ctx, "s", message.Command{ID: "c1", Type: kind, Data: json.RawMessage(data)})
}

func (r *rig) expect(t *testing.T, kind message.Type, data string, want ...message.Status) message.CommandResult {
	t.Helper()
	result := r.execute(t, kind, data, patience)
	if !slices.Contains(want, result.Status) || result.Command != "c1" {
		t.Fatalf("%s %s gave %+v, want %s; the scale heard %q", kind, data, result, want, r.line.Heard())
	}
	return result
}
