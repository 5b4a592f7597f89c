package pipeline

import (
	"cmp"
	"fmt"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/buffer"
	"github.com/weighbridge-io/weighbridge/edge/input"
)

// intake is the one way in. For each delivery it finds the devices, checks for room, skips a resend,
// and lets the reducers do the rest.
type intake struct {
	schedule    *schedule
	state       *state
	devices     *devices
	senders     *senders
	connections *connections
	outbox      *outbox
	reporter    *reporter
	observer    Observer
	counters    *Counters
	// onReply reports whether a command was waiting for that reply.
	onReply func(device string, reply message.CommandResult) bool

	// from has the device of each input of the delivery under way, or nil where it has none.
	from []*device
}

// deliver reports false if the delivery must wait for room.
func (in *intake) deliver(source string, via connection, delivery *input.Delivery) bool {
	in.from = in.from[:0]
	for i := range delivery.Inputs {
		in.from = append(in.from, in.deviceOf(source, delivery, &delivery.Inputs[i]))
	}
	hasRoom := in.hasRoom(delivery)
	if !hasRoom && delivery.Acknowledged {
		in.counters.Stalls++
		in.connections.setStalled(via, true)
		return false
	}
	if !hasRoom {
		in.drop(delivery)
		return true
	}
	in.connections.setStalled(via, false)
	in.schedule.senderWaits = delivery.Acknowledged
	isResend := in.isResend(via, delivery)
	for i, from := range in.from {
		next := &delivery.Inputs[i]
		if from != nil {
			in.hear(from, via, delivery, next)
		}
		if isResend {
			in.skip(from, next)
		} else {
			in.take(from, delivery, next)
		}
	}
	in.schedule.senderWaits = false
	return true
}

// deviceOf finds or creates an input's device. It makes the input invalid if that device may not send it.
func (in *intake) deviceOf(source string, delivery *input.Delivery, next *input.Input) *device {
	if next.Device == "" {
		return nil
	}
	from, err := in.admit(source, delivery, next)
	if err == nil && next.Kind == input.KindSamples {
		err = from.reducer.Admits(next.Samples)
	}
	if err != nil && next.Kind != input.KindInvalid {
		next.Kind, next.Reason = input.KindInvalid, err.Error()
	}
	return from
}

func (in *intake) admit(source string, delivery *input.Delivery, next *input.Input) (*device, error) {
	from := in.devices.byID[next.Device]
	switch {
	case from == nil && next.Kind == input.KindInvalid && !in.devices.hasRoom():
		return nil, nil // A name in an unreadable message displaces nobody.
	case from == nil:
		return in.devices.admit(next.Device, next.Profile, delivery.Topic, in.from)
	case from.owner != "" && from.owner != source:
		return nil, fmt.Errorf("%q is the id of a serial scale or another device that the gateway reads itself: give the MQTT device another", from.id)
	case next.Kind == input.KindSamples || (next.Kind == input.KindEvent && next.Profile != ""):
		in.devices.follow(from, next.Profile, delivery.Topic)
	}
	return from, nil
}

func (in *intake) hasRoom(delivery *input.Delivery) bool {
	for i, from := range in.from {
		class := buffer.ClassReserve
		switch kind := delivery.Inputs[i].Kind; {
		case from != nil && from.owner != "":
			continue // It cannot wait. Its reducer goes on, and only what finds no room is dropped.
		case kind == input.KindSamples || kind == input.KindEvent:
			class = buffer.ClassSamples
		case kind == input.KindForward:
			class = buffer.ClassForwarded
		case kind == input.KindInvalid && !in.shedsInvalid(delivery):
			class = buffer.ClassInvalid
		case kind == input.KindLoss:
			continue
		}
		if !in.outbox.hasRoom(class) {
			return false
		}
	}
	return true
}

// shedsInvalid reports whether an unreadable message is to be counted rather than stored. To stall
// it would stop every good device behind the same broker.
func (in *intake) shedsInvalid(delivery *input.Delivery) bool {
	return delivery.Relayed && in.outbox.hasOnlyInvalidFilledUp()
}

// drop counts a delivery that has no room and cannot wait.
func (in *intake) drop(delivery *input.Delivery) {
	from := cmp.Or(in.from[0], in.devices.self)
	in.reporter.drop(from)
	// That report covers the numbers too.
	in.count(from, delivery, &delivery.Inputs[0])
}

func (in *intake) count(from *device, delivery *input.Delivery, next *input.Input) {
	from.sequence.Observe(cmp.Or(next.Counter, delivery.Topic), next.Seqs, in.schedule.now.Mono)
}

// isResend asks the memory of the delivery's first device, or else that of its sender.
func (in *intake) isResend(via connection, delivery *input.Delivery) bool {
	if delivery.Proof == nil || len(in.from) == 0 {
		return false
	}
	var memory *resends
	if from := in.from[0]; from != nil {
		memory = &from.resends
	} else {
		memory = in.senders.of(delivery.Proof.Sender, in.schedule.now.Mono)
	}
	repeats := memory.Repeats(delivery, uint64(via), in.schedule.now)
	in.state.resendsChanged(memory)
	if repeats {
		in.counters.Resends++
	}
	return repeats
}

// hear notes that something came from a device, resend or not.
func (in *intake) hear(from *device, via connection, delivery *input.Delivery, next *input.Input) {
	if from.watched && delivery.Payload != nil {
		in.observer.Frame(from.id, delivery.Payload, describe(delivery, next))
	}
	if delivery.Acknowledged {
		in.state.changed(from)
	} else {
		in.state.changedLazily(from)
	}
	showsLife := next.Kind == input.KindSamples || next.Kind == input.KindEvent || next.Kind == input.KindOnline
	if showsLife && !delivery.OnBehalf {
		in.connections.use(from, via, delivery.Relayed)
		from.heardAt = in.schedule.now.Mono
	}
}

// skip lets a resend show that its device is there, and nothing more.
func (in *intake) skip(from *device, next *input.Input) {
	if next.Kind == input.KindSamples || next.Kind == input.KindEvent {
		from.reducer.Heard(in.schedule.now, from.emit)
	}
}

func (in *intake) take(from *device, delivery *input.Delivery, next *input.Input) {
	now := in.schedule.now
	if from != nil {
		in.count(from, delivery, next)
	}
	switch next.Kind {
	case input.KindSamples:
		for i := range next.Samples {
			in.takeSample(from, &next.Samples[i])
		}
	case input.KindEvent:
		if !delivery.OnBehalf {
			from.reducer.Heard(now, from.emit)
		}
		in.reporter.post(from, next.Event)
	case input.KindOnline:
		from.reducer.Connected(next.Serial, next.Model, now, from.emit)
	case input.KindOffline:
		from.reducer.Disconnected(next.Reason, now, from.emit)
	case input.KindReply:
		if in.onReply == nil || !in.onReply(from.id, *next.Reply) {
			in.counters.UnmatchedReplies++
		}
	case input.KindInvalid:
		in.takeInvalid(from, delivery, next)
	case input.KindForward:
		in.outbox.forward(next.Forward)
	case input.KindLoss:
		in.reporter.postNow(cmp.Or(from, in.devices.self).id, *next.Loss)
	}
}

func (in *intake) takeSample(from *device, sample *message.Sample) {
	from.samples++
	in.counters.Samples++
	if from.watched {
		in.observer.Sample(from.id, sample)
	}
	from.reducer.Add(sample, in.schedule.now, from.emit)
	in.devices.labelTakers.offer(from, sample, in.schedule.now, in.state.changed)
}

func (in *intake) takeInvalid(from *device, delivery *input.Delivery, next *input.Input) {
	in.counters.Invalid++
	if from != nil {
		from.invalid++
		from.lastInvalid, from.invalidAt = next.Reason, in.schedule.now.Wall
	}
	if in.shedsInvalid(delivery) {
		// On the gateway's account, so that senders of garbage cannot fill the buffer with reports.
		in.reporter.drop(in.devices.self)
		return
	}
	topic, payload := delivery.Topic, delivery.Payload
	if next.Topic != "" {
		topic, payload = next.Topic, next.Payload
	}
	invalid := message.InvalidMessage{Topic: topic, Reason: next.Reason}
	invalid.Payload, invalid.Encoding = message.PayloadText(payload)
	in.reporter.postNow(cmp.Or(from, in.devices.self).id, invalid)
}

// describe says in a few words what a payload was read as.
func describe(delivery *input.Delivery, read *input.Input) string {
	switch {
	case read.Kind == input.KindInvalid:
		return "invalid: " + read.Reason
	case read.Kind == input.KindEvent:
		return "event " + string(read.Event.Data.Type())
	case read.Kind != input.KindSamples || len(read.Samples) == 0:
		return delivery.Route
	case len(read.Samples) > 1:
		return fmt.Sprintf("%d samples, the first: %s", len(read.Samples), &read.Samples[0])
	}
	return read.Samples[0].String()
}
