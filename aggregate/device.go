package aggregate

import (
	"math"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

const (
	never = time.Duration(math.MaxInt64)
	// pastPatience is the least silence that ends a run of late samples.
	pastPatience = 8 * time.Second
)

// Emit receives each fact as it is found. It must not call the Device.
type Emit func(message.Fact)

// Device reduces the samples of one device.
type Device struct {
	settings Settings
	// due is no later than the next moment at which Tick has work.
	due time.Duration

	clock    clock
	presence presence
	live     live
	windows  windows

	weigher weigher
	// pastWeigher finds the loads among late samples, while there are any.
	pastWeigher *weigher
	order       *order
	alarms      []alarm
	states      []watchedState
	counters    []counter
	taken       takenTimes
	curves      curves

	// codec lives here so that saving allocates nothing.
	codec compact.Codec
}

// moment is the time of a fact.
type moment struct {
	time    message.Time
	quality message.TimeQuality
	isLate  bool
}

func gatewayMoment(now message.Instant) moment {
	if !now.Wall.Believable() {
		return moment{time: now.Wall, quality: message.TimeUnset}
	}
	return moment{time: now.Wall}
}

// NewDevice returns a device that was never heard.
func NewDevice(settings Settings) *Device {
	d := &Device{}
	d.Configure(settings)
	return d
}

// Configure applies new settings. Open windows keep their length, and a load, an order and the
// alarms that keep their names go on. The next Tick clears a standing alarm that was removed.
func (d *Device) Configure(settings Settings) {
	d.settings = settings.WithDefaults()
	d.configureAlarms()
	d.configureStates()
	d.configureCounters()
	d.configureCurves()
	d.schedule()
}

// Add counts one sample.
func (d *Device) Add(s *message.Sample, now message.Instant, emit Emit) {
	if !d.presence.connected {
		d.Heard(now, emit)
	}
	d.presence.seen, d.presence.hasLeft = now, false
	present, past := d.clock.present.time, d.clock.past
	p := d.clock.place(s, now)
	at := moment{s.Time, s.TimeQuality, p.standing == late}
	if p.turn != noTurn {
		d.takeTurn(p.turn, at, emit)
	}

	if len(d.windows) > 1 || len(d.windows) == 1 && !d.windows[0].holds(s.Time) {
		switch {
		case p.standing == inStep:
			d.sendPassedWindows(present, s.Time, emit)
		case p.standing == late && past.count > 0:
			d.sendPassedWindows(past.last.time, s.Time, emit)
		case p.standing == jumped && s.OwnTime:
			d.hastenPassedWindow(s.Time, now)
		}
	}
	if len(s.Channels) > 0 {
		w := d.windowFor(s.Time, emit)
		w.add(s)
		w.due = d.windowDue(w, now)
		d.addCounters(s, p, w)
	}
	d.presence.count(p, d.addLive(s, p, now, emit), now.Mono)
	if d.isSlow() && d.live.paced <= now.Mono {
		d.live.due = min(d.live.due, now.Mono+liveGrace/4)
	}

	d.addCurves(s, p, now, emit)
	d.addAlarms(s, p, at, emit)
	d.addStates(s, p, at, emit)
	d.addWeight(s, p, at, emit)
	if isOn(d.settings.Each) {
		d.takeReading(s, at, emit)
	}
	d.schedule()
}

// isSlow reports whether the device is unlikely to send again within one live interval.
func (d *Device) isSlow() bool {
	return d.clock.spacing >= 2*d.settings.LiveInterval && d.Rate()*d.settings.LiveInterval.Seconds() <= 0.5
}

// takeTurn carries what was learnt on one timeline over to the next.
func (d *Device) takeTurn(why turn, at moment, emit Emit) {
	switch why {
	case presentArrived:
		replayed := d.weigher
		d.pastWeigher, d.weigher = &replayed, replayed.sibling()
		d.weigher.level, d.weigher.hasLevel = replayed.level, replayed.hasLevel
	case pastBecamePresent:
		if d.pastWeigher != nil {
			d.pastWeigher.continueFrom(&d.weigher, true, d.site(at, emit))
			d.weigher = *d.pastWeigher
		}
		d.forgetPast()
	case pastCaughtUp:
		d.forgetPast()
	case noTurn, clockMoved:
	}
}

func (d *Device) forgetPast() {
	d.clock.past, d.pastWeigher, d.weigher.prelude = pastRun{}, nil, nil
}

func (d *Device) pastDue() time.Duration {
	if d.clock.past.count == 0 {
		return never
	}
	return d.clock.past.last.arrived + max(pastPatience, 3*d.presence.rhythm.usual)
}

// endPast ends a run of late samples. A load that it left open goes on into the present.
func (d *Device) endPast(emit Emit) {
	if d.pastWeigher != nil {
		d.weigher.continueFrom(d.pastWeigher, false, d.site(moment{time: d.clock.past.last.time, isLate: true}, emit))
	}
	d.forgetPast()
}

// schedule works out when Tick next has work.
func (d *Device) schedule() {
	due := min(d.silenceDue(), d.pastDue(), d.curves.due())
	if d.live.pending {
		due = min(due, d.live.due)
	}
	if d.live.hasDoubted {
		due = min(due, d.live.doubtedDue)
	}
	for _, w := range d.windows {
		due = min(due, w.due)
	}
	if len(d.alarms) > len(d.settings.Alarms) {
		due = 0
	}
	d.due = due
}

// Due is the moment, by the monotonic clock, at which Tick next has work.
func (d *Device) Due() (mono time.Duration, ok bool) { return d.due, d.due != never }

// Tick sends what has waited long enough for more samples. It reports whether the state changed.
func (d *Device) Tick(now message.Instant, emit Emit) (changed bool) {
	if now.Mono < d.due {
		return false
	}
	d.tick(now, emit)
	return true
}

func (d *Device) tick(now message.Instant, emit Emit) {
	d.tickLive(now, emit)
	d.sendWindows(emit, func(w *window) bool { return now.Mono >= w.due })
	if now.Mono >= d.pastDue() {
		d.endPast(emit)
	}
	d.clearRemovedAlarms(now, emit)
	d.releaseEvents(now.Mono, emit)
	d.tickPresence(now, emit)
	d.schedule()
}

// Flush sends all that the device still holds, so that it can be forgotten.
func (d *Device) Flush(now message.Instant, emit Emit) {
	d.flushLive(now, emit)
	d.sendWindows(emit, func(*window) bool { return true })
	d.endPast(emit)
	d.weigher.abandon(d.site(gatewayMoment(now), emit))
	d.releaseEvents(never, emit)
	d.schedule()
}

// State is what is known of the device without asking it.
func (d *Device) State(now message.Instant) message.DeviceState {
	state := message.DeviceState{
		LiveValue: d.live.value(func(latest) bool { return true }),
		Connected: d.presence.connected,
		Order:     d.Order(),
	}
	if d.clock.started {
		state.Time = d.live.time
		state.AgeSeconds = new(max(now.Mono-d.clock.present.arrived, 0).Round(time.Millisecond).Seconds())
	}
	for i := range d.alarms {
		if d.alarms[i].phase == alarmStanding {
			state.Alarms = append(state.Alarms, d.alarms[i].Alarm)
		}
	}
	return state
}
