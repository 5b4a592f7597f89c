package main

import (
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/edge/opcua"
	"github.com/weighbridge-io/weighbridge/firmware-sim/serialsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
	"github.com/weighbridge-io/weighbridge/scales"
)

func TestWhatProbePrintsIsAWorkingConfig(t *testing.T) {
	scale, err := serialsim.New(serialsim.Config{Protocol: "rice-lake"})
	servertest.Must(t, err)
	scale.Set(message.MustDecimal("31.5"), message.Stable)
	line, err := serialsim.Open(filepath.Join(t.TempDir(), "tty"), scale)
	servertest.Must(t, err)
	defer func() { servertest.Must(t, line.Unplug()) }()

	var out strings.Builder
	command := newProbeCommand()
	command.SetArgs([]string{line.Port(), "--listen", "1m"})
	command.SetOut(&out)
	command.SetErr(io.Discard)
	servertest.Must(t, command.ExecuteContext(t.Context()))

	var pasted struct {
		Scales []scales.Config `yaml:"scales"`
	}
	servertest.Must(t, settings.Parse("pasted.yaml", []byte(out.String()), &pasted))
	trial := scales.Try(t.Context(), pasted.Scales[0])[0]
	if !strings.Contains(out.String(), "showing 31.5 kg") || !strings.HasPrefix(trial.Reading, "weight 31.5 kg") {
		t.Errorf("printed %s, which reads %q, %+v", out.String(), trial.Reading, trial.Problem)
	}
}

func TestProbeLooksIntoAModbusLine(t *testing.T) {
	scale, err := serialsim.New(serialsim.Config{Protocol: "modbus", Variant: "laumas", UnitID: 3})
	servertest.Must(t, err)
	meter := serialsim.NewPLC(serialsim.PLCConfig{UnitID: 2, Exception: func(request serialsim.Request) byte {
		if request.Function > serialsim.ReadInput {
			t.Errorf("probe wrote: %+v", request)
		}
		if request.Function != serialsim.ReadInput || request.First+request.Count > 2 {
			return 2
		}
		return 0
	}})
	meter.Store(serialsim.ReadInput, 0, 0x199A, 0x4366)
	line, err := serialsim.Open(filepath.Join(t.TempDir(), "tty"), scale, meter.Scale)
	servertest.Must(t, err)
	defer func() { servertest.Must(t, line.Unplug()) }()

	for flags, want := range map[string]string{
		"--unit-id 2-3 --timeout 5s":                       `^unit 2 answers\nunit 3 answers\n$`,
		"--unit-id 2 --registers 30001-30003 --timeout 5s": `(?s)30001 +199A +CDAB +6554 +6554 +1130764698 +1130764698 +230.1 .*30003 +refused: it has no such register`,
		"--unit-id 3 --listen 1ms":                         `preset: laumas\s+framing: rtu\s+unit_id: 3`,
		"--unit-id 2 --listen 1ms":                         `unit 2 answers .* no scale that we know`,
		"--registers 40001-30001":                          `must rise within one table`,
	} {
		var out strings.Builder
		command := newProbeCommand()
		command.SetArgs(append([]string{line.Port()}, strings.Fields(flags)...))
		command.SetOut(&out)
		command.SetErr(io.Discard)
		if err := command.ExecuteContext(t.Context()); err != nil {
			out.WriteString(err.Error())
		}
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("%s printed:\n%s", flags, out.String())
		}
	}
}

func TestAServersTextStaysTextInTheConfigThatProbePrints(t *testing.T) {
	const name, node = `a"b: ${HOME} #`, "ns=2;s=x}\n${file:/etc/hostname}$${A}"
	var out strings.Builder
	printSurvey(&out, &opcua.Survey{
		Server:    opcua.Server{Endpoint: "opc.tcp://plc", Security: opcua.NoSecurity},
		Variables: []opcua.Variable{{Name: name, Node: node, Usable: true}, {Name: "array", Node: "i=1"}},
	})
	var pasted struct {
		OPCUA []opcua.Config `yaml:"opcua"`
	}
	servertest.Must(t, settings.Parse("pasted.yaml", []byte(out.String()), &pasted))
	if channels := pasted.OPCUA[0].Channels; len(channels) != 1 || channels[name].Node != node {
		t.Errorf("printed %s, which reads as %+v", out.String(), channels)
	}
}
