package command_test

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
	"github.com/weighbridge-io/weighbridge/edge/command"
	"github.com/weighbridge-io/weighbridge/edge/pipeline"
)

// startRunner runs a gateway that knows the devices a and b, and has room for one more.
func startRunner(t *testing.T) *command.Runner {
	store, recovered, err := buffer.Open(buffer.Options{Dir: t.TempDir(), UnsafeNoSync: true})
	must(t, err)
	flow, err := pipeline.New(pipeline.Options{
		Buffer: store, Recovered: recovered, Observer: &rig{}, Log: slog.New(slog.DiscardHandler),
		Plan: pipeline.Plan{
			Settings: func(string, string) aggregate.Settings { return aggregate.Settings{} },
			Declared: map[string]bool{"a": true, "b": true}, MaxDevices: 3,
		},
	})
	must(t, err)
	runner, err := command.New(command.Options{Pipeline: flow, Sources: &rig{}, SendNow: func(message.Parcel) {}})
	must(t, err)
	var running sync.WaitGroup
	running.Go(func() { must(t, flow.Run(t.Context())) })
	running.Go(func() { must(t, runner.Run(t.Context())) })
	t.Cleanup(func() {
		running.Wait()
		must(t, store.Close())
	})
	return runner
}

func TestOrdersReachUnheardDevicesAndAllOrNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runner, sent := startRunner(t), 0
		do := func(device string, kind message.Type, data string) message.CommandResult {
			sent++
			body := fmt.Sprintf(`{"id":"%d","type":%q,"time":%q,"data":%s}`, sent, kind, message.TimeOf(time.Now()), data)
			result, err := runner.Do(t.Context(), device, []byte(body))
			must(t, err)
			return result
		}
		for _, step := range []struct {
			device               string
			kind                 message.Type
			data, result, orders string
		}{
			{"new", message.CommandStartOrder, `{"order":"A","target":500,"unit":"g"}`, `done: not connected yet: ["new"]`, "- - A"},
			{"a", message.CommandStartOrder, `{"order":"A","target":250,"unit":"g","devices":["new"]}`, "rejected: new: the order", "- - A"},
			{"a", message.CommandStartOrder, `{"order":4711,"devices":["b","a"]}`, "done", "4711 4711 A"},
			{"a", message.CommandCompleteOrder, `{"order":4711,"devices":["new"]}`, `rejected: new: the running order is "A"`, "4711 4711 A"},
			{"a", message.CommandCompleteOrder, `{"devices":["stranger"]}`, "rejected", "4711 4711 A"},
			{"a", message.CommandStartOrder, `{"order":"B","target":"heavy"}`, "rejected", "4711 4711 A"},
			{"another", message.CommandStartOrder, `{"order":"B"}`, "rejected: the gateway already has", "4711 4711 A"},
			{message.GatewaySubject, message.CommandStartOrder, `{"order":"B"}`, "rejected: name the devices", "4711 4711 A"},
			{message.GatewaySubject, message.CommandStartOrder, `{"order":"B","devices":["b","new"]}`, "done", "4711 B B"},
			{"b", message.CommandCompleteOrder, `{"devices":["a"]}`, "done", "- - B"},
		} {
			result := do(step.device, step.kind, step.data)
			var orders []string
			for _, device := range []string{"a", "b", "new"} {
				orders = append(orders, max("-", do(device, message.CommandReadState, "{}").State.Order))
			}
			if !strings.HasPrefix(result.String(), step.result) || strings.Join(orders, " ") != step.orders {
				t.Errorf("%s %s: %s, and then the orders are %v", step.kind, step.data, result, orders)
			}
		}
	})
}
