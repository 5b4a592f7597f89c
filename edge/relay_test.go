package edge_test

import (
	"os"
	"strings"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func TestShippedRouteSwitchesASimulatedTasmotaRelayAfterARestart(t *testing.T) {
	t.Parallel()
	shippedConfig, err := os.ReadFile("../configs/routes/tasmota.yaml")
	servertest.Must(t, err)
	_, routes, _ := strings.Cut(string(shippedConfig), "\nroutes:")
	g := newGateway(t)
	g.build, g.keys = instrumented, "routes:"+routes
	connect(t, g.start().mqttAddr, anyone).send("tele/pump/LWT", "Online")
	g.crash()

	// It hears everything, so only the route can say which topic is right.
	relay := connect(t, g.mqttAddr, anyone)
	relay.listen("+/pump/+")
	backend := g.backend()
	results := make(chan message.CommandResult, 1)
	go func() {
		defer close(results)
		results <- backend.send(t, "pump", "SWITCH_ON", "", "")
	}()
	if got := relay.next(); got.Topic != "cmnd/pump/POWER" || string(got.Payload) != "ON" || got.Retain {
		t.Errorf("the relay got %s", got)
	}
	relay.send("stat/pump/RESULT", `{"POWER":"ON"}`)
	if result := <-results; result.Status != message.StatusDone || string(result.Data) != `{"POWER":"ON"}` {
		t.Errorf("got %+v", result)
	}
	if result := backend.send(t, "pump", "SWITCH", "", `{"relay":"/../Reset","state":"1"}`); result.Status != message.StatusRejected {
		t.Errorf("got %+v", result)
	}
}
