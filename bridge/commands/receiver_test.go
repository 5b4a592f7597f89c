package commands

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/consumertest"
	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/firmware-sim/faults"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/exec.(*Cmd).Wait"),
		goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"), goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"))
}

var gateway = message.Gateway{Site: "plant.1", Name: "gw1"}

// rig is a sender, and a receiver behind a proxy.
type rig struct {
	*Receiver
	t        *testing.T
	vhost    servers.Vhost
	proxy    *faults.Proxy
	sender   *amqp.Channel
	requests chan Request
	// quickUpkeep is set before the start.
	quickUpkeep bool
}

func configFor(url string) link.Config { return link.Config{URLs: []settings.URL{settings.URL(url)}} }

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{t: t, vhost: servertest.Rabbit(t), requests: make(chan Request, 1000)}
	r.proxy = servertest.Proxy(t, r.vhost.Addr)
	conn, err := link.Dial(t.Context(), configFor(r.vhost.URL()), "sender")
	servertest.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	servertest.Must(t, topology.ForCommands(gateway).Declare(conn))
	r.sender, err = conn.Channel()
	servertest.Must(t, err)
	servertest.Must(t, r.sender.Confirm(false))
	return r
}

// launch runs a receiver whose clock is off by that much.
func (r *rig) launch(url string, offset time.Duration) {
	r.Receiver = NewReceiver(Options{
		Config: configFor(url), Gateway: gateway, Log: slog.New(slog.NewTextHandler(r.t.Output(), nil)),
		Handle: func(request Request) { r.requests <- request },
	})
	r.wall = func(at time.Time) message.Time { return message.TimeOf(at).Add(offset) }
	if r.quickUpkeep {
		r.upkeep = 200 * time.Millisecond
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- r.Run(ctx) }()
	r.t.Cleanup(func() {
		cancel()
		servertest.Must(r.t, <-done)
	})
}

func (r *rig) start(offset time.Duration) {
	r.launch(r.vhost.Via(r.proxy.Addr()).URL(), offset)
	servertest.Eventually(r.t, "the consumer", func() bool { return r.Status().Consuming })
}

func (r *rig) publish(level string, publishing amqp.Publishing) {
	confirm, err := r.sender.PublishWithDeferredConfirm(message.ExchangeCommands, gateway.Key()+"."+level, true, false, publishing)
	servertest.Must(r.t, err)
	if !confirm.Wait() {
		r.t.Fatal("the command was not confirmed")
	}
}

// send publishes a command that was made age ago and lives for life. An expiration of 0 is left out.
func (r *rig) send(id string, age, life, expiration time.Duration) {
	made := message.TimeOf(time.Now().Add(-age))
	body, err := json.Marshal(message.Command{ID: id, Type: message.CommandTare, Time: made, ExpiryTime: made.Add(life)})
	servertest.Must(r.t, err)
	publishing := amqp.Publishing{Body: body, ReplyTo: "answers", CorrelationId: "c" + id, DeliveryMode: amqp.Persistent}
	if expiration > 0 {
		publishing.Expiration = strconv.FormatInt(expiration.Milliseconds(), 10)
	}
	r.publish("floor%2E1", publishing)
}

func (r *rig) next() Request {
	r.t.Helper()
	select {
	case request := <-r.requests:
		return request
	case <-time.After(time.Minute):
		r.t.Fatalf("no request came; status %+v", r.Status())
		return Request{}
	}
}

// expect acknowledges requests up to the first with that id, and checks its verdict.
func (r *rig) expect(id string, expired bool) Request {
	r.t.Helper()
	for {
		request := r.next()
		if request.Ack(); request.Command.ID != id {
			continue
		}
		if request.Expired != expired || request.Malformed != "" || (request.Reason != "") != expired {
			r.t.Errorf("want expired %v, got %+v", expired, request)
		}
		return request
	}
}

const ample = 10 * time.Minute

func TestCommandsComeOnceAndInOrder(t *testing.T) {
	r := newRig(t)
	const count = 2 * Prefetch
	for i := range count {
		r.send(strconv.Itoa(i), 0, ample, ample)
	}
	r.start(0)
	for i := range count {
		request := r.next()
		if request.Command.ID != strconv.Itoa(i) || request.Expired || request.Device != "floor.1" || request.ReplyTo != "answers" ||
			request.CorrelationID != fmt.Sprint("c", i) || time.Until(request.Deadline) > ample {
			t.Fatalf("request %d is %+v", i, request)
		}
		request.Ack()
		request.Ack()
	}
	r.send("last", 0, ample, 0)
	if request := r.next(); request.Command.ID != "last" {
		t.Errorf("an acknowledged command came again: %+v", request)
	}
}

func TestAnAckFromALostConnectionTouchesNoOtherCommand(t *testing.T) {
	r := newRig(t)
	r.start(0)
	r.send("1", 0, ample, 0)
	before := r.next()
	r.proxy.Cut()
	r.next()
	before.Ack()
	r.proxy.Cut()
	r.expect("1", false)
}

func TestStaleCommandsNeverPassAndFreshOnesDoWhateverTheClock(t *testing.T) {
	const brief = 300 * time.Millisecond
	for name, offset := range map[string]time.Duration{
		"right": 0, "1970": -time.Since(time.Unix(60, 0)), "years behind": -3 * year, "years ahead": 3 * year, "an hour ahead": time.Hour,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.send("in the queue", 0, ample, brief)
			time.Sleep(2 * brief)
			r.start(offset)
			r.expect("in the queue", true)

			r.send("fresh", 0, ample, ample)
			r.expect("fresh", false)
			r.send("fresh with no expiration", 0, ample, 0)
			r.expect("fresh with no expiration", false)
			r.send("past its expirytime", time.Minute, 10*time.Second, ample)
			r.expect("past its expirytime", true)

			// Dated ahead, so that only the broker can know that it has expired.
			r.proxy.Stall()
			r.send("in a stalled socket", -year, ample, brief)
			time.Sleep(2 * brief)
			servertest.Must(t, r.proxy.Restore())
			r.expect("in a stalled socket", true)

			r.send("redelivered", 0, ample, time.Second)
			r.next()
			time.Sleep(time.Second)
			r.proxy.Cut()
			r.expect("redelivered", true)
		})
	}
}

func TestMalformedCommandsAreHandedOverOnceAndHoldUpNothing(t *testing.T) {
	r := newRig(t)
	r.start(0)
	good := []byte(`{"id":"own","type":"X","expirytime":"2200-01-01T00:00:00Z"}`)
	for _, c := range []struct {
		level, device, id string
		amqp.Publishing
	}{
		{"a", "a", "", amqp.Publishing{}},
		{"a", "a", "m", amqp.Publishing{Body: []byte("{"), MessageId: "m", CorrelationId: "c", Expiration: "600000"}},
		{"a", "a", "c", amqp.Publishing{Body: make([]byte, 1<<20), CorrelationId: "c"}},
		{"a\tb", message.GatewaySubject, "own", amqp.Publishing{Body: good}},
		{strings.Repeat("d", 200), message.GatewaySubject, "own", amqp.Publishing{Body: good}},
	} {
		r.publish(c.level, c.Publishing)
		request := r.next()
		if request.Ack(); request.Malformed == "" || request.Device != c.device || request.Command.ID != c.id {
			t.Errorf("%.20q gave %+v", c.level, request)
		}
	}
	r.send("good", 0, ample, ample)
	if request := r.next(); request.Command.ID != "good" || r.Status().Malformed != 5 {
		t.Errorf("got %+v, status %+v", request, r.Status())
	}
}

func TestADeletedQueueComesBack(t *testing.T) {
	r := newRig(t)
	r.start(0)
	_, err := r.sender.QueueDelete(topology.CommandQueue(gateway), false, false, false)
	servertest.Must(t, err)
	servertest.Eventually(t, "a command to arrive", func() bool {
		r.send("1", 0, ample, 0)
		return len(r.requests) > 0
	})
}

func TestTheBindingComesBackAfterTheExchangeWasDeleted(t *testing.T) {
	r := newRig(t)
	r.quickUpkeep = true
	r.start(0)
	servertest.Must(t, r.sender.ExchangeDelete(message.ExchangeCommands, false, false))
	servertest.Must(t, r.sender.ExchangeDeclare(message.ExchangeCommands, amqp.ExchangeTopic, true, false, false, false, nil))
	servertest.Eventually(t, "a command to arrive", func() bool {
		r.send("1", 0, ample, 0)
		return len(r.requests) > 0
	})
}

func TestAMissingRightIsNamedUntilItIsGranted(t *testing.T) {
	r := newRig(t)
	user := servertest.User(t, r.vhost, servers.Permissions{Configure: "^$", Write: "^$", Read: "expired"})
	r.launch(r.vhost.URLAs(user, user), 0)
	servertest.Eventually(t, "the problem", func() bool {
		problems := r.Status().Problems
		return len(problems) == 1 && problems[0].Code == "commands_not_allowed" && strings.Contains(problems[0].Text, topology.CommandQueue(gateway))
	})
	servertest.Must(t, r.vhost.SetPermissions(t.Context(), user, servers.Permissions{Configure: "^$", Write: "^$", Read: ".*"}))
	r.send("1", 0, ample, ample)
	r.expect("1", false)
	if problems := r.Status().Problems; len(problems) > 0 {
		t.Errorf("problems %+v", problems)
	}
}

// twin runs a further receiver with the same name, and a heartbeat of one second.
func (r *rig) twin(vhost servers.Vhost) (twin *rig, stop func()) {
	twin = &rig{t: r.t, sender: r.sender, requests: make(chan Request, 100)}
	twin.Receiver = NewReceiver(Options{
		Config: configFor(vhost.URL() + "?heartbeat=1"), Gateway: gateway, Log: consumertest.Log(r.t),
		Handle: func(request Request) { twin.requests <- request },
	})
	return twin, consumertest.Start(r.t, twin.Run)
}

func TestOfTwoAgentsWithOneNameOneStandsByAndTakesOver(t *testing.T) {
	r := newRig(t)
	active, stopActive := r.twin(r.vhost)
	standby, stopStandby := r.twin(r.vhost)
	servertest.Eventually(t, "one to stand by", func() bool { return active.Status().StandingBy || standby.Status().StandingBy })
	if active.Status().StandingBy {
		active, standby = standby, active
		stopActive = stopStandby
	}
	for i := range 6 {
		r.send(strconv.Itoa(i), 0, ample, ample)
		active.expect(strconv.Itoa(i), false)
	}
	status := standby.Status()
	if status.Consuming || status.Received > 0 || len(status.Problems) != 1 || status.Problems[0].Code != "name_in_use" {
		t.Errorf("the standby has %+v", status)
	}
	stopActive()
	r.send("later", 0, ample, ample)
	standby.expect("later", false)
	servertest.Eventually(t, "the problem to end", func() bool { return len(standby.Status().Problems) == 0 })
}

func TestAnAgentsOwnDeadConnectionIsNoTwin(t *testing.T) {
	r := newRig(t)
	before, stop := r.twin(r.vhost.Via(r.proxy.Addr()))
	servertest.Eventually(t, "the consumer", func() bool { return before.Status().Consuming })
	r.proxy.Stall()
	stop()
	// The broker has heard no goodbye. A longer heartbeat keeps a slow machine from failing the test.
	r.launch(r.vhost.URL(), 0)
	r.send("1", 0, ample, ample)
	servertest.Eventually(t, "the command", func() bool {
		if status := r.Status(); status.StandingBy {
			t.Fatalf("got %+v", status)
		}
		return len(r.requests) > 0
	})
}

func TestAReconnectOutranksTheLostConnection(t *testing.T) {
	r := newRig(t)
	r.start(0)
	r.send("1", 0, ample, ample)
	r.expect("1", false)
	time.Sleep(time.Second) // It confirms its claim in the background.
	// This stands for the old connection: it has that one's priority, and never answers.
	_, err := r.sender.Consume(topology.CommandQueue(gateway), "", false, false, false, false, amqp.Table{"x-priority": int32(1)})
	servertest.Must(t, err)
	r.proxy.Cut()
	servertest.Eventually(t, "the new consumer", func() bool { return r.keeper.Status().Connects > 1 && r.Status().Consuming })
	for _, id := range []string{"2", "3"} {
		r.send(id, 0, ample, ample)
		r.expect(id, false)
	}
}

func TestCommandsOverAMQP10(t *testing.T) {
	r := newRig(t)
	r.start(0)
	conn, err := amqp10.Dial(t.Context(), "amqp://"+r.vhost.Addr, &amqp10.ConnOptions{
		SASLType: amqp10.SASLTypePlain(servers.AdminUser, servers.AdminPassword), HostName: "vhost:" + r.vhost.Name,
	})
	servertest.Must(t, err)
	defer conn.Close()
	session, err := conn.NewSession(t.Context(), nil)
	servertest.Must(t, err)
	sender, err := session.NewSender(t.Context(), "/exchanges/weighbridge.commands/"+url.PathEscape(gateway.Key("floor1")), nil)
	servertest.Must(t, err)

	const data = `{"tare":1.200}`
	expiry := time.Now().Add(ample)
	whole := fmt.Sprintf(`{"id":"a","type":"PRESET_TARE","expirytime":%q,"data":%s}`, expiry.Format(time.RFC3339), data)
	binaryMode := func(prefix string, expiry any) map[string]any {
		return map[string]any{prefix + "specversion": "1.0", prefix + "id": "a", prefix + "type": "PRESET_TARE", prefix + "expirytime": expiry}
	}
	for name, sent := range map[string]*amqp10.Message{
		"bytes":              amqp10.NewMessage([]byte(whole)),
		"a string":           {Value: whole},
		"a long string":      {Value: whole + strings.Repeat(" ", 300)},
		"binary mode":        {Data: [][]byte{[]byte(data)}, ApplicationProperties: binaryMode("cloudEvents:", expiry.Format(time.RFC3339Nano))},
		"binary mode, typed": {Value: data, ApplicationProperties: binaryMode("cloudEvents_", expiry)},
	} {
		servertest.Must(t, sender.Send(t.Context(), sent, nil))
		request := r.next()
		request.Ack()
		if request.Malformed != "" || request.Expired || request.Command.ID != "a" || string(request.Command.Data) != data {
			t.Errorf("%s gave %+v", name, request)
		}
	}
}

func FuzzStructuredBody(f *testing.F) {
	f.Add([]byte("\x00\x53\x77\xa1\x02{}"), "X")
	f.Add([]byte("\x00\x53\x77\xb1\x00\x00\x00\x02{}"), "")
	f.Fuzz(func(t *testing.T, body []byte, id string) {
		headers := amqp.Table{"cloudEvents:type": "TARE_SCALE", "cloudEvents:id": id, "cloudEvents:time": "2027-01-02T04:38:00Z"}
		command, malformed := Parse(structuredBody(&amqp.Delivery{Body: body, Headers: headers}))
		if malformed == "" && command.Type != message.CommandTare {
			t.Errorf("the body changed the type: %+v", command)
		}
	})
}
