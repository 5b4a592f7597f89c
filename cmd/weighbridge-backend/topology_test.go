package main

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/consumertest"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

const exampleTopology = "../../configs/backend/topology.yaml"

func managed(vhost servers.Vhost, args ...string) []string {
	return append(args, "--url", vhost.URL(), "--management", "http://"+vhost.AdminAddr)
}

func TestExportedDefinitionsAreTheTopology(t *testing.T) {
	t.Parallel()
	vhost := servertest.Rabbit(t)
	wantText(t, fails(t, managed(vhost, "topology", "check", exampleTopology)...), "queue weighbridge.group.mes.1of8 is missing")
	definitions := json.RawMessage(run(t, "topology", "export", exampleTopology, "--vhost", vhost.Name))
	servertest.Must(t, vhost.API(t.Context(), http.MethodPost, servers.APIPath("definitions"), definitions, nil))
	wantText(t, run(t, managed(vhost, "topology", "check", exampleTopology)...), "ok:")

	// No group has a consumer, and each gets just what it binds.
	broker := consumertest.Connect(t, vhost.URL(), topology.Config{})
	broker.Publish(append(consumertest.Weighings("floor1", 1, 3), consumertest.Raw("no partition header"),
		consumertest.Letter(consumertest.Event("floor1", 4, message.ScaleZeroed{})))...)
	mes := topology.Group{Name: "mes", Partitions: 8}.Queues()
	want := map[string]int{"weighbridge.group.history": 5, "weighbridge.group.quality": 5, mes[0]: 1}
	want[mes[message.PartitionOf("floor1")%8]] += 3
	for _, queue := range append(mes, "weighbridge.group.history", "weighbridge.group.quality") {
		if got := broker.Queue(queue).Messages; got != want[queue] {
			t.Errorf("%s holds %d messages, want %d", queue, got, want[queue])
		}
	}
}

func TestApplyFollowsAChangedFile(t *testing.T) {
	t.Parallel()
	vhost := servertest.Rabbit(t)
	wantText(t, run(t, "topology", "apply", writeFile(t, "groups: [{name: mes}]"), "--url", vhost.URL()), "ok:", "cannot list bindings")

	changed := writeFile(t, "archive: {max_age: 168h}\ngroups: [{name: mes, bind: {events: '#.WEIGHT_MEASURED'}}]")
	wantText(t, fails(t, managed(vhost, "topology", "check", changed)...),
		"retention is not that of the file", "(#.WEIGHT_MEASURED) is missing", "weighbridge.aggregates -> weighbridge.group.mes (#) is not in the file")
	wantText(t, fails(t, "topology", "apply", changed, "--url", vhost.URL()), "rabbitmqctl set_policy", `"max-age":"7D"`)
	wantText(t, run(t, managed(vhost, "topology", "apply", changed)...), "removed binding weighbridge.events -> weighbridge.group.mes (#)")
	wantText(t, run(t, managed(vhost, "topology", "check", changed, "--json")...), `{"problems":[],"notes":[]}`)

	wantText(t, fails(t, "topology", "apply", writeFile(t, "groups: [{name: mes, delivery_limit: 5}]"), "--url", vhost.URL()), "x-delivery-limit")
	wantText(t, fails(t, "topology", "apply", writeFile(t, "groups: [{name: mes, partitions: 2}]"), "--url", vhost.URL()), "another number of partitions")

	servertest.Must(t, vhost.SetPolicy(t.Context(), "cap", "group", `{"max-length":1000}`))
	servertest.Eventually(t, "the harmful policy to be noticed", func() bool {
		text, _ := try(t, managed(vhost, "topology", "check", changed)...)
		return strings.Contains(text, "a policy sets max-length on queue weighbridge.group.mes")
	})
}

func TestTheExampleConfigLoads(t *testing.T) {
	t.Setenv("AMQP_PASSWORD", "a")
	t.Setenv("POSTGRES_PASSWORD", "b")
	wantText(t, run(t, "topology", "permissions", "../../configs/backend/backend.yaml", "--gateway", "o'hare/gw.9"),
		`rabbitmqctl set_permissions -p '/' 'plant1.gw1' '^$'`, `set_topic_permissions -p '/' 'o'\''hare.gw%2E9' 'weighbridge.events'`)
}

func TestMistakesAreNamed(t *testing.T) {
	t.Chdir(t.TempDir())
	for want, args := range map[string][]string{
		"name RabbitMQ with --url":   {"tail"},
		"connection refused":         {"tail", "--url", "amqp://" + servers.FreeAddr()},
		"no history to read":         {"history", "verify"},
		"is not SITE/GATEWAY/DEVICE": {"send", "floor1", "tare"},
		"is not one of tare":         {"send", "a/b/c", "tar"},
		"first, an offset or a time": {"replay", "--from", "yesterday"},
		"is not in the topology":     {"replay", "--from", "0", "--group", "mes", "--url", "amqp://" + servers.FreeAddr()},
		"either ids":                 {"dead", "discard"},
		"unknown command":            {"dead", "lst"},
		"unable to open":             {"history", "--database", "no/such/folder.db", "--url", "amqp://" + servers.FreeAddr()},
	} {
		wantText(t, fails(t, args...), want)
	}
}
