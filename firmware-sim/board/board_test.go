//go:build board

package board_test

import (
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/status"
	"github.com/weighbridge-io/weighbridge/firmware-sim/board"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func hasProblem(code string) func(*status.Report) bool {
	return func(report *status.Report) bool {
		return slices.ContainsFunc(report.Problems, func(problem message.Problem) bool { return problem.Code == code })
	}
}

// The steps are shared out between two boards, so that they take about the same time side by side.

func TestACommissionedGatewayKeepsThePromise(t *testing.T) {
	t.Parallel()
	p := newPlant(t)
	p.step("commissioning", p.commission)
	playing := p.play()
	p.awaitFlow(playing)
	p.step("a clock at 1970", func() { p.loseClock(playing) })
	p.step("power cuts", func() { p.cutPower(playing) })
	p.step("the verdict", func() { p.judge(playing) })
	t.Log(p.run(`grep VmHWM /proc/$(systemctl show -P MainPID weighbridge)/status; uname -m; grep MemTotal /proc/meminfo`))
}

// commission follows docs/commissioning.md.
func (p *plant) commission() {
	p.install("dist", "weighbridge")
	p.configure("board", p.makeUser("board"))
	p.run(`sudo weighbridge probe /dev/ttyUSB0 | sudo tee -a /etc/weighbridge/weighbridge.yaml
sudo weighbridge check --connect
sudo systemctl start weighbridge`)
	p.weigh("12.340")
	p.run("sudo weighbridge status")
	line := strings.Fields(p.run("sudo stty -F /dev/ttyUSB0 -a"))
	if !slices.Contains(line, "cs7") || !slices.Contains(line, "parenb") || !slices.Contains(line, "-parodd") {
		p.Errorf("the port is not at 7E1: %v", line)
	}
}

func (p *plant) cutPower(playing *servertest.Playing) {
	random := rand.New(rand.NewPCG(1, 1))
	for range *powerCuts {
		p.awaitFlow(playing)
		time.Sleep(time.Duration(random.Int64N(int64(2 * time.Second))))
		p.CutPower()
		p.boot(time.Now())
	}
	p.awaitFlow(playing)
	p.weigh("23.450")
}

func (p *plant) freeze(playing *servertest.Playing) {
	p.run("sudo systemctl kill --signal STOP weighbridge")
	p.await("the watchdog", func() bool { return strings.Contains(p.run("sudo journalctl -b -u weighbridge"), "Watchdog timeout") })
	p.awaitFlow(playing)
}

// fillCard leaves no block even for root, and then cuts the power. The agent must start and say what is
// wrong, and go on by itself once there is room.
func (p *plant) fillCard(playing *servertest.Playing) {
	agent := p.run("systemctl show -P MainPID weighbridge")
	p.run(`for size in 64M 4M 256K 4K; do
	while sudo fallocate -l $size /var/tmp/filler-$size-$((n += 1)) 2>/dev/null; do :; done
done`)
	p.awaitReport("a problem with the disk", hasProblem("disk_full"))
	if now := p.run("systemctl show -P MainPID weighbridge"); now != agent {
		p.Error("the agent was restarted")
	}
	p.run("sync")
	p.CutPower()
	p.boot(time.Now())
	p.awaitReport("the agent to start on a full card", hasProblem("disk_full"))
	p.run("sudo rm /var/tmp/filler-*")
	p.awaitFlow(playing)
}

// loseClock has to turn the clock back itself, as systemd moves one that is older than itself forward.
func (p *plant) loseClock(playing *servertest.Playing) {
	const dropIn = "/etc/systemd/system/weighbridge.service.d"
	p.run(`sudo mkdir %s && printf '[Service]\nExecStartPre=+date --set @100000\n' | sudo tee %[1]s/clock.conf; sync`, dropIn)
	p.CutPower()
	p.boot(time.Unix(100_000, 0))
	p.awaitReport("the problem with the clock", hasProblem("clock_unset"))
	p.awaitFlow(playing)
	if early := p.weigh("34.560"); early.TimeQuality != message.TimeUnset {
		p.Errorf("got %s", early.Body)
	}
	p.run("sudo rm -r %s; sudo date --set @%d", dropIn, time.Now().Unix())
	if late := p.weigh("45.670"); late.TimeQuality != "" || time.Since(late.Time.Std()).Abs() > patience {
		p.Errorf("got %s", late.Body)
	}
	p.awaitFlow(playing)
}

func TestAGatewayUpgradedWithABacklogKeepsThePromise(t *testing.T) {
	t.Parallel()
	p := newPlant(t)
	p.install("released", "weighbridge")
	p.configure("upgraded", p.makeUser("upgraded"))
	p.uplink.Refuse()
	p.run("sudo systemctl start weighbridge")
	playing := p.play()
	p.awaitReport("a backlog", func(report *status.Report) bool { return report.Buffer.Count > 50 })
	old := p.run("weighbridge --version")
	p.step("the upgrade", func() { p.install("dist", "weighbridge") })
	p.awaitReport("the new version, with the backlog", func(report *status.Report) bool {
		return !strings.Contains(old, report.Version) && report.Buffer.Count > 50
	})
	p.awaitFlow(playing)
	servertest.Must(t, p.uplink.Restore())
	p.step("a frozen agent", func() { p.freeze(playing) })
	p.step("a full card", func() { p.fillCard(playing) })
	p.step("the backend's services", p.runBackend)
	p.step("the verdict", func() { p.judge(playing) })
}

// runBackend follows docs/backend.md. The backend is meant for servers, but this is the one machine with systemd that tests have.
func (p *plant) runBackend() {
	broker, err := url.Parse(p.vhost.URL())
	servertest.Must(p.T, err)
	broker.Host = board.Host
	p.install("dist", "weighbridge-backend")
	p.run("echo 'WEIGHBRIDGE_AMQP_URL=%s' | sudo tee -a /etc/weighbridge-backend/backend.env", broker)
	p.run("sudo systemctl enable --now weighbridge-history weighbridge-serve")
	p.await("a weighing in the backend's API", func() bool {
		answer, _ := p.try("busybox wget -q -O - http://127.0.0.1:8090/api/weighings") // It fails until both have started.
		return strings.Contains(answer, `"scale-1"`)
	})
}
