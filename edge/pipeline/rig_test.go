package pipeline_test

import (
	"encoding/json"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/pipeline"
	"github.com/weighbridge-io/weighbridge/edge/source"
	"github.com/weighbridge-io/weighbridge/scales"
)

// epoch is the start of a minute, in milliseconds.
const epoch = 1798761600000

// rig is a pipeline on a real buffer behind the MQTT sink, in virtual time, with the test in place of Run.
type rig struct {
	testing.TB
	*pipeline.Pipeline
	config   config.Config
	buffer   *buffer.Buffer
	mqtt     *source.MQTTSink
	scales   input.Sink
	dir      string
	folder   string
	now      message.Instant
	uplinkUp bool
	// connection is what the next publishes arrive on, and number the packet id of the last.
	connection uint64
	number     uint16
}

type blind struct{}

func (blind) Message(*message.Envelope, []byte) {}
func (blind) Sample(string, *message.Sample)    {}
func (blind) Frame(string, []byte, string)      {}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newRig has the serial scale floor1.
func newRig(t testing.TB) *rig {
	r := &rig{TB: t, dir: t.TempDir(), uplinkUp: true}
	r.config = config.Config{Site: "s", Gateway: "g", MaxDevices: 1000, Scales: []config.Scale{{Link: scales.Config{ID: "floor1"}}}}
	r.now.Wall = epoch * message.Time(time.Millisecond)
	r.open()
	t.Cleanup(func() { must(t, r.buffer.Close()) })
	return r
}

func (r *rig) plan() pipeline.Plan {
	plan, err := r.config.Plan()
	must(r, err)
	return plan
}

func (r *rig) open() {
	store, recovered, err := buffer.Open(buffer.Options{Dir: r.dir, Config: r.config.Buffer, UnsafeNoSync: true})
	must(r, err)
	r.buffer, r.now.Mono = store, 0
	r.connection++
	r.Pipeline, err = pipeline.New(pipeline.Options{
		Gateway: r.config.Name(), Buffer: store, Recovered: recovered, Folder: r.folder, Plan: r.plan(),
		Observer: blind{}, UplinkUp: func() bool { return r.uplinkUp }, Log: slog.New(slog.DiscardHandler),
		Clock: func() message.Instant { return r.now },
	})
	must(r, err)
	r.scales = r.Sink(config.SourceScales, "w/")
	r.mqtt, err = source.NewMQTTSink(&r.config, r.Sink("listener", "l/"))
	must(r, err)
}

func (r *rig) reload() {
	apply, err := r.mqtt.Prepare(&r.config)
	must(r, err)
	r.Apply(r.plan())
	apply()
}

// crash loses whatever is not committed.
func (r *rig) crash() {
	must(r, r.buffer.Close())
	r.open()
}

func (r *rig) wipe() {
	must(r, r.buffer.Close())
	must(r, os.RemoveAll(r.dir))
	r.open()
}

func (r *rig) work() { must(r, r.Step()) }

func (r *rig) commit() {
	r.Await(r.Update(func(*pipeline.Tx) {}), 0)
	r.work()
}

// pass lets time go by, waking whenever Run would.
func (r *rig) pass(duration time.Duration) {
	for end := r.now.Mono + duration; r.now.Mono < end; r.work() {
		step := max(min(r.NextWork(), end)-r.now.Mono, 0)
		r.now = message.Instant{Wall: r.now.Wall.Add(step), Mono: r.now.Mono + step}
	}
}

func (r *rig) publish(publish mqtt.Publish) mqtt.Verdict {
	publish.Connection = r.connection
	tx := r.mqtt.Begin()
	defer tx.End()
	return tx.Publish(&publish)
}

func (r *rig) send(device, text string) mqtt.Verdict {
	r.number++
	return r.publish(mqtt.Publish{Topic: "devices/" + device + "/raw", Payload: []byte(text), QoS: 1, PacketID: r.number})
}

func (r *rig) end(connection uint64, clean bool) {
	tx := r.mqtt.Begin()
	defer tx.End()
	if clean {
		tx.ConnectionClosed(connection)
	} else {
		tx.ConnectionLost(connection)
	}
}

// reconnect ends the connection, and starts another.
func (r *rig) reconnect(clean bool) {
	r.end(r.connection, clean)
	r.connection++
}

// stored gives the committed messages of one type, oldest first.
func stored[D message.Data](r *rig) (events []message.Event[D]) {
	r.Helper()
	var zero D
	for parcel, err := range r.buffer.Parcels(zero.Type().Exchange()) {
		must(r, err)
		if parcel.Type == zero.Type() {
			events = append(events, message.Event[D]{})
			must(r, json.Unmarshal(parcel.Body, &events[len(events)-1]))
		}
	}
	return events
}

// counted lets every minute end, and adds up the samples in all aggregates.
func (r *rig) counted() (count uint64) {
	r.pass(2 * time.Minute)
	for _, event := range stored[message.Aggregate](r) {
		for _, channel := range event.Data.Channels {
			count += channel.Count
		}
	}
	return count
}
