package logonce_test

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/util/logonce"
)

func TestLogsAFailureOnceAndItsEndOnce(t *testing.T) {
	var out strings.Builder
	log := logonce.New(slog.New(slog.NewTextHandler(&out, nil)))
	log.Clear("uplink", "up")
	for port := range 3 {
		log.Fail("uplink", "down", fmt.Errorf("port %d", port))
	}
	log.Fail("uplink", "refused", errors.New("login"))
	log.Clear("uplink", "up")
	log.Clear("uplink", "up")

	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	if len(lines) != 3 || !strings.Contains(lines[0], "msg=down") || !strings.Contains(lines[1], "msg=refused") ||
		!strings.Contains(lines[2], "failures=4") {
		t.Errorf("got:\n%s", &out)
	}
}
