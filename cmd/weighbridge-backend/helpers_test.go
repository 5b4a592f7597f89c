package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/consumertest"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
	"github.com/weighbridge-io/weighbridge/firmware-sim/truth"
)

// TestMain keeps the tests from any broker or database that the developer's own environment names.
func TestMain(m *testing.M) {
	for _, name := range []string{envConfig, envURL, envDatabase, envCentre, envManagement} {
		_ = os.Unsetenv(name) // It cannot fail on Linux.
	}
	m.Run()
}

// output can be read while a command writes it.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(text []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(text)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func execute(ctx context.Context, stdout, stderr io.Writer, args ...string) error {
	root := newRootCommand()
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.SetArgs(args)
	return root.ExecuteContext(ctx)
}

// try runs the program within this process.
func try(t testing.TB, args ...string) (string, error) {
	var stdout output
	err := execute(t.Context(), &stdout, io.Discard, args...)
	return stdout.String(), err
}

// run fails the test unless the program succeeds.
func run(t testing.TB, args ...string) string {
	t.Helper()
	text, err := try(t, args...)
	if err != nil {
		t.Fatalf("%s: %v\n%s", args, err, text)
	}
	return text
}

// fails gives what the program printed, with its error.
func fails(t testing.TB, args ...string) string {
	t.Helper()
	text, err := try(t, args...)
	if err == nil {
		t.Fatalf("%s succeeded:\n%s", args, text)
	}
	return text + explain(err)
}

// background runs the program until it has logged the word ready, and then until the test ends.
func background(t *testing.T, ready string, args ...string) *output {
	t.Helper()
	var stdout, stderr output
	consumertest.Start(t, func(ctx context.Context) error {
		return execute(ctx, &stdout, io.MultiWriter(&stderr, t.Output()), args...)
	})
	servertest.Eventually(t, ready, func() bool { return strings.Contains(stderr.String(), ready) })
	return &stdout
}

func wantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func writeFile(t testing.TB, format string, values ...any) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	servertest.Must(t, os.WriteFile(path, fmt.Appendf(nil, format, values...), 0o600))
	return path
}

// metric gives the value of one line of /metrics, or -1.
func metric(address, name string) float64 {
	response, err := http.Get("http://" + address + "/metrics")
	if err != nil {
		return -1
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	for line := range strings.Lines(string(text)) {
		if value, found := strings.CutPrefix(line, "weighbridge_backend_"+name+" "); found {
			number, _ := strconv.ParseFloat(strings.TrimSpace(value), 64)
			return number
		}
	}
	return -1
}

func outcome(address, name string) float64 {
	return metric(address, `messages_total{channel="history",outcome="`+name+`"}`)
}

func startBackend(t testing.TB, args ...string) *servers.Process {
	t.Helper()
	process := servertest.Start(t, servertest.Build(t, "./cmd/weighbridge-backend"), args...)
	servertest.Eventually(t, "the history to consume", func() bool { return strings.Contains(process.Log(), "msg=consuming") })
	return process
}

// gateway is the real agent.
type gateway struct {
	*servers.Process
	mqtt string
}

// startGateway starts one with an empty data folder. more is added to its config.
func startGateway(t *testing.T, name, mqtt string, urls []string, more string) gateway {
	t.Helper()
	return startGatewayIn(t, "data", name, mqtt, urls, more)
}

func startGatewayIn(t *testing.T, dataDir, name, mqtt string, urls []string, more string) gateway {
	t.Helper()
	list, _ := json.Marshal(urls)
	config := writeFile(t, "site: plant1\ngateway: %s\ndata_dir: %s\namqp: {urls: %s}\nmqtt: {listen: '%s'}\nhttp: {listen: '%s'}\n%s",
		name, dataDir, list, mqtt, servers.FreeAddr(), more)
	process := servertest.Start(t, servertest.Build(t, "./cmd/weighbridge"), "run", "--config", config)
	servertest.Must(t, process.Await(t.Context(), servers.Listening(mqtt)))
	return gateway{process, mqtt}
}

// shortWindows makes a gateway send an aggregate a second.
const shortWindows = "reduce: {window: 1s}\n"

// play runs simulated devices. finish lets them end, and gives what they sent.
func (g gateway) play(t *testing.T, config mqttsim.Config) (plant *mqttsim.Plant, finish func() truth.Plant) {
	t.Helper()
	config.Addr = g.mqtt
	plant, err := mqttsim.New(config)
	servertest.Must(t, err)
	ended := make(chan error, 1)
	go func() { ended <- plant.Run(t.Context()) }()
	return plant, func() truth.Plant {
		t.Helper()
		if config.Duration == 0 {
			plant.Finish()
		}
		select {
		case err := <-ended:
			servertest.Must(t, err)
		case <-time.After(servertest.Patience):
			t.Fatalf("the devices did not finish: %+v", plant.Progress())
		}
		return plant.Truth()
	}
}

// row has those columns of the exports that tests compare.
type row struct {
	truth.Tally
	Device, Channel string
	Parts           int
	WindowStart     message.Time `json:"window_start"`
	Net             message.Decimal
}

func export(t testing.TB, database, table string) (rows []row, err error) {
	text, err := try(t, "history", "export", table, "--json", "--database", database)
	for decoder := json.NewDecoder(strings.NewReader(text)); err == nil && decoder.More(); {
		rows = append(rows, row{})
		err = decoder.Decode(&rows[len(rows)-1])
	}
	return rows, err
}

// awaitTruth waits until the history has exactly the totals and the weighings of the plants.
func awaitTruth(t *testing.T, database string, plants ...truth.Plant) {
	t.Helper()
	servertest.EventuallyNil(t, func() error {
		time.Sleep(500 * time.Millisecond) // Exports are costly to poll.
		aggregates, err := export(t, database, "aggregates")
		if err != nil {
			return err
		}
		weighings, err := export(t, database, "weighings")
		for _, plant := range plants {
			for id, device := range plant {
				if err == nil {
					err = compareDevice(id, device, aggregates, weighings)
				}
			}
		}
		return err
	})
}

func compareDevice(id string, device truth.Device, aggregates, weighings []row) error {
	stored := map[string]truth.Tally{}
	for _, one := range aggregates {
		if one.Device == id {
			stored[fmt.Sprint(one.WindowStart, one.Channel)] = one.Tally
		}
	}
	for _, window := range device.Windows {
		for channel, want := range window.Acked {
			key := fmt.Sprint(window.Start, channel)
			if !stored[key].Equal(want) {
				return fmt.Errorf("%s at %s: the history has %v, the truth is %v", id, key, stored[key], want)
			}
			delete(stored, key)
		}
	}
	if len(stored) > 0 {
		return fmt.Errorf("%s never sent %v", id, stored)
	}
	var nets []message.Decimal
	for _, one := range weighings {
		if one.Device == id {
			nets = append(nets, one.Net)
		}
	}
	return compareLoads(id, device.Weighing, nets)
}

func compareLoads(id string, weighing *truth.Weighing, nets []message.Decimal) error {
	if weighing == nil {
		return nil
	}
	if extra := len(nets) - len(weighing.Loads); extra < 0 || extra > 1 || extra == 1 && !weighing.Open {
		return fmt.Errorf("%s has %d weighings for %d loads", id, len(nets), len(weighing.Loads))
	}
	for i, load := range weighing.Loads {
		if nets[i].Sub(load.Weight).Abs().Cmp(weighing.Tolerance) > 0 {
			return fmt.Errorf("load %d of %s weighed %s, not %s", i, id, load.Weight, nets[i])
		}
	}
	return nil
}
