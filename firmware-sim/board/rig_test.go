//go:build board

package board_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/status"
	"github.com/weighbridge-io/weighbridge/firmware-sim/board"
	"github.com/weighbridge-io/weighbridge/firmware-sim/faults"
	"github.com/weighbridge-io/weighbridge/firmware-sim/judge"
	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/serialsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

var (
	image     = flag.String("image", "", "the folder with the board's card and kernel")
	packages  = flag.String("packages", "", "the folder with this version's packages in dist/, and the released ones in released/")
	powerCuts = flag.Int("power-cuts", 20, "how often to cut the power")
)

// patience is for one step on the emulated machine.
const patience = 5 * time.Minute

const devicePassword = "for-the-scales"

// plant is a board with all around it: RabbitMQ behind a link that can be cut, and a serial scale.
type plant struct {
	*testing.T
	*board.Board
	*judge.Collector
	vhost  servers.Vhost
	uplink *faults.Proxy
	scale  *serialsim.Scale
}

func newPlant(t *testing.T) *plant {
	p := &plant{T: t, vhost: servertest.Rabbit(t)}
	p.Collector = servertest.Collector(t, p.vhost.URL())
	p.uplink = servertest.Proxy(t, p.vhost.Addr)
	var err error
	p.scale, err = serialsim.New(serialsim.Config{Protocol: "toledo-continuous", Rate: 10})
	servertest.Must(t, err)
	line, err := serialsim.Open("tcp://127.0.0.1:0", p.scale)
	servertest.Must(t, err)
	t.Cleanup(func() { servertest.Must(t, line.Unplug()) })
	// QEMU's line has no parity bit, so the scale sends its own as the eighth.
	line.SetFaults(serialsim.Faults{Parity: true})
	files := httptest.NewServer(http.FileServer(http.Dir(*packages)))
	t.Cleanup(files.Close)

	p.Board, err = board.New(board.Options{
		Image: *image, Serial: strings.TrimPrefix(line.Port(), "tcp://"),
		Servers: map[int]string{5672: p.uplink.Addr(), 80: files.Listener.Addr().String()},
	})
	servertest.Must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			journal, _ := p.try("sudo journalctl -u 'weighbridge*' -n 60 --no-pager") // It may be off.
			t.Log(journal)
			report, _ := p.try("sudo weighbridge status; df /")
			t.Log(report)
		}
		servertest.Must(t, p.Board.Close())
	})
	p.boot(time.Now())
	return p
}

func (p *plant) boot(clock time.Time) {
	p.Helper()
	servertest.Must(p.T, p.Boot(p.Context(), clock))
}

func (p *plant) try(script string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return p.Board.Run(ctx, script)
}

func (p *plant) run(format string, args ...any) string {
	p.Helper()
	output, err := p.try(fmt.Sprintf(format, args...))
	servertest.Must(p.T, err)
	return output
}

// step logs how long a part of a test took.
func (p *plant) step(name string, act func()) {
	p.Helper()
	began := time.Now()
	act()
	p.Logf("%s: %s", name, time.Since(began).Round(time.Second))
}

// install is the guide's first step.
func (p *plant) install(folder, program string) {
	p.Helper()
	p.run(`mkdir -p %[1]s && cd %[1]s
busybox wget -q -O SHA256SUMS http://%[2]s/%[1]s/SHA256SUMS
busybox wget -q http://%[2]s/%[1]s/$(grep -o '%[3]s_.*_armhf.deb' SHA256SUMS)
sha256sum --check --ignore-missing SHA256SUMS
sudo apt install -y -o Dpkg::Options::=--force-confold ./%[3]s_*.deb`, folder, board.Host, program)
}

// makeUser is its second. Users belong to the whole broker, so each test names its own gateway.
func (p *plant) makeUser(gateway string) (password string) {
	p.Helper()
	output, err := servers.Output(exec.Command(servertest.Build(p.T, "./cmd/weighbridge-backend"), "topology", "apply",
		"--gateway", "plant1/"+gateway, "--users", "--url", p.vhost.URL(), "--management", "http://"+p.vhost.AdminAddr))
	servertest.Must(p.T, err)
	p.Cleanup(func() { servertest.Must(p.T, p.vhost.DeleteUser(context.Background(), "plant1."+gateway)) })
	found := regexp.MustCompile(`plant1\.` + gateway + ` +password: (\S+)`).FindStringSubmatch(output)
	if found == nil {
		p.Fatalf("no password in:\n%s", output)
	}
	return found[1]
}

// configure is its third, with a login for each of the MQTT scales.
func (p *plant) configure(gateway, password string) {
	p.Helper()
	p.run("echo '%s' | sudo weighbridge init --site plant1 --gateway %s --mqtt-listen 0.0.0.0:1883 --url 'amqp://plant1.%[2]s@%s/%s' --password-stdin",
		password, gateway, board.Host, url.PathEscape(p.vhost.Name))
	for n := range loadScales {
		p.run("echo %s | sudo weighbridge passwd /etc/weighbridge/passwd scale-%d", devicePassword, n+1)
	}
}

const loadScales = 3

// play starts MQTT scales that send until they are told to finish.
func (p *plant) play() *servertest.Playing {
	return servertest.Play(p.T, mqttsim.Config{
		Addr: p.MQTTAddr, Username: "{id}", Password: devicePassword, Scales: loadScales, Rate: 20,
		Version: mqttsim.Mixed, KeepAlive: 10 * time.Second,
	})
}

// await waits for a condition on the machine, for longer than tests on the host do.
func (p *plant) await(what string, holds func() bool) {
	p.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.Fatalf("gave up waiting for %s", what)
		}
	}
}

// awaitFlow waits until the agent has acknowledged more than the scales can have had in flight.
func (p *plant) awaitFlow(playing *servertest.Playing) {
	p.Helper()
	before := playing.Progress().Acked
	p.await("acknowledgements", func() bool { return playing.Progress().Acked > before+200 })
}

func (p *plant) awaitReport(what string, holds func(*status.Report) bool) {
	p.Helper()
	p.await(what, func() bool {
		var report status.Report
		output, _ := p.try("sudo weighbridge status --json") // It fails while there are problems, or no agent.
		return json.Unmarshal([]byte(output), &report) == nil && holds(&report)
	})
}

// weigh puts a load on the serial scale and takes it off, and returns its weighing.
func (p *plant) weigh(load string) (weighing judge.Message) {
	p.Helper()
	show := func(weight string) {
		p.scale.Set(message.MustDecimal(weight), message.Stable)
		p.awaitReport("the scale to show "+weight, func(report *status.Report) bool {
			return slices.ContainsFunc(report.Devices, func(d status.Device) bool { return d.Scale && strings.HasPrefix(d.Reading, weight) })
		})
	}
	show("0.000")
	show(load)
	show("0.000")
	p.await("the weighing of "+load, func() bool {
		for _, weighing = range p.Of(message.TypeWeightMeasured, "") {
			data, err := judge.DataOf[message.WeightMeasured](weighing)
			if err == nil && data.Net.String() == load && !strings.HasPrefix(weighing.Subject, "scale-") {
				return true
			}
		}
		return false
	})
	return weighing
}

// judge lets the scales finish, and holds all that arrived against what they did.
func (p *plant) judge(playing *servertest.Playing) {
	p.Helper()
	playing.Finish()
	truth := playing.Wait()
	var verdict error
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(time.Second) {
		verdict = judge.Check(truth, p.Messages(), judge.Options{})
		if verdict == nil {
			break
		}
	}
	servertest.Must(p.T, verdict)
	p.Logf("%d samples acknowledged, and each counted once", playing.Progress().Acked)
}
