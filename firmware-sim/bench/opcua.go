package bench

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	opcua "github.com/gopcua/opcua/server"
	"github.com/gopcua/opcua/ua"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

// Changes come half as often as both stacks have them published, so that none replaces another.
const (
	opcuaNodes = 1000
	opcuaScan  = 200 * time.Millisecond
)

// opcuaPLC has nodes that all change in each scan, and offers no security.
func opcuaPLC(t *trial) (server, error) {
	address := netip.MustParseAddrPort(servers.FreeAddr())
	plc := opcua.New(
		opcua.EndPoint(address.Addr().String(), int(address.Port())),
		opcua.EnableSecurity("None", ua.MessageSecurityModeNone), opcua.EnableAuthMode(ua.UserTokenTypeAnonymous))
	space := opcua.NewNodeNameSpace(plc, "plant")
	var scannedAt atomic.Int64
	var served atomic.Uint64
	var channels, nodes strings.Builder
	ids := make([]*ua.NodeID, opcuaNodes)
	scannedAt.Store(time.Now().UnixMilli())
	for i := range ids {
		// The server asks for a value only when a client subscribes to it.
		ids[i] = space.AddNewVariableStringNode(fmt.Sprint("n", i), func() *ua.DataValue {
			served.Add(1)
			at := scannedAt.Load()
			value := ua.MustVariant(float64((at+int64(i))%100_000) / 100)
			return &ua.DataValue{EncodingMask: ua.DataValueValue | ua.DataValueSourceTimestamp, Value: value, SourceTimestamp: time.UnixMilli(at)}
		}).ID()
		fmt.Fprintf(&channels, "    n%d: {node: %q}\n", i, ids[i])
		fmt.Fprintf(&nodes, "    {name = \"n%d\", id = %q},\n", i, ids[i])
	}
	serving, stopServing := context.WithCancel(t.ctx)
	t.atEnd(func() error { stopServing(); return nil })
	if err := plc.Start(serving); err != nil {
		return server{}, err
	}
	t.atEnd(plc.Close)

	scanning, stopScanning := context.WithCancel(serving)
	var scanner sync.WaitGroup
	scanner.Go(func() {
		for scans := time.Tick(opcuaScan); scanning.Err() == nil; {
			scannedAt.Store((<-scans).UnixMilli())
			for _, id := range ids {
				plc.ChangeNotification(id)
			}
		}
	})
	endpoint := "opc.tcp://" + address.String()
	return server{
		setup:  setup{Keys: fmt.Sprintf(opcuaKeys, endpoint, &channels), TelegrafInput: fmt.Sprintf(opcuaInput, endpoint, &nodes)},
		served: served.Load,
		// The library blocks for ever on a change for a client that has gone.
		pause: func() { stopScanning(); scanner.Wait() },
	}, nil
}

const opcuaKeys = `opcua:
- id: plc
  endpoint: %s
  security: none
  publish_interval: 100ms
  channels:
%s`

const opcuaInput = `[[inputs.opcua_listener]]
  name = "plc"
  endpoint = %q
  security_policy = "None"
  security_mode = "None"
  subscription_interval = "100ms"
  timestamp = "source"
  nodes = [
%s  ]`
