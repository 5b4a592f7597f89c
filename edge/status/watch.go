package status

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/util/printable"
	"github.com/weighbridge-io/weighbridge/edge/pipeline"
	"github.com/weighbridge-io/weighbridge/scales"
)

const (
	maxWatches = 8
	// watchLease is how long a watch goes on after the last look.
	watchLease = 5 * time.Second

	keptPoints      = 2048
	keptWatchEvents = 32
	// MaxFrames is the most frames that a Trace can hold.
	MaxFrames = 256
)

// Errors of Watch.
var (
	ErrUnknownDevice  = errors.New("the gateway knows no such device")
	ErrTooManyWatches = fmt.Errorf("%d devices are being watched already; close one of those views", maxWatches)
)

// Look asks what one device has sent since the last look.
type Look struct {
	Device string `json:"device"`
	// Channel is the one to plot. Empty means the main one.
	Channel string `json:"channel,omitempty"`
	// After is the Next of the last Trace, or 0.
	After uint64 `json:"after,omitempty"`
	// Frames is the most frames to give.
	Frames int `json:"frames,omitempty"`
}

// Trace answers a Look. Its lists start with the oldest.
type Trace struct {
	Device  Device `json:"device"`
	Next    uint64 `json:"next"`
	Channel string `json:"channel"`
	Unit    string `json:"unit,omitempty"`
	Samples
	// Weigher is set for the weight of a scale.
	Weigher *Weigher `json:"weigher,omitempty"`
	Frames  []Frame  `json:"frames"`
	Events  []Event  `json:"events"`
}

// Frame is a serial frame or an MQTT payload beside what it was read as.
type Frame struct {
	// Number counts up by one, so a gap shows frames that came too fast to be kept.
	Number  uint64       `json:"number"`
	Time    message.Time `json:"time"`
	Raw     string       `json:"raw"`
	Meaning string       `json:"meaning"`
}

// watch records one channel of one device for all who look at it.
type watch struct {
	device, channel string
	// until is the uptime at which its lease ends.
	until  time.Duration
	points ring[point]
	frames ring[keptFrame]
	events ring[keptEvent]
}

type keptFrame struct {
	number       uint64
	time         message.Time
	raw, meaning []byte
}

// Watch starts to record a device, or goes on with it. Recording ends by itself a few seconds after the last call.
func (b *Board) Watch(look Look) (*Trace, error) {
	b.endWatches(b.uptime())
	b.switching.Lock()
	defer b.switching.Unlock()
	state, known := b.setWatched(look.Device, true)
	if !known {
		return nil, fmt.Errorf("%w: %.80q", ErrUnknownDevice, look.Device)
	}
	if _, has := state.Values[look.Channel]; !has {
		look.Channel = cmp.Or(mainChannel(state.Values), message.ChannelWeight)
	}
	trace, err := b.parts.Feed.look(look, b.uptime()+watchLease)
	if err != nil {
		b.setWatched(look.Device, b.parts.Feed.isWatched(look.Device))
		return nil, err
	}
	var link *scales.Status
	links := b.parts.Sources.Status().Links
	if at := slices.IndexFunc(links, func(link scales.Status) bool { return link.ID == look.Device }); at >= 0 {
		link = &links[at]
	}
	trace.Device = judge(&state, link, message.TimeOf(time.Now())).described()
	if look.Channel == message.ChannelWeight {
		trace.Weigher = weigherOf(state.Weigher, state.Rule)
	}
	trace.Unit = state.UnitOf(look.Channel)
	return trace, nil
}

func (b *Board) setWatched(device string, on bool) (state pipeline.DeviceStatus, known bool) {
	state, known = b.parts.Pipeline.Watch(device, on)
	if known {
		b.parts.Sources.Watch(device, on)
	}
	return state, known
}

func (b *Board) endWatches(now time.Duration) {
	b.switching.Lock()
	defer b.switching.Unlock()
	for _, device := range b.parts.Feed.expire(now) {
		b.setWatched(device, b.parts.Feed.isWatched(device))
	}
}

// expire ends the watches whose lease is over, and names their devices.
func (f *Feed) expire(now time.Duration) (devices []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.watches = slices.DeleteFunc(f.watches, func(w *watch) bool {
		if w.until <= now {
			devices = append(devices, w.device)
		}
		return w.until <= now
	})
	return devices
}

func (f *Feed) isWatched(device string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.ContainsFunc(f.watches, func(w *watch) bool { return w.device == device })
}

func (f *Feed) look(look Look, until time.Duration) (*Trace, error) {
	f.mu.Lock()
	w := f.watchLocked(look)
	if w == nil {
		f.mu.Unlock()
		return nil, ErrTooManyWatches
	}
	w.until = until
	if look.After > f.last { // It is from before a restart.
		look.After = 0
	}
	trace := &Trace{Next: f.last, Channel: look.Channel, Frames: []Frame{}}
	trace.Samples = samplesOf(w.points.after(look.After, keptPoints))
	for kept := range w.frames.after(look.After, look.Frames) {
		trace.Frames = append(trace.Frames, Frame{kept.number, kept.time, string(kept.raw), string(kept.meaning)})
	}
	events := copyEvents(&w.events, look.After, keptWatchEvents)
	f.mu.Unlock()

	for i := range trace.Frames {
		trace.Frames[i].Raw = printable.Text(trace.Frames[i].Raw)
	}
	trace.Events = describeAll(events)
	return trace, nil
}

// watchLocked finds or makes a watch. It returns nil if there are too many.
func (f *Feed) watchLocked(look Look) *watch {
	for _, w := range f.watches {
		if w.device == look.Device && w.channel == look.Channel {
			return w
		}
	}
	if len(f.watches) == maxWatches {
		return nil
	}
	added := &watch{
		device: look.Device, channel: look.Channel,
		points: newRing[point](keptPoints), frames: newRing[keptFrame](MaxFrames), events: newRing[keptEvent](keptWatchEvents),
	}
	f.watches = append(f.watches, added)
	return added
}
