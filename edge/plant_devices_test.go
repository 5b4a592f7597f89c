package edge_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/judge"
	"github.com/weighbridge-io/weighbridge/firmware-sim/serialsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// awaitValue waits for a live value in which a channel or a label has that text.
func (g *gateway) awaitValue(device, field, want string) {
	g.Helper()
	servertest.Eventually(g, fmt.Sprintf("%s of %s to be %s", field, device, want), func() bool {
		return slices.ContainsFunc(g.Of(message.TypeLiveValue, device), func(arrived judge.Message) bool {
			live := dataOf[message.LiveValue](g.T, arrived)
			return live.Labels[field] == want || (live.Values[field] != nil && live.Values[field].String() == want)
		})
	})
}

func TestAMeterAPLCAndAReaderFromTheirWiresToRabbitMQ(t *testing.T) {
	t.Parallel()
	root, err := servers.ModuleRoot()
	servertest.Must(t, err)
	plcAddr := servers.FreeAddr()
	plc := servertest.Start(t, filepath.Join(root, ".tools/asyncua/bin/python"), "opcua/testdata/server.py", plcAddr)
	meter := serialsim.NewPLC(serialsim.PLCConfig{TCP: true})
	meter.Store(serialsim.ReadInput, 2, 0, 0, 1, 0)
	line, err := serialsim.Open("tcp://127.0.0.1:0", meter.Scale)
	servertest.Must(t, err)
	t.Cleanup(func() { servertest.Must(t, line.Unplug()) })

	g := newGateway(t)
	g.build = instrumented
	reader := g.plug("reader", "", "reader: {label: truck}")
	g.keys += fmt.Sprintf(`modbus:
- id: meter
  port: %s
  timeout: 5s
  channels: {energy: {register: 30003, type: uint64, scale: 0.001}, limit: {register: 40001}}
  commands: {SET_LIMIT: {register: 40001}}
  alarms: [{name: high, channel: limit, above: 8}]
opcua:
- {id: plc, endpoint: "opc.tcp://%s", security: none, channels: {speed: {node: "ns=2;s=Speed"}, batch: {node: "ns=2;s=Batch"}}}
`, line.Port(), plcAddr)
	backend := g.start().backend()

	g.awaitValue("meter", "energy", "65.536")
	if result := backend.send(t, "meter", "SET_LIMIT", "", `{"value":12}`); result.Status != message.StatusDone {
		t.Errorf("SET_LIMIT gave %+v", result)
	}
	g.await(message.TypeAlarmRaised, "meter", 1)

	reader.line.Send("first\r\n0004512345\r\n")
	g.awaitValue("reader", "truck", "0004512345")

	g.awaitValue("plc", "speed", "1.5")
	g.awaitValue("plc", "batch", "0042")
	if result := backend.send(t, "plc", message.CommandTare, "", ""); result.Status != message.StatusRejected {
		t.Errorf("a tare gave %+v", result)
	}
	plc.Kill()
	g.await(message.TypeDeviceDisconnected, "plc", 1)
	if gone := g.Of(message.TypeDeviceDisconnected, "reader"); len(gone) > 0 {
		t.Errorf("the silent reader was reported gone: %+v", gone)
	}
	g.stop()
}

func TestAnOverloadInUnknownWordsIsAMissAndNoWeighing(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.build = instrumented
	scale := g.plug("sbi", "", "")
	g.start()
	scale.shows(t, "0.000")
	scale.load(t, "812.340", "812.340")
	scale.SetText("+ ~~~~~~~~GN\r\n")
	g.awaitLog("in place of a weight")
	scale.load(t, "0.000", "0.000")
	g.await(message.TypeWeighingMissed, scale.id, 1)
	if weighed := scale.weighings(t); len(weighed) > 0 {
		t.Errorf("weighed %v", weighed)
	}
	g.stop()
}
