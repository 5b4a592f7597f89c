package uplink

import (
	"flag"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/link"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
	"github.com/weighbridge-io/weighbridge/firmware-sim/faults"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func proxiedRig(t *testing.T) (*rig, *faults.Proxy) {
	t.Parallel()
	vhost := servertest.Rabbit(t)
	proxy := servertest.Proxy(t, vhost.Addr)
	r := newRig(t, vhost, vhost.Via(proxy.Addr()).URL())
	r.bind("q", quorum, forwarded)
	return r, proxy
}

func TestABacklogFromBeforeTheFirstConnectionDrainsByItself(t *testing.T) {
	r, proxy := proxiedRig(t)
	proxy.Refuse()
	ids := r.store.add(forwarded, 100)
	r.start()
	r.awaitProblem("uplink_unreachable", proxy.Addr())
	if status := r.Status(); r.Up() || status.Confirmed != 0 || strings.Contains(status.URL, "guest:guest") {
		t.Errorf("status %+v", status)
	}
	servertest.Must(t, proxy.Restore())
	r.read("q", ids)
	r.awaitHealthy()
}

var cuts = flag.Int("cuts", 40, "how often to cut the link")

func TestCutsAtRandomPointsLoseNothing(t *testing.T) {
	r, proxy := proxiedRig(t)
	r.start()
	random := rand.New(rand.NewPCG(1, 2))
	var ids []string
	for range *cuts {
		confirmed := r.Status().Confirmed
		ids = append(ids, r.store.add(forwarded, 100)...)
		servertest.Eventually(t, "progress", func() bool { return r.Status().Confirmed > confirmed })
		ids = append(ids, r.store.add(forwarded, 50)...)
		time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond)
		proxy.Cut()
	}
	r.awaitDrained()
	r.read("q", ids)
	r.awaitHealthy()
}

func TestALinkThatStallsWithFullBuffersIsReplaced(t *testing.T) {
	r, proxy := proxiedRig(t)
	r.options.Config.Heartbeat = 2 * time.Second
	r.Uplink = New(r.options)
	r.start()
	ids := r.store.add(forwarded, 1)
	r.awaitDrained()
	proxy.Stall()
	ids = append(ids, r.store.add(forwarded, 1, func(p *message.Parcel) { p.Body = make([]byte, 12<<20) })...)
	ids = append(ids, r.store.add(forwarded, 100)...)
	servertest.Eventually(t, "the link to be given up", func() bool { return r.Status().State == StateDown })
	servertest.Must(t, proxy.Restore())
	r.read("q", ids)
}

func TestHealthFollowsConfirmsNotTheSocket(t *testing.T) {
	r, proxy := proxiedRig(t)
	r.options.Config.Heartbeat = time.Minute
	r.Uplink = New(r.options)
	r.patience = 4 * time.Second
	r.start()
	r.store.add(forwarded, 1)
	r.awaitDrained()
	proxy.Stall()
	ids := r.store.add(forwarded, 10)
	servertest.Eventually(t, "the stall to show", func() bool { return !r.Up() })
	r.awaitProblem("uplink_lost", "nothing was confirmed")
	servertest.Must(t, proxy.Restore())
	r.read("q", ids)
	r.awaitHealthy()
}

func TestStoppingOnAStalledLinkLeavesNothingLent(t *testing.T) {
	r, proxy := proxiedRig(t)
	r.start()
	r.store.add(forwarded, 1)
	r.awaitDrained()
	proxy.Stall()
	r.store.add(forwarded, 1, func(p *message.Parcel) { p.Body = make([]byte, 12<<20) })
	r.SendNow(message.Parcel{Key: "nobody"})
	servertest.Eventually(t, "the message to be taken", func() bool { return len(r.store.Waiting()) == 0 })
	r.stop()
	if len(r.store.waiting[forwarded]) != 1 || r.Status().InFlight != 0 {
		t.Errorf("waiting %d, status %+v", len(r.store.waiting[forwarded]), r.Status())
	}
}

func TestFailoverToTheNextURL(t *testing.T) {
	t.Parallel()
	vhost := servertest.Rabbit(t)
	first, second := servertest.Proxy(t, vhost.Addr), servertest.Proxy(t, vhost.Addr)
	r := newRig(t, vhost, vhost.Via(first.Addr()).URL(), vhost.Via(second.Addr()).URL())
	r.start()
	r.awaitHealthy()
	first.Refuse()
	r.store.add(forwarded, 10)
	r.awaitDrained()
	if url := r.Status().URL; !strings.Contains(url, second.Addr()) {
		t.Errorf("connected to %s", url)
	}
}

// One private node serves all that needs TLS, an alarm or a restart.
func TestOnAPrivateNode(t *testing.T) {
	t.Parallel()
	certificates := servertest.Certificates(t)
	node := servertest.PrivateRabbit(t, servers.RabbitOptions{TLS: certificates})
	vhost := node.Vhost("/")
	servertest.Must(t, node.CreateUser(t.Context(), "client", "secret"))
	servertest.Must(t, vhost.SetPermissions(t.Context(), "client", servers.AllPermissions))
	// RabbitMQ loses a quorum queue that is declared just before it is killed.
	newRig(t, vhost).bind("crash", quorum, forwarded)
	secured := func(t *testing.T, auth link.Auth, login, addr string) *rig {
		r := newRig(t, vhost, "amqps://"+login+addr+"/")
		r.options.Config.Auth, r.options.Config.TLS = auth, settings.ClientTLS{
			CAFile:   settings.Path(certificates.CAFile),
			CertFile: settings.Path(certificates.Client.CertFile), KeyFile: settings.Path(certificates.Client.KeyFile),
		}
		r.Uplink = New(r.options)
		r.start()
		return r
	}

	for auth, login := range map[link.Auth]string{link.AuthPlain: "client:secret@", link.AuthExternal: ""} {
		t.Run("reconnecting with "+string(auth), func(t *testing.T) {
			proxy := servertest.Proxy(t, node.TLSAddr)
			r := secured(t, auth, login, proxy.Addr())
			for range 4 {
				r.store.add(current, 1)
				r.awaitDrained()
				proxy.Cut()
			}
			if connects := r.Status().Connects; connects < 4 {
				t.Errorf("%d connections", connects)
			}
		})
	}
	t.Run("an alarm", func(t *testing.T) {
		r := secured(t, link.AuthExternal, "", node.TLSAddr)
		r.bind("alarm", quorum, aggregates)
		servertest.Must(t, node.RaiseAlarm(t.Context()))
		var ids []string
		servertest.Eventually(t, "the block", func() bool {
			ids = append(ids, r.store.add(aggregates, 2)...)
			return r.Status().State == StateBlocked
		})
		r.awaitProblem("uplink_blocked", "memory")
		servertest.Must(t, node.ClearAlarm(t.Context()))
		if got := r.read("alarm", ids); len(got) != len(ids) {
			t.Errorf("%d messages for %d", len(got), len(ids))
		}
		r.awaitHealthy()
	})
	t.Run("a crash under load", func(t *testing.T) {
		r := secured(t, link.AuthPlain, "client:secret@", node.TLSAddr)
		ids := r.store.add(forwarded, 4*maxInFlight)
		servertest.Eventually(t, "the drain to start", func() bool { return r.Status().Confirmed > 500 })
		node.Kill()
		servertest.Must(t, node.Start(t.Context()))
		r.awaitDrained()
		if copies := len(r.read("crash", ids)) - len(ids); copies > maxInFlight {
			t.Errorf("%d copies", copies)
		}
	})
}
