package listener

import (
	"crypto/tls"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt/access"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/packet"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// users gives each name the password that as uses.
func users(t testing.TB, names ...string) (list []access.User) {
	for _, name := range names {
		hash, err := access.HashPassword("secret of " + name)
		check(t, err)
		list = append(list, access.User{Name: name, PasswordHash: settings.Secret(hash)})
	}
	return list
}

func as(user string) hello {
	return hello{v5: true, id: "same", user: user, password: "secret of " + user}
}

func tlsOn(certs *servers.Certificates) TLS {
	return TLS{Listen: "127.0.0.1:0", CertFile: settings.Path(certs.Server.CertFile), KeyFile: settings.Path(certs.Server.KeyFile)}
}

func (r *rig) dialTLS(config *tls.Config) *client {
	r.t.Helper()
	conn, err := tls.Dial("tcp", r.TLSAddr().String(), config)
	check(r.t, err)
	return newClient(r.t, conn)
}

func TestConfig(t *testing.T) {
	t.Parallel()
	hash := users(t, "a")[0].PasswordHash.Reveal()
	user := "{name: a, password_hash: '" + hash + "'}"
	for yaml, want := range map[string]string{
		"listen: 127.0.0.1:1883":                                  "",
		"listen: localhost:1883":                                  "",
		"{listen: ':1883', allow_anonymous: true}":                "",
		"{listen: '0.0.0.0:1883', users: [" + user + "]}":         "",
		"listen: 0.0.0.0:1883":                                    "allow_anonymous: true",
		"listen: ':1883'":                                         "allow_anonymous: true",
		"users: [" + user + ", " + user + "]":                     "listed twice",
		"users: [{name: a, password_hash: hunter2}]":              "weighbridge passwd",
		"password_file: absent":                                   "no such file",
		"rights: [{publish: ['a/#/b']}]":                          "not a topic filter",
		"rights: [{users: [a]}]":                                  "needs publish, subscribe or deny",
		"tls: {listen: '127.0.0.1:8883'}":                         "both cert_file and key_file",
		"tls: {cert_file: a, key_file: b}":                        "an address of its own",
		"tls: {listen: '127.0.0.1:1', cert_file: a, key_file: b}": "no such file",
		"websocket: {listen: '127.0.0.1:9001', origins: [file, 'HTTPS://Mes.example:443/']}": "",
		"websocket: {listen: '0.0.0.0:9001'}":                                                "allow_anonymous: true",
		"websocket: {listen: '127.0.0.1:9001', tls: true}":                                   "under mqtt.tls",
		"websocket: {listen: '127.0.0.1:9001', origins: ['*']}":                              "must look like",
		"websocket: {listen: '127.0.0.1:9001', origins: ['http://a/page.html']}":             "no path",
		"websocket: {origins: [file]}":                                                       "an address of its own",
		"limits: {packet_size: 10}":                                                          "packet_size: must be from",
		"limits: {connections: -1}":                                                          "connections: must be from",
	} {
		err := settings.Parse("test.yaml", []byte(yaml), new(Config))
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%s: got %v, want %q", yaml, err, want)
		}
	}
}

func TestLogin(t *testing.T) {
	t.Parallel()
	closed, open := start(t, Config{Users: users(t, "s1")}), start(t, Config{})
	for _, c := range []struct {
		rig  *rig
		h    hello
		want byte
	}{
		{closed, as("s1"), 0},
		{closed, hello{}, 5},
		{closed, hello{v5: true}, 0x87},
		{closed, hello{user: "s1", password: "wrong"}, 4},
		{closed, hello{v5: true, user: "nobody", password: "secret of s1"}, 0x86},
		{closed, hello{user: "s1", password: "secret of s1", willTopic: "devices/s2/status"}, 5},
		{open, as("anyone"), 0},
		{open, hello{resume: true}, 2},
		{open, hello{v5: true, id: strings.Repeat("x", maxClientIDSize+1)}, 0x85},
		{open, hello{v5: true, properties: "\x15" + text("SCRAM-SHA-1")}, 0x8C},
		{open, hello{willTopic: "devices/s1/cmd"}, 5},
		{open, hello{v5: true, id: "a", properties: "\x27" + u32(15)}, 0x95},
		{open, hello{v5: true, id: "a", properties: "\x27" + u32(16)}, 0},
	} {
		if got := c.rig.dial().greet(c.h).code; got != c.want {
			t.Errorf("%.80v: got code %#x, want %#x", c.h, got, c.want)
		}
	}
	for _, problem := range closed.Stats().Problems {
		equal(t, "a password is shown", strings.Contains(problem.Text, "secret of"), false)
	}
}

func TestAConnectThatCannotBeAnsweredIsClosed(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	passwordOnly := wire(0x10, text("MQTT"), "\x04\x42", u16(0), text("a"), text("secret"))
	for _, connect := range []string{passwordOnly, hello{v5: true, properties: "\x27" + u32(4)}.connect()} {
		c := r.dial()
		c.send(connect)
		c.expectEnd(packet.Malformed)
	}
	equal(t, "accepted", r.Stats().Accepted, 0)
}

func TestAPlantLogsInAtOnce(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Users: users(t, "s1"), Limits: Limits{ConnectTimeout: 10 * time.Minute}})
	var clients []*client
	for range 12 {
		c := r.dial()
		c.send(hello{user: "s1", password: "secret of s1"}.connect(), c.publish(qos1, 1, "devices/s1/raw", "before CONNACK"))
		clients = append(clients, c)
	}
	for _, c := range clients {
		c.expect("\x20\x02\x00\x00", puback(1))
	}
}

func TestConnackDeclaresOurLimits(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Limits: Limits{KeepAlive: time.Minute}})
	properties := "\x13" + u16(60) + "\x21" + u16(256) + "\x22" + u16(16) + "\x27" + u32(1<<20)
	equal(t, "CONNACK", r.connect(hello{v5: true, id: "a", keepAlive: 120}).connack, wire(0x20, "\x00\x00", varint(len(properties)), properties))
}

func TestAUserIsItsOwnDevice(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Users: users(t, "s1", "s2")})
	s1 := r.connect(as("s1")).subscribe("#", 0)
	s2 := r.connect(as("s2")) // Its client id is the same, and takes nothing over.
	s2.put(retain, "devices/s2/raw", "own")
	s1.send(s1.publish(qos1, 1, "devices/s2/raw", "forged"), s1.subscribeTo("devices/s2/cmd", 0))
	s1.expect(wire(0x40, u16(1), "\x87"), s1.suback(0x87))
	s1.subscribe("devices/+/+", 0)
	if r.Send(t.Context(), "devices/s2/cmd", []byte("for s2")) == nil {
		t.Error("s1 got the command for s2")
	}
	check(t, r.Send(t.Context(), "devices/s1/cmd", []byte("for s1")))
	s1.expect(s1.publish(0, 0, "devices/s1/cmd", "for s1"))

	old := r.connect(hello{user: "s1", password: "secret of s1"})
	old.send(old.publish(qos1, 1, "devices/s2/raw", "must not be acknowledged"))
	old.expectEnd(packet.NotAuthorized)
	equal(t, "taken", r.sink.payloads(), []string{"own"})
}

func TestNoClientPublishesToTheAgentsTopics(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Rights: []access.Rule{{Publish: []string{"#", "$weighbridge/#"}}}})
	device := r.connect(hello{}).subscribe("#", 1).subscribe("$weighbridge/#", 1)
	c := r.connect(hello{willTopic: "$weighbridge/live/s1"})
	c.put(retain, "devices/s1/cmd", "tare")
	c.put(retain, "$weighbridge/live/s1", "0")
	c.drop()
	r.awaitConnections(1)
	device.expectNothing()
	equal(t, "taken", len(r.sink.publishes()), 0)
	equal(t, "retained", r.Stats().Retained, 0)
	equal(t, "counted", r.Stats().Dropped["publish_denied"], 3)
}

func TestReloadDisturbsOnlyWhoLostTheirLogin(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Users: users(t, "stays", "goes"), Rights: []access.Rule{{Publish: []string{"old"}}}})
	stays, goes := r.connect(as("stays")), r.connect(as("goes"))
	stays.put(0, "old", "1")

	next := r.cfg
	next.Users, next.Rights = append(users(t, "new"), r.cfg.Users[0]), []access.Rule{{Publish: []string{"new"}}}
	moved := next
	moved.Listen = "127.0.0.1:1"
	if _, err := r.Prepare(moved); err == nil {
		t.Error("a changed address was accepted")
	}
	goes.expectNothing()
	r.reload(next)
	goes.expectEnd(packet.NotAuthorized)
	stays.send(stays.publish(qos1, 1, "old", "2"))
	stays.expect(wire(0x40, u16(1), "\x87"))
	stays.put(0, "new", "3")
	r.connect(as("new"))
}

func TestTLSCarriesBacklogsAndLargePackets(t *testing.T) {
	t.Parallel()
	certs := servertest.Certificates(t)
	r := start(t, Config{TLS: tlsOn(certs)})
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		config := certs.ClientConfig()
		config.MaxVersion = version
		c := r.dialTLS(config).greet(hello{}).subscribe("large", 0)
		publishes, acks, _ := numbered(c.hello, "a", 3000)
		r.sink.hang(true)
		for _, publish := range publishes[:500] {
			c.send(publish)
		}
		c.send(publishes[500:]...)
		r.sink.hang(false)
		c.expect(acks...)
		large := c.publish(0, 0, "large", strings.Repeat("x", 900_000))
		c.send(large)
		c.expect(large)
		c.leave()
	}
	equal(t, "taken", len(r.sink.publishes()), 2*3001)
	equal(t, "lost connections", r.sink.lostConnections(), 0)
}

func TestACertificateNamesItsUser(t *testing.T) {
	t.Parallel()
	certs, strangers := servertest.Certificates(t), servertest.Certificates(t)
	cfg := Config{TLS: tlsOn(certs)}
	cfg.TLS.ClientCAFile = settings.Path(certs.CAFile)
	r := start(t, cfg)
	c := r.dialTLS(certs.ClientConfig(certs.Client)).greet(hello{v5: true, user: "other", password: "x"})
	c.put(0, "devices/client/raw", "1")
	c.send(c.publish(qos1, 1, "devices/other/raw", "2"))
	c.expect(wire(0x40, u16(1), "\x87"))

	r.dialTLS(certs.ClientConfig()).expectEnd(packet.NotAuthorized)
	r.dialTLS(certs.ClientConfig(strangers.Client)).expectEnd(packet.NotAuthorized)
	r.await("the failures", func(s Stats) bool { return s.Closed["tls_failed"] == 2 })

	// Renewed files count from the reload on, and open connections stay.
	for from, to := range map[string]string{strangers.Server.CertFile: certs.Server.CertFile, strangers.Server.KeyFile: certs.Server.KeyFile} {
		renewed, err := os.ReadFile(from)
		check(t, err)
		check(t, os.WriteFile(to, renewed, 0o600))
	}
	r.reload(r.cfg)
	c.put(0, "devices/client/raw", "3")
	equal(t, "CONNACK code", r.dialTLS(strangers.ClientConfig(certs.Client)).greet(hello{}).code, 0)
}

func TestAnUnfinishedHandshakeHoldsUpNobody(t *testing.T) {
	t.Parallel()
	certs := servertest.Certificates(t)
	r := start(t, Config{TLS: tlsOn(certs), Limits: Limits{ConnectTimeout: 10 * time.Minute}})
	for range 8 {
		r.dialAt(r.TLSAddr()).send("\x16\x03\x01")
	}
	r.dialTLS(certs.ClientConfig()).greet(hello{}).put(0, "a", "1")
	r.stop()
}

func TestWhetherAnyoneMayPublishUnderAFilter(t *testing.T) {
	t.Parallel()
	certs := servertest.Certificates(t)
	rules := []access.Rule{{Users: []string{"*"}, Publish: []string{"tele/%u/#", "shut/+"}}, {Deny: []string{"shut/#", "tele/+/secret"}}}
	anonymous := Config{Listen: "127.0.0.1:0", Rights: rules}
	byPassword := Config{Listen: "127.0.0.1:0", Rights: rules, Users: users(t, "s1")}
	byCertificate := Config{TLS: tlsOn(certs), Rights: rules}
	byCertificate.TLS.ClientCAFile = settings.Path(certs.CAFile)
	for filter, want := range map[string][3]bool{
		"#": {true, true, true}, "devices/+/raw": {true, true, true}, "tele/+": {true, true, true}, "+/+/SENSOR": {true, true, true},
		"tele/s2/SENSOR": {true, false, true}, "zigbee2mqtt/+": {true, false, false},
		"shut/+": {}, "tele/+/secret": {}, "devices/+/cmd": {}, "$SYS/#": {},
	} {
		for i, cfg := range []Config{anonymous, byPassword, byCertificate} {
			got, err := cfg.MayPublishUnder(filter)
			check(t, err)
			equal(t, fmt.Sprint(filter, " with config ", i), got, want[i])
		}
	}
}
