package pipeline

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

const (
	tickInterval = 250 * time.Millisecond

	// At the limit of devices, those silent for forgetAfter make room for new ones.
	forgetAfter   = time.Hour
	sweepInterval = time.Second
)

// device is all that the pipeline keeps for one scale or sensor.
type device struct {
	id                  string
	stateKey, printsKey string
	reducer             *aggregate.Device
	// emit takes the reducer's facts.
	emit aggregate.Emit

	// birth tells this device's series from those of any other in the lineage.
	birth uint64
	// lastSeq is the last number given in each series.
	lastSeq [seriesCount]uint64
	resends resendMemory
	// dropped counts the input that could not be stored, until that is reported.
	dropped uint64

	profile string
	// profileSettled is set once a route has named the profile, so that two routes cannot take turns.
	profileSettled bool

	// connection is the MQTT connection that it last used, since connectedAt; 0 if it has none.
	connection                 uint64
	connectedAt, heardAt       time.Duration
	samples, invalid           uint64
	changed, drifting, watched bool
}

// code moves what the pipeline stores ahead of the reducer's state.
func (d *device) code(codec *compact.Codec, storedPrints []byte) {
	compact.Uint(codec, &d.birth)
	for series := range d.lastSeq {
		compact.Uint(codec, &d.lastSeq[series])
	}
	compact.Uint(codec, &d.dropped)
	compact.Text(codec, &d.profile)
	d.resends.code(codec, storedPrints)
}

func (tx *Tx) register(id string) *device {
	added := &device{id: id, stateKey: devicePrefix + id, printsKey: printsPrefix + id, heardAt: tx.now.Mono}
	added.emit = func(fact message.Fact) { tx.emit(added, fact) }
	tx.devices[id] = added
	return added
}

func (tx *Tx) create(id, profile string) *device {
	device := tx.register(id)
	device.profile = profile
	device.reducer = aggregate.NewDevice(tx.plan.Settings(id, profile))
	tx.startSeries(device)
	return device
}

func (tx *Tx) restoreDevice(id string, state, prints []byte) (*device, error) {
	device := tx.register(id)
	codec := compact.Reader(state)
	if device.code(&codec, prints); codec.Err() != nil {
		return nil, codec.Err()
	}
	var err error
	device.reducer, err = aggregate.RestoreDevice(tx.plan.Settings(id, device.profile), codec.Data(), tx.now)
	tx.hasDrops = tx.hasDrops || device.dropped > 0
	tx.tickDue = tx.now.Mono + tickInterval
	return device, err
}

func (tx *Tx) startSeries(device *device) {
	tx.lineage.births++
	tx.lineage.saved = false
	device.birth, device.lastSeq = tx.lineage.births, [seriesCount]uint64{}
	tx.changed(device)
}

// admit finds or creates a device. It fails at the limit of devices, unless the config names this one.
func (tx *Tx) admit(id, profile string) (*device, error) {
	device := tx.devices[id]
	if device == nil {
		if !tx.plan.Declared[id] && !tx.makeRoomForDevice() {
			return nil, fmt.Errorf("the gateway already has %d devices: raise max_devices, or check that the id in the topic is right",
				tx.plan.MaxDevices)
		}
		device = tx.create(id, profile)
	}
	if profile != "" && !device.profileSettled {
		if device.profileSettled = true; device.profile != profile {
			device.profile = profile
			device.reducer.Configure(tx.plan.Settings(id, profile))
		}
	}
	return device, nil
}

// makeRoomForDevice forgets, if it must, the longest silent tenth of the devices that are long gone.
func (tx *Tx) makeRoomForDevice() bool {
	hasRoom := func() bool { return len(tx.devices)-1 < tx.plan.MaxDevices }
	if hasRoom() || tx.now.Mono-tx.lastSweep < sweepInterval {
		return hasRoom()
	}
	tx.lastSweep = tx.now.Mono
	var gone []*device
	for _, device := range tx.devices {
		if tx.now.Mono-device.heardAt < forgetAfter || device == tx.self || tx.plan.Declared[device.id] || device.dropped > 0 {
			continue
		}
		if !device.reducer.IsConnected() && device.reducer.Order() == "" {
			gone = append(gone, device)
		}
	}
	slices.SortFunc(gone, func(a, b *device) int { return cmp.Compare(a.heardAt, b.heardAt) })
	for _, device := range gone[:min(len(gone), tx.plan.MaxDevices/10+1)] {
		device.reducer.Flush(tx.now, device.emit)
		tx.connect(device, 0, false)
		delete(tx.devices, device.id)
		tx.forgotten = append(tx.forgotten, device.id)
	}
	return hasRoom()
}

// changed has the next commit save the device.
func (tx *Tx) changed(device *device) {
	if !device.changed {
		device.changed = true
		tx.changedDevices = append(tx.changedDevices, device)
		tx.followUp()
	}
}

// drifted is changed for input that nobody acknowledges. It keeps such a device out of the commits
// that others cause, which makes those small.
func (tx *Tx) drifted(device *device) {
	if !device.drifting {
		device.drifting = true
		tx.drifting = append(tx.drifting, device)
		tx.driftDue = min(tx.driftDue, tx.now.Mono+stateDelay)
		tx.followUp()
	}
}

// followUp schedules the commit and the tick that a change to a device calls for.
func (tx *Tx) followUp() {
	tx.commitWithin(stateDelay)
	tx.tickDue = min(tx.tickDue, tx.nextTick(tx.now.Mono))
}

// settleDrift has the next commit save every drifting device.
func (tx *Tx) settleDrift() {
	for _, device := range tx.drifting {
		device.drifting = false
		tx.changed(device)
	}
	tx.drifting, tx.driftDue = tx.drifting[:0], never
}

// nextTick is the first tick after due. Ticks fall on a grid, so that all devices share them.
func (tx *Tx) nextTick(due time.Duration) time.Duration {
	return max(due, tx.now.Mono).Truncate(tickInterval) + tickInterval
}

func (tx *Tx) tickFor(device *device) {
	if due, ok := device.reducer.Due(); ok {
		tx.tickDue = min(tx.tickDue, tx.nextTick(due))
	}
}

// tick lets every device act on the passing of time.
func (tx *Tx) tick() {
	tx.tickDue = never
	for _, device := range tx.devices {
		if len(tx.held) > 0 && tx.held[device.connection] {
			device.reducer.Excuse(tx.now)
		}
		if device.reducer.Tick(tx.now, device.emit) {
			tx.changed(device)
		}
		tx.tickFor(device)
	}
	if len(tx.held) > 0 && tx.hasRoomForAll() {
		clear(tx.held)
	}
	tx.reportDrops()
}
