package mqttsim

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/physics"
	"github.com/weighbridge-io/weighbridge/firmware-sim/truth"
)

// subscribeID is the packet id of a device's one subscription. Publishes use the others.
const subscribeID = math.MaxUint16

// flight is a message that is not yet acknowledged.
type flight struct {
	publish
	// isSample tells a sample from a reply to a command.
	isSample bool
	sample   sample
	// released is set once a QoS 2 message has had its PUBREC.
	released bool
}

// device is the state that outlives connections: what was measured, and what is in flight.
type device struct {
	config    *Config
	id, topic string
	dialect   dialect
	// phase keeps devices from all sampling in the same millisecond.
	phase time.Duration
	// wake tells the sender that there may be something to do.
	wake chan struct{}

	mu sync.Mutex
	instrument
	began    time.Time
	start    message.Time
	finished bool
	// flights is in the order made. The first written of them went out on this connection.
	flights []*flight
	written int
	spare   []*flight
	lastID  uint16
	// awaitingAck is set while only an acknowledgement lets the sender go on.
	awaitingAck bool
	commands    []pendingCommand

	progress    Progress
	sent, acked ledger
	commandLog  []truth.Command
	// unprovable counts the resends that the agent may rightly take for new samples.
	unprovable uint64
	// ackedUntil is the time of the newest acknowledged sample, and untouchedUntil that of the
	// first command that changed the scale's readings.
	ackedUntil, untouchedUntil time.Duration
}

func newDevice(config *Config, number int) *device {
	seed := config.Seed<<20 + uint64(number)
	d := &device{
		config: config, dialect: mqtt311{}, wake: make(chan struct{}, 1),
		sent: newLedger(config.Window), acked: newLedger(config.Window), untouchedUntil: math.MaxInt64,
	}
	if number < config.Scales {
		d.id = fmt.Sprintf("%sscale-%d", config.Prefix, number+1)
		d.instrument = newInstrument(config.Shape, seed, &physics.Indicator{Scale: config.Model(seed)})
	} else {
		d.id = fmt.Sprintf("%ssensor-%d", config.Prefix, number-config.Scales+1)
		d.instrument = newInstrument(config.Shape, seed, nil)
	}
	if config.Version == V5 || (config.Version == Mixed && number%2 == 1) {
		d.dialect = mqtt5{}
	}
	d.topic = withID(config.Topic, d.id)
	d.phase = time.Duration(float64(time.Second) / config.Rate * float64(number) / float64(config.Scales+config.Sensors))
	return d
}

func (d *device) switchOn(began time.Time, start message.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.began, d.start = began, start
}

func (d *device) finish() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.finished = true
	d.rouse()
}

func (d *device) rouse() {
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

func (d *device) snapshot() Progress {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.progress
}

// elapsedAt is when the sample with that index, counted from 0, is taken.
func (d *device) elapsedAt(index uint64) time.Duration {
	return (d.phase + time.Duration(float64(index)*float64(time.Second)/d.config.Rate)).Truncate(time.Millisecond)
}

func (d *device) playedOutLocked() bool {
	return d.finished || (d.config.Duration > 0 && d.elapsedAt(d.progress.Sent) >= d.config.Duration)
}

// done reports whether nothing is left to send or to wait for.
func (d *device) done() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.playedOutLocked() && len(d.flights) == 0
}

// wantsSleep reports whether a device that sleeps has had an acknowledgement since it had that many.
func (d *device) wantsSleep(ackedBefore uint64) bool {
	if !d.config.Firmware.Sleeps {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.flights) == 0 && d.progress.Acked > ackedBefore
}

// next appends the packet that is due at now. If there is none, it says how long nothing will be,
// unless the device is roused. Window is the number of messages that may be unacknowledged.
func (d *device) next(out []byte, now time.Time, window int) (packet []byte, idle time.Duration, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.awaitingAck = d.written >= window
	if !d.awaitingAck && d.written == len(d.flights) {
		idle = d.launchLocked(now)
	}
	if d.awaitingAck || d.written == len(d.flights) {
		return out, cmp.Or(idle, time.Hour), nil
	}
	f := d.flights[d.written]
	d.written++
	if f.released {
		return appendAck(out, typePubrel, f.id), 0, nil
	}
	if f.dup {
		d.progress.Resent++
		if f.qos == 1 && (d.progress.Acked < 2 || !d.config.provesResends()) {
			d.unprovable++
		}
	}
	out, err = d.dialect.appendPublish(out, &f.publish)
	f.dup = true
	return out, 0, err
}

// launchLocked adds a reply or a sample to the flights, or else says how long until a sample is due.
func (d *device) launchLocked(now time.Time) (idle time.Duration) {
	elapsed, running := d.elapsedAt(d.progress.Sent), now.Sub(d.began)
	if reply, ok := d.obeyLocked(elapsed); ok {
		f := d.addFlightLocked("devices/"+d.id+"/reply", 1)
		f.payload = append(f.payload, reply...)
		return 0
	}
	if d.playedOutLocked() {
		d.awaitingAck = true
		return 0
	}
	if !d.config.Fast {
		if running < elapsed {
			return elapsed - running
		}
		d.progress.Behind = running - elapsed
	}
	d.progress.Sent++
	f := d.addFlightLocked(d.topic, d.config.QoS.level())
	f.isSample = true
	f.sample = sample{elapsed: elapsed, time: d.start.Add(elapsed), seq: d.progress.Sent, values: f.sample.values}
	d.measure(&f.sample)
	if d.config.Firmware.Steady {
		f.sample.values[0] = message.Decimal{Coef: 215, Exp: -1}
	}
	d.sent.add(&f.sample)
	switch {
	case d.config.Encode != nil:
		f.payload = d.config.Encode(f.payload, d.reading(&f.sample))
	case !d.config.Firmware.isSound():
		f.payload = d.config.Firmware.appendPayload(f.payload, d.channels[0], &f.sample)
	default:
		f.payload = d.appendPayload(f.payload, d.config.Shape, &f.sample)
	}
	return 0
}

func (d *device) addFlightLocked(topic string, qos byte) *flight {
	var f *flight
	if last := len(d.spare) - 1; last >= 0 {
		f, d.spare = d.spare[last], d.spare[:last]
	} else {
		f = new(flight)
	}
	f.publish = publish{topic: topic, qos: qos, payload: f.payload[:0]}
	f.isSample, f.released = false, false
	if qos > 0 {
		d.lastID = d.lastID%(subscribeID-1) + 1
		if d.config.Firmware.ConstantID || d.config.Firmware.Sleeps {
			d.lastID = 1
		}
		f.id = d.lastID
	}
	d.flights = append(d.flights, f)
	return f
}

// settle takes the broker's answer to the message with that packet id. A QoS 0 message has id 0,
// and its sender settles it. The result says whether a PUBREL is due.
func (d *device) settle(answer packet) (release bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	at := slices.IndexFunc(d.flights[:d.written], func(f *flight) bool { return f.id == answer.id })
	if at < 0 {
		return false
	}
	f := d.flights[at]
	if f.isSample && !f.released {
		if answer.refusal != 0 {
			d.progress.Refused++
		} else {
			d.progress.Acked++
			d.acked.add(&f.sample)
			d.ackedUntil = max(d.ackedUntil, f.sample.elapsed)
		}
	}
	if answer.kind == typePubrec && answer.refusal == 0 {
		f.released = true
		return true
	}
	d.flights, d.spare = slices.Delete(d.flights, at, at+1), append(d.spare, f)
	d.written--
	if d.awaitingAck {
		d.rouse()
	}
	return false
}

func (d *device) connected() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.progress.Connects++
}

func (d *device) subscribed() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.progress.Connected = 1
}

// disconnected makes all that is in flight due again, except at QoS 0.
func (d *device) disconnected(cause error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.progress.Connected, d.written = 0, 0
	d.flights = slices.DeleteFunc(d.flights, func(f *flight) bool { return f.qos == 0 })
	if cause != nil {
		d.progress.LastError = d.id + ": " + cause.Error()
	}
}
