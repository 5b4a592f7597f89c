package subscriber

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func TestMessagesReachTheSinkWithTheirProperties(t *testing.T) {
	onBothBrokers(t, func(r *rig) {
		r.start()
		large := strings.Repeat("x", 3*readBytes)
		r.publish(&paho.Publish{Topic: "devices/a/event", Payload: []byte("1"), QoS: 1, Properties: &paho.PublishProperties{
			ContentType: "text/plain", CorrelationData: []byte("c"), ResponseTopic: "back", User: paho.UserProperties{{Key: "k", Value: "v"}},
		}})
		r.send("devices/a/raw", "")
		r.send("devices/a/raw", large)
		r.expect("1", "", large)
		r.publish(&paho.Publish{Topic: "devices/a/status", Payload: []byte("online")})
		r.expect("1", "", large, "online")
		if got := r.disk.all()[0]; got.Topic != "devices/a/event" || !got.Relayed || got.Connection == 0 || got.QoS != 1 || got.ContentType != "text/plain" ||
			string(got.CorrelationData) != "c" || got.ResponseTopic != "back" || !slices.Equal(got.UserProperties, []message.Header{{Name: "k", Value: "v"}}) {
			r.t.Errorf("got %+v", got)
		}
	})
}

// crashAndResume loses all that is not durable, and expects the broker to send that again, after the
// newest durable message.
func crashAndResume(r *rig) {
	r.start()
	r.send("devices/a/raw", "open")
	r.send("devices/a/raw", "closed")
	r.awaitDurable(2)
	servertest.Eventually(r.t, "the acknowledgement", func() bool { return r.Status().Acknowledged > 0 })
	r.disk.change(func() { r.disk.frozen = true })
	r.send("devices/a/raw", "open")
	r.expect("open", "closed", "open")
	r.stop()
	backlog := r.stream(1500)
	r.disk.crash()
	wasWithheld := storedNewest(r.disk).exists() // A slow machine may have released it.
	r.start()
	want := []string{"open", "closed", "open"}
	if wasWithheld {
		want = []string{"open", "closed", "closed", "open"}
	}
	r.expect(append(want, backlog...)...)
	if r.Status().SessionsLost > 0 {
		r.t.Errorf("status %+v", r.Status())
	}
	for i, got := range r.disk.all() {
		if got.Redelivered != (wasWithheld && i == 2) || (got.Dup && got.PacketID == 1 && !got.Redelivered) {
			r.t.Errorf("message %d is %+v", i, got)
		}
	}
}

func TestOnlyWhatIsDurableIsAcknowledged(t *testing.T) { onBothBrokers(t, crashAndResume) }

func TestTheShippedRabbitSettings(t *testing.T) {
	t.Parallel()
	node := servertest.PrivateRabbit(t, servers.RabbitOptions{MQTT: true, Config: shipped(t, "rabbitmq/mqtt.conf")})
	servertest.Must(t, node.Vhost("/").SetPolicy(t.Context(), "agent", "^mqtt-subscription-weighbridge-", shipped(t, "rabbitmq/mqtt-policy.json")))
	r := newRig(t, broker{node.MQTTAddr, servers.AdminUser, servers.AdminPassword})
	crashAndResume(r)

	// The window is wide, and an agent that keeps failing does not use up the deliveries.
	r.stop()
	r.options.ClientID = "weighbridge-failing"
	r.disk.change(func() { r.disk.frozen, r.disk.taken = true, nil })
	r.start()
	r.stop()
	want := r.stream(100)
	proxy := servertest.Proxy(t, node.MQTTAddr)
	r.options.URL = settings.URL("mqtt://" + proxy.Addr())
	for range 23 {
		r.start()
		r.expect(want...)
		proxy.Refuse()
		r.stop()
		r.disk.change(func() { r.disk.taken = nil })
		servertest.Must(t, proxy.Restore())
	}
}

func TestRestartsCountARetainedMessageOnceAndApplyNewFilters(t *testing.T) {
	onBothBrokers(t, func(r *rig) {
		// RabbitMQ sends retained messages only for filters without wildcards.
		r.options.Topics = []string{"old/a", "kept/a"}
		r.publish(&paho.Publish{Topic: "kept/a", Payload: []byte("retained"), QoS: 1, Retain: true})
		for range 3 {
			r.start()
			r.expect("retained")
			r.stop()
		}
		r.options.Topics = []string{"new/a", "kept/+"}
		r.start()
		r.send("old/a", "unwanted")
		r.send("new/a", "new")
		r.publish(&paho.Publish{Topic: "kept/a", Payload: []byte("retained and live"), QoS: 1, Retain: true})
		r.expect("retained", "new", "retained and live")
	})
}

func TestALostSessionIsReportedAndReplaced(t *testing.T) {
	t.Parallel()
	server := servertest.Mosquitto(t)
	r := newRig(t, broker{addr: server.Addr})
	r.start()
	server.Kill()
	r.awaitProblem("subscriber_unreachable")
	servertest.Must(t, server.Start(t.Context()))
	servertest.Eventually(t, "the new session", func() bool { return r.Status().Connects == 2 })
	r.device = r.client("device", nil)
	r.send("devices/a/raw", "1")
	r.expect("1")
	if r.stop(); r.disk.lost != 1 || len(r.Status().Problems) > 0 {
		t.Errorf("%d sessions lost, status %+v", r.disk.lost, r.Status())
	}
}

func TestAStalledMessageKeepsItsPlace(t *testing.T) {
	t.Parallel()
	r := newRig(t, mosquitto(t))
	r.disk.stalls, r.options.KeepAlive = "devices/full/raw", time.Second
	r.start()
	r.send("devices/full/raw", "stalled")
	// More than is held in memory.
	large := slices.Repeat([]string{strings.Repeat("x", 900_000)}, 7)
	for _, payload := range large {
		r.send("devices/a/raw", payload)
	}
	servertest.Eventually(t, "the stall to outlast a connection", func() bool { return r.Status().Received > 8 })
	r.expect()
	r.stop()
	r.options.KeepAlive = 0
	r.launch()
	servertest.Eventually(t, "the stall", func() bool { return r.Status().Stalled })
	r.awaitProblem("subscriber_stalled")
	if status := r.Status(); !strings.Contains(status.Problems[0].Text, "devices/full/raw") {
		t.Errorf("status %+v", status)
	}
	r.disk.change(func() { r.disk.stalls = "" })
	r.expect(append([]string{"stalled"}, large...)...)
	servertest.Eventually(t, "the problem to end", func() bool { return r.Status().Connected && len(r.Status().Problems) == 0 })
}

func TestAMessageOverTheLimitIsCountedAndHoldsUpNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, mosquitto(t))
	r.options.MaxPacketSize = 1 << 10
	r.start()
	r.send("devices/a/raw", strings.Repeat("x", 2000))
	r.send("devices/a/raw", strings.Repeat("x", 500_000))
	r.send("devices/a/raw", "1")
	servertest.Eventually(t, "all three to be acknowledged", func() bool { return r.Status().Acknowledged == 3 })
	r.awaitProblem("subscriber_too_large")
	r.expect("1")
	if r.stop(); r.Status().TooLarge != 2 || len(r.disk.unread) != 2 || r.disk.unread[1] < 500_000 {
		t.Errorf("reported %v, status %+v", r.disk.unread, r.Status())
	}
}

func TestMosquittoWithOurSettingsKeepsALongQueueThatMeetsQoS0(t *testing.T) {
	t.Parallel()
	r := newRig(t, mosquitto(t))
	r.start()
	r.stop()
	want := r.stream(ReceiveMaximum + 10)
	r.publish(&paho.Publish{Topic: "devices/b/raw", Payload: []byte("unacknowledged")})
	r.send("devices/a/raw", "last")
	r.start()
	r.expect(append(want, "last")...)
}

func TestCommands(t *testing.T) {
	onBothBrokers(t, func(r *rig) {
		r.start()
		command := func(payload string) error { return r.Send(r.t.Context(), "devices/a/cmd", []byte(payload)) }
		servertest.Must(r.t, command("to nobody"))
		heard := make(chan *paho.Publish, 1000)
		device := r.client("a", heard)
		_, err := device.Subscribe(r.t.Context(), &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: "devices/a/cmd", QoS: 1}}})
		servertest.Must(r.t, err)
		servertest.Must(r.t, device.Disconnect(&paho.Disconnect{}))
		servertest.Must(r.t, command("while it is away"))
		time.Sleep((commandExpiry + 2) * time.Second)

		r.client("a", heard)
		r.stop()
		if err := command("with no broker"); !errors.Is(err, mqtt.ErrNotSent) {
			r.t.Errorf("with no connection: %v", err)
		}
		r.options.Topics = []string{"devices/#"}
		r.start()
		servertest.Eventually(r.t, "a command to arrive", func() bool {
			servertest.Must(r.t, command("now"))
			return len(heard) > 0
		})
		// At a higher QoS, the broker could deliver it twice.
		if got := <-heard; string(got.Payload) != "now" || got.Retain || got.QoS != 0 {
			r.t.Errorf("the device heard %+v", got)
		}
		r.send("devices/a/cmd", "another gateway's")
		r.send("devices/a/reply", "done")
		r.expect("done")
	})
}

func TestLoginAndTLS(t *testing.T) {
	t.Parallel()
	certificates := servertest.Certificates(t)
	server := servertest.Mosquitto(t, servers.MosquittoOptions{TLS: certificates, Users: map[string]string{"gw": "s3cret"}, Config: "max_queued_messages 10000"})
	r := newRig(t, broker{server.Addr, "gw", "s3cret"})
	r.options = Config{URL: settings.URL("mqtts://gw:wrong@" + server.TLSAddr)}
	r.launch()
	r.awaitProblem("subscriber_certificate")
	r.stop()
	r.options.TLS.CAFile = settings.Path(certificates.CAFile)
	r.launch()
	r.awaitProblem("subscriber_login_refused")
	r.stop()
	r.options.URL = settings.URL("mqtts://gw:s3cret@" + server.TLSAddr)
	r.start()
	r.expect(r.stream(5000)...)
	if status := r.Status(); strings.Contains(status.URL, "s3cret") || status.Connects != 1 {
		t.Errorf("status %+v", status)
	}
}

func TestASilentBrokerIsGivenUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, mosquitto(t))
	proxy := servertest.Proxy(t, r.broker.addr)
	r.options.URL, r.options.KeepAlive = settings.URL("mqtt://"+proxy.Addr()), time.Second
	r.start()
	proxy.Stall()
	r.send("devices/a/raw", "1")
	servertest.Eventually(t, "the link to be given up", func() bool { return !r.Status().Connected })
	proxy.Cut()
	servertest.Must(t, proxy.Restore())
	r.expect("1")
}
