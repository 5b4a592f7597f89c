package opcua

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// plant is a running asyncua server.
type plant struct {
	*servers.Process
	control string
}

func startPlant(t *testing.T, address string, options ...string) *plant {
	t.Helper()
	root, err := servers.ModuleRoot()
	servertest.Must(t, err)
	// A test's own folder may have too long a name for a socket.
	folder, err := os.MkdirTemp("", "opcua")
	servertest.Must(t, err)
	t.Cleanup(func() { servertest.Must(t, os.RemoveAll(folder)) })
	p := &plant{control: filepath.Join(folder, "control")}
	arguments := append([]string{"testdata/server.py", address, "control=" + p.control}, options...)
	p.Process = servertest.Start(t, filepath.Join(root, ".tools/asyncua/bin/python"), arguments...)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	servertest.Must(t, p.AwaitLog(ctx, "ready"))
	return p
}

type change struct {
	value  float64
	status uint32
	at     time.Time
}

func (p *plant) set(t *testing.T, node string, changes ...change) {
	t.Helper()
	conn, err := net.Dial("unix", p.control)
	servertest.Must(t, err)
	defer conn.Close()
	for _, each := range changes {
		_, err := fmt.Fprintf(conn, "[%q, %v, %d, %d]\n", node, each.value, each.status, each.at.Unix())
		servertest.Must(t, err)
	}
}

func parse(text string) (Config, error) {
	var config Config
	err := settings.Parse("test.yaml", []byte(text), &config)
	return config, err
}

func mustParse(t *testing.T, format string, arguments ...any) Config {
	t.Helper()
	config, err := parse(fmt.Sprintf(format, arguments...))
	servertest.Must(t, err)
	return config
}

// recorder is a Handler that keeps what it is told as text.
type recorder struct {
	mu    sync.Mutex
	lines []string
}

func (r *recorder) add(line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines, line)
}

func (r *recorder) Sample(_ string, s *message.Sample) {
	r.add(fmt.Sprintf("%s, @%d%s", s, s.Time.Std().Unix(), s.TimeQuality))
}
func (r *recorder) Connected(_, _, _ string)                 { r.add("connected") }
func (r *recorder) Disconnected(_, reason string)            { r.add("gone: " + reason) }
func (r *recorder) Frame(_ string, _ []byte, meaning string) { r.add("frame " + meaning) }

func (r *recorder) with(part string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.lines), func(line string) bool { return !strings.Contains(line, part) })
}

func (r *recorder) await(t *testing.T, count int, part string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); len(r.with(part)) < count; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("not %d of %q in %q", count, part, r.with(""))
		}
	}
}

func run(t *testing.T, config Config) (*Clients, *recorder) {
	told := &recorder{}
	clients := NewClients(&OwnCertificate{DataDir: t.TempDir()}, told, slog.New(slog.DiscardHandler))
	clients.Apply([]Config{config})
	stopped := make(chan error, 1)
	go func() { stopped <- clients.Run(t.Context()) }()
	t.Cleanup(func() { servertest.Must(t, <-stopped) })
	return clients, told
}
