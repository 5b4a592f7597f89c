package buffer

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/bridge/uplink"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// withUplink runs a real uplink on the rig's buffer until the test ends.
func (r *rig) withUplink(url string) *uplink.Uplink {
	r.now = time.Now
	sender := uplink.New(uplink.Options{
		Config: link.Config{URLs: []settings.URL{settings.URL(url)}}, Gateway: message.Gateway{Site: "plant1", Name: "gw1"},
		Store: r.Buffer, Log: slog.New(slog.DiscardHandler),
	})
	ctx, cancel := context.WithCancel(context.Background())
	var group sync.WaitGroup
	group.Go(func() { _ = sender.Run(ctx) })
	r.t.Cleanup(func() {
		cancel()
		group.Wait()
	})
	return sender
}

func TestFormerNameThatRabbitMQRefusesHoldsNothingUp(t *testing.T) {
	t.Parallel()
	vhost := servertest.Rabbit(t)
	user, arrived := servertest.User(t, vhost, servers.AllPermissions), servertest.Collector(t, vhost.URL())
	allow := func(keys string) { check(t, vhost.SetTopicPermissions(t.Context(), user, events, keys, ".*")) }
	allow(`^plant1\.gw1\.`)
	r := newRig(t, small())
	add := func(name, id string) {
		var batch Batch
		batch.Add(&message.Parcel{Exchange: events, Key: "plant1." + name + ".door", ID: id, Body: []byte(id)})
		r.commit(&batch)
	}
	add("old", "before")
	r.HoldBacklog("plant1/old")
	sender := r.withUplink(vhost.URLAs(user, user))
	awaitConfirmed := func(count uint64) {
		servertest.Eventually(t, "confirms", func() bool { return sender.Status().Confirmed == count })
	}
	add("gw1", "while held")
	awaitConfirmed(1)

	_, err := r.SendHeld()
	check(t, err)
	servertest.Eventually(t, "the refusal", func() bool { return len(sender.Status().Problems) > 0 })
	add("gw1", "while refused")
	awaitConfirmed(2)
	if problems := sender.Status().Problems; len(problems) != 1 || !strings.Contains(problems[0].Text, "former name") {
		t.Fatalf("problems: %+v", problems)
	}

	allow(".*")
	awaitConfirmed(3)
	servertest.Eventually(t, "all three", func() bool { return len(arrived.Messages()) == 3 })
	r.mustHaveProblems()
}

// BenchmarkLiveValues follows one commit of live values to its confirms, with a pause after each. The
// sizes are those of 50 and 2,000 sensors at two commits a second. Run it with -benchtime 30x.
func BenchmarkLiveValues(b *testing.B) {
	for _, count := range []int{25, 1000} {
		b.Run(fmt.Sprint(count, " a commit"), func(b *testing.B) {
			r := newRig(b, Options{UnsafeNoSync: true})
			sender := r.withUplink(servertest.Rabbit(b).URL())
			var batch Batch
			for i := range count {
				batch.Add(&message.Parcel{
					Exchange: live, Type: message.TypeLiveValue, ContentType: message.ContentType, Partition: int32(i % 64),
					Key: fmt.Sprint("plant1.gw1.scale", i), ID: fmt.Sprint("k3v9x2m4q8r1t6w0-", i), Body: fmt.Appendf(nil, liveValue, i, i, i%60, i, i, i*7919),
				})
			}
			send := func() {
				check(b, r.Commit(&batch))
				for sender.Status().Confirmed < r.Stats().Flows[0].Added {
					time.Sleep(300 * time.Millisecond)
				}
			}
			for range 5 {
				send()
			}
			var before, after unix.Rusage
			check(b, unix.Getrusage(unix.RUSAGE_SELF, &before))
			b.ReportAllocs()
			for b.Loop() {
				send()
				r.tend()
			}
			check(b, unix.Getrusage(unix.RUSAGE_SELF, &after))
			cpu := after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano()
			b.ReportMetric(float64(cpu)/1000/float64(b.N*count), "cpu-µs/msg")
			b.ReportMetric(float64(after.Nvcsw-before.Nvcsw)/float64(b.N), "sleeps/op")
		})
	}
}
