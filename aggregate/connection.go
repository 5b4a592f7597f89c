package aggregate

import (
	"cmp"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// What the gateway tells a Device about its link to it.

// Heard notes a sign of life that is not a sample.
func (d *Device) Heard(now message.Instant, emit Emit) { d.Connected("", "", now, emit) }

// Connected reports the device, unless it is already connected under that serial number. Empty
// texts are unknown.
func (d *Device) Connected(serial, model string, now message.Instant, emit Emit) {
	c, p := d.begin(now, emit), &d.presence
	event := message.DeviceConnected{Serial: serial, Model: model}
	if serial != "" && serial != p.serial {
		event.PreviousSerial = p.serial
	}
	if event.PreviousSerial != "" {
		ruleOf[*scaleRule](d).flush(c)
	}
	if !p.connected || event.PreviousSerial != "" {
		c.report(c.at, event)
	}
	p.connected, p.serial = true, cmp.Or(serial, p.serial)
	p.see(now)
	d.reschedule()
}

// Disconnected reports the device gone, unless it already is. Open windows and a load on the scale
// are kept, since it may be back in a moment.
func (d *Device) Disconnected(reason string, now message.Instant, emit Emit) {
	if !d.presence.connected {
		return
	}
	c := d.begin(now, emit)
	d.presence.connected = false
	d.live.leave(c)
	c.report(c.at, message.DeviceDisconnected{Reason: reason, LastSeen: d.presence.seen.Wall})
	d.reschedule()
}

// IsConnected reports whether the device is there.
func (d *Device) IsConnected() bool { return d.presence.connected }

// Rate is the usual number of samples a second, or 0 while that is not known.
func (d *Device) Rate() float64 { return d.presence.samplesPerSecond(d.clock.spacing) }

// Left says that the device ended a short connection in good order, as one does that connects only
// to report. It is gone if it stays away for too long: for 5 s, while its interval is not known.
func (d *Device) Left() {
	d.presence.hasLeft = true
	d.reschedule()
}

// Excuse says that the gateway was not listening until now. That silence is not the device's: it
// disconnects nothing, and open windows wait for the samples that were held up.
func (d *Device) Excuse(now message.Instant) {
	d.presence.excuse(now)
	for _, w := range d.windows {
		w.due = max(w.due, now.Mono+windowGrace)
	}
	d.clock.past.last.arrived, d.clock.past.isAlone = now.Mono, false
	d.reschedule()
}

// Occupy says that a command may keep the device from sending until Release, as a tare does that
// waits for the load to settle. That silence disconnects nothing. A restart ends it too.
func (d *Device) Occupy() { d.presence.isOccupied = true }

// Release ends what Occupy began.
func (d *Device) Release(now message.Instant) {
	d.presence.isOccupied = false
	d.presence.excuse(now)
	d.reschedule()
}
