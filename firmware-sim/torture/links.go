package torture

import (
	"context"
	"errors"
	"time"

	"github.com/weighbridge-io/weighbridge/firmware-sim/faults"
)

// network is one or more links that fail together.
type network struct {
	part    part
	proxies func(*rig) []*faults.Proxy
	// longestSilence is beyond its heartbeat's timeout where that is short enough to wait for.
	longestSilence time.Duration
}

var (
	uplink       = network{partUplink, func(r *rig) []*faults.Proxy { return []*faults.Proxy{r.gateway.uplink} }, 7 * time.Second}
	siteLink     = network{partSiteLink, func(r *rig) []*faults.Proxy { return []*faults.Proxy{r.consumers.siteLink} }, 9 * time.Second}
	subscription = network{partSubscription, func(r *rig) []*faults.Proxy { return []*faults.Proxy{r.inlet.subscription} }, 6 * time.Second}
	opcuaLink    = network{partOPCUA, func(r *rig) []*faults.Proxy { return []*faults.Proxy{r.meters.opcuaLink} }, 3 * time.Second}
	deviceLinks  = network{partDeviceLinks, func(r *rig) []*faults.Proxy { return r.inlet.deviceLinks() }, 2 * time.Second}
)

func (n network) cut(_ context.Context, r *rig) error {
	from := time.Now()
	for _, proxy := range n.proxies(r) {
		proxy.Cut()
	}
	r.timeline.noteOutage(n.part, from, time.Now().Add(linkLag))
	return nil
}

func (n network) takeDown(_ context.Context, r *rig) error {
	return n.takeDownFor(r, r.between(500*time.Millisecond, 3*time.Second))
}

func (n network) takeDownFor(r *rig, length time.Duration) error {
	return n.fail(r, length, (*faults.Proxy).Refuse, (*faults.Proxy).Restore)
}

func (n network) slowDown(ctx context.Context, r *rig) error {
	if err := n.awaitTraffic(ctx, r); err != nil {
		return err
	}
	roundTrip := r.between(50*time.Millisecond, 500*time.Millisecond)
	return n.fail(r, r.between(time.Second, 4*time.Second),
		func(proxy *faults.Proxy) { proxy.Delay(roundTrip) },
		func(proxy *faults.Proxy) error {
			proxy.Delay(0)
			return nil
		})
}

// silence ends with what was held up either delivered late or, more often, lost.
func (n network) silence(ctx context.Context, r *rig) error {
	if err := n.awaitTraffic(ctx, r); err != nil {
		return err
	}
	loses := r.chance.IntN(3) > 0
	return n.fail(r, r.between(n.longestSilence/8, n.longestSilence), (*faults.Proxy).Stall, func(proxy *faults.Proxy) error {
		if loses {
			proxy.Cut()
		}
		return proxy.Restore()
	})
}

// mute lets the clients hear, and not be heard, and then cuts them off. Their acknowledgements are lost.
func (n network) mute(ctx context.Context, r *rig) error {
	if err := n.awaitTraffic(ctx, r); err != nil {
		return err
	}
	return n.fail(r, r.between(200*time.Millisecond, 1500*time.Millisecond), (*faults.Proxy).Mute, func(proxy *faults.Proxy) error {
		proxy.Cut()
		return proxy.Restore()
	})
}

// awaitTraffic makes it likely that a fault finds messages on their way.
func (n network) awaitTraffic(ctx context.Context, r *rig) error {
	return errors.Join(r.timeline.mend(n.part), r.awaitFlow(ctx))
}

func (n network) fail(r *rig, length time.Duration, fault func(*faults.Proxy), mend func(*faults.Proxy) error) error {
	proxies := n.proxies(r)
	return r.timeline.begin(n.part, length,
		func() error {
			for _, proxy := range proxies {
				fault(proxy)
			}
			return nil
		},
		func() (err error) {
			for _, proxy := range proxies {
				err = errors.Join(err, mend(proxy))
			}
			return err
		})
}
