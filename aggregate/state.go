package aggregate

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate/internal/stored"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

// A saved state is its version, the parts that every device has, and a section for each rule that
// has something to save: the rule's tag, a length, and that many bytes. The tag 0 ends it. A reader
// skips a tag that it does not know and whatever a section has too many, so rules can be added and
// extended without a new version.
const (
	stateVersion = 2
	endTag       = 0
)

// ErrNewerState means that a state was saved by a later version of this program.
var ErrNewerState = errors.New("the device's state was saved by a newer version of weighbridge")

// AppendState appends all that the device remembers, apart from its settings and raw curves.
func (d *Device) AppendState(dst []byte) []byte {
	c := &d.codec
	*c = compact.Writer(append(dst, stateVersion))
	d.codeParts(c, message.Instant{})
	for _, active := range d.rules {
		if active.isBlank() {
			continue
		}
		dst = append(c.Data(), ruleKinds[active.kind].tag, 0)
		*c = compact.Writer(dst)
		active.code(c, d.clock.present.time)
		*c = compact.Writer(putLength(c.Data(), len(dst)))
	}
	dst = append(c.Data(), endTag)
	*c = compact.Codec{}
	return dst
}

// putLength writes the length of data[start:] as a varint before it, where one byte was left free.
func putLength(data []byte, start int) []byte {
	length := len(data) - start
	for ; length >= 0x80; length >>= 7 {
		data[start-1] = byte(length) | 0x80
		data = slices.Insert(data, start, 0)
		start++
	}
	data[start-1] = byte(length)
	return data
}

// RestoreDevice continues from a saved state, perhaps in another process and with other settings.
// The time since it was saved is excused.
func RestoreDevice(settings Settings, state []byte, now message.Instant) (*Device, error) {
	switch {
	case len(state) == 0 || state[0] == 0:
		return nil, errors.New("the device's state has no format version")
	case state[0] > stateVersion:
		return nil, fmt.Errorf("%w (format %d, this one reads up to %d)", ErrNewerState, state[0], stateVersion)
	}
	d := &Device{}
	d.begin(now, nil)
	read := d.read
	if state[0] == 1 {
		read = d.readFormat1
	}
	codec := compact.Reader(state[1:])
	err := read(&codec, now)
	if err == nil {
		err = d.events.decodeWaiting()
	}
	if err != nil {
		return nil, fmt.Errorf("read the device's state: %w", err)
	}
	d.Configure(settings)
	d.resume(now)
	return d, nil
}

func (d *Device) resume(now message.Instant) {
	p := &d.presence
	downtime := now.Mono - p.seen.Mono
	p.excused, p.wasDeaf = now.Mono, downtime > 0
	p.lastMessage = p.seen.Mono
	d.live.resume(now, downtime, d.settings.LiveInterval)
	// Downtime counts toward a window's end, but not toward its grace.
	for _, w := range d.windows {
		w.due = min(w.due, max(w.due-downtime, now.Mono+windowGrace))
	}
	d.reschedule()
}

func (d *Device) read(c *compact.Codec, now message.Instant) error {
	d.codeParts(c, now)
	for {
		var tag uint8
		compact.Uint(c, &tag)
		if tag == endTag {
			return c.Err()
		}
		var section []byte
		c.Bytes(&section)
		kind := slices.IndexFunc(ruleKinds, func(kind ruleKind) bool { return kind.tag == tag })
		if kind < 0 {
			continue
		}
		codec := compact.Reader(section)
		d.rules.start(kind).code(&codec, d.clock.present.time)
		if codec.Err() != nil {
			return fmt.Errorf("section %d: %w", tag, codec.Err())
		}
	}
}

// codeParts writes or reads the parts that every device has. now matters only in reading.
func (d *Device) codeParts(c *compact.Codec, now message.Instant) {
	stored.Time(c, &d.clock.present.time, message.EarliestBelievable)
	present := d.clock.present.time
	d.presence.code(c, present, now)
	d.clock.code(c, d.presence.seen.Mono, d.resumed(c, now))
	d.live.code(c, present)
	d.windows.code(c, present, d.resumed(c, now), d.live.fields.channels)
	d.events.code(c, present)
}

// resumed is the moment that saved waits count from. They go on from where they stood at the last
// sign of life, however long the gateway was down.
func (d *Device) resumed(c *compact.Codec, now message.Instant) time.Duration {
	if c.Reading() {
		return now.Mono
	}
	return d.presence.seen.Mono
}
