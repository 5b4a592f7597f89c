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

// Emit receives each fact as it is found. It must not call the Device. The data of a live value is
// a *message.LiveSample that is valid only until Emit returns.
type Emit func(message.Fact)

// Device reduces the samples of one device.
type Device struct {
	// due is no later than the next moment at which Tick has work, while isScheduled.
	due         time.Duration
	isScheduled bool

	clock    clock
	presence presence
	live     live
	windows  windows
	events   eventQueue
	rules    ruleSet
	settings Settings

	// call and codec live here so that adding a sample and saving allocate nothing.
	call  call
	codec compact.Codec
}

// NewDevice returns a device that was never heard.
func NewDevice(settings Settings) *Device {
	d := &Device{}
	d.call.Device = d
	d.Configure(settings)
	return d
}

// Configure applies new settings. Open windows keep their length, and a load, an order and the
// alarms that keep their names go on. The next Tick clears a standing alarm that was removed.
func (d *Device) Configure(settings Settings) {
	d.settings = settings.WithDefaults()
	d.rules.configure(&d.settings)
	d.events.configure(&d.settings)
	d.reschedule()
}

// Admits refuses a message that would take the device past its limit of channels. Call it once
// before adding each message's samples: it also tells the device that they came together.
func (d *Device) Admits(samples []message.Sample) error {
	if err := d.live.fields.makeRoom(samples, &d.settings); err != nil {
		return err
	}
	d.presence.announce(len(samples))
	return nil
}

// Add counts one sample.
func (d *Device) Add(s *message.Sample, now message.Instant, emit Emit) {
	if !d.presence.connected {
		d.Heard(now, emit)
	}
	d.presence.see(now)
	d.presence.isOnChange = s.OnChange
	before := d.clock.timeOn(inStep)
	pastBefore, hadPast := d.clock.timeOn(late), d.clock.past.count > 0

	c := &d.call
	c.now, c.emit = now, emit
	c.place = d.clock.place(s, now)
	c.at = moment{s.Time, s.TimeQuality, c.place.standing == late}

	d.windows.add(s, c)
	repeats := d.live.add(s, c)
	d.presence.count(c.place, repeats, now.Mono)
	if s.OwnTime && c.place.standing == inStep && !d.presence.amidMessage {
		d.clock.offset.learn(s.Time, now.Wall)
	}
	d.events.add(s, c)
	for _, active := range d.rules {
		active.add(s, c)
	}

	// Windows close last, since a rule may only now have booked something on an earlier sample.
	switch {
	case c.place.standing == inStep:
		d.windows.sendPassed(before, s.Time, c)
	case c.place.standing == late && hadPast:
		d.windows.sendPassed(pastBefore, s.Time, c)
	case c.place.standing == jumped && s.OwnTime:
		d.windows.hasten(s.Time, c)
	}
	d.reschedule()
}

// begin starts a call that no sample causes. Its facts are dated by the gateway.
func (d *Device) begin(now message.Instant, emit Emit) *call {
	d.call = call{Device: d, now: now, emit: emit, at: gatewayMoment(now)}
	return &d.call
}

// reschedule ends each call that may have changed when Tick has work. That is worked out when it is
// asked for, which is far less often than samples come.
func (d *Device) reschedule() { d.isScheduled = false }

// Due is the moment, by the monotonic clock, at which Tick next has work.
func (d *Device) Due() (mono time.Duration, ok bool) {
	if !d.isScheduled {
		d.due, d.isScheduled = d.nextWork(), true
	}
	return d.due, d.due != never
}

func (d *Device) nextWork() time.Duration {
	due := min(d.presence.due(&d.call), d.pastDue(), d.events.due(), d.live.due(), d.windows.due())
	for _, active := range d.rules {
		due = min(due, active.due(&d.call))
	}
	return due
}

func (d *Device) pastDue() time.Duration {
	if d.clock.past.count == 0 {
		return never
	}
	return d.clock.past.last.arrived + max(pastPatience, 3*d.presence.rhythm.usual)
}

// endPast ends a run of late samples.
func (d *Device) endPast(c *call) {
	ruleOf[*scaleRule](d).endPast(c)
	d.clock.past = pastRun{}
}

// Tick sends what has waited long enough for more samples. It reports whether the state changed.
func (d *Device) Tick(now message.Instant, emit Emit) (changed bool) {
	if due, _ := d.Due(); now.Mono < due {
		return false
	}
	d.tick(d.begin(now, emit))
	return true
}

func (d *Device) tick(c *call) {
	d.live.tick(c)
	if c.now.Mono >= d.pastDue() {
		d.endPast(c)
	}
	for _, active := range d.rules {
		if c.now.Mono >= active.due(c) {
			active.tick(c)
		}
	}
	d.windows.send(c, func(w *window) bool { return c.now.Mono >= w.due })
	d.events.release(c.now.Mono, c)
	if c.now.Mono >= d.presence.due(c) {
		d.Disconnected("silent for "+d.presence.patience(c).Round(time.Second).String(), c.now, c.emit)
	}
	d.reschedule()
}

// Flush sends all that the device still holds, so that it can be forgotten.
func (d *Device) Flush(now message.Instant, emit Emit) {
	c := d.begin(now, emit)
	d.live.flush(c)
	d.endPast(c)
	for _, active := range d.rules {
		active.flush(c)
	}
	d.windows.send(c, func(*window) bool { return true })
	d.events.release(never, c)
	d.reschedule()
}

// SendOverdueLive sends the live value of an interval that ended while the gateway was down. Call it
// after RestoreDevice, and do not pass the value off as current.
func (d *Device) SendOverdueLive(now message.Instant, emit Emit) {
	if now.Mono >= d.live.sendBy {
		d.live.send(d.begin(now, emit))
	}
}

// State is what is known of the device without asking it.
func (d *Device) State(now message.Instant) message.DeviceState {
	state := message.DeviceState{
		LiveValue: d.live.value(),
		Connected: d.presence.connected,
		Order:     d.Order(),
		Alarms:    ruleOf[*alarmRule](d).standing(),
	}
	if d.clock.started {
		state.Time = d.live.time
		state.AgeSeconds = new(max(now.Mono-d.clock.present.arrived, 0).Round(time.Millisecond).Seconds())
	}
	return state
}

// Problems says what keeps the device's rules from working. The texts do not name the device.
func (d *Device) Problems(now message.Instant) []message.Problem {
	c := d.begin(now, nil)
	problems := d.clock.problems()
	for _, active := range d.rules {
		problems = append(problems, active.problems(c)...)
	}
	return problems
}
