package listener

import (
	"context"
	"crypto/tls"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt/packet"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

var plainWebSocket = WebSocket{Listen: "127.0.0.1:0"}

// dialWebSocket returns nil if the upgrade is refused.
func (r *rig) dialWebSocket(path, origin string, secure *tls.Config) *client {
	r.t.Helper()
	transport := &http.Transport{TLSClientConfig: secure}
	defer transport.CloseIdleConnections()
	options := &websocket.DialOptions{Subprotocols: []string{"mqtt"}, HTTPClient: &http.Client{Transport: transport}, HTTPHeader: http.Header{}}
	if origin != "" {
		options.HTTPHeader.Set("Origin", origin)
	}
	scheme := "ws://"
	if secure != nil {
		scheme = "wss://"
	}
	conn, _, err := websocket.Dial(context.Background(), scheme+r.WebSocketAddr().String()+path, options) //nolint:bodyclose // The library does.
	if err != nil {
		return nil
	}
	equal(r.t, "subprotocol", conn.Subprotocol(), "mqtt")
	c := newClient(r.t, websocket.NetConn(context.Background(), conn, websocket.MessageBinary))
	r.t.Cleanup(func() { _ = conn.CloseNow() })
	return c
}

func TestWebSocketKeepsThePromise(t *testing.T) {
	t.Parallel()
	r := start(t, Config{WebSocket: plainWebSocket})
	c := r.dialWebSocket("/mqtt", "", nil).greet(hello{v5: true, willTopic: "status"}).subscribe("large", 0)
	publishes, acks, payloads := numbered(c.hello, "a", 1000)
	all := strings.Join(publishes, "")
	r.sink.hang(true)
	c.send(all[:7]) // Packets need not end with frames.
	c.send(all[7:])
	c.expectNothing()
	r.sink.hang(false)
	c.expect(acks...)
	equal(t, "synced", r.sink.afterPowerCut().payloads(), payloads)
	large := c.publish(0, 0, "large", strings.Repeat("x", 900_000))
	c.send(large)
	c.expect(large)
	c.send("\x30" + varint(2<<20))
	c.expectEnd(packet.TooLarge)
	r.awaitConnections(0)
	equal(t, "the will", r.sink.payloads()[1001], "gone")

	c = r.dialWebSocket("/mqtt", "", nil).greet(hello{v5: true})
	c.send(all, disconnect)
	c.drop()
	r.awaitConnections(0)
	equal(t, "taken from one that left at once", r.sink.payloads()[1002:], payloads)
	equal(t, "lost connections", r.sink.lostConnections(), 1)

	c = r.dialWebSocket("/mqtt", "", nil).greet(hello{v5: true})
	r.dialAt(r.WebSocketAddr()).send("GET /mqtt HTTP/1.1\r\n")
	r.stop()
	c.expect(wire(0xE0, "\x8B\x00"))
}

func TestWhichPagesMayConnect(t *testing.T) {
	t.Parallel()
	listed := WebSocket{Origins: []string{"HTTPS://Mes.example:443/", "http://wall:8080"}}
	for _, c := range []struct {
		origin, host string
		want         bool
	}{
		{"", "gw1:9001", true}, {"https://mes.example", "gw1:9001", true}, {"http://wall:8080", "gw1:9001", true},
		{"http://10.0.0.5", "10.0.0.5:9001", true}, {"http://localhost:8000", "localhost:9001", true}, {"http://[::1]:80", "[::1]:9001", true},
		{"http://mes.example", "gw1:9001", false}, {"http://wall", "gw1:9001", false}, {"https://mes.example.other.example", "gw1:9001", false},
		{"http://10.0.0.6", "10.0.0.5:9001", false}, {"http://other.example:9001", "other.example:9001", false},
		{"null", "127.0.0.1:9001", false}, {"null", "", false}, {"nonsense", "", false},
		{"//localhost", "localhost", false}, {"http://[fe80::1%25en0]", "127.0.0.1", false},
	} {
		equal(t, c.origin+" at "+c.host, listed.allows(c.origin, c.host), c.want)
	}

	r := start(t, Config{WebSocket: plainWebSocket, Users: users(t, "wall"), AllowAnonymous: true})
	if r.dialWebSocket("/mqtt", "null", nil) != nil || r.dialWebSocket("/", "", nil) != nil {
		t.Fatal("it was let in")
	}
	r.await("both problems", func(s Stats) bool { return len(s.Problems) == 2 && s.Connections == 0 })
	equal(t, "the origin is named", strings.Contains(r.Stats().Problems[0].Text, `"file"`), true)

	r.cfg.WebSocket.Origins = []string{"file"}
	r.reload(r.cfg)
	equal(t, "anonymous from a file", r.dialWebSocket("/mqtt", "null", nil).greet(hello{}).code, 5)
	equal(t, "a user from a file", r.dialWebSocket("/mqtt", "null", nil).greet(as("wall")).code, 0)
}

func TestWebSocketOverTLSHasTheSameUsersAndRights(t *testing.T) {
	t.Parallel()
	certs := servertest.Certificates(t)
	cfg := Config{TLS: tlsOn(certs), WebSocket: WebSocket{Listen: "127.0.0.1:0", TLS: true}, Users: users(t, "s1")}
	cfg.TLS.Listen = ""
	cfg.TLS.ClientCAFile, cfg.TLS.ClientCertOptional = settings.Path(certs.CAFile), true
	r := start(t, cfg)
	equal(t, "anonymous", r.dialWebSocket("/mqtt", "", certs.ClientConfig()).greet(hello{}).code, 5)
	for user, c := range map[string]*client{
		"s1":     r.dialWebSocket("/mqtt", "", certs.ClientConfig()).greet(as("s1")),
		"client": r.dialWebSocket("/mqtt", "", certs.ClientConfig(certs.Client)).greet(hello{v5: true}),
	} {
		c.put(0, "devices/"+user+"/raw", "1")
		c.send(c.publish(qos1, 1, "devices/other/raw", "2"))
		c.expect(wire(0x40, u16(1), "\x87"))
	}
	equal(t, "without TLS", r.dialWebSocket("/mqtt", "", nil), nil)
	r.await("the failure", func(s Stats) bool { return s.Closed["tls_failed"] == 1 })
}

func TestAWebSocketThatStallsIsLetGo(t *testing.T) {
	t.Parallel()
	r := start(t, Config{WebSocket: plainWebSocket, Limits: Limits{ConnectTimeout: 100 * time.Millisecond}})
	r.dialAt(r.WebSocketAddr()).expectEnd(packet.Unspecified)
	r.await("its relay to end", func(s Stats) bool { return s.Connections == 0 && r.loop.acceptor.relayCount.Load() == 0 })

	r = start(t, Config{WebSocket: plainWebSocket})
	r.dialWebSocket("/mqtt", "", nil).greet(hello{}).subscribe("cmnd/pump/POWER", 1)
	// The client reads nothing, and this is more than its TCP takes.
	command := make([]byte, 8<<20)
	r.await("the command to be written", func(Stats) bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		return r.Send(ctx, "cmnd/pump/POWER", command) == nil
	})
	r.await("the reset", func(s Stats) bool {
		return s.Closed["command_not_taken"] == 1 && r.loop.acceptor.relayCount.Load() == 0
	})
}
