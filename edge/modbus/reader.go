package modbus

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales"
	"github.com/weighbridge-io/weighbridge/scales/modbus"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

const (
	// retryInterval is how often registers that the device refuses or ignores are asked for again.
	retryInterval = 30 * time.Second
	// silencesToFail tells a request that the device ignores from a reply that was lost.
	silencesToFail = 3
	namesInProblem = 5
)

// reader reads one device over one connection. A request that fails is split until only the channels
// at fault are left out.
type reader struct {
	config *Config
	client *modbus.Client
	points []point
	blocks []*block

	sample message.Sample
	// problem describes the blocks that fail. It is outdated from a change in them to the end of that Read.
	problem  *message.Problem
	outdated bool
	// recovered is set when a block that had failed was read, so that its neighbours may join it again.
	recovered bool
}

// Open implements scales.Device.
func (c *Config) Open(client *modbus.Client) scales.DeviceReader {
	r := &reader{config: c, client: client, points: c.points()}
	// Live values list channels by name, and sorting what is in order costs little.
	slots := map[string]int{}
	for _, name := range slices.Sorted(maps.Keys(c.Channels)) {
		if channel := c.Channels[name]; channel.Place.Type != modbus.Text && name != scales.StableChannel {
			slots[name] = len(r.sample.Channels)
			r.sample.Channels = append(r.sample.Channels, message.Channel{Name: name, Unit: channel.Unit})
		}
	}
	for i := range r.points {
		if slot, isChannel := slots[r.points[i].name]; isChannel {
			r.points[i].slot = slot
		}
	}
	r.blocks = c.plan(r.points)
	return r
}

// Problem implements scales.DeviceReader.
func (r *reader) Problem() *message.Problem { return r.problem }

// Read implements scales.DeviceReader. It waits for at most one reply that does not come.
func (r *reader) Read() (*message.Sample, error) {
	r.clear()
	defer r.describeFailures()
	now, answered := time.Now(), false
	for i := 0; i < len(r.blocks); i++ {
		b := r.blocks[i]
		// If all the others rest, the last is asked all the same, to see that the device is there.
		if now.Before(b.retry) && (answered || i < len(r.blocks)-1) {
			continue
		}
		data, err := r.client.Read(b.first, b.count())
		refusal, refused := errors.AsType[modbus.Refusal](err)
		switch {
		case err == nil:
			r.take(b, data)
		case refused && refusal.Passing():
		case refused:
			wasSplit := r.split(i)
			if wasSplit {
				i--
			} else {
				r.fail(b, refusal.Error())
			}
		case errors.Is(err, modbus.ErrNoAnswer):
			r.ignored(i, answered)
			if answered {
				return &r.sample, nil
			}
			return nil, err
		default:
			return nil, err
		}
		answered = true
	}
	return &r.sample, nil
}

func (r *reader) clear() {
	if r.recovered && r.problem == nil {
		r.blocks, r.recovered = r.config.plan(r.points), false
	}
	for i := range r.sample.Channels {
		r.sample.Channels[i].Missing = true
	}
	r.sample.Labels, r.sample.Stability = r.sample.Labels[:0], message.StabilityUnknown
}

func (r *reader) take(b *block, data []byte) {
	b.silences = 0
	if b.failure != "" {
		b.failure, b.retry = "", time.Time{}
		r.recovered, r.outdated = true, true
	}
	holdsBits := b.first.Table().HoldsBits()
	for i := range b.points {
		p := &b.points[i]
		at := int(p.first() - b.first)
		switch {
		case holdsBits:
			r.store(p, uint64(data[at/8]>>(at%8)&1))
		case p.Place.Type == modbus.Text:
			r.sample.Labels = append(r.sample.Labels, message.Label{Name: p.name, Value: p.Place.ByteOrder.Text(data[2*at:][:2*p.Length])})
		default:
			r.store(p, p.Place.ByteOrder.Join(data[2*at:][:2*p.size()]))
		}
	}
}

func (r *reader) store(p *point, bits uint64) {
	value, ok := p.number(bits)
	if p.slot < 0 {
		r.sample.Stability = wire.StableIf(ok && !value.IsZero())
		return
	}
	channel := &r.sample.Channels[p.slot]
	channel.Value, channel.Missing = value, !ok
}

// split replaces a block by its halves, if it has any.
func (r *reader) split(at int) bool {
	halves := r.blocks[at].halves()
	if halves != nil {
		r.blocks = slices.Replace(r.blocks, at, at+1, halves...)
	}
	return halves != nil
}

// ignored moves a block that got no reply to the end, so that it keeps no other from being read.
func (r *reader) ignored(at int, othersAnswered bool) {
	b := r.blocks[at]
	r.blocks = append(slices.Delete(r.blocks, at, at+1), b)
	if othersAnswered {
		b.silences++
	}
	if b.silences < silencesToFail {
		return
	}
	wasSplit := r.split(len(r.blocks) - 1)
	if !wasSplit {
		r.fail(b, "it does not answer for them")
	}
}

func (r *reader) fail(b *block, reason string) {
	b.retry = time.Now().Add(retryInterval)
	if b.failure != reason {
		b.failure, r.outdated = reason, true
	}
}

func (r *reader) describeFailures() {
	if !r.outdated {
		return
	}
	var names []string
	var reason string
	for _, b := range r.blocks {
		for i := 0; b.failure != "" && i < len(b.points); i++ {
			names, reason = append(names, fmt.Sprintf("%s (%s)", b.points[i].name, b.first)), b.failure
		}
	}
	r.problem, r.outdated = nil, false
	if len(names) > namesInProblem {
		names = append(names[:namesInProblem], fmt.Sprintf("%d more", len(names)-namesInProblem))
	}
	if len(names) > 0 {
		r.problem = &message.Problem{
			Code: "modbus_channel_refused", Text: fmt.Sprintf("no value for %s: %s", strings.Join(names, ", "), reason),
			NextStep: "Check the register and type: some manuals count from 0. 'weighbridge probe --registers' shows what is there. The other channels are read.",
		}
	}
}
