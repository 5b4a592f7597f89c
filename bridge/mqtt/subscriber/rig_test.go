package subscriber

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	"go.uber.org/goleak"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them than there are cores can run at once.
	if err := flag.Set("test.parallel", "12"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/exec.(*Cmd).Wait"),
		goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"), goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"))
}

var gateway = message.Gateway{Site: "plant1", Name: "gw1"}

// memorySink commits when it is asked to, unless its disk is frozen.
type memorySink struct {
	mu      sync.Mutex
	taken   []mqtt.Publish
	stored  map[string][]byte
	lost    int
	unread  []int
	durable mqtt.Ticket
	// committed is how many of taken are durable, and synced what of stored is.
	committed int
	synced    map[string][]byte
	notify    func()
	due       time.Time
	timer     *time.Timer

	frozen bool
	// stalls is a topic for which there is no room.
	stalls string
}

func newMemorySink() *memorySink {
	s := &memorySink{stored: map[string][]byte{}, notify: func() {}}
	s.timer = time.AfterFunc(time.Hour, func() { s.change(func() {}) })
	return s
}

func (s *memorySink) Publish(publish *mqtt.Publish) mqtt.Verdict {
	if publish.Topic == s.stalls && publish.QoS > 0 {
		return mqtt.Stalled
	}
	kept := *publish
	kept.Payload, kept.CorrelationData = slices.Clone(publish.Payload), slices.Clone(publish.CorrelationData)
	s.taken = append(s.taken, kept)
	return mqtt.Taken
}

func (s *memorySink) ConnectionLost(uint64)        {}
func (s *memorySink) ConnectionClosed(uint64)      {}
func (s *memorySink) SessionLost(string)           { s.lost++ }
func (s *memorySink) TooLarge(_ string, size int)  { s.unread = append(s.unread, size) }
func (s *memorySink) Put(key string, value []byte) { s.stored[key] = slices.Clone(value) }
func (s *memorySink) Delete(key string)            { delete(s.stored, key) }

func (s *memorySink) Begin() mqtt.Tx {
	s.mu.Lock()
	return s
}

func (s *memorySink) Ticket() mqtt.Ticket { return s.durable + 1 }

func (s *memorySink) End() { s.mu.Unlock() }

func (s *memorySink) Await(ticket mqtt.Ticket, within time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if due := time.Now().Add(within); ticket > s.durable && (s.due.IsZero() || due.Before(s.due)) {
		s.due = due
		s.timer.Reset(within)
	}
}

// change alters the sink, and commits unless it is then frozen.
func (s *memorySink) change(alter func()) {
	s.mu.Lock()
	if alter(); !s.frozen {
		s.durable, s.committed, s.due = s.durable+1, len(s.taken), time.Time{}
		s.synced = maps.Clone(s.stored)
	}
	notify := s.notify
	s.mu.Unlock()
	notify()
}

// crash loses all that is not durable, and thaws the disk.
func (s *memorySink) crash() {
	s.change(func() { s.frozen, s.taken, s.stored = false, s.taken[:s.committed], s.synced })
}

func (s *memorySink) Durable() mqtt.Ticket {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.durable
}

func (s *memorySink) OnDurable(notify func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.notify = notify
}

func (s *memorySink) Stored() map[string][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.stored)
}

func (s *memorySink) all() []mqtt.Publish {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.taken
}

// broker is how the subscriber and the devices reach a broker.
type broker struct {
	addr, user, password string
}

func shipped(t testing.TB, name string) string {
	text, err := os.ReadFile("../../../configs/" + name)
	servertest.Must(t, err)
	return string(text)
}

func mosquitto(t testing.TB) broker {
	return broker{addr: servertest.Mosquitto(t, servers.MosquittoOptions{Config: shipped(t, "mosquitto/weighbridge.conf")}).Addr}
}

// rabbit has the plugin's default settings, and so a window of 10.
func rabbit(t testing.TB) broker {
	vhost := servertest.Rabbit(t)
	return broker{vhost.MQTTAddr, vhost.MQTTUser(), servers.AdminPassword}
}

func onBothBrokers(t *testing.T, test func(*rig)) {
	t.Parallel()
	t.Run("Mosquitto", func(t *testing.T) { test(newRig(t, mosquitto(t))) })
	t.Run("RabbitMQ", func(t *testing.T) { test(newRig(t, rabbit(t))) })
}

// rig is a subscriber that can be restarted on the same sink, and one device's client.
type rig struct {
	*Subscriber
	t       testing.TB
	broker  broker
	options Config
	disk    *memorySink
	device  *paho.Client
	stop    func()
}

func newRig(t testing.TB, b broker) *rig {
	r := &rig{
		t: t, broker: b, disk: newMemorySink(),
		options: Config{URL: settings.URL("mqtt://" + b.addr), Username: b.user, Password: settings.Secret(b.password)},
	}
	r.device = r.client("device", nil)
	return r
}

// client connects with a kept session.
func (r *rig) client(id string, heard chan<- *paho.Publish) *paho.Client {
	conn, err := net.Dial("tcp", r.broker.addr)
	servertest.Must(r.t, err)
	client := paho.NewClient(paho.ClientConfig{
		Conn: packets.NewThreadSafeConn(conn), PacketTimeout: time.Minute,
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(received paho.PublishReceived) (bool, error) {
			heard <- received.Packet
			return true, nil
		}},
	})
	_, err = client.Connect(r.t.Context(), &paho.Connect{
		ClientID: id, Username: r.broker.user, UsernameFlag: r.broker.user != "",
		Password: []byte(r.broker.password), PasswordFlag: r.broker.user != "",
		Properties: &paho.ConnectProperties{SessionExpiryInterval: new(uint32(600))},
	})
	servertest.Must(r.t, err)
	r.t.Cleanup(func() { _ = client.Disconnect(&paho.Disconnect{}) })
	return client
}

func (r *rig) launch() {
	var err error
	r.Subscriber, err = New(r.options, gateway, r.disk, slog.New(slog.NewTextHandler(r.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})))
	servertest.Must(r.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- r.Run(ctx) }()
	r.stop = sync.OnceFunc(func() {
		cancel()
		servertest.Must(r.t, <-done)
	})
	r.t.Cleanup(r.stop)
}

func (r *rig) start() {
	r.launch()
	servertest.Eventually(r.t, "the subscription", func() bool { return r.Status().Connected })
}

func (r *rig) publish(publish *paho.Publish) {
	_, err := r.device.Publish(r.t.Context(), publish)
	servertest.Must(r.t, err)
}

func (r *rig) send(topic, payload string) {
	r.publish(&paho.Publish{Topic: topic, Payload: []byte(payload), QoS: 1})
}

// stream sends the numbers up to count, and returns when the broker has them all.
func (r *rig) stream(count int) (payloads []string) {
	for i := range count {
		payloads = append(payloads, strconv.Itoa(i))
		options := paho.PublishOptions{Method: paho.PublishMethod_AsyncSend}
		if i == count-1 {
			options.Method = paho.PublishMethod_Blocking
		}
		_, err := r.device.PublishWithOptions(r.t.Context(), &paho.Publish{Topic: "devices/a/raw", Payload: []byte(payloads[i]), QoS: 1}, options)
		servertest.Must(r.t, err)
	}
	return payloads
}

// expect waits until the sink has taken just these payloads, in order.
func (r *rig) expect(want ...string) {
	r.t.Helper()
	servertest.Eventually(r.t, "the messages", func() bool { return len(r.disk.all()) >= len(want) })
	var got []string
	for _, publish := range r.disk.all() {
		got = append(got, string(publish.Payload))
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("got %d: %.200s\nwant %d: %.200s", len(got), strings.Join(got, " "), len(want), strings.Join(want, " "))
	}
}

func (r *rig) awaitDurable(count int) {
	r.t.Helper()
	servertest.Eventually(r.t, "the commit", func() bool {
		r.disk.mu.Lock()
		defer r.disk.mu.Unlock()
		return r.disk.committed >= count
	})
}

func (r *rig) awaitProblem(code string) {
	r.t.Helper()
	servertest.EventuallyNil(r.t, func() error {
		if problems := r.Status().Problems; len(problems) != 1 || problems[0].Code != code {
			return fmt.Errorf("want %s, got %+v", code, problems)
		}
		return nil
	})
}
