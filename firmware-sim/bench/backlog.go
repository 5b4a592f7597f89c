package bench

import (
	"fmt"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/faults"
	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

const (
	backlogCount = 1_000_000
	// sampleCount is how many messages a drain rate is taken over, so that the queue is as deep
	// for the agent as for the bare publisher.
	sampleCount = 400_000
)

func backlog(t *trial) error {
	bareRate, err := t.bareRate(sampleCount, false)
	if err != nil {
		return err
	}
	t.figure("A bare amqp091-go publisher, 2,000 in flight", bareRate, "messages/s", goal{})

	out, err := t.queue("out", "#", message.ExchangeMQTT)
	if err != nil {
		return err
	}
	offline := setup{Uplink: t.vhost.Via(servers.FreeAddr()).URL(), Listen: servers.FreeAddr()}
	if err := t.buildBacklog(offline); err != nil {
		return err
	}
	if err := t.drainDirectly(out, bareRate); err != nil {
		return err
	}
	if err := t.drainOverSlowLink(out); err != nil {
		return err
	}
	return t.drainUnderLoad(out)
}

func (t *trial) buildBacklog(offline setup) error {
	agent, err := t.agent(offline)
	if err != nil {
		return err
	}
	result, err := t.meter(agent, func() (uint64, error) {
		plant, err := t.play(agent, flood(backlogCount))
		if err != nil {
			return 0, err
		}
		return backlogCount, t.until("the backlog", func() bool { return plant.Progress().Acked == backlogCount })
	})
	if err != nil {
		return err
	}
	t.figure(fmt.Sprintf("Storing (%.1f %s)", result.micros, perMessage), result.perSecond, "messages/s", goal{})
	t.figure("Peak memory while storing", result.megabytes, "MB", atMost(48))
	stored, err := servers.DiskUse(agent.setup.DataDir)
	if err != nil {
		return err
	}
	t.figure("The whole data folder", stored/backlogCount, "B/message", atMost(40))

	agent.processes[0].Kill()
	restart := time.Now()
	if agent, err = t.agent(offline); err != nil {
		return err
	}
	plant, err := t.play(agent, mqttsim.Config{Sensors: 1, Prefix: "first-", Duration: time.Second})
	if err == nil {
		err = t.until("a PUBACK", func() bool { return plant.Progress().Acked > 0 })
	}
	if err != nil {
		return err
	}
	t.figure("From a restart after kill -9 to the first PUBACK", time.Since(restart).Seconds(), "s", atMost(2))
	return agent.stop()
}

// drained starts the agent with that many scales sending, and measures it while the queue grows by count.
func (t *trial) drained(s setup, scales int, out *queue, count int) (cost, error) {
	from := out.depth()
	agent, err := t.agent(s)
	if err == nil && scales > 0 {
		var plant *mqttsim.Plant
		if plant, err = t.play(agent, mqttsim.Config{Scales: scales, Prefix: "live-"}); err == nil {
			defer plant.Finish()
		}
	}
	if err == nil {
		err = t.until("the drain to start", func() bool { return out.depth() > from })
	}
	if err != nil {
		return cost{}, err
	}
	result, err := t.meter(agent, func() (uint64, error) {
		from = out.depth()
		err := t.until("the drain", func() bool { time.Sleep(50 * time.Millisecond); return out.depth() >= from+count })
		return uint64(out.depth() - from), err
	})
	if err != nil {
		return result, err
	}
	return result, agent.stop()
}

func (t *trial) drainDirectly(out *queue, bareRate float64) error {
	result, err := t.drained(setup{}, 0, out, sampleCount)
	if err == nil {
		t.figure(fmt.Sprintf("Draining at %.0f messages/s (%.1f %s)", result.perSecond, result.micros, perMessage),
			100*result.perSecond/bareRate, "% of bare", atLeast(96))
	}
	return err
}

func (t *trial) drainOverSlowLink(out *queue) error {
	proxy, err := faults.StartProxy(t.vhost.Addr)
	if err != nil {
		return err
	}
	defer proxy.Close()
	proxy.Delay(100 * time.Millisecond)
	result, err := t.drained(setup{Uplink: t.vhost.Via(proxy.Addr()).URL()}, 20, out, sampleCount/4)
	if err == nil {
		t.figure("Draining over a round trip of 100 ms, beside 20 scales", result.perSecond, "messages/s", atLeast(5000))
	}
	return err
}

func (t *trial) drainUnderLoad(out *queue) error {
	live, err := t.recordAges("#."+message.LevelCurrent, message.ExchangeLive)
	if err != nil {
		return err
	}
	agent, err := t.agent(setup{})
	if err != nil {
		return err
	}
	plant, err := t.play(agent, mqttsim.Config{Scales: 20})
	if err != nil {
		return err
	}
	result, err := agent.meter(func() (uint64, error) {
		return 0, t.until("the drain", func() bool { time.Sleep(100 * time.Millisecond); return out.depth() >= backlogCount })
	})
	if err != nil {
		return err
	}
	plant.Finish()
	ages, err := live.take()
	if err != nil {
		return err
	}
	t.figure(fmt.Sprintf("The oldest of %d current live values during the drain", len(ages)), percentile(ages, 1)/1000, "s", atMost(2))
	t.figure("Peak memory while draining", result.megabytes, "MB", atMost(48))
	t.figure("Messages that arrived twice, after three restarts", float64(out.depth()-backlogCount), "", goal{})
	if err := t.sleep(10 * time.Second); err != nil {
		return err
	}
	left, err := servers.DiskUse(agent.setup.DataDir)
	t.figure("The data folder 10 s after the drain", left/megabyte, "MB", goal{})
	return err
}
