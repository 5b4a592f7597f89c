package link_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

const password = "s3cret"

var gateway = message.Gateway{Site: "plant1", Name: "gw1"}

func configFor(urls ...string) (config link.Config) {
	for _, url := range urls {
		config.URLs = append(config.URLs, settings.URL(url))
	}
	return config
}

func TestConfigMistakesAreNamedWithoutThePassword(t *testing.T) {
	for text, want := range map[string]string{
		`urls: ["amqp://u:s3cret@h/", "AMQPS://h:5671/v?heartbeat=30"]`: "",
		`urls: []`:                                        "at least one",
		`urls: ["http://u:s3cret@h/"]`:                    "must look like",
		`urls: ["amqp://u:s3cret@h:99999999999/"]`:        "must look like",
		`urls: ["amqps://u:s3cret@h/?cacertfile=x"]`:      "under tls",
		`urls: ["amqp://u:s3cret@h/?heartbeat=soon"]`:     "seconds",
		`{urls: ["amqp://h/"], tls: {server_name: x}}`:    "write amqps://",
		`{urls: ["amqps://h/"], auth: EXTERNAL}`:          "cert_file",
		`{urls: ["amqps://h/"], auth: token}`:             "plain or external",
		`{urls: ["amqp://u:s3cret@h/"], heartbeat: 10ms}`: "from 1s",
	} {
		var config link.Config
		err := settings.Parse("c.yaml", []byte(text), &config)
		if said := fmt.Sprint(err); (err == nil) != (want == "") || !strings.Contains(said, want) || strings.Contains(said, password) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

// serve accepts connections until the test ends, and lets handle have each.
func serve(t *testing.T, handle func(net.Conn)) (addr string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	servertest.Must(t, err)
	var server sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		server.Wait()
	})
	server.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			handle(conn)
			_ = conn.Close()
		}
	})
	return listener.Addr().String()
}

func TestFailuresAreExplained(t *testing.T) {
	t.Parallel()
	vhost, certificates := servertest.Rabbit(t), servertest.Certificates(t)
	pair, err := tls.LoadX509KeyPair(certificates.Server.CertFile, certificates.Server.KeyFile)
	servertest.Must(t, err)
	secured := "amqps://u:s3cret@" + serve(t, func(conn net.Conn) {
		_ = tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAnyClientCert}).Handshake()
		_, _ = io.Copy(io.Discard, conn)
	})
	hangsUp, nobody := "amqp://u:s3cret@"+serve(t, func(net.Conn) {}), "amqp://u:s3cret@"+servers.FreeAddr()
	trusting := func(name string) link.Config {
		config := configFor(secured)
		config.TLS = settings.ClientTLS{CAFile: settings.Path(certificates.CAFile), ServerName: name}
		return config
	}
	for _, c := range []struct {
		config        link.Config
		code, mention string
	}{
		{configFor(nobody), "uplink_unreachable", "refused"},
		{configFor(hangsUp), "uplink_no_answer", "login"},
		{configFor(nobody, vhost.URLAs("stranger", password)), "uplink_login_refused", vhost.Addr},
		{configFor(vhost.Vhost("absent").URL()), "uplink_vhost_refused", "absent"},
		{configFor("amqps://u:s3cret@" + vhost.Addr), "uplink_tls", "TLS"},
		{configFor(secured), "uplink_certificate", "authority"},
		{trusting("elsewhere"), "uplink_certificate", "another name"},
		{trusting(""), "uplink_certificate", "certificate required"},
	} {
		_, err := link.Dial(t.Context(), c.config, "test")
		if err == nil {
			t.Fatalf("%v was reached", c.config.URLs)
		}
		if p := link.Explain(err); p.Code != c.code || !strings.Contains(p.Text, c.mention) || p.NextStep == "" || strings.Contains(fmt.Sprint(p, err), password) {
			t.Errorf("want %s about %q, got %+v from %v", c.code, c.mention, p, err)
		}
	}
}

func TestDiagnose(t *testing.T) {
	t.Parallel()
	vhost := servertest.Rabbit(t)
	failures := func(config link.Config) (failed []string) {
		for _, step := range link.Diagnose(t.Context(), config, gateway, "own") {
			if step.Problem != nil {
				failed = append(failed, fmt.Sprint(step.Stage, ": ", step.Subject, ": ", step.Problem.Code))
			}
		}
		return failed
	}
	passive := configFor(vhost.URL())
	passive.Declare = new(false)
	if failed := failures(passive); len(failed) != len(topology.GatewayExchanges)+3 || failed[0] != "exchanges: weighbridge.commands: uplink_missing" {
		t.Errorf("on an empty broker: %q", failed)
	}
	if failed := failures(configFor(vhost.URL())); len(failed) > 0 {
		t.Errorf("with all rights: %q", failed)
	}

	user := servertest.User(t, vhost, servers.Permissions{Configure: "^$", Read: "expired", Write: `^weighbridge\.`})
	servertest.Must(t, vhost.SetTopicPermissions(t.Context(), user, message.ExchangeLive, "^plant2", ".*"))
	nobody := servers.FreeAddr()
	want := []string{
		"TCP: " + nobody + ": uplink_unreachable",
		"rights: read weighbridge.commands.plant1.gw1: uplink_not_allowed",
		"rights: write weighbridge.live: uplink_not_allowed",
		"rights: write own: uplink_not_allowed",
	}
	if failed := failures(configFor("amqp://"+nobody, vhost.URLAs(user, user))); !slices.Equal(failed, want) {
		t.Errorf("with few rights: %q", failed)
	}

	conn, err := link.Dial(t.Context(), passive, "test")
	servertest.Must(t, err)
	defer conn.Close()
	channel, err := conn.Channel()
	servertest.Must(t, err)
	if left, found, err := channel.Get(topology.QueueInvalid, true); found || err != nil {
		t.Errorf("the check left a message behind: %+v, %v", left, err)
	}
}

func TestCloseFreesAPublisherOnADeadLink(t *testing.T) {
	t.Parallel()
	vhost := servertest.Rabbit(t)
	proxy := servertest.Proxy(t, vhost.Addr)
	conn, err := link.Dial(t.Context(), configFor(vhost.Via(proxy.Addr()).URL()), "test")
	servertest.Must(t, err)
	channel, err := conn.Channel()
	servertest.Must(t, err)
	proxy.Stall()
	published := make(chan error)
	go func() {
		published <- channel.Publish("", "nobody", false, false, amqp.Publishing{Body: make([]byte, 64<<20)})
	}()
	_ = conn.Close()
	if err := <-published; err == nil || conn.Err() == nil {
		t.Errorf("publish gave %v, and the connection %v", err, conn.Err())
	}
}
