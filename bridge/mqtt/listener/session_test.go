package listener

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/packet"
)

func keptFor(seconds int) string { return "\x11" + u32(seconds) }

func TestQoS2CountsOnceAcrossPowerCuts(t *testing.T) {
	t.Parallel()
	r, h := start(t, Config{}), hello{id: "meter", resume: true}
	c := r.connect(h)
	c.send(c.publish(qos2, 1, "a", "synced"))
	c.expect(pubrec(1))
	r.sink.hang(true)
	c.send(c.publish(qos2, 2, "a", "not synced"))
	c.expectNothing()

	r = r.powerCut()
	c = r.connect(h)
	c.send(c.publish(qos2|dup, 1, "a", "synced"), c.publish(qos2|dup, 2, "a", "not synced"))
	c.expect(pubrec(1), pubrec(2))
	r.sink.hang(true)
	c.send(pubrel(1))
	c.expectNothing()
	r.sink.hang(false)
	c.expect(pubcomp(1))

	// Id 1 is free again. Id 2 is not, but a client that forgot it sends something new.
	r = r.powerCut()
	c = r.connect(h)
	c.send(c.publish(qos2, 1, "a", "synced"), c.publish(qos2, 2, "a", "new"))
	c.expect(pubrec(1), pubrec(2))
	equal(t, "taken", r.sink.payloads(), []string{"synced", "not synced", "synced", "new"})
}

func TestReceiveMaximumIsEnforced(t *testing.T) {
	t.Parallel()
	c := start(t, Config{}).connect(hello{v5: true})
	for id := 1; id <= maxUnacked+1; id++ {
		c.send(c.publish(qos2, id, "a", ""))
	}
	for id := 1; id <= maxUnacked; id++ {
		c.expect(pubrec(id))
	}
	c.expectEnd(packet.ReceiveMaxExceeded)
}

func TestAKeptPublisherStoresNothingForAMessageOrAReconnect(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	for range 3 {
		c := r.connect(hello{id: "s1", resume: true}).subscribe("devices/s1/cmd", 1)
		c.put(retain, "devices/s1/status", "online")
		c.put(0, "devices/s1/raw", "1")
		c.leave()
	}
	equal(t, "writes: session, subscription and status", r.sink.count(&r.sink.writes), 3)
}

func TestKeptSessionsGetTheirOwnMessagesAfterAPowerCut(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	one, two := hello{id: "one", resume: true}, hello{id: "two", resume: true, v5: true, properties: keptFor(3600)}
	c := r.connect(one)
	r.sink.hang(true)
	c.send(c.subscribeTo("to/one", 1))
	c.expectNothing()
	r.sink.hang(false)
	c.expect(c.suback(1))
	c.leave()
	r.connect(two).subscribe("to/two/#", 1).leave()
	sender := r.connect(hello{})
	sender.send(sender.publish(0, 0, "to/one", "QoS 0 is not queued"))
	for i := range 12 {
		sender.put(0, "to/one", strconv.Itoa(i))
	}
	sender.put(0, "to/two", "x")

	r = r.powerCut()
	c = r.connect(one)
	equal(t, "session present", c.present, true)
	for i := range 12 {
		c.expect(c.publish(qos1|dup, i+1, "to/one", strconv.Itoa(i)))
		c.send(puback(i + 1))
	}
	c.leave()
	r.connect(one).expectNothing()
	r.connect(two).expect(two.publish(qos1|dup, 1, "to/two", "x"))

	for _, h := range []hello{{id: "one"}, {id: "two"}} {
		equal(t, "session present after a clean start", r.connect(h).present, false)
	}
	equal(t, "stored", len(r.sink.Stored()), 0)
	r.await("empty queues", func(s Stats) bool { return s.QueuedBytes == 0 && s.Subscriptions == 0 })
}

func TestQoS2IsDeliveredOnceAcrossPowerCuts(t *testing.T) {
	t.Parallel()
	r, h := start(t, Config{}), hello{id: "mes", resume: true}
	c, sender := r.connect(h).subscribe("a", 2), r.connect(hello{})
	r.sink.hang(true)
	sender.send(sender.publish(qos2, 5, "a", "1"))
	sender.expectNothing()
	c.expectNothing()
	r.sink.hang(false)
	c.expect(c.publish(qos2, 1, "a", "1"))
	r.sink.hang(true)
	c.send(pubrec(1))
	c.expectNothing()

	r = r.powerCut()
	c = r.connect(h)
	c.expect(c.publish(qos2|dup, 1, "a", "1"))
	c.send(pubrec(1))
	c.expect(pubrel(1))

	r = r.powerCut()
	c = r.connect(h)
	c.expect(pubrel(1))
	c.send(pubcomp(1))
	r.await("an empty queue", func(s Stats) bool { return s.QueuedBytes == 0 })
}

func TestRetainedMessages(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Limits: Limits{RetainedSize: 1024}})
	c := r.connect(hello{})
	c.put(retain, "a/1", "old")
	c.put(retain, "a/1", "new")
	c.put(retain, "a/2", "cleared")
	c.put(retain, "a/2", "")
	c.put(retain, "a/3", "outdated")
	c.put(retain, "a/3", strings.Repeat("x", 1024))
	equal(t, "not retained", r.Stats().Dropped["retained_full"], 1)

	r = r.powerCut()
	c = r.connect(hello{v5: true}).subscribe("a/+", 0)
	c.expect(c.publish(retain, 0, "a/1", "new"))
	c.subscribe("a/+", 0x10).subscribe("a/1", 0x20).expectNothing()
	equal(t, "taken, with no replay", len(r.sink.publishes()), 6)
}

func TestSubscriptionOptions(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	c := r.connect(hello{v5: true})
	const noLocal, asPublished = 0x04, 0x08
	c.send(wire(0x82, u16(9), "\x02\x0B\x07", text("a/#"), string([]byte{1 | noLocal | asPublished})))
	c.expect(c.suback(1))
	c.put(0, "a/b", "own")
	c.subscribe("+/b", 0)
	sender := r.connect(hello{})
	sender.put(retain, "a/b", "1")
	c.expect(c.publish(qos1|retain, 1, "a/b", "1", "\x0B\x07"))

	c.send(wire(0xA2, u16(4), "\x00", text("a/#"), text("never")), c.subscribeTo("a#", 0), c.subscribeTo("$share/g", 0))
	c.expect(wire(0xB0, u16(4), "\x00\x00\x11"), c.suback(0x8F), c.suback(0x8F))
	sender.put(retain, "a/b", "2")
	c.expect(c.publish(0, 0, "a/b", "2"))
}

func TestTheClientsOwnLimitsAreKept(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	c := r.connect(hello{v5: true, properties: "\x21" + u16(1) + "\x27" + u32(64)}).subscribe("a", 1)
	sender := r.connect(hello{})
	for _, payload := range []string{"1", strings.Repeat("x", 64), "3"} {
		sender.put(0, "a", payload)
	}
	c.expect(c.publish(qos1, 1, "a", "1"))
	c.expectNothing()
	c.send(puback(1))
	c.expect(c.publish(qos1, 3, "a", "3"))
}

func TestSessionsAndMessagesExpire(t *testing.T) {
	t.Parallel()
	r, h := start(t, Config{}), hello{id: "long", v5: true, resume: true, properties: keptFor(3600)}
	r.connect(h).subscribe("a", 1).leave()
	sender := r.connect(hello{v5: true})
	sender.put(retain, "a", "brief", "\x02"+u32(1))
	sender.put(0, "a", "lasting")
	r.connect(hello{id: "short", v5: true, properties: keptFor(2)}).leave()
	r.await("expiry", func(s Stats) bool { return s.Sessions == 2 && s.Retained == 0 })
	r.connect(h).expect(h.publish(qos1, 2, "a", "lasting"))
}

func TestASlowSubscriberSlowsNobody(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Limits: Limits{QueuedSize: 1 << 20}})
	r.sink.with(func() { r.sink.countOnly = true })
	r.connect(hello{}).subscribe("big", 0)
	quick, sender := r.connect(hello{}).subscribe("small", 0), r.connect(hello{})
	for i := 0; r.Stats().Dropped["queue_full"] < 10; i++ {
		if sender.put(0, "big", strings.Repeat("x", 100_000)); i > 1000 || r.Stats().QueuedBytes > 1<<20 {
			t.Fatalf("the queue is not bounded: %+v", r.Stats())
		}
	}
	sender.put(0, "small", "1")
	quick.expect(quick.publish(0, 0, "small", "1"))
}

func TestTheOldestAbsentSessionMakesRoom(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Limits: Limits{SessionsSize: 4 * (sessionCost + 1)}})
	for _, id := range "abcde" {
		r.connect(hello{id: string(id), resume: true}).leave()
	}
	for _, id := range "bcde" {
		equal(t, "session present", r.connect(hello{id: string(id), resume: true}).present, true)
	}
	equal(t, "CONNACK code with all in use", r.dial().greet(hello{id: "a", resume: true}).code, 3)
}

func TestWills(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	display := r.connect(hello{}).subscribe("will/#", 0)
	expectWill := func(topic string, lost int) {
		t.Helper()
		display.expect(display.publish(0, 0, topic, "gone"))
		all := r.sink.publishes()
		equal(t, "marked as a will", all[len(all)-1].Will, true)
		equal(t, "lost connections", r.sink.lostConnections(), lost)
	}
	r.connect(hello{willTopic: "will/not"}).leave()
	r.connect(hello{willTopic: "will/dropped"}).drop()
	expectWill("will/dropped", 1)

	old := r.connect(hello{id: "same", v5: true, willTopic: "will/taken"})
	r.connect(hello{id: "same"})
	old.expectEnd(packet.TakenOver)
	expectWill("will/taken", 1)

	delayed := hello{id: "d", v5: true, resume: true, properties: keptFor(3600), willTopic: "will/not", willProperties: "\x18" + u32(600)}
	r.connect(delayed).drop()
	r.await("the loss", func(Stats) bool { return r.sink.lostConnections() == 2 })
	delayed.willTopic, delayed.willProperties = "will/delayed", "\x18"+u32(1)
	r.connect(delayed).drop()
	expectWill("will/delayed", 3)

	r.sink.stall("will/stalled")
	r.connect(hello{willTopic: "will/stalled"}).drop()
	r.await("the loss", func(Stats) bool { return r.sink.lostConnections() == 4 })
	display.expectNothing()
	r.sink.stall("")
	expectWill("will/stalled", 4)
}

func TestStoredFormat(t *testing.T) {
	t.Parallel()
	sink := newMemorySink()
	sink.open.values = map[string][]byte{
		"s/7/":    []byte("\x01\x07\x00\x02c1\x3C"),
		"f/7/a":   []byte("\x01\x07\x01a\x01\x00"),
		"q/7/4":   []byte("\x01\x07\x04\x01\x00\x00\x00\x01a\x02hi\x00\x01\x00"),
		"f/8/a":   []byte("\x01\x08\x01a\x01\x00"), // It has no session.
		"r/0/cut": []byte("\x01\x00\x09cut"),
	}
	r := startOn(t, Config{}, sink)
	c := r.connect(hello{id: "c1", resume: true})
	c.expect(c.publish(qos1|dup, 5, "a", "hi"))
	equal(t, "damaged", r.Stats().Dropped["damaged_record"], 2)

	sink = newMemorySink()
	sink.open.values["s/1/"] = []byte{formatVersion + 1}
	_, err := New(Config{Listen: "127.0.0.1:0"}, sink, slog.New(slog.DiscardHandler))
	if err == nil || !strings.Contains(err.Error(), "newer version") || sink.writes > 0 {
		t.Errorf("a newer format gave %v and %d writes", err, sink.writes)
	}
}

func TestACommandGoesOnlyToWhoListensNow(t *testing.T) {
	t.Parallel()
	r, h := start(t, Config{}), hello{id: "s1", resume: true}
	notSent := func(ctx context.Context) {
		t.Helper()
		if err := r.Send(ctx, "devices/s1/cmd", []byte("no")); !errors.Is(err, mqtt.ErrNotSent) {
			t.Fatalf("got %v, want ErrNotSent", err)
		}
	}
	notSent(t.Context())
	c := r.connect(h).subscribe("devices/s1/cmd", 2)
	late, cancel := context.WithDeadline(t.Context(), time.Now())
	defer cancel()
	notSent(late)
	check(t, r.Send(t.Context(), "devices/s1/cmd", []byte("tare")))
	c.expect(c.publish(qos1, 1, "devices/s1/cmd", "tare"))
	c.drop()
	r.awaitConnections(0)
	notSent(t.Context())
	r.connect(h).subscribe("devices/s1/cmd", 1).expectNothing()
	equal(t, "publishes", len(r.sink.publishes()), 0)
	r.stop()
	notSent(t.Context())
}

func TestACommandStuckInTCPIsWithdrawn(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	r.connect(hello{}).subscribe("devices/s1/cmd", 1)
	// The client reads nothing, and this is more than its TCP takes.
	command := make([]byte, 8<<20)
	r.await("the command to be written", func(Stats) bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		return r.Send(ctx, "devices/s1/cmd", command) == nil
	})
	r.await("the reset", func(s Stats) bool {
		return s.Closed["command_not_taken"] == 1 && s.Connections == 0 && s.QueuedBytes == 0
	})
}

func TestASharedSubscriptionGivesEachMessageToOneMember(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	sender := r.connect(hello{})
	sender.put(retain, "a/0", "retained")
	away := hello{id: "away", resume: true}
	r.connect(away).subscribe("$share/g/a/+", 1).leave()
	first, second := r.connect(hello{v5: true}).subscribe("$share/g/a/+", 1), r.connect(hello{}).subscribe("$share/g/a/+", 1)
	other := r.connect(hello{}).subscribe("$share/h/a/+", 0).subscribe("a/1", 0)
	for _, payload := range []string{"1", "2", "3"} {
		sender.put(0, "a/1", payload)
		other.expect(slices.Repeat([]string{other.publish(0, 0, "a/1", payload)}, 2)...)
	}
	first.expect(first.publish(qos1, 1, "a/1", "1"), first.publish(qos1, 2, "a/1", "3"))
	second.expect(second.publish(qos1, 1, "a/1", "2"))
	second.send(puback(1))

	// What a member leaves unacknowledged goes to another, and with none connected to a kept session.
	first.send(puback(1))
	first.leave()
	second.expect(second.publish(qos1, 2, "a/1", "3"))
	second.leave()
	sender.put(0, "a/1", "4")
	r.powerCut().connect(away).expect(away.publish(qos1|dup, 1, "a/1", "3"), away.publish(qos1|dup, 2, "a/1", "4"))
}

func TestASharedSubscriptionGivesNoFurtherRights(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Users: users(t, "s1", "s2")})
	s1, s2 := r.connect(as("s1")).subscribe("$share/g/devices/+/cmd", 0), r.connect(as("s2")).subscribe("$share/g/devices/+/cmd", 0)
	s1.send(s1.subscribeTo("$share/g/devices/s2/cmd", 0))
	s1.expect(s1.suback(0x87))
	for range 2 {
		check(t, r.Send(t.Context(), "devices/s2/cmd", []byte("tare")))
		s2.expect(s2.publish(0, 0, "devices/s2/cmd", "tare"))
	}
	s1.expectNothing()
}
