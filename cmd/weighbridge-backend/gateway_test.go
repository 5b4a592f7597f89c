package main

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/backend/setup"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/consumertest"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// leastUsers makes a user for each role that `topology permissions` prints, and gives their URLs by role and by name.
func leastUsers(t *testing.T, vhost servers.Vhost, file string) map[string]string {
	var grants []setup.Grant
	servertest.Must(t, json.Unmarshal([]byte(run(t, "topology", "permissions", file, "--json", "--archive")), &grants))
	urls := map[string]string{}
	for _, grant := range grants {
		user := servertest.User(t, vhost, servers.Permissions{Configure: grant.Configure, Write: grant.Write, Read: grant.Read})
		for _, topic := range grant.Topics {
			servertest.Must(t, vhost.SetTopicPermissions(t.Context(), user, topic.Exchange, topic.Write, topic.Read))
		}
		urls[grant.Role] = vhost.URLAs(user, user)
		urls[grant.User] = urls[grant.Role]
	}
	return urls
}

func (g gateway) publish(t *testing.T, topic, payload string) {
	host, port, _ := strings.Cut(g.mqtt, ":")
	_, err := servers.Output(exec.CommandContext(t.Context(), "mosquitto_pub", "-h", host, "-p", port, "-q", "1", "-t", topic, "-m", payload))
	servertest.Must(t, err)
}

// The gateway, the history, tail and the sender all run with the least permissions.
func TestARealGatewayIsCommandedAndKeepsToTheSchemas(t *testing.T) {
	t.Parallel()
	vhost, database := servertest.Rabbit(t), filepath.Join(t.TempDir(), "history.db")
	file := writeFile(t, "gateways: [plant1/gw1]\ngroups: [{name: history}]")
	run(t, "topology", "apply", file, "--url", vhost.URL())
	urls := leastUsers(t, vhost, file)
	seen := background(t, "watching", "tail", "--json", "--url", urls["tail"])
	background(t, "msg=consuming", "history", "--url", urls["consumer"], "--database", database)
	agent := startGateway(t, "gw1", servers.FreeAddr(), []string{urls["gateway"]},
		"reduce: {window: 1s, states: [door], alarms: [{name: hot, channel: temp, above: 50}]}")
	_, finishPast := agent.play(t, mqttsim.Config{Prefix: "past-", Scales: 1, Fast: true, Duration: time.Minute, Window: time.Second})
	plant, _ := agent.play(t, mqttsim.Config{Scales: 1, Rate: 20})
	servertest.Eventually(t, "the scale", func() bool { return plant.Progress().Acked > 0 })

	send := func(words ...string) []string {
		return append([]string{"send", "--url", urls["sender"], "--timeout", "1m"}, words...)
	}
	const scale = "plant1/gw1/scale-1"
	for _, words := range [][]string{{"start-order", "A-1"}, {"preset-tare", "1.200", "kg"}, {"read-state"}, {"complete-order"}} {
		wantText(t, run(t, send(append([]string{scale}, words...)...)...), "done")
	}
	for range 2 {
		wantText(t, run(t, send(scale, "clear-tare", "--id", "once", "--json")...), `{"command":"once","status":"done"`)
	}
	if ran := plant.Truth()["scale-1"].Commands; len(ran) != 2 {
		t.Errorf("the scale ran %+v", ran)
	}
	wantText(t, fails(t, send("plant1/gw1/nobody", "tare")...), "rejected", "nobody")
	wantText(t, fails(t, send("plant1/gw2/scale-1", "tare")...), "unknown gateway plant1/gw2")

	agent.publish(t, "devices/oven/raw", `[{"temp":20,"door":"shut"},{"temp":90,"door":"open"},{"temp":null},{"temp":20}]`)
	agent.publish(t, "devices/oven/event", `{"type":"DOOR_OPENED","by":"hand"}`)
	agent.publish(t, "devices/oven/raw", `{"weight":"Kartoffel"}`)
	agent.publish(t, "devices/oven/status", "offline")
	agent.publish(t, "factory/log", "text")
	awaitTruth(t, database, finishPast())
	for _, kind := range []message.Type{
		message.TypeLiveValue, message.TypeAggregate, message.TypeWeightMeasured, message.TypeScaleTared, message.TypeAlarmRaised,
		message.TypeAlarmCleared, message.TypeStateChanged, message.TypeDeviceConnected, message.TypeDeviceDisconnected, message.TypeOrderStarted,
		message.TypeProductionCompleted, message.TypeCommandResult, message.TypeInvalidMessage, message.TypeGatewayHealth, "DOOR_OPENED", "factory/log",
	} {
		servertest.Eventually(t, string(kind), func() bool { return strings.Contains(seen.String(), `":"`+string(kind)+`"`) })
	}
	contract := loadContract(t)
	for line := range strings.Lines(seen.String()) {
		if strings.HasPrefix(line, `{"specversion"`) {
			contract.check(t, []byte(line))
		}
	}
	run(t, "replay", "--from", "first", "--url", urls["consumer"], "--database", database)
	broker := consumertest.Connect(t, vhost.URL(), topology.Config{})
	for _, queue := range []string{topology.QueueInvalid, topology.QueueUnrouted} {
		if kept := broker.Queue(queue).Messages; kept != 1 {
			t.Errorf("%s holds %d messages", queue, kept)
		}
	}
}

func TestTheAMQP10ExampleConsumesWeighingsAndSendsACommand(t *testing.T) {
	t.Parallel()
	vhost := servertest.Rabbit(t)
	file := writeFile(t, "gateways: [plant1/gw1]\ngroups: [{name: erp, bind: {events: ['#.WEIGHT_MEASURED', '#.COMMAND_RESULT']}}]")
	run(t, "topology", "apply", file, "--url", vhost.URL())
	urls := leastUsers(t, vhost, file)
	agent := startGateway(t, "gw1", servers.FreeAddr(), []string{urls["gateway"]}, "")
	_, finish := agent.play(t, mqttsim.Config{Scales: 1, Fast: true, Duration: time.Minute})
	finish()
	forged := weighingFrom(message.Gateway{Site: "plant1", Name: "gw2"}, 1)
	forged.Key = consumertest.Weighings("floor1", 1, 1)[0].Key
	broker := consumertest.Connect(t, vhost.URL(), topology.Config{})
	broker.Publish(forged)

	program := servertest.Build(t, "./configs/backend/amqp10", "-trimpath") // With a flag it is built here.
	example := servertest.Start(t, "env", "AMQP_URL="+urls["erp"], "COMMANDS_URL="+urls["sender"], program, "erp", "plant1.gw1.scale-1", "A-17")
	for _, want := range []string{"/plant1/gw1 scale-1 weighed ", "command start-A-17: done"} {
		servertest.Must(t, example.AwaitLog(t.Context(), want))
	}
	if dead := broker.Take("weighbridge.group.erp.dead"); string(dead.Body) != string(forged.Body) {
		t.Errorf("it rejected %s", dead.Body)
	}
}
