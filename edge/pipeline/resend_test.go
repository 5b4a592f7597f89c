package pipeline_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
)

// Each of these gives the payload of a device's nth message.
func fineTime(n int) string    { return fmt.Sprintf(`{"ts":%d,"value":1}`, epoch+1+10*int64(n)) }
func coarseTime(n int) string  { return fmt.Sprintf(`{"ts":%d,"value":1}`, epoch+int64(n)/10*1000) }
func stoppedTime(int) string   { return fineTime(0) }
func uptime(n int) string      { return fmt.Sprintf(`{"ts":"1970-01-01T00:00:%02d.500Z","value":1}`, n) }
func seqOnly(n int) string     { return fmt.Sprintf(`{"seq":%d,"value":1}`, n) }
func steady(int) string        { return "1" }
func changing(n int) string    { return fmt.Sprint(n) }
func secondsOnly(n int) string { return fmt.Sprintf(`{"ts":%d,"value":%d}`, epoch/1000+int64(n)/4, n) }

// A device sends 20 messages, and after the interruption the last three again.
func TestWhatCountsAsAResend(t *testing.T) {
	broken := func(r *rig) { r.reconnect(false) }
	closed := func(r *rig) { r.reconnect(true) }
	unbroken := func(*rig) {}
	const resend, distinct = 20, 23
	for name, c := range map[string]struct {
		payload   func(int) string
		interrupt func(*rig)
		first     mqtt.Publish
		// again has the first packet id of the repeats, or 0 to go on counting.
		again       mqtt.Publish
		constantIDs bool
		want        uint64
	}{
		"DUP and its packet id":             {payload: steady, interrupt: broken, again: mqtt.Publish{Dup: true, PacketID: 118}, want: resend},
		"the same on one connection":        {payload: steady, interrupt: unbroken, again: mqtt.Publish{Dup: true, PacketID: 118}, want: resend},
		"DUP and another packet id":         {payload: steady, interrupt: broken, again: mqtt.Publish{Dup: true}, want: distinct},
		"its packet id without DUP":         {payload: steady, interrupt: broken, again: mqtt.Publish{PacketID: 118}, want: distinct},
		"DUP and a constant packet id":      {payload: steady, interrupt: broken, again: mqtt.Publish{Dup: true}, constantIDs: true, want: distinct},
		"a unique time after a break":       {payload: fineTime, interrupt: broken, want: resend},
		"a unique time on one connection":   {payload: fineTime, interrupt: unbroken, want: distinct},
		"a unique time after a goodbye":     {payload: fineTime, interrupt: closed, want: distinct},
		"a unique time at QoS 2":            {payload: fineTime, interrupt: broken, first: mqtt.Publish{QoS: 2}, want: distinct},
		"a unique time from another broker": {payload: fineTime, interrupt: unbroken, first: mqtt.Publish{Relayed: true}, want: resend},
		"whole seconds written as ms":       {payload: coarseTime, interrupt: broken, want: distinct},
		"the same from another broker":      {payload: coarseTime, interrupt: unbroken, first: mqtt.Publish{Relayed: true}, want: distinct},
		"a stopped clock":                   {payload: stoppedTime, interrupt: broken, want: distinct},
		"an uptime":                         {payload: uptime, interrupt: broken, want: distinct},
		"only a seq":                        {payload: seqOnly, interrupt: broken, want: distinct},
		"Mosquitto delivers again":          {payload: steady, interrupt: broken, first: mqtt.Publish{Relayed: true}, again: mqtt.Publish{Dup: true, PacketID: 118}, want: resend},
		"RabbitMQ delivers again":           {payload: steady, interrupt: broken, first: mqtt.Publish{Relayed: true}, again: mqtt.Publish{Dup: true, PacketID: 1, Redelivered: true}, want: resend},
		"a broker's DUP and a new id":       {payload: secondsOnly, interrupt: broken, first: mqtt.Publish{Relayed: true}, again: mqtt.Publish{Dup: true, PacketID: 1}, want: distinct},
	} {
		for _, crash := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, crash %v", name, crash), func(t *testing.T) {
				r := newRig(t)
				publish := mqtt.Publish{Topic: "devices/a/raw", QoS: max(c.first.QoS, 1), Relayed: c.first.Relayed, PacketID: 100}
				send := func(n int) {
					if !c.constantIDs {
						publish.PacketID++
					}
					publish.Payload = []byte(c.payload(n))
					r.publish(publish)
				}
				for n := range 20 {
					send(n)
				}
				before := r.connection
				c.interrupt(r)
				r.commit()
				if crash && r.connection != before {
					r.crash()
				}
				publish.Dup, publish.Redelivered = c.again.Dup, c.again.Redelivered
				if c.again.PacketID > 0 {
					publish.PacketID = c.again.PacketID - 1
				}
				for n := 17; n < 20; n++ {
					send(n)
				}
				if got := r.counted(); got != c.want {
					t.Errorf("counted %d, want %d", got, c.want)
				}
			})
		}
	}
}

func TestEventsAtQoS2ThatShareAnUptimeAllCount(t *testing.T) {
	r := newRig(t)
	for n := range 20 {
		event := fmt.Sprintf(`{"type":"CYCLE_DONE","time":12.%d}`, n%3)
		r.publish(mqtt.Publish{Topic: "devices/a/event", Payload: []byte(event), QoS: 2, PacketID: uint16(n + 1)})
	}
	if status := r.Status(); status.Resends > 0 || status.Events != 21 {
		t.Errorf("got %+v, want 20 events after DEVICE_CONNECTED", status.Counters)
	}
}

func TestAResentCounterBooksItsRiseOnce(t *testing.T) {
	r := newRig(t)
	r.config.Reduce.Counters = []aggregate.Counter{{Channel: "value"}}
	r.reload()
	for n := range 151 {
		r.send("a", changing(n))
		r.pass(100 * time.Millisecond)
	}
	r.reconnect(false)
	for n := 131; n <= 150; n++ {
		r.publish(mqtt.Publish{Topic: "devices/a/raw", Payload: []byte(changing(n)), QoS: 1, PacketID: uint16(n + 1), Dup: true})
	}
	r.pass(2 * time.Minute)
	if got := stored[message.Aggregate](r); len(got) != 1 || got[0].Data.Channels["value"].Consumption.String() != "150" {
		t.Errorf("got %+v", got)
	}
}

func TestThreeParcelsOnAScaleWhoseClockHasStopped(t *testing.T) {
	for _, relayed := range []bool{false, true} {
		r := newRig(t)
		for n := range 70 {
			sample := fmt.Sprintf(`{"ts":%d,"weight":%d.000,"unit":"kg","stable":true}`, int64(epoch+120), 5*(n/10%2))
			r.publish(mqtt.Publish{Topic: "devices/a/raw", Payload: []byte(sample), QoS: 1, PacketID: uint16(n + 1), Relayed: relayed})
			r.pass(100 * time.Millisecond)
		}
		if count, weighings := r.counted(), stored[message.WeightMeasured](r); count != 70 || len(weighings) != 3 {
			t.Errorf("relayed %v: %d samples and %d weighings", relayed, count, len(weighings))
		}
	}
}

func TestForwardedAndUnreadableMessagesCountOnceByTheirPacketIDs(t *testing.T) {
	r := newRig(t)
	sendAll := func(dup bool) {
		for n := range uint16(10) {
			topic := [...]string{"other/topic", "devices/a/raw"}[n%2]
			r.publish(mqtt.Publish{Topic: topic, Payload: []byte("{"), QoS: 1, PacketID: n + 1, Dup: dup, Client: "c"})
		}
		r.commit()
	}
	sendAll(false)
	r.crash()
	sendAll(true)
	if status := r.Status(); status.Resends != 10 || status.Forwarded > 0 || status.Invalid > 0 {
		t.Errorf("got %+v", status.Counters)
	}
}

func TestADevicesFirstMessageIsAResendOnlyByBothProofs(t *testing.T) {
	for payload, want := range map[string]uint64{fineTime(0): 1, steady(0): 2, fineTime(-100_000): 2} {
		r := newRig(t)
		r.send("a", payload)
		r.reconnect(false)
		r.publish(mqtt.Publish{Topic: "devices/a/raw", Payload: []byte(payload), QoS: 1, PacketID: 1, Dup: true})
		if got := r.counted(); got != want {
			t.Errorf("%s: counted %d, want %d", payload, got, want)
		}
	}
}

// A sleeper's packet ids start at 1 each time. The first copy of its next message is lost, so that comes with DUP.
func TestADoorThatOpensAgainAfterAGoodbyeIsNoResend(t *testing.T) {
	r := newRig(t)
	r.send("door", "1")
	r.send("door", "0")
	r.reconnect(true)
	r.publish(mqtt.Publish{Topic: "devices/door/raw", Payload: []byte("1"), QoS: 1, PacketID: 1, Dup: true})
	if got := r.counted(); got != 3 {
		t.Errorf("counted %d of 3", got)
	}
}

func TestAClientThatLeavesWithMessagesInFlightSendsThemAgain(t *testing.T) {
	for name, c := range map[string]struct {
		payload func(int) string
		count   int
	}{"a long run": {changing, 64}, "a running clock": {fineTime, 5}} {
		r := newRig(t)
		for n := range c.count {
			r.send("a", c.payload(n))
		}
		r.reconnect(true)
		for n := c.count - 3; n < c.count; n++ {
			r.publish(mqtt.Publish{Topic: "devices/a/raw", Payload: []byte(c.payload(n)), QoS: 1, PacketID: uint16(n + 1), Dup: true})
		}
		if got := r.counted(); got != uint64(c.count) {
			t.Errorf("%s: counted %d of %d", name, got, c.count)
		}
	}
}
