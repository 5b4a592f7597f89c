package torture

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/faults"
	"github.com/weighbridge-io/weighbridge/firmware-sim/judge"
	"github.com/weighbridge-io/weighbridge/firmware-sim/metersim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/serialsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/truth"
)

// The meters' ids.
const (
	qos0Meter      = "meter-qos0"
	sparkplugMeter = metersim.SparkplugDevice
	modbusMeter    = "meter-modbus"
	opcuaMeter     = "meter-opcua"
)

const (
	modbusConfig = `modbus:
  - {id: %s, port: %q, profile: meter, poll_interval: %v, timeout: 5s, channels: {energy: {register: 30001, type: uint64}}}
`
	opcuaConfig = `opcua:
  - {id: %s, endpoint: "opc.tcp://%s", security: none, profile: meter, sampling_interval: 0s, publish_interval: 100ms, repeat_interval: 0s,
     channels: {energy: {node: %q}}}
`
	// opcuaLag is how long a reading may wait in the OPC UA server, on a loaded machine.
	opcuaLag = 2 * time.Second
)

// meters are the devices whose readings nothing acknowledges: one for each such source in the setup.
type meters struct {
	byID map[string]*metersim.Meter
	// config has the agent's entries for those that it connects to.
	config     string
	modbusLine *serialsim.Line
	opcuaLink  *faults.Proxy

	unplug  context.CancelFunc
	playing sync.WaitGroup
}

func (w *workspace) openMeters(ctx context.Context) (m *meters, err error) {
	m = &meters{byID: map[string]*metersim.Meter{}, unplug: func() {}}
	w.onClose(func() error {
		m.unplug()
		m.playing.Wait()
		return nil
	})
	if w.setup.has(Modbus) {
		if m.modbusLine, err = m.add(modbusMeter).ServeModbus(); err != nil {
			return nil, err
		}
		w.onClose(m.modbusLine.Unplug)
		m.config += fmt.Sprintf(modbusConfig, modbusMeter, m.modbusLine.Port(), metersim.Interval)
	}
	if w.setup.has(OPCUA) {
		server, err := m.add(opcuaMeter).ServeOPCUA(ctx, w.path("opcua.log"))
		if err != nil {
			return nil, err
		}
		w.onClose(infallible(server.Close))
		if m.opcuaLink, err = w.startProxy(server.Addr); err != nil {
			return nil, err
		}
		m.config += fmt.Sprintf(opcuaConfig, opcuaMeter, m.opcuaLink.Addr(), metersim.OPCUANode)
	}
	return m, nil
}

func (m *meters) add(id string) *metersim.Meter {
	m.byID[id] = metersim.New()
	return m.byID[id]
}

// play starts the meters that publish.
func (m *meters) play(ctx context.Context, setup Setup, broker metersim.Broker) {
	ctx, m.unplug = context.WithCancel(ctx)
	if setup.has(QoS0) {
		meter := m.add(qos0Meter)
		m.playing.Go(func() { meter.Publish(ctx, broker, qos0Meter) })
	}
	if setup.has(Sparkplug) {
		meter := m.add(sparkplugMeter)
		m.playing.Go(func() { meter.PublishSparkplug(ctx, broker) })
	}
}

func (m *meters) finish() {
	for _, meter := range m.byID {
		meter.Finish()
	}
}

// expectNews gives a check that passes once each meter has had a reading from after this call in an
// aggregate. The messages that it is given may only grow.
func (m *meters) expectNews() func([]judge.Message) error {
	newest := map[string]message.Decimal{}
	for id, meter := range m.byID {
		newest[id] = message.Decimal{}
		if readings := meter.Readings(); len(readings) > 0 {
			newest[id] = readings[len(readings)-1].Value
		}
	}
	looked := 0
	return func(messages []judge.Message) error {
		for _, arrived := range messages[looked:] {
			if stats := meterStats(arrived); stats.Max != nil && stats.Max.Cmp(newest[arrived.Subject]) > 0 {
				delete(newest, arrived.Subject)
			}
		}
		looked = len(messages)
		if len(newest) > 0 {
			return fmt.Errorf("no new reading has arrived from %v", slices.Sorted(maps.Keys(newest)))
		}
		return nil
	}
}

// meterStats is zero unless the message is a meter's aggregate.
func meterStats(m judge.Message) message.ChannelStats {
	if m.Type != message.TypeAggregate {
		return message.ChannelStats{}
	}
	part, _ := judge.DataOf[message.Aggregate](m) // The judge finds a malformed one.
	return part.Channels[truth.MeterChannel]
}

// addTruth gives each meter the outages that may cost it readings.
func (m *meters) addTruth(plant truth.Plant, setup Setup, history *timeline) {
	for id, meter := range m.byID {
		device := truth.Device{Meter: &truth.Meter{Readings: meter.Readings()}}
		switch id {
		case modbusMeter:
			device.Meter.Outages = history.outagesOf(partAgent, partModbus)
		case opcuaMeter:
			device.Meter.Outages = history.outagesOf(partAgent, partOPCUA)
			for i := range device.Meter.Outages {
				device.Meter.Outages[i].From -= message.Time(opcuaLag)
			}
			// Each new session starts with the node's present value, which the last one may have had too.
			device.MayRepeat = uint64(m.opcuaLink.Accepted())
		default:
			device.Meter.OwnTime = true
			device.Meter.Outages = history.outagesOf(partAgent, partDeviceLinks)
			if !setup.has(Listener) {
				// Another broker holds QoS 0 for a while or drops it, as it likes.
				device.Meter.Outages = history.outagesOf(partAnything)
			}
		}
		plant[id] = device
	}
}
