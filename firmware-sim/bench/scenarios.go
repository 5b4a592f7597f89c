package bench

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
)

type scenario struct {
	name, group, title string
	run                func(*trial) error
	// mounts is set for one that needs root, for a loop device.
	mounts bool
}

var (
	// mainLoad is the plant that most scenarios use.
	mainLoad    = mqttsim.Config{Scales: 200, Rate: 100, InFlight: 32}
	oneInFlight = mqttsim.Config{Scales: 20, Rate: 100, InFlight: 1}
)

var scenarios = []scenario{
	{name: "reduce", group: "cpu", title: "The main load: 200 scales at 100 Hz, 32 in flight", run: reduce},
	{name: "oneinflight", group: "cpu", title: "20 scales at 100 Hz, one in flight", run: against(telegraf, 1.5, oneInFlight)},
	{name: "sensors2000", group: "cpu", title: "2,000 sensors at 1 Hz", run: against(telegraf, 4, mqttsim.Config{Sensors: 2000, Rate: 1})},
	{name: "sensors50", group: "cpu", title: "50 sensors at 1 Hz", run: against(telegraf, 3, mqttsim.Config{Sensors: 50, Rate: 1})},
	{name: "qos0", group: "cpu", title: "200 scales at 100 Hz, QoS 0", run: against(telegraf, 10, mqttsim.Config{Scales: 200, Rate: 100, QoS: mqttsim.QoS0})},
	{name: "untimed", group: "cpu", title: "200 scales at 100 Hz, with no time in the samples", run: against(telegraf, 5, mqttsim.Config{Scales: 200, Rate: 100, Encode: appendUntimed})},
	{name: "local", group: "cpu", title: "50 scales at 100 Hz and a local subscriber", run: localSubscriber},
	{name: "many", group: "cpu", title: "2,000 scales at 100 Hz", run: manyDevices},

	{name: "wear", group: "bytes", title: "Written to ext4: 20 serial scales and 50 sensors", run: usualWear, mounts: true},
	{name: "wearoneinflight", group: "bytes", title: "Written to ext4: 20 scales at 100 Hz, one in flight", run: oneInFlightWear, mounts: true},
	{name: "wearmain", group: "bytes", title: "Written to ext4: the main load, and no input", run: mainWear, mounts: true},
	{name: "idle", group: "bytes", title: "20 idle scales on the uplink", run: idleUplink},

	{name: "modbus", group: "sources", title: "2,000 Modbus registers a second", run: readBesideTelegraf(modbusPLC)},
	{name: "opcua", group: "sources", title: "5,000 OPC UA changes a second", run: readBesideTelegraf(opcuaPLC)},
	{name: "cbor", group: "sources", title: "The main load in CBOR", run: cborFormat.besideJSON},
	{name: "sparkplug", group: "sources", title: "The main load in Sparkplug B, at QoS 0", run: sparkplugFormat.besideJSON},

	{name: "forward", group: "forwarding", title: "Forward one for one into a quorum queue with a consumer", run: forward},
	{name: "backlog", group: "forwarding", title: "A backlog of 1,000,000 forwarded messages", run: backlog},

	{name: "variants", group: "more", title: "The main load with MQTT 5, TLS, ten channels, or a route", run: variants},
	{name: "inflight", group: "more", title: "Devices with few messages in flight", run: fewInFlight},
	{name: "subscriber", group: "more", title: "The main load behind Mosquitto", run: behindMosquitto},
	{name: "watched", group: "more", title: "The main load with the page open and metrics scraped", run: watched},
	{name: "latency", group: "more", title: "From a sample to its event, at the main load", run: eventLatency},
	{name: "serial", group: "more", title: "20 serial scales at 100 Hz", run: serialScales},
	{name: "full", group: "more", title: "The main load in an outage, with a full buffer", run: fullBuffer},
	{name: "slowdisk", group: "more", title: "The main load on a disk that takes 50 ms to sync", run: slowDisk, mounts: true},
}

// Usage lists the scenarios, each after its group.
func Usage() string {
	var list strings.Builder
	for _, s := range scenarios {
		fmt.Fprintf(&list, "%-11s %-16s %s\n", s.group, s.name, s.title)
	}
	return list.String()
}

// choose gives the named scenarios and groups in the order of their names, or all for none.
func choose(names []string) (chosen []scenario, err error) {
	if len(names) == 0 {
		return scenarios, nil
	}
	for _, name := range names {
		named := slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool { return s.name != name && s.group != name })
		if len(named) == 0 {
			return nil, fmt.Errorf("there is no scenario or group %q; the choices are:\n%s", name, Usage())
		}
		chosen = append(chosen, named...)
	}
	return chosen, nil
}
