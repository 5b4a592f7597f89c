package listener

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

const tick = 250 * time.Microsecond

// device is a simulated client and its connection's pace.
type device struct {
	period time.Duration
	// burst samples are due together in each period, from start on.
	burst  int
	start  time.Duration
	window int
	nagle  bool
	// perTick is the most that it can send in a tick, or 0 for no limit.
	perTick int
	// hiccups is the chance in each tick that it is busy for a while, until busyUntil.
	hiccups   float64
	busyUntil time.Duration

	pace pace
	// Each message passes through these counts in turn.
	sent, arrived, read, committing, synced, acked int
	// tcpAckAt is when our TCP acknowledges what has arrived, or 0 if it has.
	tcpAckAt time.Duration
	readAt   time.Duration
	// It hears of a commit turnaround later, at hearsAt.
	turnaround, hearsAt time.Duration
	// worstLag is the most samples that ever waited for room in the window.
	worstLag int
}

// plant runs devices against the pacing rules as the loop applies them, in virtual time.
type plant struct {
	devices []*device
	sync    time.Duration
	random  *rand.Rand

	now, commitAt, askedAt, syncedAt time.Duration
	commits, reads                   int
}

func newPlant(sync time.Duration, count int, model device) *plant {
	p := &plant{sync: sync, random: rand.New(rand.NewPCG(1, 2)), commitAt: never, syncedAt: never, now: time.Second}
	for i := range count {
		d := model
		d.burst, d.readAt = max(d.burst, 1), 0
		d.start = p.now + d.period*time.Duration(i)/time.Duration(count)
		p.devices = append(p.devices, &d)
	}
	return p
}

// run forgets the counts so far, and runs on.
func (p *plant) run(span time.Duration) {
	p.commits, p.reads = 0, 0
	for _, d := range p.devices {
		d.worstLag = 0
	}
	for end := p.now + span; p.now < end; p.now += tick {
		for _, d := range p.devices {
			d.send(p.now, p.random)
			p.serve(d)
		}
		p.commit()
	}
}

func (d *device) send(now time.Duration, random *rand.Rand) {
	if d.hiccups > 0 && random.Float64() < d.hiccups {
		d.busyUntil = now + time.Duration(random.Int64N(int64(40*time.Millisecond)))
	}
	if now < max(d.start, d.busyUntil) {
		return
	}
	due := (int((now-d.start)/d.period) + 1) * d.burst
	d.sent = max(d.sent, min(due, d.acked+d.window, d.sent+cmp.Or(d.perTick, d.window)))
	d.worstLag = max(d.worstLag, due-d.sent)
	if now >= d.tcpAckAt && d.arrived < d.sent {
		if d.arrived = d.sent; d.nagle {
			d.tcpAckAt = now + nagleDelay
		}
	}
}

func (p *plant) serve(d *device) {
	if d.arrived > d.read && (d.pace.every == 0 || d.readAt <= p.now) {
		p.read(d)
	}
	if d.pace.every > 0 && d.readAt <= p.now {
		d.readAt = nextMultiple(p.now, d.pace.every)
	}
	if d.pace.probing && p.now >= d.pace.probeEnd() {
		d.pace.endProbe(p.now, p.sync)
		p.commitAt = p.now
	}
	switch {
	case d.pace.probing || d.acked == d.synced:
		d.hearsAt = never
	case d.hearsAt == never:
		d.hearsAt = p.now + d.turnaround
	}
	if p.now >= d.hearsAt {
		d.acked, d.tcpAckAt = d.synced, 0
	}
}

func (p *plant) read(d *device) {
	fresh := d.arrived - d.read
	p.reads++
	d.read, d.readAt = d.arrived, 0
	seen := reading{publishes: fresh, trips: fresh, unacked: d.read - d.acked, behind: d.read-d.acked >= maxUnacked, delay: d.pace.every}
	d.pace.observe(p.now, seen, p.sync)
	patience := max(d.pace.wait-seen.delay, 0)
	switch {
	case seen.behind:
		patience = 0
	case d.pace.probing:
		d.tcpAckAt = 0
		return
	case d.pace.hasBacklog(p.sync) && d.read-d.committing < d.pace.window:
		patience, d.tcpAckAt = 2*p.sync+backlogSlack, 0
	}
	p.commitAt = min(p.commitAt, p.askedAt+patience)
}

func (p *plant) commit() {
	if p.now >= p.syncedAt {
		p.syncedAt = never
		for _, d := range p.devices {
			d.synced = d.committing
		}
	}
	if p.now >= p.commitAt && p.syncedAt == never {
		p.commitAt, p.askedAt, p.syncedAt = never, p.now, p.now+p.sync
		p.commits++
		for _, d := range p.devices {
			d.committing = d.read
		}
	}
}

func (p *plant) worstLag() (worst int) {
	for _, d := range p.devices {
		worst = max(worst, d.worstLag)
	}
	return worst
}

func atMost(t *testing.T, what string, got, most int) {
	t.Helper()
	if got > most {
		t.Errorf("%s: got %d, want at most %d", what, got, most)
	}
}

func TestPaceSlowsNoWindowAndCommitsJustEnough(t *testing.T) {
	t.Parallel()
	const ms = time.Millisecond
	for _, c := range []struct {
		window           int
		sync             time.Duration
		commitsPerSecond int
	}{
		{1, 3 * ms, 300}, {2, 3 * ms, 300}, {4, 3 * ms, 70}, {8, 3 * ms, 35}, {10, 3 * ms, 35}, {20, 3 * ms, 12},
		{32, 3 * ms, 6}, {1000, 3 * ms, 6}, {32, 50 * ms, 6}, {32, 100 * ms, 11},
	} {
		for _, nagle := range []bool{false, true} {
			t.Run(fmt.Sprintf("window %d, sync %v, Nagle %v", c.window, c.sync, nagle), func(t *testing.T) {
				p := newPlant(c.sync, 3, device{period: 10 * ms, window: c.window, nagle: nagle})
				p.run(5 * time.Second)
				atMost(t, "samples put off by probes", p.worstLag(), 3+int(c.sync/(10*ms)))
				p.run(15 * time.Second)
				p.run(10 * time.Second)
				atMost(t, "samples put off", p.worstLag(), 0)
				atMost(t, "commits", p.commits, 10*c.commitsPerSecond)
				atMost(t, "reads", p.reads, 10*3*(c.commitsPerSecond+1))
			})
		}
	}
}

func TestPaceLetsClientsWithOneInFlightShareCommits(t *testing.T) {
	t.Parallel()
	const ms = time.Millisecond
	for _, c := range []struct {
		sync, turnaround time.Duration
		commitsPerSecond int
	}{
		{ms / 2, ms / 2, 140}, {3 * ms, ms, 140},
		// A slow network leaves these too little to spare.
		{ms, 7 * ms, 1000}, {ms / 2, 8 * ms, 2000},
	} {
		p := newPlant(c.sync, 20, device{period: 10 * ms, window: 1, turnaround: c.turnaround})
		p.run(15 * time.Second)
		p.run(10 * time.Second)
		atMost(t, fmt.Sprintf("%+v: samples put off", c), p.worstLag(), 1)
		atMost(t, fmt.Sprintf("%+v: commits", c), p.commits, 10*c.commitsPerSecond)
	}
}

func TestPaceLetsSlowSensorsShareCommits(t *testing.T) {
	t.Parallel()
	for _, model := range []device{
		{period: time.Second, window: 1}, {period: time.Second, window: 20}, {period: time.Second, window: 20, burst: 5},
		{period: 200 * time.Millisecond, window: 20},
	} {
		p := newPlant(3*time.Millisecond, 50, model)
		p.run(3 * time.Second)
		p.run(5 * time.Second)
		atMost(t, "samples put off", p.worstLag(), 0)
		atMost(t, fmt.Sprint("commits at ", model.period), p.commits, 5*2+1+int(time.Second/model.period-1)*5)
	}
}

func TestPaceReturnsToRoundsAfterTheDiskHung(t *testing.T) {
	t.Parallel()
	p := newPlant(3*time.Millisecond, 20, device{period: 10 * time.Millisecond, window: 32})
	p.run(3 * time.Second)
	p.syncedAt = p.now + time.Second
	p.run(4 * time.Second)
	p.run(5 * time.Second)
	atMost(t, "samples put off", p.worstLag(), 0)
	atMost(t, "commits", p.commits, 5*6)
}

func TestPaceFindsTheWindowsOfBusyClients(t *testing.T) {
	t.Parallel()
	p := newPlant(3*time.Millisecond, 100, device{period: 10 * time.Millisecond, window: 32, hiccups: 0.002})
	p.run(5 * time.Second)
	p.run(5 * time.Second)
	atMost(t, "commits", p.commits, 5*7)
}

func TestPaceGivesABacklogItsWholeWindowInEachCommit(t *testing.T) {
	t.Parallel()
	for _, nagle := range []bool{false, true} {
		p := newPlant(4*time.Millisecond, 1, device{period: time.Microsecond, window: 20, perTick: 10, nagle: nagle})
		p.run(time.Second)
		before := p.devices[0].acked
		p.run(time.Second)
		atMost(t, "commits", p.commits, (p.devices[0].acked-before)/19)
		atMost(t, "milliseconds for a window", 1000*20/(p.devices[0].acked-before), 5)
	}
}

func TestPaceFollowsAClientThatChanges(t *testing.T) {
	t.Parallel()
	const fast = 20 * time.Microsecond
	for name, c := range map[string]struct {
		before, after device
		// least must be acknowledged in the second that follows settle.
		settle time.Duration
		least  int
	}{
		"a sensor starts to stream":  {device{period: time.Second, window: 1}, device{period: 10 * time.Millisecond, window: 1}, time.Second / 2, 100},
		"a sensor sends its backlog": {device{period: time.Second, window: 20}, device{period: fast, window: 20}, time.Second, 10_000},
		"a stream sends its backlog": {device{period: 10 * time.Millisecond, window: 32}, device{period: fast, window: 32}, time.Second / 2, 15_000},
		"a burst, then one by one":   {device{period: fast, window: 100}, device{period: 10 * time.Millisecond, window: 1}, 3 * time.Second, 100},
		"a stream narrows":           {device{period: 10 * time.Millisecond, window: 32}, device{period: 10 * time.Millisecond, window: 8}, 3 * time.Second, 100},
	} {
		p := newPlant(time.Millisecond, 1, c.before)
		p.run(5 * time.Second)
		d := p.devices[0]
		d.period, d.window = c.after.period, c.after.window
		d.start = p.now - d.period*time.Duration(d.sent)
		p.run(c.settle)
		before := d.acked
		if p.run(time.Second); d.acked-before < c.least-3 {
			t.Errorf("%s: %d acknowledged in a second, want %d", name, d.acked-before, c.least)
		}
	}
}

func TestPaceReadsUntimedAndRelayedMessagesSoonAndTheirStreamsLessOften(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		seen reading
		want time.Duration
	}{
		{reading{publishes: 5}, round},
		{reading{publishes: 1, untimed: true}, watchedInterval},
		{reading{publishes: 1, relayed: true}, watchedInterval},
		{reading{publishes: 2, untimed: true}, streamInterval},
		{reading{publishes: 2, relayed: true}, streamInterval},
	} {
		var p pace
		p.observe(time.Second, c.seen, time.Millisecond)
		if p.every != c.want {
			t.Errorf("after %+v it is read every %v", c.seen, p.every)
		}
	}
}
