package modbus_test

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
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/firmware-sim/serialsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
	"github.com/weighbridge-io/weighbridge/scales"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so far more of them than there are cores can run at once.
	if err := flag.Set("test.parallel", "32"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// parse puts the text on line 2 of a whole config.
func parse(text string) (*config.Config, error) {
	var cfg config.Config
	err := settings.Parse("test.yaml", []byte("site: s\n"+text+"\ngateway: g\namqp: {urls: ['amqp://a:b@127.0.0.1/']}"), &cfg)
	return &cfg, err
}

// rig is a running fleet, and what it has told.
type rig struct {
	*scales.Fleet
	mu    sync.Mutex
	lines []string
}

func run(t *testing.T, text string) *rig {
	t.Helper()
	cfg, err := parse(text)
	servertest.Must(t, err)
	r := &rig{}
	r.Fleet = scales.NewFleet(r, slog.New(slog.DiscardHandler))
	r.Apply(cfg.ScaleLinks())
	stopped := make(chan error, 1)
	go func() { stopped <- r.Run(t.Context()) }()
	t.Cleanup(func() { servertest.Must(t, <-stopped) })
	return r
}

func (r *rig) add(line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines, line)
}

func (r *rig) Sample(id string, s *message.Sample) { r.add(id + ": " + s.String() + ",") }
func (r *rig) Connected(id, _, _ string)           { r.add(id + " connected") }
func (r *rig) Disconnected(id, reason string)      { r.add(id + " disconnected: " + reason) }
func (r *rig) Frame(string, []byte, string)        {}

// with gives the lines that hold all the parts.
func (r *rig) with(parts ...string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.lines), func(line string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
	})
}

func (r *rig) await(t *testing.T, parts ...string) {
	t.Helper()
	before := len(r.with(parts...))
	for deadline := time.Now().Add(time.Minute); len(r.with(parts...)) == before; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("no %q in %q; the status is %+v", parts, slices.Compact(r.with()), r.Status())
		}
	}
}

func (r *rig) expect(t *testing.T, id, command, data string, want message.Status) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	result := r.Execute(ctx, id, message.Command{Type: message.Type(command), Data: json.RawMessage(data)})
	if result.Status != want {
		t.Errorf("%s %s gave %+v, want %s", command, data, result, want)
	}
	return result.Reason
}

// play plays the units on a pseudo-terminal, or on the port if there is one.
func play(t *testing.T, port string, units ...*serialsim.Scale) *serialsim.Line {
	if port == "" {
		port = filepath.Join(t.TempDir(), "tty")
	}
	line, err := serialsim.Open(port, units...)
	servertest.Must(t, err)
	t.Cleanup(func() { servertest.Must(t, line.Unplug()) })
	return line
}
