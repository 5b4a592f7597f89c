package edge_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/serialsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
	"github.com/weighbridge-io/weighbridge/scales"
)

// serialScale is a simulated scale on a pty, named in a gateway's config.
type serialScale struct {
	*serialsim.Scale
	gateway *gateway
	id      string
	line    *serialsim.Line
}

// plug adds an empty scale to the config. Its id is the protocol's name.
func (g *gateway) plug(protocol, variant, keys string) *serialScale {
	scale, err := serialsim.New(serialsim.Config{Protocol: protocol, Variant: variant})
	servertest.Must(g, err)
	line, err := serialsim.Open(filepath.Join(g.TempDir(), "tty"), scale)
	servertest.Must(g, err)
	g.Cleanup(func() { servertest.Must(g, line.Unplug()) })
	if g.keys == "" {
		g.keys = "scales:\n"
	}
	g.keys += fmt.Sprintf("- {id: %s, port: %s, protocol: %s, %s}\n", protocol, line.Port(), protocol, keys)
	return &serialScale{Scale: scale, gateway: g, id: protocol, line: line}
}

// shows waits until two further live values have that weight, so that it was stable for a second.
func (s *serialScale) shows(t *testing.T, weight string) {
	t.Helper()
	from := len(s.gateway.Of(message.TypeLiveValue, s.id))
	servertest.Eventually(t, s.id+" to show "+weight, func() bool {
		seen := 0
		for _, live := range s.gateway.Of(message.TypeLiveValue, s.id)[from:] {
			if shown := dataOf[message.LiveValue](t, live).Values["weight"]; shown != nil && shown.String() == weight {
				seen++
			}
		}
		return seen >= 2
	})
}

func (s *serialScale) load(t *testing.T, load, shown string) {
	t.Helper()
	s.Set(message.MustDecimal(load), message.Stable)
	s.shows(t, shown)
}

func (s *serialScale) weighings(t *testing.T) (nets []string) {
	for _, weighing := range s.gateway.Of(message.TypeWeightMeasured, s.id) {
		nets = append(nets, dataOf[message.WeightMeasured](t, weighing).Net.String())
	}
	return nets
}

func TestEveryProtocolFromPtyToRabbitMQAndCommandsBack(t *testing.T) {
	t.Parallel()
	// obeys has the first letters of tare, zero, clear, preset and reset.
	protocols := map[string]struct{ obeys, variant, keys string }{
		"mt-sics": {obeys: "TZCPR"}, "kcp": {obeys: "TZCPR"}, "toledo-continuous": {obeys: "TZC"}, "sbi": {obeys: "TZ"},
		"and": {obeys: "TZP"}, "st-gs": {obeys: "TZ"}, "radwag": {obeys: "TZCP"}, "ohaus": {obeys: "TZC"},
		"sma": {obeys: "TZCP"}, "rice-lake": {obeys: "TZCP"}, "toledo-8217": {obeys: "TZCP"}, "nci": {obeys: "TZ"}, "xk3190": {},
		"modbus": {obeys: "TZC", variant: "laumas", keys: "modbus: {preset: laumas}"},
		"custom": {obeys: "TZCP", keys: `custom: {pattern: 'W=(?P<weight>\S+) (?P<unit>kg);T=(?P<tare>[\d.]+);(?:(?P<stable>S)|M)', done: ^OK$},` +
			` commands: {read: "GET\r\n", tare: "TARE\r\n", zero: "ZERO\r\n", clear_tare: "CLEAR\r\n", preset_tare: "SET {value}\r\n"}`},
	}
	g := newGateway(t)
	g.build = instrumented
	var plugged []*serialScale
	for _, protocol := range scales.Protocols {
		if protocol.Quiet {
			continue
		}
		name := protocol.Name
		plugged = append(plugged, g.plug(name, protocols[name].variant, protocols[name].keys))
	}
	backend := g.start().backend()

	var all sync.WaitGroup
	for _, scale := range plugged {
		all.Go(func() {
			t.Run(scale.id, func(t *testing.T) { weighAndCommand(t, backend, scale, protocols[scale.id].obeys) })
		})
	}
	all.Wait()
	g.stop()
}

func weighAndCommand(t *testing.T, backend *backend, scale *serialScale, obeys string) {
	command := func(kind message.Type, data, thenShows string) {
		t.Helper()
		want, runs := message.StatusRejected, 0
		if strings.Contains(obeys, string(kind[0])) {
			want, runs = message.StatusDone, 1
		}
		if result := backend.send(t, scale.id, kind, "", data); result.Status != want || scale.Executed(kind) != runs {
			t.Fatalf("%s ran %d times, and gave %+v", kind, scale.Executed(kind), result)
		}
		if runs > 0 {
			scale.shows(t, thenShows)
		}
	}
	scale.shows(t, "0.000")
	scale.load(t, "12.340", "12.340")
	if result := backend.send(t, scale.id, message.CommandReadWeight, "", ""); result.Reading == nil || result.Reading.Net.String() != "12.340" {
		t.Errorf("read %+v", result)
	}
	scale.load(t, "0.000", "0.000")

	want := "12.340"
	if obeys != "" {
		// A crate goes on, is tared and filled, and leaves with what is in it.
		scale.load(t, "1.200", "1.200")
		command(message.CommandTare, "", "0.000")
		scale.load(t, "6.200", "5.000")
		scale.load(t, "1.200", "0.000")
		want += " 5.000"
	}
	command(message.CommandPresetTare, `{"tare":0.750}`, "0.450")
	command(message.CommandClearTare, "", "1.200")
	command(message.CommandZero, "", "0.000")
	command(message.CommandReset, "", "0.000")

	servertest.Must(t, scale.line.Unplug())
	servertest.Eventually(t, "the disconnect", func() bool { return len(scale.gateway.Of(message.TypeDeviceDisconnected, scale.id)) > 0 })
	if got := strings.Join(scale.weighings(t), " "); got != want {
		t.Errorf("weighed %q, want %q", got, want)
	}
	tared, zeroed := scale.gateway.Of(message.TypeScaleTared, scale.id), scale.gateway.Of(message.TypeScaleZeroed, scale.id)
	if len(tared) != strings.Count(obeys, "T")+strings.Count(obeys, "P")+strings.Count(obeys, "C") || len(zeroed) != strings.Count(obeys, "Z") {
		t.Errorf("%d SCALE_TARED and %d SCALE_ZEROED", len(tared), len(zeroed))
	}
}
