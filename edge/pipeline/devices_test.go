package pipeline_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/payload"
)

func TestUnreadableMessagesDoNotUseUpTheLimitOfDevices(t *testing.T) {
	for _, crash := range []bool{false, true} {
		r := newRig(t)
		r.config.MaxDevices = 6 // One is the serial scale.
		r.reload()
		for good := range 5 {
			for bad := range 7 {
				r.send(fmt.Sprint("bad-", good, "-", bad), "{")
			}
			if r.commit(); crash {
				r.crash()
			}
			r.send(fmt.Sprint("good-", good), "1")
		}
		if count, invalid := r.counted(), stored[message.InvalidMessage](r); count != 5 || len(invalid) != 35 {
			t.Errorf("crash %v: %d samples and %d invalid messages", crash, count, len(invalid))
		}
	}
}

// withProfile gives the devices on the usual topic a window of 5 s.
func (r *rig) withProfile(profile string) {
	r.config.Profiles = map[string]aggregate.Settings{"quick": {Window: 5 * time.Second}}
	r.config.Routes = []payload.Route{{Topic: "devices/{device}/raw", Profile: profile}}
}

// windowOf gives the length of the device's next window.
func (r *rig) windowOf(device string, sample func()) time.Duration {
	r.pass(2 * time.Minute)
	sample()
	r.pass(2 * time.Minute)
	var length time.Duration
	for _, event := range stored[message.Aggregate](r) {
		if event.Subject == device {
			length = event.Data.End.Sub(event.Data.Start)
		}
	}
	return length
}

func TestADeviceLosesAProfileThatIsTakenOffItsRoute(t *testing.T) {
	for name, apply := range map[string]func(*rig){"reload": (*rig).reload, "restart": (*rig).crash} {
		r := newRig(t)
		sample := func() {
			r.publish(mqtt.Publish{Topic: "devices/a/status", Payload: []byte("online")})
			r.send("a", "1")
		}
		for _, step := range []struct {
			profile string
			want    time.Duration
		}{{"quick", 5 * time.Second}, {"quick", 5 * time.Second}, {"", time.Minute}, {"quick", 5 * time.Second}} {
			r.withProfile(step.profile)
			apply(r)
			if got := r.windowOf("a", sample); got != step.want {
				t.Errorf("%s with the profile %q: a window of %v", name, step.profile, got)
			}
		}
	}
}

func TestAnMQTTMessageUnderAScalesIDHasNoEffectOnTheScale(t *testing.T) {
	r := newRig(t)
	r.withProfile("quick")
	r.reload()
	r.weigh("0.000", time.Second)
	r.send("floor1", "1")
	r.publish(mqtt.Publish{Topic: "devices/floor1/status", Payload: []byte("offline"), QoS: 1})
	r.commit()
	if gone := stored[message.DeviceDisconnected](r); len(gone) > 0 {
		t.Errorf("got %+v", gone)
	}
	if got := r.windowOf("floor1", func() { r.weigh("0.000", time.Second) }); got != time.Minute {
		t.Errorf("a window of %v", got)
	}
	if invalid := stored[message.InvalidMessage](r); len(invalid) != 2 || !strings.Contains(invalid[0].Data.Reason, "serial scale") {
		t.Errorf("got %+v", invalid)
	}
}

func TestGarbageBehindAnotherBrokerStopsNoGoodDevice(t *testing.T) {
	r := newRig(t)
	r.config.Buffer.MaxSize = 4 << 20
	r.crash()
	random := rand.New(rand.NewPCG(1, 1))
	const sent = 2000
	for n := range sent {
		garbage := []byte("{")
		for range 100 {
			garbage = fmt.Appendf(garbage, "%x", random.Uint64())
		}
		bad := r.publish(mqtt.Publish{Topic: "devices/bad/raw", Payload: garbage, QoS: 1, Relayed: true})
		good := r.publish(mqtt.Publish{Topic: "devices/good/raw", Payload: []byte("1"), QoS: 1, Relayed: true})
		if bad == mqtt.Stalled || good == mqtt.Stalled {
			t.Fatalf("message %d was stalled", n)
		}
		r.pass(20 * time.Millisecond)
	}
	count, dropped := r.counted(), uint64(0)
	for _, event := range stored[message.DataDropped](r) {
		dropped += event.Data.Count
	}
	if kept := uint64(len(stored[message.InvalidMessage](r))); count != sent || dropped == 0 || kept+dropped != sent {
		t.Errorf("%d samples; %d unreadable messages kept, and %d reported dropped", count, kept, dropped)
	}
	if r.publish(mqtt.Publish{Topic: "devices/bad/raw", Payload: []byte("{"), QoS: 1}) != mqtt.Stalled {
		t.Error("on a connection of its own, the sender of garbage can wait")
	}
}

func TestACopiedFolderIsAProblemAndKeepsItsSeries(t *testing.T) {
	r := newRig(t)
	hasProblem := func() bool {
		return slices.ContainsFunc(r.Status().Problems, func(p message.Problem) bool { return p.Code == "data_dir_copied" })
	}
	for _, step := range []struct {
		folder string
		want   bool
	}{{"first", false}, {"first", false}, {"copy", true}, {"copy", false}} {
		r.folder = step.folder
		r.crash()
		r.send("a", "{")
		if r.commit(); hasProblem() != step.want {
			t.Errorf("in the folder %q: %v", step.folder, r.Status().Problems)
		}
	}
	if invalid := stored[message.InvalidMessage](r); invalid[3].SeriesSeq != 4 {
		t.Errorf("got %+v", invalid)
	}
}

func TestALabelGoesToOneWeighingOfTheScaleThatListens(t *testing.T) {
	r := newRig(t)
	r.config.Scales[0].Settings.Weighing.LabelsFrom = []aggregate.LabelSource{{Device: "gate"}}
	r.reload()
	r.send("gate", `{"truck":"0004512345"}`)
	r.send("elsewhere", `{"truck":"other"}`)
	r.commit()
	r.crash()
	for range 2 {
		r.weigh("0.000", time.Second)
		r.weigh("5.000", time.Second)
		r.weigh("0.000", time.Second)
	}
	r.pass(12 * time.Hour)
	got := stored[message.WeightMeasured](r)
	if len(got) != 2 || got[0].Data.Labels["truck"] != "0004512345" || len(got[1].Data.Labels) > 0 {
		t.Errorf("got %+v", got)
	}
	for _, gone := range stored[message.DeviceDisconnected](r) {
		if gone.Subject == "gate" {
			t.Errorf("got %+v", gone)
		}
	}
}

func TestAtTheLimitOneMessagesDevicesDoNotDisplaceEachOther(t *testing.T) {
	r := newRig(t)
	r.config.MaxDevices = 2 // One is the serial scale.
	r.reload()
	samples := []message.Sample{{Time: r.now.Wall, Channels: []message.Channel{{Name: "value", Value: message.MustDecimal("1")}}}}
	r.Sink("hub", "h/").Deliver(&input.Delivery{
		Topic: "hub", Acknowledged: true, Inputs: []input.Input{{Device: "a", Samples: samples}, {Device: "b", Samples: samples}},
	})
	if count, invalid := r.counted(), stored[message.InvalidMessage](r); count != 1 || len(invalid) != 1 {
		t.Errorf("of two samples, %d were counted and %d refused", count, len(invalid))
	}
}
