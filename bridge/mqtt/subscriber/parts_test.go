package subscriber

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
)

func TestConfigMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`{url: "MQTT://u:s3cret@h/", topics: [a/+, a/b/c, $SYS/#]}`: "",
		`{topics: [a]}`:                             "must look like",
		`{url: "ws://u:s3cret@h"}`:                  "must look like",
		`{url: "mqtt://h", tls: {server_name: h}}`:  "write mqtts://",
		`{url: "mqtt://h", topics: [a/b#]}`:         "no topic filter",
		`{url: "mqtt://h", topics: [a/+/c, a/b/+]}`: "overlaps",
		`{url: "mqtt://h", topics: ["$share/g/a"]}`: "shared",
		`{url: "mqtt://h", session_expiry: 1s}`:     "from 1m",
		`{url: "mqtt://h", max_packet_size: 1GiB}`:  "15MiB",
	} {
		var config Config
		err := settings.Parse("c.yaml", []byte(text), &config)
		if said := fmt.Sprint(err); (err == nil) != (want == "") || !strings.Contains(said, want) || strings.Contains(said, "s3cret") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestLoopsAreRefused(t *testing.T) {
	for _, c := range []struct {
		url, listen, uplink, exchange string
		loops                         bool
	}{
		{"mqtt://127.0.0.1", "127.0.0.1:1883", "amqp://127.0.0.2", "x", true},
		{"mqtt://localhost:1884", "127.0.0.1:1884", "amqp://127.0.0.2", "x", true},
		{"mqtt://127.0.0.3", ":1883", "amqp://127.0.0.2", "x", true},
		{"mqtt://127.0.0.1:1884", "0.0.0.0:1883", "amqp://127.0.0.1", "x", false},
		{"mqtt://127.0.0.3", "127.0.0.1:1883", "amqp://127.0.0.2", "amq.topic", false},
		{"mqtt://localhost:1884", "127.0.0.1:1883", "amqp://127.0.0.1", "amq.topic", true},
	} {
		uplink := link.Config{URLs: []settings.URL{settings.URL(c.uplink)}}
		err := Config{URL: settings.URL(c.url)}.CheckLoop(t.Context(), []string{c.listen}, uplink, []string{c.exchange})
		if (err != nil) != c.loops {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestANewerStoredFormatIsRefused(t *testing.T) {
	if _, err := storedFilters(&memorySink{stored: map[string][]byte{filtersKey: {filtersVersion + 1, 0}}}); err == nil {
		t.Error("it was read")
	}
}

func TestASmallWindowIsFoundAndAFalseOneLetGo(t *testing.T) {
	var c window
	now := time.Unix(0, 0)
	// round lets up to that many messages come, and reports how many had when a commit was due at once.
	round := func(offered int) (hurriedAt int) {
		count := 0
		for hurriedAt == 0 && count < offered {
			if count++; c.patience(count) == 0 {
				hurriedAt = count
			}
		}
		now = now.Add(100 * time.Millisecond)
		c.committed(count, now)
		return hurriedAt
	}
	hurried := func(rounds, offered int) (count int) {
		for range rounds {
			if round(offered) > 0 {
				count++
			}
		}
		return count
	}
	if count := hurried(100, 3); count != 0 {
		t.Errorf("a trickle hurried %d commits", count)
	}
	if count := hurried(1000, 10); count < 980 {
		t.Errorf("a window of 10 hurried only %d commits of 1000", count)
	}
	if hurried(110, 10_000); round(10_000) != ReceiveMaximum/2 {
		t.Errorf("a wide window is not used: %+v", c)
	}
}

type recorder struct{ taken []string }

func (r *recorder) hurried() bool { return true }
func (r *recorder) pong()         {}
func (r *recorder) take(_ context.Context, batch []inbound) {
	for _, m := range batch {
		r.taken = append(r.taken, fmt.Sprintf("%+v %d %v", m.Publish, m.unreadSize, m.badProperties))
	}
}

type readOnlyConn struct {
	net.Conn
	from io.Reader
}

func (c readOnlyConn) Read(into []byte) (int, error) { return c.from.Read(into) }

func FuzzWireReadsTheSameHoweverItIsSplit(f *testing.F) {
	var stream bytes.Buffer
	for _, packet := range []packets.Packet{
		&packets.Publish{Topic: "a", QoS: 1, PacketID: 7, Payload: []byte("1"), Properties: &packets.Properties{ContentType: "t", User: []packets.User{{Key: "k"}}}},
		&packets.Pingresp{},
		&packets.Publish{Topic: "b", Payload: make([]byte, 300), Properties: &packets.Properties{}},
		&packets.Publish{Topic: "c", Properties: &packets.Properties{}},
	} {
		if _, err := packet.WriteTo(&stream); err != nil {
			f.Fatal(err)
		}
	}
	f.Add(stream.Bytes())
	f.Add([]byte{0x30, 0xff, 0xff, 0xff, 0x7f})
	f.Fuzz(func(t *testing.T, data []byte) {
		read := func(from io.Reader) []string {
			var got recorder
			forPaho, _ := io.ReadAll(newWire(t.Context(), readOnlyConn{from: from}, &got, 200))
			return append(got.taken, string(forPaho))
		}
		if whole, split := read(bytes.NewReader(data)), read(iotest.OneByteReader(bytes.NewReader(data))); !slices.Equal(whole, split) {
			t.Errorf("whole %q\nsplit %q", whole, split)
		}
	})
}
