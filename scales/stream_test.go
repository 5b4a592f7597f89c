package scales_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/serialsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
	"github.com/weighbridge-io/weighbridge/scales"
)

const askedToStream = "mt-sics kcp and radwag sma"

// expectOnlyAPrint presses the print key of a scale that has stopped streaming.
func (r *rig) expectOnlyAPrint(t *testing.T, from int) {
	t.Helper()
	servertest.Eventually(t, "the stream to stop", func() bool { return !r.scale.Streaming() })
	// The driver takes a command only when it has finished with the stream.
	r.expect(t, message.CommandReadWeight, "", message.StatusDone)
	r.set("7.000", message.Stable)
	r.scale.Print()
	r.awaitFrom(t, from, "s weight 7.000")
	if weights := slices.DeleteFunc(r.all()[from:], func(line string) bool { return !strings.HasPrefix(line, "s weight") }); len(weights) != 1 {
		t.Errorf("want one print, got %q", weights)
	}
}

func TestOurStreamEndsWhenTheScaleBecomesAPrintKeyScale(t *testing.T) {
	forEach(t, askedToStream, func(t *testing.T, dialect string) {
		r := newRig(t, dialect, "pty")
		servertest.Eventually(t, "the stream", func() bool { return len(r.with("s weight")) > 10 && r.scale.Streaming() })
		r.config.Quiet = true
		r.fleet.Apply([]scales.Config{r.config})
		r.awaitFrom(t, 0, "s disconnected its settings")
		from := slices.IndexFunc(r.all(), func(line string) bool { return strings.HasPrefix(line, "s disconnected its settings") })
		r.expectOnlyAPrint(t, from)
	})
}

func TestAStreamLeftByAKilledAgentIsStoppedAndNotCounted(t *testing.T) {
	forEach(t, askedToStream, func(t *testing.T, dialect string) {
		r := &rig{scale: simulate(t, serialsim.Config{Protocol: dialect, Streaming: true, Rate: 13}, "2.500")}
		r.line = play(t, "tcp", r.scale)
		r.config = configFor(dialect, r.line.Port())
		r.config.Quiet = true
		r.fleet = runFleet(t, &r.recorder, r.config)
		r.expectOnlyAPrint(t, 0)
	})
}

func TestQuickPrintsAreNoStream(t *testing.T) {
	t.Parallel()
	r := newRig(t, "mt-sics", "pty", func(c *scales.Config) { c.Quiet = true })
	const packs = 30
	for pack := range packs {
		r.line.Send(fmt.Sprintf("S S      0.%d kg\r\n", 500+pack))
		time.Sleep(100 * time.Millisecond)
	}
	servertest.Eventually(t, "every print", func() bool { return len(r.with("s weight")) == packs })
	if heard := r.line.Heard(); heard != "" {
		t.Errorf("the scale was sent %q", heard)
	}
}
