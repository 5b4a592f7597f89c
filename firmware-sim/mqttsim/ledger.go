package mqttsim

import (
	"maps"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/truth"
)

// ledger tallies one device's samples by window, with a tally for each channel.
type ledger struct {
	length  time.Duration
	windows map[message.Time][]truth.Tally
}

func newLedger(length time.Duration) ledger {
	return ledger{length: length, windows: map[message.Time][]truth.Tally{}}
}

func (l ledger) add(s *sample) {
	start := s.time - s.time%message.Time(l.length)
	tallies := l.windows[start]
	if tallies == nil {
		tallies = make([]truth.Tally, len(s.values))
		l.windows[start] = tallies
	}
	for i, value := range s.values {
		tallies[i].Add(value)
	}
}

func (l ledger) byName(start message.Time, channels []string) map[string]truth.Tally {
	named := map[string]truth.Tally{}
	for i, tally := range l.windows[start] {
		named[channels[i]] = tally
	}
	return named
}

func (d *device) truth() truth.Device {
	d.mu.Lock()
	defer d.mu.Unlock()
	device := truth.Device{
		Sent: d.progress.Sent, Acked: d.progress.Acked, Topic: d.topic,
		Forwarded: d.config.Shape == Forward, Commands: slices.Clone(d.commandLog),
	}
	if !d.config.Firmware.isSound() {
		device.OnlyTotals, device.MayRepeat = true, d.unprovable
	}
	for _, start := range slices.Sorted(maps.Keys(d.sent.windows)) {
		device.Windows = append(device.Windows, truth.Window{
			Start: start, Sent: d.sent.byName(start, d.channels), Acked: d.acked.byName(start, d.channels),
		})
	}
	if d.scale != nil {
		device.Weighing = d.weighingLocked()
	}
	return device
}

// weighingLocked lists a load only if its whole cycle was acknowledged, so that the agent has had
// time to see the platform come to rest.
func (d *device) weighingLocked() *truth.Weighing {
	scale, certain := d.scale.Scale, min(d.ackedUntil, d.untouchedUntil)
	loads := scale.Loads(certain)
	if last := len(loads) - 1; last >= 0 && scale.IdleAfter(loads[last].End) > certain {
		loads = loads[:last]
	}
	return &truth.Weighing{
		Start: d.start, Loads: loads, Tolerance: scale.Tolerance(),
		Open: scale.Load(len(loads)).Start <= d.elapsedAt(d.progress.Sent),
	}
}
