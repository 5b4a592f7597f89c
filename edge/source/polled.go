package source

import (
	"sync"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/input"
)

// polled makes inputs of what the gateway reads from devices itself. Nobody acknowledges those, and
// none can be a resend. It is a scales.Handler, and safe for concurrent use.
type polled struct {
	sink input.Sink

	// These are reused, so that a sample allocates nothing.
	mu       sync.Mutex
	delivery input.Delivery
	inputs   [1]input.Input
	samples  [1]message.Sample
}

// Sample gives the sample the time of receipt, unless it has its own.
func (p *polled) Sample(id string, sample *message.Sample) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.samples[0] = *sample
	if !sample.OwnTime {
		stamp(&p.samples[0], p.sink.Now())
	}
	p.deliverLocked(input.Input{Kind: input.KindSamples, Device: id, Samples: p.samples[:]})
}

func stamp(sample *message.Sample, now message.Time) {
	sample.Time = now
	if !now.Believable() {
		sample.TimeQuality = message.TimeUnset
	}
}

func (p *polled) Connected(id, serial, model string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.deliverLocked(input.Input{Kind: input.KindOnline, Device: id, Serial: serial, Model: model})
}

func (p *polled) Disconnected(id, reason string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.deliverLocked(input.Input{Kind: input.KindOffline, Device: id, Reason: reason})
}

func (p *polled) Frame(id string, raw []byte, meaning string) { p.sink.ShowFrame(id, raw, meaning) }

func (p *polled) deliverLocked(read input.Input) {
	p.inputs[0] = read
	p.delivery.Inputs = p.inputs[:]
	p.sink.Deliver(&p.delivery)
}
