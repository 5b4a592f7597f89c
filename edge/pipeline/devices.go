package pipeline

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

const (
	// At the limit of devices, those silent for forgetAfter make room for new ones.
	forgetAfter = time.Hour
	// sweepPause follows a search for room that found none.
	sweepPause = time.Second
)

// devices knows which devices there are, and what settings each has.
type devices struct {
	plan     Plan
	schedule *schedule
	state    *state
	lineage  *lineage
	// emit takes the facts of every reducer.
	emit func(*device, message.Fact)

	// byID has every device that was heard or that the config names.
	byID        map[string]*device
	labelTakers labelTakers
	// self stands for the gateway in messages that are about no device.
	self      *device
	nextSweep time.Duration
}

// count leaves the gateway itself out.
func (d *devices) count() int { return len(d.byID) - 1 }

// register adds a device that still lacks its reducer and series.
func (d *devices) register(id string) *device {
	added := &device{id: id, record: newRecord(id), owner: d.plan.Owners[id], heardAt: d.schedule.now.Mono}
	added.resends.key = resendsPrefix + id
	added.emit = func(fact message.Fact) { d.emit(added, fact) }
	d.byID[id] = added
	return added
}

func (d *devices) create(id, profile, topic string) *device {
	added := d.register(id)
	if profile != "" {
		added.profileTopic = topic
	}
	added.reducer = aggregate.NewDevice(d.settle(added))
	added.series = d.lineage.newSeries()
	d.state.changed(added)
	return added
}

// admit creates a device. At the limit of devices it makes room, or fails. inUse are not forgotten for it.
func (d *devices) admit(id, profile, topic string, inUse []*device) (*device, error) {
	if !d.hasRoom() {
		d.sweep(inUse)
	}
	if !d.hasRoom() {
		return nil, fmt.Errorf("the gateway already has %d devices: raise max_devices, or check that the id in the topic is right",
			d.plan.MaxDevices)
	}
	return d.create(id, profile, topic), nil
}

func (d *devices) hasRoom() bool {
	return d.count() < d.plan.MaxDevices
}

// sweep forgets every device that was never understood. If that is not enough, it forgets the
// longest silent tenth of those that are long gone.
func (d *devices) sweep(inUse []*device) {
	now := d.schedule.now.Mono
	if now < d.nextSweep {
		return
	}
	var gone []*device
	for _, each := range d.byID {
		switch {
		case each == d.self || d.plan.Declared[each.id] || !each.isIdle() || slices.Contains(inUse, each):
		case !each.wasUnderstood():
			d.forget(each)
		case now-each.heardAt >= forgetAfter:
			gone = append(gone, each)
		}
	}
	if d.hasRoom() {
		return
	}
	slices.SortFunc(gone, func(a, b *device) int { return cmp.Compare(a.heardAt, b.heardAt) })
	for _, each := range gone[:min(len(gone), d.plan.MaxDevices/10+1)] {
		d.forget(each)
	}
	if !d.hasRoom() {
		d.nextSweep = now + sweepPause
	}
}

func (d *devices) forget(gone *device) {
	gone.reducer.Flush(d.schedule.now, gone.emit)
	delete(d.byID, gone.id)
	d.labelTakers.set(gone, nil)
	d.state.forget(gone)
}

// follow gives a device the profile of the route that its message took. The first route to name one
// keeps its say, so that two cannot take turns.
func (d *devices) follow(sender *device, profile, topic string) {
	if sender.profileTopic != "" || (profile == "" && sender.profile == "") {
		return
	}
	sender.profileTopic = topic
	sender.reducer.Configure(d.settle(sender))
}

// settle works out the device's profile and readers by the present plan, and gives its settings.
func (d *devices) settle(of *device) aggregate.Settings {
	if of.profileTopic != "" {
		of.profile = d.plan.ProfileOf(of.profileTopic)
	}
	if of.profile == "" {
		of.profileTopic = ""
	}
	settings := d.plan.Settings(of.id, of.profile)
	d.labelTakers.set(of, settings.LabelDevices())
	return settings
}

func (d *devices) apply(plan Plan) {
	d.plan = plan
	for _, each := range d.byID {
		each.owner = plan.Owners[each.id]
		each.reducer.Configure(d.settle(each))
		d.state.changed(each)
	}
	d.createDeclared()
}

// createDeclared makes the devices that the config names, which take commands and labels before they are heard.
func (d *devices) createDeclared() {
	for id := range d.plan.Declared {
		if d.byID[id] == nil {
			d.create(id, "", "")
		}
	}
}
