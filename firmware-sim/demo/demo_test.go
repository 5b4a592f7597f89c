package demo

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func TestDemoRunsUntilCtrlCAndCleansUp(t *testing.T) {
	programs, scratch := t.TempDir(), t.TempDir()
	for _, name := range []string{"weighbridge", backend} {
		servertest.Must(t, os.Symlink(servertest.Build(t, "./cmd/"+name), filepath.Join(programs, name)))
	}
	demo := servertest.Start(t, "env", "TMPDIR="+scratch, servertest.Build(t, "./cmd/demo"), "--programs", programs)
	for _, line := range []string{`sensor-1 +LIVE_VALUE`, `packing +SCALE_TARED`, `scale-1 +WEIGHT_MEASURED`, `floor +AGGREGATE`} {
		pattern := regexp.MustCompile(line)
		servertest.Eventually(t, line, func() bool { return pattern.MatchString(demo.Log()) })
	}
	fleet := regexp.MustCompile(`Fleet page +(\S+)`).FindStringSubmatch(demo.Log())[1]
	for path, want := range map[string]string{
		"api/gateways": `"gw2","state":"alarm".*"gw1"`, "api/weighings": `"gateway":"gw2"`, "api/orders": `"A-1001"`,
	} {
		servertest.Eventually(t, want, func() bool { return regexp.MustCompile(want).MatchString(get(t, fleet+path)) })
	}
	servertest.Must(t, demo.Stop(syscall.SIGINT))

	output := demo.Log()
	if _, history, _ := strings.Cut(output, "history summary"); !strings.Contains(history, "0 missing") {
		t.Errorf("the demo ended with:\n%s", history)
	}
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func get(t *testing.T, url string) string {
	response, err := http.Get(url)
	servertest.Must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	servertest.Must(t, err)
	return string(body)
}

func TestDemoFailsIfAKindOfMessageIsMissing(t *testing.T) {
	arrived := counts{message.ExchangeLive: 9, message.ExchangeEvents: 1}
	if err := arrived.complete(); err == nil || !strings.Contains(err.Error(), message.ExchangeAggregates) {
		t.Errorf("with no aggregate, got %v", err)
	}
	arrived[message.ExchangeAggregates]++
	servertest.Must(t, arrived.complete())
}
