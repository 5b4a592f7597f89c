package listener

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/packet"
)

// numbered spells count publishes at QoS 1, their acknowledgements and their payloads.
func numbered(h hello, topic string, count int) (publishes, acks, payloads []string) {
	for i := range count {
		payloads = append(payloads, strconv.Itoa(i))
		publishes = append(publishes, h.publish(qos1, i+1, topic, payloads[i]))
		acks = append(acks, puback(i+1))
	}
	return publishes, acks, payloads
}

func TestAcknowledgementsWaitForTheDiskAndKeepTheirOrder(t *testing.T) {
	t.Parallel()
	for _, h := range []hello{{id: "old"}, {id: "new", v5: true}} {
		r := start(t, Config{})
		c := r.connect(h)
		r.sink.hang(true)
		c.send(c.publish(qos1, 7, "a", "1"), c.publish(0, 0, "a", "2"), c.publish(qos2, 3, "b", "3"), c.publish(qos1|dup, 5, "a", "4"))
		c.expectNothing()
		equal(t, "taken", r.sink.payloads(), []string{"1", "2", "3", "4"})
		r.sink.hang(false)
		c.expect(puback(7), pubrec(3), puback(5))
		equal(t, "synced", r.sink.afterPowerCut().payloads(), []string{"1", "2", "3", "4"})
		c.send(pubrel(3))
		c.expect(pubcomp(3))
	}
}

func TestVersion31(t *testing.T) {
	t.Parallel()
	c := start(t, Config{}).dial()
	c.send(wire(0x10, text("MQIsdp"), "\x03\x02", u16(60), text("plc")), c.publish(qos1, 1, "a", "1"))
	c.expect("\x20\x02\x00\x00", puback(1))
}

func TestPropertiesReachTheSinkAndSubscribers(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	display := r.connect(hello{v5: true}).subscribe("a", 0)
	properties := []string{"\x01\x01", "\x03" + text("text/csv"), "\x08" + text("back"), "\x09" + text("c1"), "\x26" + text("k") + text("v")}
	r.connect(hello{v5: true, id: "s1"}).put(dup, "a", "1", properties...)
	display.expect(display.publish(0, 0, "a", "1", properties...))
	equal(t, "publish", r.sink.publishes(), []mqtt.Publish{{
		Topic: "a", Payload: []byte("1"), QoS: 1, Dup: true, PacketID: 77, Client: "s1", Connection: 2, ContentType: "text/csv",
		ResponseTopic: "back", CorrelationData: []byte("c1"), UserProperties: []message.Header{{Name: "k", Value: "v"}},
	}})
}

func TestTopicAliasesInBothDirections(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	display := r.connect(hello{v5: true, properties: "\x22" + u16(1)}).subscribe("#", 0)
	c := r.connect(hello{v5: true})
	c.put(0, "a", "1", "\x23"+u16(4))
	c.put(0, "b", "2")
	c.put(0, "", "3", "\x23"+u16(4))
	display.expect(c.publish(0, 0, "a", "1", "\x23"+u16(1)), c.publish(0, 0, "b", "2"), c.publish(0, 0, "", "3", "\x23"+u16(1)))
}

func TestUnacknowledgedPublishesAreBounded(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	c := r.connect(hello{})
	publishes, acks, payloads := numbered(c.hello, "a", 1000)
	r.sink.hang(true)
	c.send(publishes...)
	c.expectNothing()
	equal(t, "taken", len(r.sink.publishes()), maxUnacked)
	r.sink.hang(false)
	c.expect(acks...)
	equal(t, "taken", r.sink.payloads(), payloads)
}

func TestAClientThatPublishesAndLeavesAtOnceLosesNothing(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	c := r.connect(hello{willTopic: "status"})
	publishes, _, payloads := numbered(c.hello, "a", 1000)
	r.sink.hang(true)
	c.send(append(publishes, disconnect)...)
	c.drop()
	r.await("the first", func(s Stats) bool { return s.Received == maxUnacked })
	r.sink.hang(false)
	r.awaitConnections(0)
	equal(t, "taken", r.sink.payloads(), payloads)
	equal(t, "lost connections", r.sink.lostConnections(), 0)
	r.await("the goodbye", func(Stats) bool { return r.sink.count(&r.sink.closed) == 1 })
}

func TestAStallHoldsOnlyThatConnectionsPublishes(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	r.sink.stall("full")
	c := r.dial()
	c.send(hello{keepAlive: 1}.connect(), c.publish(qos1, 1, "a", "1"), c.publish(qos1, 2, "full", "2"), c.publish(qos1, 3, "a", "3"))
	c.expect("\x20\x02\x00\x00", puback(1))
	c.subscribe("news", 0)
	r.connect(hello{}).put(0, "news", "other")
	c.expect(c.publish(0, 0, "news", "other"))
	equal(t, "stalled", r.Stats().Stalled, 1)

	// This one has the same keep-alive, and falls silent later.
	r.connect(hello{keepAlive: 1}).expectEnd(packet.KeepAliveTimeout)
	c.expectNothing()
	r.sink.stall("")
	c.expect(puback(2), puback(3))
	equal(t, "taken", r.sink.payloads(), []string{"1", "other", "2", "3"})
}

func TestAStalledConnectionThatClosesIsLetGo(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	r.sink.stall("full")
	for _, count := range []int{1, 3500} { // The second is more than we hold.
		c := r.connect(hello{})
		publishes, _, _ := numbered(c.hello, "full", count)
		c.send(publishes...)
		c.drop()
		r.awaitConnections(0)
	}
	equal(t, "lost connections", r.sink.lostConnections(), 2)
}

func TestBytesMayBeSplitAnywhere(t *testing.T) {
	t.Parallel()
	r, random := start(t, Config{}), rand.New(rand.NewPCG(1, 2))
	c := r.connect(hello{v5: true})
	var stream strings.Builder
	var acks, payloads []string
	for i := range 120 {
		payloads = append(payloads, strings.Repeat(strconv.Itoa(i%10), random.IntN(1<<random.IntN(18))))
		stream.WriteString(c.publish(qos1, i+1, "t/"+strconv.Itoa(i%3), payloads[i]))
		acks = append(acks, puback(i+1))
	}
	for rest := stream.String(); rest != ""; time.Sleep(20 * time.Microsecond) {
		cut := min(1+random.IntN(1<<random.IntN(16)), len(rest))
		c.send(rest[:cut])
		rest = rest[cut:]
	}
	c.expect(acks...)
	equal(t, "taken", r.sink.payloads(), payloads)
}

func TestABrokenPacketEndsOnlyItsConnection(t *testing.T) {
	t.Parallel()
	r, h := start(t, Config{Limits: Limits{PacketSize: 2000}}), hello{v5: true}
	bystander := r.connect(hello{})
	for broken, reason := range map[string]packet.Reason{
		"\x00\x00":                     packet.ProtocolError,
		"\x30\xFF\xFF\xFF\xFF\x01":     packet.Malformed,
		"\x30" + varint(1998):          packet.TooLarge,
		"\xC1\x00":                     packet.Malformed,
		h.connect():                    packet.ProtocolError,
		h.publish(6, 1, "a", ""):       packet.Malformed,
		h.publish(qos1, 0, "a", ""):    packet.ProtocolError,
		h.publish(0, 0, "a/+", ""):     packet.BadTopic,
		h.publish(0, 0, "a\xFF", ""):   packet.BadTopic,
		h.publish(0, 0, "", ""):        packet.ProtocolError,
		h.publish(dup, 0, "a", ""):     packet.Malformed,
		h.subscribeTo("$share/g/a", 4): packet.ProtocolError,
		h.subscribeTo("a", 3):          packet.Malformed,

		h.publish(0, 0, "a", "", "\x23"+u16(maxAliases+1)): packet.BadTopicAlias,
		wire(0xE0, "\x00\x05\x11", u32(5)):                 packet.ProtocolError,
	} {
		c := r.connect(h)
		c.send(c.publish(qos1, 1, "a", "good"), broken, c.publish(qos1, 2, "a", "never"))
		c.expect(puback(1))
		c.expectEnd(reason)
	}
	bystander.put(0, "a", strings.Repeat("x", 2000-8))
	equal(t, "publishes", len(r.sink.publishes()), 16)
	equal(t, "closed", r.Stats().Closed["protocol_error"], 14)
}

func TestLimitsOnConnections(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Limits: Limits{Connections: 2}})
	first, _ := r.connect(hello{}), r.connect(hello{})
	r.dial().expectEnd(packet.QuotaExceeded)
	equal(t, "problem", r.Stats().Problems[0].Code, "mqtt_too_many_connections")
	first.leave()
	r.awaitConnections(1)
	r.connect(hello{})

	r = start(t, Config{Limits: Limits{ConnectTimeout: 100 * time.Millisecond}})
	r.dial().expectEnd(packet.Unspecified)
	equal(t, "timeouts", r.Stats().Closed["connect_timeout"], 1)
}

func TestLargePacketsShareBoundedMemory(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	r.sink.with(func() { r.sink.countOnly = true })
	large := hello{}.publish(qos1, 1, "a", strings.Repeat("x", 1<<20-16))
	var clients []*client
	for range 20 {
		c := r.connect(hello{})
		c.send(large[:4000])
		clients = append(clients, c)
	}
	var held, waiting int
	r.await("all to be read", func(Stats) bool {
		r.inLoop(func(l *loop) { held, waiting = l.conns.memory.largeBytes, len(l.conns.memory.wantLarge) })
		return waiting == 12
	})
	equal(t, "held", held, 8*len(large))
	r.connect(hello{}).put(0, "a", "small ones flow")

	sent := make(chan error)
	for _, c := range clients {
		go func() {
			_, err := c.conn.Write([]byte(large[4000:]))
			sent <- err
		}()
	}
	for _, c := range clients {
		c.expect(puback(1))
		check(t, <-sent)
	}
	r.inLoop(func(l *loop) { held = l.conns.memory.largeBytes + l.conns.memory.sharedBytes })
	equal(t, "held at the end", held, 0)
}

func TestASlowLargePacketGivesWay(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Limits: Limits{PacketSize: 2 * largeHold}})
	slow, other := r.connect(hello{v5: true}), r.connect(hello{})
	slow.send("\x30" + varint(largeHold))
	r.await("its memory", func(Stats) (granted bool) {
		r.inLoop(func(l *loop) { granted = l.conns.memory.largeBytes > 0 })
		return granted
	})
	r.inLoop(func(l *loop) {
		for _, c := range l.conns.byFD {
			c.inbox.largeSince -= largeTurn
		}
	})
	other.put(0, "a", strings.Repeat("x", readSize))
	slow.expectEnd(packet.QuotaExceeded)
}

// inLoop runs visit on the loop's goroutine.
func (r *rig) inLoop(visit func(*loop)) {
	done := make(chan struct{})
	r.loop.mailbox.post(func() {
		visit(r.loop)
		close(done)
	})
	<-done
}

func TestConnectionsLeaveLowDescriptorsFree(t *testing.T) {
	t.Parallel()
	for limit, want := range map[uint64]descriptors{256: {0, 64}, 1024: {0, 640}, 1500: {0, 640}, 4096: {1024, 2688}} {
		equal(t, fmt.Sprint("plan for ", limit), planDescriptors(limit), want)
	}
	r := start(t, Config{})
	r.connect(hello{})
	r.inLoop(func(l *loop) {
		for fd := range l.conns.byFD {
			if fd < l.acceptor.fds.lowest {
				t.Errorf("a connection has descriptor %d", fd)
			}
		}
	})
}

func TestShutdownAcknowledgesAndFiresNoWill(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	c := r.connect(hello{v5: true, willTopic: "status"})
	c.put(0, "a", "1")
	c.send(c.publish(qos1, 1, "a", "2"))
	r.await("the publish", func(s Stats) bool { return s.Received == 2 })
	r.stop()
	c.expect(puback(1))
	c.expectEnd(packet.ShuttingDown)
	equal(t, "synced", r.sink.afterPowerCut().payloads(), []string{"1", "2"})
	equal(t, "lost connections", r.sink.lostConnections(), 0)
}

func TestShutdownEndsWithAHungDisk(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	c := r.connect(hello{})
	r.sink.hang(true)
	c.send(c.publish(qos1, 1, "a", "1"))
	c.expectNothing()
	r.stop()
	c.expectEnd(packet.ShuttingDown)
}

func TestAPublishAllocatesNothing(t *testing.T) {
	r, h := start(t, Config{}), hello{v5: true}
	r.sink.with(func() { r.sink.countOnly = true })
	r.connect(hello{}).subscribe("devices/other/#", 1)
	c := r.connect(h)
	const count = 200
	var batch []byte
	for i := range count {
		batch = append(batch, h.publish(qos1, i+1, "devices/s"+strconv.Itoa(i%3)+"/raw", "12.340", "\x03"+text("text/plain"))...)
	}
	acks := make([]byte, 4*count)
	allocations := testing.AllocsPerRun(20, func() { c.exchange(batch, acks) })
	if allocations > count/20 {
		t.Errorf("%d publishes made %v allocations", count, allocations)
	}
}

func BenchmarkBacklog(b *testing.B) {
	r := start(b, Config{})
	r.sink.with(func() { r.sink.countOnly = true })
	c := r.connect(hello{})
	publishes, _, _ := numbered(c.hello, "devices/s1/raw", maxUnacked)
	batch, acks := []byte(strings.Join(publishes, "")), make([]byte, 4*maxUnacked)
	b.ReportAllocs()
	for b.Loop() {
		c.exchange(batch, acks)
	}
	b.ReportMetric(float64(b.N*maxUnacked)/b.Elapsed().Seconds(), "publishes/s")
}
