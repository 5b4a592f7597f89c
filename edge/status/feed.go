package status

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

const (
	keptEvents  = 50
	keptInvalid = 20
	// keptDataBytes is how much of an event's data is kept, and keptFrameBytes of a frame or its meaning.
	keptDataBytes  = 1024
	keptFrameBytes = 300
)

// Feed is the pipeline's Observer. It keeps the latest events, and what watched devices send, in
// rings of a fixed size. It only copies; they are put into words when someone looks.
type Feed struct {
	// alarmChanges counts the alarms raised and cleared.
	alarmChanges atomic.Uint64

	mu sync.Mutex
	// last numbers the entries of all rings.
	last            uint64
	events, invalid ring[keptEvent]
	watches         []*watch
}

// NewFeed returns an empty Feed.
func NewFeed() *Feed {
	return &Feed{events: newRing[keptEvent](keptEvents), invalid: newRing[keptEvent](keptInvalid)}
}

func (f *Feed) nextLocked() uint64 {
	f.last++
	return f.last
}

// Message implements pipeline.Observer.
func (f *Feed) Message(envelope *message.Envelope, body []byte) {
	if envelope.Type == message.TypeLiveValue || envelope.Type == message.TypeAggregate {
		return
	}
	if envelope.Type == message.TypeAlarmRaised || envelope.Type == message.TypeAlarmCleared {
		f.alarmChanges.Add(1)
	}
	// The data comes last in a body, and no string before it can hold a bare quote.
	_, data, _ := bytes.Cut(body, []byte(`,"data":`))
	f.mu.Lock()
	defer f.mu.Unlock()
	kept := &f.events
	if envelope.Type == message.TypeInvalidMessage {
		kept = &f.invalid
	}
	kept.add(f.nextLocked()).set(envelope, data)
	for _, w := range f.watches {
		if w.device == envelope.Subject {
			w.events.add(f.last).set(envelope, data)
		}
	}
}

// Sample implements pipeline.Observer.
func (f *Feed) Sample(device string, sample *message.Sample) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, w := range f.watches {
		if w.device != device {
			continue
		}
		if channel := sample.Find(w.channel); channel != nil {
			*w.points.add(f.nextLocked()) = pointOf(sample, channel)
		}
	}
}

// Frame implements pipeline.Observer.
func (f *Feed) Frame(device string, raw []byte, meaning string) {
	now := message.TimeOf(time.Now().Truncate(time.Millisecond))
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, w := range f.watches {
		if w.device == device {
			frame := w.frames.add(f.nextLocked())
			frame.number, frame.time = w.frames.added, now
			frame.raw, frame.meaning = keep(frame.raw, raw, keptFrameBytes), keep(frame.meaning, meaning, keptFrameBytes)
		}
	}
}

// keep copies text over what into held, and marks where it had to cut.
func keep[Text string | []byte](into []byte, text Text, limit int) []byte {
	if len(text) <= limit {
		return append(into[:0], text...)
	}
	return append(append(into[:0], text[:limit]...), "…"...)
}

// recent gives up to limit of each, newest first.
func (f *Feed) recent(limit int) (events, invalid []Event) {
	f.mu.Lock()
	keptOfEvents, keptOfInvalid := copyEvents(&f.events, 0, limit), copyEvents(&f.invalid, 0, limit)
	f.mu.Unlock()
	slices.Reverse(keptOfEvents)
	slices.Reverse(keptOfInvalid)
	return describeAll(keptOfEvents), describeAll(keptOfInvalid)
}

// copyEvents lets the slow work of describing them be done without holding up the pipeline.
func copyEvents(from *ring[keptEvent], after uint64, limit int) (copies []keptEvent) {
	for kept := range from.after(after, limit) {
		copies = append(copies, keptEvent{kept.Event, bytes.Clone(kept.data)})
	}
	return copies
}
