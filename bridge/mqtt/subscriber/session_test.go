package subscriber

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func (r *rig) lossesReported() (count int) {
	r.disk.change(func() { count = r.disk.lost })
	return count
}

// awaitCheckpoint waits until the stored checkpoint is another than that one.
func (r *rig) awaitCheckpoint(old []byte) {
	r.t.Helper()
	servertest.Eventually(r.t, "a checkpoint", func() bool { return string(r.disk.Stored()[checkpointKey]) != string(old) })
}

func TestABrokerThatGoesBackInTimeIsReported(t *testing.T) {
	t.Parallel()
	for _, stopped := range []bool{true, false} {
		t.Run(fmt.Sprint("agent stopped: ", stopped), func(t *testing.T) {
			t.Parallel()
			server := servertest.Mosquitto(t, servers.MosquittoOptions{Config: shipped(t, "mosquitto/weighbridge.conf")})
			r := newRig(t, broker{addr: server.Addr})
			r.start()
			r.stop()
			backlog := r.stream(100)
			servertest.Must(t, server.Process().Signal(syscall.SIGUSR1))
			servertest.Must(t, server.Process().AwaitLog(t.Context(), "Saving in-memory database"))
			before := r.disk.Stored()[checkpointKey]
			r.start()
			r.expect(backlog...)
			r.awaitCheckpoint(before)
			if stopped {
				r.stop()
				r.send("devices/a/raw", "lost")
			}
			if count := r.lossesReported(); count != 0 {
				t.Fatalf("%d losses before the crash", count)
			}
			server.Kill()
			servertest.Must(t, server.Start(t.Context()))
			if stopped {
				r.start()
			}
			servertest.Eventually(t, "the report", func() bool { return r.lossesReported() > 0 })
			r.stop()
			r.start()
			r.stop()
			if count := r.lossesReported(); count != 1 {
				t.Errorf("reported %d times", count)
			}
		})
	}
}

func TestBrokenLinksAndRestartsAreNeitherLossesNorRivals(t *testing.T) {
	onBothBrokers(t, func(r *rig) {
		proxy := servertest.Proxy(r.t, r.broker.addr)
		r.options.URL = settings.URL("mqtt://" + proxy.Addr())
		for range 2 {
			r.start()
			for connects := range uint64(newcomerLimit + 1) {
				r.send("devices/a/raw", "1")
				proxy.Cut()
				servertest.Eventually(r.t, "a new connection", func() bool { return r.Status().Connects > connects+1 })
			}
			r.stop()
			if !r.markers.proven || !r.markers.usable() || r.rivalry.takeovers > 0 || r.lossesReported() > 0 {
				r.t.Fatalf("markers %+v, rivalry %+v, %d losses", r.markers, r.rivalry, r.lossesReported())
			}
		}
		// Both brokers can tell that a checkpoint is missing.
		r.disk.change(func() { r.disk.stored[checkpointKey] = []byte("devices/unknown/raw") })
		r.start()
		servertest.Eventually(r.t, "the report", func() bool { return r.lossesReported() == 1 })
	})
}

func TestOfTwoAgentsOnOneSessionOneStandsDown(t *testing.T) {
	onBothBrokers(t, func(first *rig) {
		second := &rig{t: first.t, broker: first.broker, options: first.options, disk: newMemorySink()}
		first.start()
		second.launch()
		stoodDown := func(r *rig) bool {
			problems := r.Status().Problems
			return len(problems) == 1 && problems[0].Code == "subscriber_stood_down" && strings.Contains(problems[0].Text, r.config.ClientID)
		}
		servertest.Eventually(first.t, "one to stand down", func() bool { return stoodDown(first) || stoodDown(second) })
		stays, leaves := first, second
		if stoodDown(first) {
			stays, leaves = second, first
		}
		servertest.Eventually(first.t, "the other to go on", func() bool { return stays.Status().Connected })
		stays.expect(first.stream(50)...)
		if len(leaves.disk.all()) > 0 || leaves.Status().Connected || len(stays.Status().Problems) > 0 {
			first.t.Errorf("one has %+v, and the other %+v", leaves.Status(), stays.Status())
		}
	})
}

func TestTheAgentThatWasThereFirstGoesOn(t *testing.T) {
	var old, fresh rivalry
	old.ended(time.Hour, true)
	for turn := 0; !old.mustStandDown() && !fresh.mustStandDown(); turn++ {
		[]*rivalry{&fresh, &old}[turn%2].ended(time.Second, true)
	}
	if old.mustStandDown() {
		t.Errorf("old %+v, new %+v", old, fresh)
	}
	// Visits that are far apart never add up.
	for i := range 100 {
		if old.ended(time.Minute, true); old.mustStandDown() {
			t.Fatal("it stood down at visit " + strconv.Itoa(i))
		}
	}
}

func TestAnswersThatAStallKeepsUsFromReadingDoNotEndTheMarkers(t *testing.T) {
	for _, isStalled := range []bool{true, false} {
		marks := newMarkers(DefaultTopics, func() bool { return isStalled }, slog.New(slog.DiscardHandler))
		for range markerAttempts {
			_ = marks.failed(context.DeadlineExceeded)
		}
		if marks.usable() != isStalled {
			t.Errorf("stalled: %v, markers %+v", isStalled, marks)
		}
	}
}

func TestABrokerThatRefusesMarkersStillDelivers(t *testing.T) {
	t.Parallel()
	vhost := servertest.Rabbit(t)
	r := newRig(t, broker{vhost.MQTTAddr, vhost.MQTTUser(), servers.AdminPassword})
	user := servertest.User(t, vhost, servers.AllPermissions)
	servertest.Must(t, vhost.SetTopicPermissions(t.Context(), user, "amq.topic", "^$", `^only\.this$`))
	r.options.Password = settings.Secret(user)
	r.options.Username = strings.Replace(vhost.MQTTUser(), servers.AdminUser, user, 1)
	r.options.Topics = []string{"only/this"}
	r.start()
	r.send("only/this", "1")
	r.expect("1")
	if r.stop(); r.markers.usable() {
		t.Errorf("markers %+v", r.markers)
	}
}
