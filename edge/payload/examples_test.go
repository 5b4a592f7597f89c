package payload_test

import (
	"path/filepath"
	"testing"

	"github.com/weighbridge-io/weighbridge/edge/config"
)

const (
	pdin    = `{"code":"event","cid":3,"data":{"eventno":"12","payload":{"/iolinkmaster/port[2]/iolinkdevice/pdin":`
	simatic = "ie/d/j/simatic/v1/s7c1/dp/r/plc1/default"
)

// shipped has payloads for each file in configs/routes.
var shipped = map[string][]example{
	"tasmota.yaml": {
		{"tele/pump/SENSOR", `{"Time":"2026-05-04T08:30:00","DS18B20":{"Temperature":nan},"ENERGY":{"Power":340},"TempUnit":"C"}`,
			"pump: DS18B20.Temperature=missing ENERGY.Power=340 TempUnit='C' @2026-05-04T06:30:00.000Z"},
		{"tele/pump/SENSOR", `{"Time":"1970-01-01T00:00:14","ENERGY":{"Power":0}}`, "pump: ENERGY.Power=0 !replaced"},
		{"tele/pump/LWT", "Offline", "pump: online=false"},
	},
	"shelly.yaml": {
		{"shellies/plug-1/relay/0/power", "41.70", "plug-1: power=41.70[W]"},
		{"shellies/plug-1/relay/0/energy", "1200", "plug-1: energy=1200"},
		{"shellies/plug-1/online", "true", "plug-1: online=true"},
		{"plug-2/events/rpc", `{"src":"plug-2","method":"NotifyStatus","params":{"ts":1777883400.25,"switch:0":{"id":0,"apower":41.7,"output":true}}}`,
			"plug-2: power=41.7[W] output='true' @2026-05-04T08:30:00.250Z"},
		{"plug-2/events/rpc", `{"method":"NotifyStatus","params":{"ts":1777883400,"switch:1":{"id":1,"apower":7.5}}}`,
			"plug-2: switch:1.apower=7.5 @2026-05-04T08:30:00.000Z"},
		{"ht-1/events/rpc", `{"method":"NotifyFullStatus","params":{"ts":1777883400,"temperature:0":{"tC":21.4}}}`,
			"ht-1: temperature:0.tC=21.4 @2026-05-04T08:30:00.000Z"},
		{"plug-2/events/rpc", `{"method":"NotifyEvent","params":{"events":[{"id":0,"event":"single_push","ts":1777883400}]}}`,
			"plug-2: events.0.id=0 events.0.ts=1777883400 events.0.event='single_push'"},
		{"plug-2/online", "false", "plug-2: online=false"},
		{"shellies/plug-1/relay/0", "on", "plug-1: relay.0='on'"},
		{"shellies/plug-1/relay/1/power", "7.5", "plug-1: relay.1.power=7.5"},
		{"shellies/ht-2/sensor/temperature", "21.4", "ht-2: sensor.temperature=21.4"},
		{"plug-2/status/switch:0", `{"apower":41.7,"aenergy":{"total":9.5}}`, "plug-2: switch:0.apower=41.7 switch:0.aenergy.total=9.5"},
		{"devices/status/raw", "1", "status: value=1"},
	},
	"esphome.yaml": {
		{"boiler/sensor/flow_temp/state", "61.5", "boiler: flow_temp=61.5"},
		{"boiler/sensor/flow_temp/state", "nan", "boiler: flow_temp=missing"},
		{"boiler/binary_sensor/flame/state", "ON", "boiler: flame='ON'"},
		{"boiler/status", "online", "boiler: online=true"},
		{"boiler/debug", "booting", "none"},
	},
	"zigbee2mqtt.yaml": {
		{"zigbee2mqtt/yard/gate", `{"temperature":22.1,"contact":true,"last_seen":"2026-05-04T08:30:00.250Z"}`,
			"yard/gate: temperature=22.1 contact='true' @2026-05-04T08:30:00.250Z"},
		{"zigbee2mqtt/probe", `{"battery":93}`, "probe: battery=93"},
		{"zigbee2mqtt/probe/availability", `{"state":"online"}`, "probe: online=true"},
		{"zigbee2mqtt/z1/power", "0", "z1: power=0"},
		{"zigbee2mqtt/yard/gate/contact", "true", "yard/gate: contact='true'"},
		{"zigbee2mqtt/yard/gate/availability", "offline", "yard/gate: online=false"},
		{"zigbee2mqtt/yard/gate/set", `{"state":"ON"}`, "none"},
		{"zigbee2mqtt/probe/set", `{"state":"ON"}`, "none"},
		{"zigbee2mqtt/bridge/devices", "[]", "none"},
	},
	"ifm-io-link.yaml": {
		{"iolink/m1", pdin + `{"code":200,"data":"02EEFF01"}}}}`, "m1: distance=75.0[mm] switched='1'"},
		{"iolink/m1", pdin + `{"data":"02EEFF01"},"/processdatamaster/temperature":{"data":41}}}}`,
			"m1: distance=75.0[mm] /processdatamaster/temperature.data=41 switched='1'"},
		{"iolink/m1", pdin + `{"code":200,"data":"FFF60000"}}}}`, "m1: distance=-1.0[mm] switched='0'"},
		{"iolink/m1", pdin + `{"code":503,"data":null}}}}`, "m1: distance=missing[mm]"},
		{"iolink/m1", pdin + `{"code":503}}}}`, "m1: distance=missing[mm]"},
		{"iolink/m1", pdin + `{"code":200,"data":"02EE"}}}}`, "invalid: has 16 bits"},
	},
	"advantech-wise.yaml": {
		{"Advantech/00D0C9000001/data", `{"s":9,"t":"2026-05-04T08:30:00Z","q":192,"c":1,"ai1":4.025,"ai2":9999.9999,"di1":false,"di1":false}`,
			"00D0C9000001: ai1=4.025 ai2=missing di1='false' @2026-05-04T08:30:00.000Z"},
	},
	"wago.yaml": {
		{"wago/pfc/telemetry", `{"CollectionId":1,"TagData":[{"Time":"2026-05-04T08:30:00.250Z","Values":{"Level":48.5}},{"Values":{"Level":49},"Time":"2026-05-04T08:30:01Z"}]}`,
			"pfc: Level=48.5 @2026-05-04T08:30:00.250Z | Level=49 @2026-05-04T08:30:01.000Z"},
	},
	"siemens.yaml": {
		{simatic, `{"seq":5,"vals":[{"id":"104","qc":3,"ts":"2026-05-04T08:30:00.2500000Z","val":5.75},{"id":"105","qc":0,"ts":"2026-05-04T08:30:00.2500000Z","val":0}]}`,
			"plc1: pressure=5.75[bar] 105=missing @2026-05-04T08:30:00.250Z"},
		{simatic, `{"ts":"2026-05-04T08:30:00Z","vals":[{"id":"7","qc":3,"val":"9007199254740993"},{"id":"7","qc":3,"val":2}]}`,
			"plc1: 7=9007199254740993 @2026-05-04T08:30:00.000Z | 7=2 @2026-05-04T08:30:00.000Z"},
		{"cc7/press", `{"Timestamp":"2026-05-04T08:30:00+00:00","DataItems":[{"Variable":"Press1","Type":"REAL","Value":"5.75","QualityCode":"GOOD"},{"Variable":"Mode","Value":"auto"}]}`,
			"press: Press1=5.75 Mode='auto' @2026-05-04T08:30:00.000Z"},
	},
	"cbor.yaml": {
		{"cbor/s1/data", fromHex("a3 66776569676874 c482 22 193034 64756e6974 626b67 66737461626c65 f5"), "s1: weight=12.340[kg] stable=true"},
		{"cbor/s1/event", fromHex("a1 6474797065 634a414d"), `s1: JAM {"type":"JAM"}`},
		{"cbor/tank/senml", fromHex("81 a3 00 656c6576656c 01 616d 02 f93e00"), "tank: level=1.5[m]"},
	},
	"senml.yaml": {
		{"senml/tank", `[{"bt":1777883400,"n":"level","u":"m","v":1.85},{"n":"level","u":"m","t":10,"v":1.87}]`,
			"tank: level=1.85[m] @2026-05-04T08:30:00.000Z | level=1.87[m] @2026-05-04T08:30:10.000Z"},
	},
	"sparkplug.yaml": {
		{"spBv1.0/hall/DBIRTH/edge1/scale", spPayload(0, 1, spMetric("Scale/Net", 1, 10, 12.34), spMetric("Scale/Still", 2, 11, true), spMetric("Temp", 3, 9, float32(21.5))),
			"hall/edge1/scale: online=true hall/edge1/scale: weight=12.34[kg] Temp=21.5 stable=true"},
		{"spBv1.0/yard/NDATA/edge2", spPayload(0, 1, spMetric("Level", none, 2, uint32(0xffff))), "yard/edge2: Level=-1"},
		{"spBv1.0/STATE/scada", `{"online":true}`, "none"},
	},
	"plc-text.yaml": {
		{"plc/room/climate", "04.05.2026 10:30:00;19,5;52,0\r\n4.5.2026 10:31:00;;53,0;\r\n",
			"room: temperature=19.5 humidity=52.0 @2026-05-04T08:30:00.000Z | temperature=missing humidity=53.0 @2026-05-04T08:31:00.000Z"},
		{"plc/silo/scale", `{"stamp":"DT#2026-05-04-10:30:00","netto":"1.350,5","motion":false,"batch":"00417"}`,
			"silo: weight=1350.5[kg] batch='00417' stable=true @2026-05-04T08:30:00.000Z -> weighbridge.mqtt plant1.gw1.plc.silo.scale"},
		{"plc/faults", `{"station":"press4","code":"JAM"}`, `press4: FAULT_JAM {"station":"press4","code":"JAM"}`},
	},
}

func TestShippedConfigs(t *testing.T) {
	paths, err := filepath.Glob("../../configs/routes/*.yaml")
	if err != nil || len(paths) != len(shipped) {
		t.Fatalf("found %d configs for %d sets of examples: %v", len(paths), len(shipped), err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			loaded, err := config.Load(path)
			if err != nil {
				t.Fatal(err)
			}
			d, err := loaded.Decoder()
			examples := shipped[filepath.Base(path)]
			if err != nil || len(examples) == 0 {
				t.Fatalf("%d examples: %v", len(examples), err)
			}
			check(t, d, examples)
			for _, route := range loaded.Routes {
				leavesOut := len(route.Fields) > 0 && !route.KeepOthers
				if (leavesOut || route.AllowEmpty) && route.Forward == nil {
					t.Errorf("%s would acknowledge a reading that it does not expect, and drop it", route.Topic)
				}
			}
		})
	}
}
