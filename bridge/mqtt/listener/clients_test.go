package listener

import (
	"context"
	"crypto/tls"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt/access"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func TestMosquittosClientsAndPasswordFiles(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), servertest.Patience)
	defer cancel()
	run := func(program string, args ...string) string {
		t.Helper()
		output, err := exec.CommandContext(ctx, program, args...).CombinedOutput()
		if err != nil {
			t.Fatalf("%s %v: %v: %s", program, args, err, output)
		}
		return string(output)
	}
	passwords, certs := filepath.Join(t.TempDir(), "passwd"), servertest.Certificates(t)
	run("mosquitto_passwd", "-c", "-b", passwords, "s1", "pass word")
	run("mosquitto_passwd", "-H", "sha512", "-b", passwords, "display", "päss")
	r := start(t, Config{
		TLS: tlsOn(certs), PasswordFile: settings.Path(passwords),
		Rights: []access.Rule{{Users: []string{"display"}, Subscribe: []string{"devices/#"}}},
	})
	port := func(address net.Addr) string { return strconv.Itoa(address.(*net.TCPAddr).Port) }
	for _, way := range [][]string{{"-p", port(r.Addr())}, {"-p", port(r.TLSAddr()), "--cafile", certs.CAFile}} {
		for qos, version := range []string{"mqttv31", "mqttv311", "mqttv5"} {
			common := slices.Concat(way, []string{"-h", "127.0.0.1", "-V", version, "-t", "devices/s1/raw"})
			payload := strings.Join(common, " ")
			run("mosquitto_pub", append(common, "-u", "s1", "-P", "pass word", "-q", strconv.Itoa(max(qos, 1)), "-r", "-m", payload)...)
			got := run("mosquitto_sub", append(common, "-u", "display", "-P", "päss", "-q", strconv.Itoa(qos), "-C", "1")...)
			equal(t, "received", got, payload+"\n")
		}
	}
}

func TestPahoOverTLS(t *testing.T) {
	t.Parallel()
	certs := servertest.Certificates(t)
	r := start(t, Config{TLS: tlsOn(certs)})
	conn, err := tls.Dial("tcp", r.TLSAddr().String(), certs.ClientConfig())
	check(t, err)
	received := make(chan *paho.Publish, 3)
	c := paho.NewClient(paho.ClientConfig{
		Conn: packets.NewThreadSafeConn(conn), PacketTimeout: servertest.Patience,
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
			received <- r.Packet
			return true, nil
		}},
	})
	connack, err := c.Connect(t.Context(), &paho.Connect{CleanStart: true})
	check(t, err)
	equal(t, "shared subscriptions", connack.Properties.SharedSubAvailable, true)
	_, err = c.Subscribe(t.Context(), &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: "a/#", QoS: 2}}})
	check(t, err)
	for qos := range byte(3) {
		properties := &paho.PublishProperties{ResponseTopic: "b", CorrelationData: []byte{qos}, User: paho.UserProperties{{Key: "k", Value: "v"}}}
		_, err = c.Publish(t.Context(), &paho.Publish{Topic: "a/b", QoS: qos, Payload: []byte("1"), Properties: properties})
		check(t, err)
		got := <-received
		equal(t, "QoS", got.QoS, qos)
		equal(t, "properties", got.Properties, properties)
	}
	check(t, c.Disconnect(&paho.Disconnect{}))
}
