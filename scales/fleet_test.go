package scales_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/serialsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
	"github.com/weighbridge-io/weighbridge/scales"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

func TestTheScalesOwnTareKeyIsNoLoadTakenOff(t *testing.T) {
	forEach(t, "mt-sics radwag sma st-gs/and-indicator", func(t *testing.T, dialect string) {
		r := newRig(t, dialect, "pty")
		r.await(t, "s weight 2.500 kg, gross 2.500 kg, tare 0.000 kg")
		r.scale.PressTare()
		r.await(t, "s weight 0.000")
		if first := r.with("s weight 0.000")[0]; first != "s weight 0.000 kg, gross 2.500 kg, tare 2.500 kg, stable" {
			t.Errorf("the first zero was %q", first)
		}
	})
}

func TestAnUntoldTareIsMissingAndNeverGuessed(t *testing.T) {
	t.Parallel()
	r := newRig(t, "rice-lake", "pty")
	r.scale.PressTare()
	r.await(t, "s weight 0.000 kg, gross missing, tare missing")
}

func TestAMovingWeightKeepsItsUnit(t *testing.T) {
	forEach(t, "sbi kcp/kern-print", func(t *testing.T, dialect string) {
		r := newRig(t, dialect, "pty")
		r.set("1.200", message.Moving)
		r.await(t, "s weight 1.200 kg", "moving")
	})
}

func TestASilentScaleIsDisconnectedAndItsSuccessorNamed(t *testing.T) {
	forEach(t, "mt-sics sbi and modbus/laumas", func(t *testing.T, dialect string) {
		r := newRig(t, dialect, "pty")
		r.line.SetFaults(serialsim.Faults{Silent: true})
		r.awaitFrom(t, 0, "s disconnected the scale is silent")
		r.scale.SetSerial("0012345")
		r.line.SetFaults(serialsim.Faults{})
		r.awaitFrom(t, 0, "s connected", "12345")
	})
}

func TestACutLineThatLooksWholeIsDropped(t *testing.T) {
	t.Parallel()
	server, err := net.Listen("tcp", "127.0.0.1:0")
	servertest.Must(t, err)
	defer server.Close()
	var r recorder
	config := configFor("ohaus", "tcp://"+server.Addr().String())
	config.Silence = time.Hour
	runFleet(t, &r, config)
	conn, err := server.Accept()
	servertest.Must(t, err)
	defer conn.Close()
	const whole, signLost = "-  1.640 kg    N\r\n", "  1.640 kg    N\r\n"
	_, err = io.WriteString(conn, signLost+whole+signLost+whole+"-  9.000 kg    N\r\n")
	servertest.Must(t, err)
	r.awaitFrom(t, 0, "s weight -9.000")
	if len(r.with("s weight -1.640")) != 2 || len(r.with("s weight 1.640")) != 0 {
		t.Errorf("got %q", r.all())
	}
}

func TestAPrintKeyScaleIsLeftInPeace(t *testing.T) {
	forEach(t, "mt-sics sbi st-gs radwag toledo-continuous", func(t *testing.T, dialect string) {
		r := newRig(t, dialect, "pty", func(c *scales.Config) { c.Quiet, c.Silence = true, time.Millisecond })
		for count := 1; count <= 3; count++ {
			frames := r.fleet.Status()[0].Frames
			r.scale.Print()
			servertest.Eventually(t, "the print", func() bool { return len(r.with("s weight 2.500")) == count })
			servertest.Eventually(t, "the key to come up", func() bool {
				return dialect != "toledo-continuous" || r.fleet.Status()[0].Frames > frames+5
			})
		}
		if heard := r.line.Heard(); heard != "" {
			t.Errorf("the scale was sent %q", heard)
		}
		r.expect(t, message.CommandReadWeight, "", message.StatusDone, message.StatusUnknown)
		r.expect(t, message.CommandTare, "", message.StatusDone)
		if lines := r.all(); len(lines) != 4 {
			t.Errorf("want the connection and three prints, got %q", lines)
		}
	})
}

func TestModbusUnitsShareALine(t *testing.T) {
	t.Parallel()
	var units []*serialsim.Scale
	for id := range byte(2) {
		units = append(units, simulate(t, serialsim.Config{Protocol: "modbus", Variant: "laumas", UnitID: id + 1}, fmt.Sprint(id+1, ".50")))
	}
	r := &rig{line: play(t, "pty", units...)}
	var configs []scales.Config
	for i, id := range []string{"other", "s", "absent"} {
		config := configFor("modbus/laumas", r.line.Port())
		config.ID, config.Modbus.Unit.UnitID = id, new(i+1)
		configs = append(configs, config)
	}
	r.fleet = runFleet(t, &r.recorder, configs...)
	r.await(t, "s weight 2.50 kg")
	r.expect(t, message.CommandTare, "", message.StatusDone)
	r.await(t, "other weight 1.50 kg")
	servertest.Eventually(t, "the absent unit's problem", func() bool { return len(r.fleet.Status()[2].Problems) == 1 })
	if units[0].Executed(message.CommandTare) != 0 || len(r.with("absent")) != 0 {
		t.Errorf("the wrong unit was tared, or the absent one heard: %q", r.with("absent"))
	}
}

func TestApplyRestartsOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	r := newRig(t, "toledo-continuous", "pty")
	second := configFor("xk3190", play(t, "pty", simulate(t, serialsim.Config{Protocol: "xk3190"}, "7")).Port())
	second.ID = "second"
	r.fleet.Apply([]scales.Config{second, r.config})
	r.await(t, "second weight 7")
	second.Unit = "t"
	r.fleet.Apply([]scales.Config{second, r.config})
	r.await(t, "second weight 7 t")
	r.fleet.Apply([]scales.Config{r.config})
	servertest.Eventually(t, "its removal", func() bool { return len(r.with("second disconnected its settings")) == 2 })
	if len(r.with("s disconnected its settings")) != 0 || len(r.fleet.Status()) != 1 {
		t.Errorf("the other scale was restarted, or the status is %+v", r.fleet.Status())
	}
	if got := r.fleet.Execute(t.Context(), "second", message.Command{Type: message.CommandTare}); got.Status != message.StatusRejected {
		t.Errorf("a removed scale gave %+v", got)
	}
}

func TestAStuckPortHoldsUpNoOtherNorShutdown(t *testing.T) {
	t.Parallel()
	neverReads, err := net.Listen("tcp", "127.0.0.1:0")
	servertest.Must(t, err)
	t.Cleanup(func() { servertest.Must(t, neverReads.Close()) })
	r := newRig(t, "mt-sics", "pty")
	stuck := configFor("sbi", "tcp://"+neverReads.Addr().String())
	// A poll too large for the kernel's buffers blocks a plain write for ever.
	stuck.ID, stuck.Commands.Read = "stuck", wire.Escaped(strings.Repeat("P", 16<<20))
	r.fleet.Apply([]scales.Config{stuck, r.config})
	servertest.Eventually(t, "the problem", func() bool {
		problems := r.fleet.Status()[0].Problems
		return len(problems) == 1 && strings.Contains(problems[0].Text, "takes no more bytes")
	})
	r.expect(t, message.CommandTare, "", message.StatusDone)
}

func TestASlowlyPolledScaleStaysConnectedAfterACommand(t *testing.T) {
	t.Parallel()
	r := newRig(t, "st-gs/dini", "pty", func(c *scales.Config) { c.PollInterval = 6 * time.Second })
	r.scale.IgnoreCommands()
	r.expect(t, message.CommandTare, "", message.StatusUnknown)
	// This is the first weight after the time in which a quickly polled scale would count as silent.
	for ended := time.Now(); time.Since(ended) < 5*time.Second; {
		r.await(t, "s weight")
	}
	if lost := r.with("s disconnected"); len(lost) > 0 {
		t.Errorf("got %q", lost)
	}
}

func TestWatchShowsRawFrames(t *testing.T) {
	t.Parallel()
	r := newRig(t, "st-gs", "pty")
	if len(r.with("s frame")) != 0 {
		t.Error("frames came unwatched")
	}
	r.fleet.Watch("s", true)
	r.await(t, "s frame ST,GS,+  2.500kg = 2.500 kg gross stable")
}

func TestTry(t *testing.T) {
	t.Parallel()
	port := func(dialect string) string {
		protocol, variant, _ := strings.Cut(dialect, "/")
		return play(t, "pty", simulate(t, serialsim.Config{Protocol: protocol, Variant: variant}, "2.500")).Port()
	}
	held := newRig(t, "st-gs", "pty")
	for want, config := range map[string]scales.Config{
		"weight 2.500 kg":     configFor("rice-lake", port("rice-lake")),
		"scale_unreadable":    configFor("toledo-continuous", port("st-gs")),
		"scale_silent":        configFor("rice-lake", port("xk3190/command")),
		"scale_needs_setting": configFor("xk3190", port("xk3190/reversed")),
		"scale_port_missing":  configFor("sbi", t.TempDir()+"/none"),
		"scale_port_in_use":   held.config,
		"scale_port":          configFor("sbi", os.DevNull),
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			trial := scales.Try(t.Context(), config)[0]
			reading, problem := trial.Reading, trial.Problem
			if (problem == nil && !strings.HasPrefix(reading, want)) || (problem != nil && (problem.Code != want || problem.NextStep == "")) {
				t.Errorf("got %q, %+v", reading, problem)
			}
		})
	}
}

func TestTryReadsAllUnitsOfALineOverOneConnection(t *testing.T) {
	t.Parallel()
	line := play(t, "pty", simulate(t, serialsim.Config{Protocol: "modbus", Variant: "laumas", UnitID: 2}, "2.500"))
	otherName, err := filepath.EvalSymlinks(line.Port())
	servertest.Must(t, err)
	absent, present := configFor("modbus/laumas", line.Port()), configFor("modbus/laumas", otherName)
	absent.ID, absent.PollInterval = "absent", time.Hour
	present.Modbus.Unit.UnitID, present.Modbus.Unit.Timeout = new(2), 5*time.Second
	trials := scales.Try(t.Context(), absent, present)
	if problem := trials[0].Problem; problem == nil || problem.Text != "the scale is silent (Modbus unit 1)" {
		t.Errorf("the absent unit gave %+v", problem)
	}
	if !strings.HasPrefix(trials[1].Reading, "weight 2.500 kg") {
		t.Errorf("the other gave %q, %+v", trials[1].Reading, trials[1].Problem)
	}
}

func TestAFastStreamLosesNoFrame(t *testing.T) {
	t.Parallel()
	scale := simulate(t, serialsim.Config{Protocol: "toledo-continuous", Rate: 200}, "2.500")
	r := &rig{scale: scale, line: play(t, "tcp", scale)}
	config := configFor("toledo-continuous/checksum", r.line.Port())
	config.Silence = time.Hour
	r.fleet = runFleet(t, &r.recorder, config)
	servertest.Eventually(t, "the stream", func() bool { return r.line.Sent() > 300 })
	r.expect(t, message.CommandTare, "", message.StatusDone)
	r.line.SetFaults(serialsim.Faults{Silent: true})
	servertest.Eventually(t, "every frame", func() bool { return uint64(len(r.with("s weight"))) == r.line.Sent() })
	if lines := slices.Compact(r.all()); len(lines) != 3 {
		t.Errorf("want the connection and two weights, got %q", lines)
	}
}
