package payload

import (
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/payload/format"
)

// memory is what a Decoder knows from earlier messages. It outlasts a reload, and what is stored outlasts a restart.
type memory struct {
	parsers map[*format.Format]format.Parser
	keepers []format.Keeper
	heard   heardOn
	answers answers
}

func newMemory() *memory {
	m := &memory{parsers: map[*format.Format]format.Parser{}, heard: heardOn{}}
	for _, known := range formats {
		m.parsers[known] = known.New()
		if keeper, ok := m.parsers[known].(format.Keeper); ok {
			m.keepers = append(m.keepers, keeper)
		}
	}
	return m
}

// Restore takes up what Taken has stored before a restart.
func (d *Decoder) Restore(stored map[string][]byte) {
	d.memory.heard.restore(stored)
	for _, keeper := range d.memory.keepers {
		keeper.Restore(stored)
	}
}

// Succeed takes over from the decoder of an earlier config, which is not used again.
func (d *Decoder) Succeed(earlier *Decoder) {
	d.memory = earlier.memory
	clear(d.topics)
}

// Taken is called when the last Result has been delivered, and not if it must be offered again. The
// store's changes must go into the same commit. It reports whether Next may have a task.
func (d *Decoder) Taken(store format.Store) (mayHaveTask bool) {
	if d.scope.Commands != nil {
		d.noteCommandRoute(store)
	}
	if d.answered != nil {
		d.memory.answers.remove(d.answered.device)
	}
	if d.keeper == nil {
		return false
	}
	d.keeper.Taken(store)
	return d.keeper.IsWaiting()
}

// Task is something to do that no message has just asked for.
type Task struct {
	Topic   string
	Payload []byte
	// Result is to be delivered, and then Taken. If it is nil, the message is to be published.
	Result *Result
}

// Next gives a task that is due, if there is one. While IsWaiting, ask again each second.
func (d *Decoder) Next(now message.Time) (Task, bool) {
	for _, keeper := range d.memory.keepers {
		switch task, ok := keeper.Next(now); {
		case !ok:
		case task.Request != nil:
			return Task{Topic: task.Request.Topic, Payload: task.Request.Payload}, true
		case task.Gap != nil:
			d.begin(d.bind(d.local, nil), now)
			loss := message.DataDropped{Reason: message.DropSequenceGap, Count: task.Gap.Count}
			d.result.add(input.KindLoss, task.Gap.Device, "").Loss = &loss
			return Task{Result: &d.result}, true
		default:
			held := task.Held
			result := d.decode(&mqtt.Publish{Topic: held.Topic, Payload: held.Payload}, held.Received, true)
			// It lets go of the message even if the topic has another format by now.
			d.keeper = keeper
			return Task{held.Topic, held.Payload, result}, true
		}
	}
	return Task{}, false
}

// IsWaiting reports whether a task may fall due without another message.
func (d *Decoder) IsWaiting() bool {
	for _, keeper := range d.memory.keepers {
		if keeper.IsWaiting() {
			return true
		}
	}
	return false
}
