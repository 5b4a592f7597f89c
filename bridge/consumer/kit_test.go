package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/consumer"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/consumertest"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/relay"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

var (
	quickRetries = []time.Duration{10 * time.Millisecond, 40 * time.Millisecond}
	errNoArticle = errors.New("no such article")
)

func TestConfigMistakesFailAtStart(t *testing.T) {
	const head = "amqp: {urls: [amqp://127.0.0.1:1/]}\ngroups: [{name: mes}]\n"
	for text, want := range map[string]string{
		"channels: {in: {group: mse}}":                           `line 3: channels.in.group: "mse" is not listed`,
		"channels: {a: {group: mes}, b: {group: mes}}":           "each would get only some",
		"channels: {in: {group: mes, on_failure: ignore}}":       "must be dead-letter, stop or skip",
		"channels: {in: {group: mes, prefetch: 5000}}":           "from 1 to 2000",
		"channels: {in: {group: mes, instances: 3}}":             "from 1 to instances",
		"channels: {in: {group: mes, from: 02/01/2027}}":         "first, an offset or a time",
		"channels: {other: {group: mes}}":                        `"in" is not mapped to a group under channels, which has: other`,
		"channels: {in: {group: mes, from: '2027-01-02 06:00'}}": "needs a bookmark_file",
	} {
		err := func() error {
			var config consumer.Config
			if err := settings.Parse("mes.yaml", []byte(head+text), &config); err != nil {
				return err
			}
			kit, err := consumer.New(config, consumertest.Log(t))
			servertest.Must(t, err)
			if err := consumer.Handle(kit, "in", new(record).handle); err != nil {
				return err
			}
			return kit.Run(t.Context())
		}()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestUnreadableMessagesGoToTheInvalidQueueWhileTheRestFlowOn(t *testing.T) {
	r := newRig(t, topology.Group{}, consumer.Channel{})
	good := string(consumertest.Weighings("floor1", 9, 9)[0].Body)
	bodies := []string{`{"weight":"Kartoffel"}`, "", "\xff\xfe", strings.Replace(good, "0.009", `"Kartoffel"`, 1)}
	for i, body := range bodies {
		r.Publish(consumertest.Raw(body), consumertest.Weighings("floor1", i+1, i+1)[0])
	}
	r.Publish(consumertest.Letter(consumertest.Event("floor1", 5, message.ScaleZeroed{})))
	var got record
	kit, stop := r.start(got.handle)
	r.await("all messages", kit, func(s consumer.ChannelStatus) bool { return s.OtherTypes == 1 })
	stop()
	if !slices.Equal(got.of("floor1"), span(1, 4)) {
		t.Errorf("handled %v", got.of("floor1"))
	}
	for _, body := range bodies {
		delivery := r.Take(topology.QueueInvalid)
		report, err := consumer.Decode(&delivery)
		servertest.Must(t, err)
		original, err := relay.Unwrap(&delivery, "")
		if failure := relay.FailureOf(&delivery); err != nil || string(original.Body) != body ||
			report.Type != message.TypeInvalidMessage || failure.Group != "mes" || failure.Reason == "" {
			t.Errorf("for %q the invalid queue has %s, %+v, %v", body, delivery.Body, failure, err)
		}
	}
	r.wantEmpty(r.group.Exchange(), r.group.Dead())
}

func TestAFailingMessageIsRetriedThenDeadLettered(t *testing.T) {
	for _, partitions := range []int{0, 2} {
		t.Run(fmt.Sprint(partitions, " partitions"), func(t *testing.T) {
			r := newRig(t, topology.Group{Partitions: partitions, RetryDelays: quickRetries}, consumer.Channel{})
			// The least rights must suffice for all of it.
			rights := topology.ConsumerRights(r.group)
			user := servertest.User(t, r.vhost, servers.Permissions{Configure: rights.Configure, Write: rights.Write, Read: rights.Read})
			r.config.AMQP.URLs = []settings.URL{settings.URL(r.vhost.URLAs(user, user))}
			sent := consumertest.Weighings("floor1", 1, 5)
			sent[1].UserId = servers.AdminUser
			r.Publish(append(sent, consumertest.Raw("?"))...)
			var tried record
			kit, stop := r.start(func(ctx context.Context, one weighing) error {
				_ = tried.handle(ctx, one)
				switch tries := len(slices.DeleteFunc(tried.of("floor1"), func(seq int) bool { return seq != 3 })); {
				case one.SeriesSeq == 2:
					return errNoArticle
				case one.SeriesSeq == 3 && tries == 1:
					panic("only once")
				case one.SeriesSeq == 4:
					return consumer.Permanent(errNoArticle)
				}
				return nil
			})
			r.await("every outcome", kit, func(s consumer.ChannelStatus) bool { return s.DeadLettered == 2 && s.Handled == 3 && s.Invalid == 1 })
			stop()
			order := tried.of("floor1")
			if partitions == 0 {
				slices.Sort(order)
			}
			if !slices.Equal(order, []int{1, 2, 2, 2, 3, 3, 4, 5}) {
				t.Errorf("the handler got %v", order)
			}
			attempts := map[string]int64{sent[1].MessageId: 3, sent[3].MessageId: 1}
			for range 2 {
				letter := r.Take(r.group.Dead())
				if failure := relay.FailureOf(&letter); failure.Attempts != attempts[letter.MessageId] ||
					!strings.Contains(failure.Reason, errNoArticle.Error()) || letter.RoutingKey != sent[0].Key {
					t.Errorf("dead letter %s with key %s: %+v", letter.MessageId, letter.RoutingKey, failure)
				}
			}
			r.wantEmpty(r.group.Queues()...)
		})
	}
}

func failSecond(_ context.Context, one weighing) error {
	if one.SeriesSeq == 2 {
		return errNoArticle
	}
	return nil
}

func TestStopLeavesTheMessageInItsQueue(t *testing.T) {
	r := newRig(t, topology.Group{Partitions: 1, RetryDelays: quickRetries}, consumer.Channel{OnFailure: consumer.Stop})
	sent := consumertest.Weighings("floor1", 1, 3)
	r.Publish(sent...)
	kit := r.kit()
	servertest.Must(t, consumer.Handle(kit, "in", failSecond))
	if err := kit.Run(t.Context()); !errors.Is(err, consumer.ErrStopped) || !errors.Is(err, errNoArticle) {
		t.Fatalf("Run returned %v", err)
	}
	if next := r.Take(r.group.Queues()[0]); next.MessageId != sent[1].MessageId {
		t.Errorf("next in the queue is %s", next.MessageId)
	}
	r.wantEmpty(r.group.Dead())
}

func TestSkipDropsAndCounts(t *testing.T) {
	r := newRig(t, topology.Group{RetryDelays: []time.Duration{}}, consumer.Channel{OnFailure: consumer.Skip})
	r.Publish(consumertest.Weighings("floor1", 1, 3)...)
	kit, stop := r.start(failSecond)
	r.await("the skip", kit, func(s consumer.ChannelStatus) bool { return s.Skipped == 1 && s.Handled == 2 && s.Retried == 0 })
	stop()
	r.wantEmpty(r.group.Exchange(), r.group.Dead())
}

func TestAMessageThatMayNotBeSetAsideIsDeadLetteredByTheBroker(t *testing.T) {
	r := newRig(t, topology.Group{}, consumer.Channel{})
	user := servertest.User(t, r.vhost, servers.Permissions{Configure: "^$", Write: "^$", Read: ".*"})
	r.config.AMQP.URLs = []settings.URL{settings.URL(r.vhost.URLAs(user, user))}
	r.Publish(append(consumertest.Weighings("floor1", 1, 1), consumertest.Raw("?"))...)
	kit := r.kit()
	servertest.Must(t, consumer.HandleBatch(kit, "in", func(context.Context, []weighing) error { return nil }))
	stop := consumertest.Start(t, kit.Run)
	if letter := r.Take(r.group.Dead()); string(letter.Body) != "?" || !strings.Contains(relay.FailureOf(&letter).Reason, "rejected") {
		t.Errorf("got %q: %+v", letter.Body, relay.FailureOf(&letter))
	}
	stop()
	r.wantEmpty(r.group.Exchange())
}

func TestALongOutageCostsOneDeliveryAndDeadLettersNothing(t *testing.T) {
	r := newRig(t, topology.Group{DeliveryLimit: 1, RetryDelays: []time.Duration{}}, consumer.Channel{MaxHold: time.Millisecond})
	r.Publish(consumertest.Weighings("floor1", 1, 10)...)
	var got record
	var tries atomic.Int32
	var back atomic.Bool
	kit, _ := r.start(func(ctx context.Context, one weighing) error {
		if tries.Add(1); !back.Load() {
			return consumer.Unavailable(errors.New("the ERP is down"))
		}
		return got.handle(ctx, one)
	})
	r.await("several tries", kit, func(s consumer.ChannelStatus) bool {
		return s.Paused && tries.Load() >= 4 && r.Queue(r.group.Exchange()).Messages == 10
	})
	back.Store(true)
	r.await("the end of the pause", kit, func(s consumer.ChannelStatus) bool { return !s.Paused && len(got.firsts("floor1")) == 10 })
	r.wantEmpty(r.group.Dead())
}

func TestShutdownFinishesWhatIsPrefetchedAndTakesNoMore(t *testing.T) {
	r := newRig(t, topology.Group{}, consumer.Channel{Prefetch: 5})
	r.config.DrainTimeout = servertest.Patience
	r.Publish(consumertest.Weighings("floor1", 1, 20)...)
	var got record
	proceed := make(chan struct{})
	_, stop := r.start(func(ctx context.Context, one weighing) error {
		<-proceed
		return errors.Join(ctx.Err(), got.handle(ctx, one))
	})
	servertest.Eventually(t, "the prefetch", func() bool { return r.Queue(r.group.Exchange()).Messages == 15 })
	go stop()
	close(proceed)
	stop()
	handled := got.of("floor1")
	servertest.Eventually(t, "the rest to be ready", func() bool { return r.Queue(r.group.Exchange()).Messages == 20-len(handled) })
	if len(handled) < 5 || !slices.Equal(handled, span(1, len(handled))) {
		t.Errorf("handled %v", handled)
	}
}

func TestAHandlerThatOutlastsTheDrainLosesNothing(t *testing.T) {
	r := newRig(t, topology.Group{}, consumer.Channel{})
	r.config.DrainTimeout = time.Millisecond
	r.Publish(consumertest.Weighings("floor1", 1, 1)...)
	entered := make(chan struct{})
	_, stop := r.start(func(ctx context.Context, _ weighing) error {
		close(entered)
		<-ctx.Done()
		return ctx.Err()
	})
	<-entered
	stop()
	if back := r.Take(r.group.Exchange()); relay.FailureOf(&back).Attempts != 0 {
		t.Errorf("the shutdown counted as an attempt: %v", back.Headers)
	}
}

func TestItGoesOnAfterALostLinkAndADeletedQueue(t *testing.T) {
	r := newRig(t, topology.Group{}, consumer.Channel{})
	proxy := servertest.Proxy(t, r.vhost.Addr)
	r.config.AMQP.URLs = []settings.URL{settings.URL(r.vhost.Via(proxy.Addr()).URL())}
	var got record
	kit, _ := r.start(got.handle)
	r.await("the subscription", kit, func(s consumer.ChannelStatus) bool { return s.Consuming })
	proxy.Cut()
	servertest.Must(t, proxy.Restore())
	r.Publish(consumertest.Weighings("floor1", 1, 5)...)
	servertest.Eventually(t, "messages after the cut", func() bool { return len(got.firsts("floor1")) == 5 })

	channel, err := r.Conn.Channel()
	servertest.Must(t, err)
	_, err = channel.QueueDelete(r.group.Exchange(), false, false, false)
	servertest.Must(t, err)
	servertest.Eventually(t, "messages after the deletion", func() bool {
		r.Publish(consumertest.Weighings("floor1", 6, 6)...)
		return len(got.firsts("floor1")) == 6
	})
}

func TestPartitionsSpreadOverInstancesAndKeepOrder(t *testing.T) {
	r := newRig(t, topology.Group{Partitions: 4}, consumer.Channel{})
	var got record
	var kits []*consumer.Kit
	var stops []func()
	for instance := 1; instance <= 2; instance++ {
		r.config.Channels = map[string]consumer.Channel{"in": {Group: "mes", Instance: instance, Instances: 2}}
		kit, stop := r.start(got.handle)
		kits, stops = append(kits, kit), append(stops, stop)
	}
	for _, kit := range kits {
		r.await("the subscriptions", kit, func(s consumer.ChannelStatus) bool { return s.Consuming })
	}
	devices := []string{"a", "b", "c", "d", "e", "f", "g", "h"}
	arrived := func(count int) func() bool {
		return func() bool {
			return !slices.ContainsFunc(devices, func(device string) bool { return len(got.firsts(device)) < count })
		}
	}
	for _, device := range devices {
		r.Publish(consumertest.Weighings(device, 1, 20)...)
	}
	for _, kit := range kits {
		r.await("its half", kit, func(s consumer.ChannelStatus) bool { return s.Handled == 80 })
	}
	for i, device := range devices {
		if r.Publish(consumertest.Weighings(device, 21, 120)...); i == 3 {
			stops[0]()
		}
	}
	servertest.Eventually(t, "all messages", arrived(120))
	for _, device := range devices {
		if !slices.Equal(got.firsts(device), span(1, 120)) {
			t.Errorf("%s: %v", device, got.of(device))
		}
	}
}

func TestAnotherNumberOfPartitionsIsRefused(t *testing.T) {
	r := newRig(t, topology.Group{Partitions: 2}, consumer.Channel{})
	for _, partitions := range []int{0, 3} {
		r.config.Topology.Groups[0].Partitions = partitions
		kit := r.kit()
		servertest.Must(t, consumer.Handle(kit, "in", failSecond))
		if err := kit.Run(t.Context()); !errors.Is(err, topology.ErrRepartitioned) {
			t.Errorf("with %d partitions: %v", partitions, err)
		}
	}
}

type doorOpened struct {
	Door int `json:"door"`
}

func (doorOpened) Type() message.Type { return "DOOR_OPENED" }

func TestHandlersOfOwnTypesAndForwardedMessages(t *testing.T) {
	r := newRig(t, topology.Group{}, consumer.Channel{})
	logs := topology.Group{Name: "logs", Bind: topology.Selection{MQTT: []string{"#"}}}
	r.config.Topology.Groups = append(r.config.Topology.Groups, logs)
	r.config.Channels["logs"] = consumer.Channel{Group: "logs"}
	servertest.Must(t, logs.Plan().Declare(r.Conn))
	r.Publish(consumertest.Weighings("gate", 1, 1)[0], consumertest.Letter(consumertest.Event("gate", 2, doorOpened{7})),
		consumertest.Forwarded("m1", "log", "\x00 not JSON"))
	got := make(chan string, 2)
	kit := r.kit()
	servertest.Must(t, errors.Join(
		consumer.Handle(kit, "in", func(_ context.Context, one consumer.Message[doorOpened]) error {
			got <- fmt.Sprint(one.Subject, " door ", one.Data.Door)
			return nil
		}),
		consumer.Handle(kit, "logs", func(_ context.Context, one consumer.Message[consumer.Forwarded]) error {
			got <- fmt.Sprintf("%s %s %s %s", one.Source, one.ID, one.Data.Topic, one.Data.Payload)
			return nil
		})))
	consumertest.Start(t, kit.Run)
	if both := slices.Sorted(slices.Values([]string{<-got, <-got})); !slices.Equal(both, []string{"/plant1/gw1 m1 log \x00 not JSON", "gate door 7"}) {
		t.Errorf("got %q", both)
	}
}

func TestManyFailuresInAPartitionAreNotHeldPastTheLimit(t *testing.T) {
	const count = 12
	r := newRig(t, topology.Group{Partitions: 1, RetryDelays: []time.Duration{100 * time.Millisecond}}, consumer.Channel{MaxHold: 250 * time.Millisecond})
	r.Publish(consumertest.Weighings("floor1", 1, count+150)...)
	var got record
	var waitingAtTheLast int
	kit, stop := r.start(func(ctx context.Context, one weighing) error {
		_ = got.handle(ctx, one)
		if one.SeriesSeq == count {
			waitingAtTheLast = r.Queue(r.group.Queues()[0]).Messages
		}
		if one.SeriesSeq <= count {
			return errors.New("no such article")
		}
		return nil
	})
	r.await("all", kit, func(counts consumer.ChannelStatus) bool { return counts.Handled == 150 })
	stop()
	want := slices.Sorted(slices.Values(append(span(1, count), span(1, count+150)...)))
	if !slices.Equal(got.of("floor1"), want) || r.Queue(r.group.Dead()).Messages != count || waitingAtTheLast != 150 {
		t.Errorf("the handler got %v, and %d waited at the broker", got.of("floor1"), waitingAtTheLast)
	}
}
