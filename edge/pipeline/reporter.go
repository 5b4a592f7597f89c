package pipeline

import (
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
)

// dropReportInterval keeps a lasting overflow from filling the buffer with reports of itself.
const dropReportInterval = 10 * time.Second

// reporter posts what there is to say about devices: their reducers' facts, and every loss.
type reporter struct {
	schedule *schedule
	state    *state
	devices  *devices
	outbox   *outbox
	counters *Counters
	uplinkUp func() bool

	// hasDrops is set while some device has drops that are not yet reported.
	hasDrops       bool
	nextDropReport time.Duration
}

// emit takes a reducer's fact. With the buffer full, it drops what was never acknowledged and
// cannot wait: live values first, and a polled device's events once the reserve is gone too.
func (r *reporter) emit(from *device, fact message.Fact) {
	if gone, isGone := fact.Data.(message.DeviceDisconnected); isGone {
		from.gone, from.goneAt = gone.Reason, r.schedule.now.Wall
	}
	isLive := fact.Data.Type() == message.TypeLiveValue
	if isLive && !r.outbox.hasRoom(buffer.ClassSamples) {
		r.drop(from)
		return
	}
	if from.owner != "" && !r.outbox.hasRoom(buffer.ClassReserve) {
		r.drop(from)
		return
	}
	weighing, isWeighing := fact.Data.(message.WeightMeasured)
	if isWeighing && weighing.Order != "" && !r.uplinkUp() {
		weighing.OrderUnconfirmed = true
		fact.Data = weighing
	}
	r.post(from, fact)
}

// post adds a fact as the next of its device's series.
func (r *reporter) post(about *device, fact message.Fact) message.Parcel {
	parcel, err := r.outbox.post(&about.series, about.id, fact)
	if err != nil {
		r.drop(about)
	}
	if fact.Data.Type() == message.TypeLiveValue {
		r.state.liveValueMade(about)
	} else {
		r.state.changed(about)
	}
	return parcel
}

// postNow adds a message with the gateway's time. For a device that the gateway does not know, it
// is a series by itself.
func (r *reporter) postNow(id string, data message.Data) message.Parcel {
	fact := message.Fact{Time: r.schedule.now.Wall, Data: data}
	if about := r.devices.byID[id]; about != nil {
		return r.post(about, fact)
	}
	parcel, err := r.outbox.post(nil, id, fact)
	if err != nil {
		r.drop(r.devices.self)
	}
	return parcel
}

// drop counts one input or message that could not be stored.
func (r *reporter) drop(of *device) {
	of.dropped++
	r.counters.Unstorable++
	r.hasDrops = true
	r.state.changed(of)
}

// reportLosses turns the buffer's losses into DATA_DROPPED.
func (r *reporter) reportLosses(losses []buffer.Loss) {
	for _, loss := range losses {
		r.postNow(message.GatewaySubject, loss.DataDropped)
		r.outbox.batch.Reported(loss)
	}
}

// reportGaps turns a device's missing numbers into DATA_DROPPED, once they are due.
func (r *reporter) reportGaps(of *device) {
	if _, waiting := of.sequence.Due(); !waiting || !r.outbox.hasRoom(buffer.ClassSamples) {
		return
	}
	loss, found := of.sequence.Report(r.schedule.now.Mono)
	if found {
		r.counters.Missing += loss.Count
		r.postNow(of.id, loss)
	}
}

// reportDrops turns our own drops into DATA_DROPPED, once there is room again.
func (r *reporter) reportDrops() {
	if !r.hasDrops {
		return
	}
	now := r.schedule.now.Mono
	if now < r.nextDropReport || !r.outbox.hasRoom(buffer.ClassSamples) {
		r.schedule.tickAfter(r.nextDropReport)
		return
	}
	r.hasDrops, r.nextDropReport = false, now+dropReportInterval
	for _, each := range r.devices.byID {
		count := each.dropped
		if count == 0 {
			continue
		}
		each.dropped = 0
		r.postNow(each.id, message.DataDropped{
			Reason: message.DropUnstorable,
			Count:  count,
			Detail: "the buffer had no room for serial input, QoS 0 input, live values, or unreadable messages from another broker",
		})
	}
}
