package listener

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"io"
	"log/slog"
	"net"
	"os"
	"reflect"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt/packet"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them than there are cores can run at once.
	if err := flag.Set("test.parallel", "12"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// rig is a running listener on loopback.
type rig struct {
	*Listener
	t    testing.TB
	cfg  Config
	sink *memorySink
	stop func()
}

func start(t testing.TB, cfg Config) *rig { return startOn(t, cfg, newMemorySink()) }

func startOn(t testing.TB, cfg Config, sink *memorySink) *rig {
	t.Helper()
	cfg.Listen = "127.0.0.1:0"
	l, err := New(cfg, sink, slog.New(slog.DiscardHandler))
	check(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error)
	go func() { result <- l.Run(ctx) }()
	r := &rig{Listener: l, t: t, cfg: cfg, sink: sink, stop: sync.OnceFunc(func() {
		cancel()
		if err := <-result; err != nil {
			t.Error(err)
		}
	})}
	t.Cleanup(r.stop)
	return r
}

func (r *rig) reload(cfg Config) {
	r.t.Helper()
	apply, err := r.Prepare(cfg)
	check(r.t, err)
	apply()
}

// powerCut starts a new listener on what this one has synced.
func (r *rig) powerCut() *rig { return startOn(r.t, r.cfg, r.sink.afterPowerCut()) }

func (r *rig) await(what string, done func(Stats) bool) {
	r.t.Helper()
	servertest.Eventually(r.t, what, func() bool { return done(r.Stats()) })
}

func (r *rig) awaitConnections(count int) {
	r.t.Helper()
	r.await("connections to end", func(s Stats) bool { return s.Connections == count })
}

var check = servertest.Must

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}

// The functions below spell packets by hand, so that the tests do not lean on the codec.

func wire(first byte, fields ...string) string {
	var body []byte
	for _, field := range fields {
		body = append(body, field...)
	}
	return string(binary.AppendUvarint([]byte{first}, uint64(len(body)))) + string(body)
}

func u16(value int) string { return string([]byte{byte(value >> 8), byte(value)}) }
func u32(value int) string { return u16(value>>16) + u16(value) }

func text(value string) string { return u16(len(value)) + value }

func varint(value int) string { return string(binary.AppendUvarint(nil, uint64(value))) }

func puback(id int) string  { return wire(0x40, u16(id)) }
func pubrec(id int) string  { return wire(0x50, u16(id)) }
func pubrel(id int) string  { return wire(0x62, u16(id)) }
func pubcomp(id int) string { return wire(0x70, u16(id)) }

const (
	pingreq, pingresp, disconnect = "\xC0\x00", "\xD0\x00", "\xE0\x00"

	// Flags of a PUBLISH.
	retain, qos1, qos2, dup = 1, 2, 4, 8
)

// hello describes a CONNECT. The zero value is an anonymous 3.1.1 client with a clean session.
type hello struct {
	v5, resume         bool
	id, user, password string
	keepAlive          int
	properties         string
	// A will is at QoS 1, and says "gone".
	willTopic, willProperties string
}

func (h hello) properties5(properties string) string {
	if !h.v5 {
		return ""
	}
	return varint(len(properties)) + properties
}

func (h hello) connect() string {
	flags, level, tail := byte(0x02), "\x04", ""
	if h.resume {
		flags = 0
	}
	if h.v5 {
		level = "\x05"
	}
	if h.willTopic != "" {
		flags, tail = flags|0x0C, h.properties5(h.willProperties)+text(h.willTopic)+text("gone")
	}
	if h.user != "" {
		flags, tail = flags|0xC0, tail+text(h.user)+text(h.password)
	}
	return wire(0x10, text("MQTT"), level, string([]byte{flags}), u16(h.keepAlive), h.properties5(h.properties), text(h.id), tail)
}

// publish spells a PUBLISH in either direction.
func (h hello) publish(flags byte, id int, topic, payload string, properties ...string) string {
	all, packetID := "", ""
	for _, property := range properties {
		all += property
	}
	if flags&(qos1|qos2) != 0 {
		packetID = u16(id)
	}
	return wire(0x30|flags, text(topic), packetID, h.properties5(all), payload)
}

func (h hello) subscribeTo(filter string, options byte) string {
	return wire(0x82, u16(9), h.properties5(""), text(filter), string([]byte{options}))
}

func (h hello) suback(code byte) string {
	return wire(0x90, u16(9), h.properties5(""), string([]byte{code}))
}

type client struct {
	hello
	t      testing.TB
	conn   net.Conn
	reader *bufio.Reader
	// From the CONNACK.
	code    byte
	present bool
	connack string
}

func newClient(t testing.TB, conn net.Conn) *client {
	t.Cleanup(func() { _ = conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(servertest.Patience)))
	return &client{t: t, conn: conn, reader: bufio.NewReader(conn)}
}

func (r *rig) dial() *client { return r.dialAt(r.Addr()) }

func (r *rig) dialAt(address net.Addr) *client {
	r.t.Helper()
	conn, err := net.Dial("tcp", address.String())
	check(r.t, err)
	return newClient(r.t, conn)
}

func (r *rig) connect(h hello) *client {
	r.t.Helper()
	c := r.dial().greet(h)
	equal(r.t, "CONNACK code", c.code, 0)
	return c
}

func (c *client) greet(h hello) *client {
	c.t.Helper()
	c.hello = h
	c.send(h.connect())
	if c.connack = c.next(); c.connack[0] != 0x20 {
		c.t.Fatalf("got %q for a CONNACK", c.connack)
	}
	c.present, c.code = c.connack[2] == 1, c.connack[3]
	return c
}

func (c *client) send(packets ...string) {
	c.t.Helper()
	var all []byte
	for _, p := range packets {
		all = append(all, p...)
	}
	_, err := c.conn.Write(all)
	check(c.t, err)
}

func (c *client) next() string {
	c.t.Helper()
	first, err := c.reader.ReadByte()
	check(c.t, err)
	size, err := binary.ReadUvarint(c.reader)
	check(c.t, err)
	body := make([]byte, size)
	_, err = io.ReadFull(c.reader, body)
	check(c.t, err)
	return wire(first, string(body))
}

func (c *client) expect(packets ...string) {
	c.t.Helper()
	for _, want := range packets {
		if got := c.next(); got != want {
			c.t.Fatalf("got %.200q, want %.200q", got, want)
		}
	}
}

// expectNothing proves that nothing is ready for the client: it would come before the second answer.
func (c *client) expectNothing() {
	c.t.Helper()
	for range 2 {
		c.send(pingreq)
		c.expect(pingresp)
	}
}

// expectEnd waits for the listener to close, after giving an MQTT 5 client that reason.
func (c *client) expectEnd(reason packet.Reason) {
	c.t.Helper()
	if c.v5 && reason.Failed() {
		c.expect(wire(0xE0, string([]byte{byte(reason), 0})))
	}
	if rest, err := io.ReadAll(c.reader); len(rest) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("got %q and %v, want the end", rest, err)
	}
	c.drop()
}

func (c *client) drop() { _ = c.conn.Close() }

func (c *client) leave() {
	c.t.Helper()
	c.send(disconnect)
	c.expectEnd(packet.Success)
}

func (c *client) subscribe(filter string, options byte) *client {
	c.t.Helper()
	c.send(c.subscribeTo(filter, options))
	c.expect(c.suback(options & 3))
	return c
}

// put publishes at QoS 1 and waits for the acknowledgement.
func (c *client) put(flags byte, topic, payload string, properties ...string) {
	c.t.Helper()
	c.send(c.publish(qos1|flags, 77, topic, payload, properties...))
	c.expect(puback(77))
}

// exchange writes out and fills in, without allocating.
func (c *client) exchange(out, in []byte) {
	_, writeErr := c.conn.Write(out)
	_, readErr := io.ReadFull(c.reader, in)
	if err := errors.Join(writeErr, readErr); err != nil {
		c.t.Fatal(err)
	}
}
