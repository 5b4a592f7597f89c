package scales_test

import (
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/serialsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
	"github.com/weighbridge-io/weighbridge/scales"
)

// awaitProblem waits for a problem that holds the words, or for none if there are none.
func (r *rig) awaitProblem(t *testing.T, words string) {
	t.Helper()
	servertest.Eventually(t, "the problem "+words, func() bool {
		problems := r.fleet.Status()[0].Problems
		if len(problems) == 0 {
			return words == ""
		}
		return words != "" && strings.Contains(problems[0].Text+" "+problems[0].NextStep, words)
	})
}

func TestUnknownWordsInPlaceOfAWeightAreAFault(t *testing.T) {
	for name, text := range map[string]string{"sbi": "+ ~~~~~~~~GN\r\n", "ohaus": "Err 8.3\r\n", "and": "OVER\r\n", "st-gs": "--OL--\r\n"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, name, "pty", func(c *scales.Config) { c.Silence = time.Hour })
			r.await(t, "s weight 2.500")
			r.scale.SetText(text)
			r.awaitFrom(t, 0, "s weight missing, fault")
			r.awaitProblem(t, strings.TrimSpace(text))
			r.set("0.000", message.Stable)
			r.await(t, "s weight 0.000")
			r.awaitProblem(t, "")
		})
	}
}

func TestAUnitThatContradictsTheConfigIsNamed(t *testing.T) {
	forEach(t, "toledo-continuous mt-sics modbus/laumas", func(t *testing.T, dialect string) {
		r := newRig(t, dialect, "pty", func(c *scales.Config) { c.Unit = "lb" })
		r.awaitProblem(t, "the config says unit: lb, but the scale sends kg")
		r.await(t, "s weight 2.500 kg")
	})
}

func TestAScaleThatNeedsTimeBetweenRequests(t *testing.T) {
	t.Parallel()
	start := func(gap time.Duration) *rig {
		r := &rig{scale: simulate(t, serialsim.Config{Protocol: "sbi", Gap: 1100 * time.Millisecond}, "2.500")}
		r.line = play(t, "pty", r.scale)
		r.config = configFor("sbi", r.line.Port())
		r.config.WriteGap = gap
		r.fleet = runFleet(t, &r.recorder, r.config)
		return r
	}
	hurried, patient := start(0), start(1500*time.Millisecond)
	hurried.awaitProblem(t, "bytes come, but no weight")
	hurried.awaitProblem(t, "write_gap")
	servertest.Eventually(t, "its weights", func() bool { return len(patient.with("s weight 2.500")) > 2 })
	if lost := patient.with("s disconnected"); len(lost) > 0 {
		t.Errorf("got %q", lost)
	}
}

func TestAReaderGivesEachCodeAsALabelAndMayBeSilent(t *testing.T) {
	forEach(t, "pty tcp", func(t *testing.T, transport string) {
		r := newRig(t, "reader", transport, func(c *scales.Config) { c.Silence, c.Reader.Unterminated = time.Millisecond, true })
		// The first line may be the tail of one, and the simulator may not have accepted the connection yet.
		servertest.Eventually(t, "the first code", func() bool {
			r.line.Send("first\r\n")
			return len(r.with("s code first")) > 0
		})
		r.line.Send("0004512345\r\n0004512345\rNoRead\r\x0224E12\x03Müller\x1d7\nM\xfcller\nlast")
		r.awaitFrom(t, 0, "s code last")
		got := strings.ReplaceAll(strings.Join(r.all(), "|"), "|s code first", "")
		if want := "s connected|s code 0004512345|s code 0004512345|s code 24E12|s code Müller\x1d7|s code last"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		r.expect(t, message.CommandReadWeight, "", message.StatusRejected)
	})
}

func TestAReaderThatIsMissingAtTheStartIsReportedGone(t *testing.T) {
	t.Parallel()
	var r recorder
	runFleet(t, &r, configFor("reader", t.TempDir()+"/none"))
	r.awaitFrom(t, 0, "s disconnected")
}
