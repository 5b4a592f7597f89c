package pipeline_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/pipeline"
)

func (r *rig) weigh(weight string, duration time.Duration) {
	for range duration / (10 * time.Millisecond) {
		sample := message.Sample{
			Time: r.now.Wall, Channels: []message.Channel{{Name: "weight", Unit: "kg", Value: message.MustDecimal(weight)}}, Stability: message.Stable,
		}
		r.scales.Deliver(&input.Delivery{Inputs: []input.Input{{Device: "floor1", Samples: []message.Sample{sample}}}})
		r.pass(10 * time.Millisecond)
	}
}

func TestAMinuteIsOneMessageAcrossACrash(t *testing.T) {
	r := newRig(t)
	for n := range 6100 {
		r.send("a", fmt.Sprintf(`{"ts":%d,"value":1}`, epoch+10*int64(n)))
		if r.pass(10 * time.Millisecond); n == 3000 {
			r.commit()
			r.crash()
			r.pass(2 * time.Second)
		}
	}
	r.pass(time.Second)
	if minutes := stored[message.Aggregate](r); len(minutes) != 1 || minutes[0].Data.Channels["value"].Count != 6000 {
		t.Errorf("got %+v", minutes)
	}
	if len(stored[message.DeviceConnected](r)) != 1 || len(stored[message.DeviceDisconnected](r)) != 0 {
		t.Error("the gateway's restart was blamed on the device")
	}
}

func TestSeriesGoOnAcrossACrashAndStartAnewAfterAWipe(t *testing.T) {
	r := newRig(t)
	last := func() message.Envelope {
		r.send("a", "not a number")
		r.commit()
		invalid := stored[message.InvalidMessage](r)
		return invalid[len(invalid)-1].Envelope
	}
	first := last()
	r.send("a", "lost before it was acknowledged")
	r.crash()
	second := last()
	r.wipe()
	third := last()
	if first.SeriesSeq != 1 || second.SeriesSeq != 2 || third.SeriesSeq != 1 ||
		second.SeriesID != first.SeriesID || third.SeriesID == first.SeriesID || third.ID == first.ID {
		t.Errorf("got %+v, %+v and %+v", first, second, third)
	}
}

func TestSerialEventIsCommittedAtOnceAndTheRestWithinASecond(t *testing.T) {
	r := newRig(t)
	r.weigh("0.000", time.Second)
	r.weigh("12.340", time.Second)
	for len(stored[message.WeightMeasured](r)) == 0 && r.now.Mono < 5*time.Second {
		before := r.Status().Events
		if r.weigh("0.000", 10*time.Millisecond); r.Status().Events > before && len(stored[message.WeightMeasured](r)) == 0 {
			t.Fatal("the weighing waits for a later commit")
		}
	}
	taken := r.Status().Samples
	r.pass(time.Second)
	r.crash()
	if got := r.counted(); got != taken || stored[message.WeightMeasured](r)[0].Data.Net.String() != "12.340" {
		t.Errorf("counted %d of %d", got, taken)
	}
}

func TestIdleGatewayNeitherWritesNorWakes(t *testing.T) {
	r := newRig(t)
	r.send("a", "1")
	r.pass(48 * time.Hour)
	commits := r.buffer.Stats().Commits
	r.commit()
	if r.NextWork() != pipeline.Never || r.buffer.Stats().Commits != commits {
		t.Errorf("next work at %v, after %d more commits", r.NextWork(), r.buffer.Stats().Commits-commits)
	}
}

func TestWeighingStampedWithTheUplinkDownIsFlagged(t *testing.T) {
	r := newRig(t)
	r.Update(func(tx *pipeline.Tx) {
		tx.Steer("floor1", func(d *aggregate.Device, emit aggregate.Emit) {
			must(t, d.BeginOrder(message.Order{Order: "A-17"}, "", tx.Now(), emit))
		})
	})
	for _, r.uplinkUp = range []bool{true, false} {
		r.weigh("0.000", time.Second)
		r.weigh("5.000", time.Second)
		r.weigh("0.000", time.Second)
		r.crash()
	}
	got := stored[message.WeightMeasured](r)
	if len(got) != 2 || got[0].Data.OrderUnconfirmed || !got[1].Data.OrderUnconfirmed || got[1].Data.Order != "A-17" {
		t.Errorf("got %+v", got)
	}
}

func TestDeviceLimitRefusesNewDevicesUntilOldOnesAreLongGone(t *testing.T) {
	r := newRig(t)
	r.config.MaxDevices = 3 // One is the serial scale.
	r.reload()
	for _, id := range []string{"a", "b", "c"} {
		r.send(id, "1")
	}
	r.end(r.connection, false)
	r.pass(2 * time.Hour)
	r.send("c", "1")
	r.commit()
	r.crash()
	if invalid := stored[message.InvalidMessage](r); len(invalid) != 1 || !strings.Contains(invalid[0].Data.Reason, "max_devices") {
		t.Errorf("got %+v", invalid)
	}
	if r.Status().Devices != 3 || r.counted() != 3 {
		t.Errorf("%d devices, %d samples", r.Status().Devices, r.counted())
	}
}

func TestALostConnectionTakesOnlyTheDevicesThatUsedItLast(t *testing.T) {
	r := newRig(t)
	first := r.connection
	r.send("stayed", "1")
	r.send("moved", "1")
	r.connection++
	r.send("moved", "1")
	r.end(first, false)
	r.commit()
	if gone := stored[message.DeviceDisconnected](r); len(gone) != 1 || gone[0].Subject != "stayed" {
		t.Errorf("got %+v", gone)
	}
	r.end(r.connection, false)
	if r.KnownConnections() > 0 {
		t.Errorf("connections are still remembered: %d", r.KnownConnections())
	}
}

func TestSensorThatConnectsOnlyToReportIsNotDisconnected(t *testing.T) {
	r := newRig(t)
	for report := range 10 {
		r.connection++
		r.send("sleeper", "21.5")
		if r.pass(90 * time.Second); report > 1 {
			r.end(r.connection, false)
		}
		r.pass(210 * time.Second)
	}
	if got := stored[message.DeviceDisconnected](r); len(got) != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestACleanCloseDisconnectsUnlessTheDeviceConnectsForEachMessage(t *testing.T) {
	r := newRig(t)
	report := func(id string, count int, interval, pause time.Duration) {
		r.connection++
		for range count {
			r.pass(interval)
			r.send(id, "1")
		}
		r.end(r.connection, true)
		r.pass(pause)
	}
	expectGone := func(want string) {
		t.Helper()
		r.commit()
		var gone []string
		for _, event := range stored[message.DeviceDisconnected](r) {
			gone = append(gone, event.Subject)
		}
		if got := strings.Join(gone, " "); got != want {
			t.Fatalf("disconnected %q, want %q", got, want)
		}
	}
	report("stream", 20, 100*time.Millisecond, 0)
	expectGone("stream")
	report("once", 1, 0, 6*time.Second)
	expectGone("stream once")
	for range 10 {
		report("script", 1, 0, 3*time.Second)
	}
	expectGone("stream once")
}

func TestWhileTheDiskHangsQoS1StallsAndQoS0IsCounted(t *testing.T) {
	r := newRig(t)
	event := mqtt.Publish{Topic: "devices/a/event", Payload: []byte(`{"type":"X","text":"` + strings.Repeat("x", 10_000) + `"}`), QoS: 1}
	taken := 0
	for ; r.publish(event) != mqtt.Stalled; taken++ {
		if taken > pipeline.MaxOpenBatch/10_000 {
			t.Fatal("the open batch has no limit")
		}
	}
	for range 3 {
		r.publish(mqtt.Publish{Topic: "devices/a/raw", Payload: []byte("1")})
	}
	r.commit()
	r.crash()
	r.pass(time.Minute)
	if got := stored[message.DataDropped](r); len(got) != 1 || got[0].Data.Count != 3 || got[0].Subject != "a" {
		t.Errorf("got %+v", got)
	}
	if r.publish(event) != mqtt.Taken {
		t.Error("still stalled")
	}
}

func BenchmarkPublish(b *testing.B) {
	r := newRig(b)
	const devices = 200
	var publishes [devices]mqtt.Publish
	for i := range publishes {
		publishes[i] = mqtt.Publish{Topic: fmt.Sprintf("devices/scale-%d/raw", i), QoS: 1}
	}
	b.ReportAllocs()
	for n := 0; b.Loop(); n++ {
		publish, tick := &publishes[n/20%devices], n/(20*devices)*20+n%20
		publish.Payload = fmt.Appendf(publish.Payload[:0], `{"ts":%d,"seq":%d,"weight":12.340,"unit":"kg","stable":true}`, epoch+int64(10*tick), tick)
		publish.PacketID++
		r.publish(*publish)
		if n%(20*devices) == 20*devices-1 {
			r.pass(200 * time.Millisecond)
		}
	}
}
