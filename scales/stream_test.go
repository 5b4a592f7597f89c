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
		if status := r.fleet.Status()[0]; status.InvalidFrames == 0 || !strings.Contains(status.LastInvalid, "stream") {
			t.Errorf("the stream's frames were not counted as dropped: %+v", status)
		}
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

func TestQuickPrintsOfEqualWeightAreNotLost(t *testing.T) {
	forEach(t, "mt-sics and", func(t *testing.T, dialect string) {
		line := map[string]string{"mt-sics": "S S      0.500 kg\r\n", "and": "ST,+0000.500 kg\r\n"}[dialect]
		r := newRig(t, dialect, "pty", func(c *scales.Config) { c.Quiet = true })
		// MT-SICS answers the request to stop with a weight.
		r.set("0.500", message.Stable)
		packs := 0
		for ; packs < 400 && len(r.with("s weight")) == 0; packs++ {
			r.line.Send(line)
			time.Sleep(100 * time.Millisecond)
		}
		r.line.Send(strings.Replace(line, "500", "777", 1))
		r.awaitFrom(t, 0, "s weight 0.777")
		if got := len(r.with("s weight 0.500")); got != packs {
			t.Errorf("%d packs gave %d prints", packs, got)
		}
	})
}

// A stream this slow could not be told from prints, if the agent were killed and left it running.
func TestASlowStreamIsNeverLeftRunning(t *testing.T) {
	forEach(t, askedToStream, func(t *testing.T, dialect string) {
		r := &rig{scale: simulate(t, serialsim.Config{Protocol: dialect, Rate: 0.6}, "2.500")}
		r.line = play(t, "pty", r.scale)
		r.fleet = runFleet(t, &r.recorder, configFor(dialect, r.line.Port()))
		servertest.Eventually(t, "polling in its place", func() bool { return len(r.with("s weight")) > 10 && !r.scale.Streaming() })
	})
}

func TestAPrintDuringACommandCountsIfTheAnswerIsNoWeight(t *testing.T) {
	t.Parallel()
	r := newRig(t, "mt-sics", "pty", func(c *scales.Config) { c.Quiet = true })
	r.scale.Print()
	r.awaitFrom(t, 0, "s weight 2.500")
	r.scale.IgnoreCommands()
	result := make(chan message.CommandResult, 1)
	go func() { result <- r.execute(t, message.CommandZero, "", patience) }()
	servertest.Eventually(t, "the command", func() bool { return r.line.Heard() != "" })
	r.line.Send("S S      7.000 kg\r\nZ A\r\n")
	<-result
	r.awaitFrom(t, 0, "s weight 7.000")
}
